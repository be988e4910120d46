#include <algorithm>
#include <array>
#include <iterator>
#include <limits>

#include "base/cancellation.hpp"
#include "ops/families.hpp"
#include "ops/nn/arrays.hpp"
#include "ops/nn/expect.hpp"
#include "ops/nn/sampler.hpp"
#include "ops/registry.hpp"
#include "ops/tensor/walk.hpp"
#include "ops/tensor/wide.hpp"

namespace tindra {
namespace {

// The samples of one bin along one axis.
struct BinSamples {
  std::vector<SampleTap> pixels;
  double count = 0;
};

std::vector<BinSamples> roi_bins(const RoiAlignSettings& settings, double from, double to, std::int64_t bins,
                                 std::int64_t size) {
  const RoiAxis axis(settings, from, to, bins, size);
  std::vector<BinSamples> result(bins, {{}, static_cast<double>(axis.samples())});
  for (std::int64_t bin = 0; bin < bins; ++bin) {
    for (std::int64_t i = 0; i < axis.samples(); ++i)
      std::ranges::copy(axis.taps(bin, i), std::back_inserter(result[bin].pixels));
  }
  return result;
}

// ONNX takes the maximum of the weighted pixels, not of the samples. A sample outside the image is 0.
double pool_bin(const double* plane, std::int64_t width, const BinSamples& rows, const BinSamples& columns,
                bool takes_maximum) {
  const double count = rows.count * columns.count;
  const bool all_inside = count > 0 && static_cast<double>(rows.pixels.size() * columns.pixels.size()) == 4 * count;
  double best = all_inside ? -std::numeric_limits<double>::infinity() : 0;
  double sum = 0;
  bool has_nan = false;
  for (const SampleTap& row : rows.pixels) {
    for (const SampleTap& column : columns.pixels) {
      const double value = row.weight * column.weight * plane[row.offset * width + column.offset];
      sum += value;
      best = std::max(best, value);
      has_nan |= std::isnan(value);
    }
  }
  heed_stop(std::ssize(rows.pixels) * std::ssize(columns.pixels));
  return takes_maximum && !has_nan ? best : sum / std::max(count, 1.0);
}

const double* region_planes(const Doubles& x, const Shape& shape, double image) {
  return x.data() + region_image(image, shape[0]) * size_from_axis(shape, 1);
}

void set_region_output(InferContext& context, int columns, std::int64_t height, std::int64_t width) {
  expect_rank(context, 0, 4);
  expect_shape(context, 1, {Sym::unknown(), columns});
  context.set_output(0, expect_same_float(context, {0, 1}),
                     SymShape{context.shape(1)[0], context.shape(0)[1], height, width});
}

void infer_roi_align(InferContext& context) {
  TINDRA_REQUIRE(RoiAlignSettings(context.node()).samples >= 0, kInvalidModel, "'sampling_ratio' cannot be negative");
  const Attributes& attributes = context.attributes();
  set_region_output(context, 4, positive_int(attributes, "output_height"), positive_int(attributes, "output_width"));
  expect_shape(context, 2, {context.shape(1)[0]});
  expect_type(context, 2, {DType::kInt64});
}

void compute_roi_align(ComputeContext& context) {
  const RoiAlignSettings settings(context.node());
  const Shape& shape = context.input(0).shape();
  const Shape& pooled = context.output().shape();
  const Doubles x = to_doubles(context.input(0));
  const Doubles boxes = to_doubles(context.input(1));
  const Doubles images = to_doubles(context.input(2));
  Doubles y = scratch_doubles(pooled);
  context.threads().run(pooled[0], [&](std::int64_t region, int) {
    const double* plane = region_planes(x, shape, images[region]);
    const double* box = &boxes[4 * region];
    const std::vector<BinSamples> rows = roi_bins(settings, box[1], box[3], pooled[2], shape[2]);
    const std::vector<BinSamples> columns = roi_bins(settings, box[0], box[2], pooled[3], shape[3]);
    double* out = &y[region * size_from_axis(pooled, 1)];
    for (std::int64_t channel = 0; channel < shape[1]; ++channel, plane += shape[2] * shape[3]) {
      for (const BinSamples& row : rows) {
        for (const BinSamples& column : columns)
          *out++ = pool_bin(plane, shape[3], row, column, settings.takes_maximum);
      }
    }
  });
  assign(context.output(), y);
}

void infer_max_roi_pool(InferContext& context) {
  const Ints& pooled = context.attributes().get_ints("pooled_shape");
  TINDRA_REQUIRE(pooled.size() == 2 && pooled[0] > 0 && pooled[1] > 0, kInvalidModel,
                 "'pooled_shape' must be two positive sizes");
  set_region_output(context, 5, pooled[0], pooled[1]);
}

// The first pixel of a bin along one axis, and the one after its last.
std::array<std::int64_t, 2> bin_pixels(double from, double to, std::int64_t bin, std::int64_t bins, std::int64_t size) {
  TINDRA_REQUIRE(std::isfinite(from) && std::isfinite(to), kRunFailed, "a region runs from {} to {}", from, to);
  const double start = std::round(from);
  const double length = std::max(std::round(to) - start + 1, 1.0);
  const auto edge = [&](std::int64_t i) { return start + static_cast<double>(i) * length / static_cast<double>(bins); };
  const auto pixel = [&](double at) {
    return static_cast<std::int64_t>(at > 0 ? std::min(at, static_cast<double>(size)) : 0);
  };
  return {pixel(std::floor(edge(bin))), pixel(std::ceil(edge(bin + 1)))};
}

double largest_in(const double* plane, std::int64_t width, std::array<std::int64_t, 2> rows,
                  std::array<std::int64_t, 2> columns) {
  heed_stop((rows[1] - rows[0]) * (columns[1] - columns[0]));
  double best = -std::numeric_limits<double>::infinity();
  for (std::int64_t row = rows[0]; row < rows[1]; ++row) {
    for (const double value : std::span(plane + row * width + columns[0], columns[1] - columns[0])) {
      if (std::isnan(value)) return value;
      best = std::max(best, value);
    }
  }
  return best;
}

void compute_max_roi_pool(ComputeContext& context) {
  const double scale = context.attributes().get_float("spatial_scale");
  const Shape& shape = context.input(0).shape();
  const Shape& pooled = context.output().shape();
  const Doubles x = to_doubles(context.input(0));
  const Doubles regions = to_doubles(context.input(1));
  Doubles y = scratch_doubles(pooled);
  const std::int64_t bins = pooled[2] * pooled[3];
  context.threads().run(pooled[0], [&](std::int64_t index, int) {
    const double* region = &regions[5 * index];
    const double* planes = region_planes(x, shape, region[0]);
    for (std::int64_t bin = 0; bin < bins; ++bin) {
      const auto rows = bin_pixels(region[2] * scale, region[4] * scale, bin / pooled[3], pooled[2], shape[2]);
      const auto columns = bin_pixels(region[1] * scale, region[3] * scale, bin % pooled[3], pooled[3], shape[3]);
      if (rows[0] >= rows[1] || columns[0] >= columns[1]) continue;
      for (std::int64_t channel = 0; channel < shape[1]; ++channel)
        y[(index * shape[1] + channel) * bins + bin] =
            largest_in(planes + channel * shape[2] * shape[3], shape[3], rows, columns);
    }
  });
  assign(context.output(), y);
}

// In float32, the operator's only type, since rounding decides an overlap that equals the threshold.
struct DetectionBox {
  DetectionBox(const float* values, bool centred) {
    for (const int i : {0, 1}) {
      low[i] = centred ? values[i] - values[i + 2] / 2 : std::min(values[i], values[i + 2]);
      high[i] = centred ? values[i] + values[i + 2] / 2 : std::max(values[i], values[i + 2]);
    }
  }

  float area() const { return (high[0] - low[0]) * (high[1] - low[1]); }

  float intersection_over_union(const DetectionBox& other) const {
    float shared = 1;
    for (const int i : {0, 1})
      shared *= std::max(std::min(high[i], other.high[i]) - std::max(low[i], other.low[i]), 0.0F);
    return shared > 0 ? shared / (area() + other.area() - shared) : 0;
  }

  std::array<float, 2> low{};
  std::array<float, 2> high{};
};

void infer_non_max_suppression(InferContext& context) {
  expect_float(context, {0, 1, 3, 4});
  expect_type(context, 2, {DType::kInt64});
  expect_shape(context, 0, {Sym::unknown(), Sym::unknown(), 4});
  expect_shape(context, 1, {context.shape(0)[0], Sym::unknown(), context.shape(0)[1]});
  for (const int input : {2, 3, 4}) expect_one_element(context, input);
  context.set_output(0, DType::kInt64, SymShape{Sym::unknown(), 3});
}

struct ScoredBox {
  double score;
  std::int64_t index;

  // Whether its turn comes later. A NaN goes first, and of equal scores the earlier box.
  bool operator<(const ScoredBox& other) const {
    return beats(other.score, score) || (!beats(score, other.score) && other.index < index);
  }
};

class Suppression {
 public:
  explicit Suppression(const ComputeContext& context)
      : boxes_(convert(context.input(0), DType::kFloat32)),
        limit_(context.has_input(2) ? scalar_int(context.input(2)) : 0),
        max_overlap_(context.has_input(3) ? scalar_double(context.input(3)) : 0),
        min_score_(context.has_input(4) ? std::optional(scalar_double(context.input(4))) : std::nullopt),
        centred_(context.attributes().get_flag("center_point_box")) {}

  // The boxes of an image that are kept for one class, best first.
  Ints select(std::int64_t image, const Doubles& scores) const {
    std::vector<ScoredBox> candidates;
    for (std::int64_t i = 0; i < std::ssize(scores); ++i) {
      if (!min_score_ || scores[i] > *min_score_) candidates.push_back({scores[i], i});
    }
    // A heap, since the limit is often reached long before the last candidate.
    std::make_heap(candidates.begin(), candidates.end());
    const float* const boxes = boxes_.data<float>() + 4 * image * std::ssize(scores);
    std::vector<DetectionBox> kept;
    Ints selected;
    for (; !candidates.empty() && std::ssize(kept) < limit_; candidates.pop_back()) {
      std::pop_heap(candidates.begin(), candidates.end());
      heed_stop(std::ssize(kept));
      const DetectionBox box(boxes + 4 * candidates.back().index, centred_);
      const auto hides = [&](const DetectionBox& better) { return better.intersection_over_union(box) > max_overlap_; };
      if (std::ranges::any_of(kept, hides)) continue;
      kept.push_back(box);
      selected.push_back(candidates.back().index);
    }
    return selected;
  }

 private:
  Tensor boxes_;
  std::int64_t limit_;
  double max_overlap_;
  std::optional<double> min_score_;
  bool centred_;
};

void compute_non_max_suppression(ComputeContext& context) {
  const Suppression suppression(context);
  const Tensor& scores = context.input(1);
  const std::int64_t classes = scores.shape()[1];
  const std::int64_t count = scores.shape()[2];
  std::vector<Ints> by_row(count > 0 ? scores.size() / count : 0);
  for_each_range(context.threads(), std::ssize(by_row), 10 * count, [&](std::int64_t row, std::int64_t end) {
    for (Doubles of_class = scratch_doubles({count}); row < end; ++row) {
      load_wide(scores, row * count, count, of_class.data());
      by_row[row] = suppression.select(row / classes, of_class);
      heed_stop(count);
    }
  });
  Ints selected;
  for (std::int64_t row = 0; row < std::ssize(by_row); ++row) {
    for (const std::int64_t box : by_row[row]) selected.insert(selected.end(), {row / classes, row % classes, box});
  }
  context.set_output(0, Tensor::of<std::int64_t>({std::ssize(selected) / 3, 3}, selected));
}

}  // namespace

void register_detection(OpRegistry& registry) {
  registry.add({"RoiAlign", 10,
                "X, rois, batch_indices -> Y | coordinate_transformation_mode:string=half_pixel@16-, mode:string=avg, "
                "output_height:int=1, output_width:int=1, sampling_ratio:int=0, spatial_scale:float=1",
                infer_roi_align, compute_roi_align});
  registry.add({"MaxRoiPool", 1, "X, rois -> Y | pooled_shape:ints!, spatial_scale:float=1", infer_max_roi_pool,
                compute_max_roi_pool});
  registry.add({"NonMaxSuppression", 10,
                "boxes, scores, max_output_boxes_per_class?, iou_threshold?, score_threshold? -> selected_indices | "
                "center_point_box:int=0",
                infer_non_max_suppression, compute_non_max_suppression, kShapeFromData});
}

}  // namespace tindra

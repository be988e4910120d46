// Operators that read a two-dimensional image between its pixels, with vectors along the channels.

#include <array>

#include "backends/cpu/bind/products.hpp"
#include "kernels/simd/elementwise.hpp"
#include "ops/nn/sampler.hpp"

namespace tindra::cpu {
namespace {

// A tensor of four axes, each of which is one loop.
struct StridedImages {
  static std::optional<StridedImages> of(const Layout& layout) {
    std::array<Run, 4> axes{};
    for (int axis = 0; axis < 4; ++axis) {
      const std::optional<Walk> walk = layout.walk(axis, axis + 1);
      if (!walk || walk->size() > 1) return std::nullopt;
      axes.at(axis) = walk->empty() ? Run{1, 1} : walk->front();
    }
    return StridedImages{axes[0], axes[1], axes[2], axes[3]};
  }

  Run images;
  Run channels;
  Run rows;
  Run columns;
};

constexpr Index kFewestVectorChannels = 4;

// Input 0 as it lies, unless so many of its pixels are read that a channels-last copy pays.
std::pair<View, StridedImages> sampled_input(NodeBinding& binding, Index samples, bool needs_channels_last = false) {
  View input = binding.input(0);
  std::optional<StridedImages> strided = StridedImages::of(input.layout);
  const Index channels = input.shape()[1];
  if (!strided || needs_channels_last ||
      (strided->channels.stride != 1 && channels >= kFewestVectorChannels &&
       samples >= input.layout.size() / channels / 16)) {
    input = binding.input_rows(0, channels_last_order(4));
    strided = StridedImages::of(input.layout);
  }
  return {input, strided.value_or(StridedImages{})};
}

// Adds up weighted pixels, any number of them, or finds the largest where the channels are consecutive.
class PixelSum {
 public:
  PixelSum(const StridedImages& layout, const float* image, Index channels, float* out, bool takes_maximum = false)
      : layout_(layout), image_(image), channels_(channels), out_(out), takes_maximum_(takes_maximum) {}

  void start_from_zero() {
    std::fill_n(out_, channels_, 0);
    is_started_ = true;
  }

  void add(const AxisTaps& rows, const AxisTaps& columns, double factor = 1) {
    if (count_ + rows.size() * columns.size() > kMostPixels) finish();
    for (const SampleTap& row : rows) {
      for (const SampleTap& column : columns) {
        pixels_[count_] = image_ + row.offset * layout_.rows.stride + column.offset * layout_.columns.stride;
        weights_[count_++] = static_cast<float>(row.weight * column.weight * factor);
      }
    }
  }

  // Writes the sum so far.
  void finish() {
    if (takes_maximum_ || (layout_.channels.stride == 1 && channels_ >= kFewestVectorChannels)) {
      if (is_started_) {
        pixels_[count_] = out_;
        weights_[count_++] = 1;
      }
      (takes_maximum_ ? kernels::weighted_maximum : kernels::weighted_sum)({pixels_.data(), count_}, weights_.data(),
                                                                           out_, channels_);
    } else {
      for (Index channel = 0; channel < channels_; ++channel) {
        float sum = is_started_ ? out_[channel] : 0;
        for (std::size_t i = 0; i < count_; ++i) sum += weights_[i] * pixels_[i][channel * layout_.channels.stride];
        out_[channel] = sum;
      }
    }
    is_started_ = true;
    count_ = 0;
  }

 private:
  static constexpr std::size_t kMostPixels = 32;

  const StridedImages& layout_;
  const float* image_;
  Index channels_;
  float* out_;
  bool takes_maximum_;
  std::array<const float*, kMostPixels + 1> pixels_;
  std::array<float, kMostPixels + 1> weights_;
  std::size_t count_ = 0;
  bool is_started_ = false;
};

double sample_cycles(Index channels) { return 60 + static_cast<double>(channels) / 2; }

bool is_float_image(const NodeBinding& binding) {
  return is_simple_float_node(binding) && binding.input_info(0).rank() == 4 &&
         binding.input_info(1).type == DType::kFloat32;
}

bool bind_grid_sample(NodeBinding& binding, SharedByPlans& /*shared*/) {
  if (!is_float_image(binding)) return false;
  const View grid = binding.plan().row_major(binding.input(1));
  const Index points = grid.layout.size() / 2;
  const auto [input, layout] = sampled_input(binding, points);
  const RowsView output = binding.new_output_rows(0, channels_last_order(4));
  emit_by_rows(binding.plan(), "grid sample", points, sample_cycles(layout.channels.size),
               {.flops = 8 * static_cast<double>(output.layout.size())}, {input, grid, output},
               [layout = layout, sampler = grid_sampler(binding.node()), per_image = points / layout.images.size,
                pitch = output.pitch](const StepCall& call, Index first, Index count, int) {
                 const auto taps = [&](float coordinate, const Run& axis) {
                   const auto size = static_cast<double>(axis.size);
                   return sampler.axis_taps(sampler.in_pixels(coordinate, size), size);
                 };
                 const kernels::Rows coordinates = call.rows(1, 2);
                 const kernels::Rows out = call.rows(2, pitch);
                 const kernels::Rows images = call.rows(0, layout.images.stride);
                 for (Index point = first; point < first + count; ++point) {
                   PixelSum sum(layout, images.row(point / per_image), layout.channels.size, out.row(point));
                   sum.add(taps(coordinates.row(point)[1], layout.rows),
                           taps(coordinates.row(point)[0], layout.columns));
                   sum.finish();
                 }
               });
  return true;
}

// ONNX takes the maximum of the weighted pixels, not of the samples. A sample outside the image is 0.
void pool_bin(const RoiAxis& rows, const RoiAxis& columns, Index y, Index x, bool takes_maximum, PixelSum sum) {
  const Index samples = rows.samples() * columns.samples();
  const double share = takes_maximum ? 1 : 1 / static_cast<double>(std::max<Index>(samples, 1));
  // The samples are in order, so any that lie outside are at an end.
  const auto is_inside = [](const RoiAxis& axis, Index bin) {
    return axis.taps(bin, 0).size() != 0 && axis.taps(bin, axis.samples() - 1).size() != 0;
  };
  if (takes_maximum && (samples == 0 || !is_inside(rows, y) || !is_inside(columns, x))) sum.start_from_zero();
  for (Index i = 0; i < rows.samples(); ++i) {
    const AxisTaps line = rows.taps(y, i);
    for (Index j = 0; line.size() != 0 && j < columns.samples(); ++j) sum.add(line, columns.taps(x, j), share);
  }
  sum.finish();
}

bool bind_roi_align(NodeBinding& binding, SharedByPlans& /*shared*/) {
  const RoiAlignSettings settings(binding.node());
  if (!is_float_image(binding)) return false;
  constexpr Index kUsualSamples = 4;  // In a bin.
  const Shape shape = binding.output_shape();
  const auto [input, layout] =
      sampled_input(binding, element_count(shape) / shape[1] * kUsualSamples, settings.takes_maximum);
  const View boxes = binding.plan().row_major(binding.input(1));
  const View images = binding.plan().row_major(binding.input(2));
  const RowsView output = binding.new_output_rows(0, channels_last_order(4));
  emit_by_rows(binding.plan(), "roi align", shape[0] * shape[2],
               static_cast<double>(shape[3] * kUsualSamples) * sample_cycles(shape[1]),
               {.flops = 8 * kUsualSamples * static_cast<double>(output.layout.size())}, {input, boxes, images, output},
               [layout = layout, settings, height = shape[2], width = shape[3], pitch = output.pitch](
                   const StepCall& call, Index first, Index count, int) {
                 for (Index line = first; line < first + count; ++line) {
                   const Index region = line / height;
                   const Index image =
                       region_image(static_cast<double>(call.at<std::int64_t>(2)[region]), layout.images.size);
                   const float* box = call.rows(1, 4).row(region);
                   const RoiAxis rows(settings, box[1], box[3], height, layout.rows.size);
                   const RoiAxis columns(settings, box[0], box[2], width, layout.columns.size);
                   for (Index x = 0; x < width; ++x) {
                     pool_bin(rows, columns, line % height, x, settings.takes_maximum,
                              {layout, call.rows(0, layout.images.stride).row(image), layout.channels.size,
                               call.rows(3, pitch).row(line * width + x), settings.takes_maximum});
                   }
                 }
               });
  return true;
}

// Samples the windows of a block of output pixels into the cache, and multiplies those by the weights.
struct DeformedConv {
  enum Operand : std::uint8_t { kInput, kWeights, kOffsets, kMask, kBias, kOutput };
  static constexpr Index kBlockPixels = 24;

  // `window` gets [tap][channel].
  void sample_window(const StepCall& call, Index pixel, float* window) const {
    const Index positions = sweep.height.output * sweep.width.output;
    const Index image = pixel / positions;
    const Index position = pixel % positions;
    const Index channels = layout.channels.size / offset_groups;
    for (Index moved = 0; moved < offset_groups * sweep.taps(); ++moved) {
      const Index group = moved / sweep.taps();
      const Index tap = moved % sweep.taps();
      const Index map = image * offset_groups * sweep.taps() + moved;
      const auto taps = [&](Index axis, const kernels::Sweep& along, Index output, Index own_tap) {
        const double offset = call.rows(kOffsets, positions).row(2 * map + axis)[position];
        return Sampler().axis_taps(static_cast<double>(along.source(output, own_tap)) + offset,
                                   static_cast<double>(along.input));
      };
      const kernels::Rows mask = call.rows(kMask, positions);
      PixelSum sum(layout,
                   call.rows(kInput, layout.images.stride).row(image) + group * channels * layout.channels.stride,
                   channels, window + tap * layout.channels.size + group * channels);
      sum.add(taps(0, sweep.height, position / sweep.width.output, tap / sweep.width.kernel),
              taps(1, sweep.width, position % sweep.width.output, tap % sweep.width.kernel),
              mask.data != nullptr ? mask.row(map)[position] : 1);
      sum.finish();
    }
  }

  void operator()(const StepCall& call, Index first_block, Index blocks, int thread) const {
    const kernels::Rows windows{call.workspace().scratch(thread), packed.depth()};
    for (Index first = first_block * kBlockPixels; blocks > 0; --blocks, first += kBlockPixels) {
      const Index count = std::min(kBlockPixels, sweep.output_pixels() - first);
      for (Index i = 0; i < count; ++i) sample_window(call, first + i, windows.row(i));
      for (Index panel = 0; panel < packed.panels(); ++panel) {
        const Index column = packed.first_column(panel);
        kernels::multiply_panel({.rows = count,
                                 .columns = packed.columns(panel),
                                 .a = windows,
                                 .depth = packed.depth(),
                                 .panel = call.at(kWeights) + packed.offset(panel),
                                 .c = call.rows(kOutput, output_pitch).from(first, column),
                                 .epilogue = kernels::Epilogue{.bias = call.at(kBias)}.from(0, column)});
      }
    }
  }

  StridedImages layout;
  kernels::ImageSweep sweep;
  kernels::PackedShape packed;
  Index offset_groups;
  Index output_pitch;
};

bool bind_deform_conv(NodeBinding& binding, SharedByPlans& /*shared*/) {
  if (!is_float_image(binding) || binding.attributes().get_int("group") != 1) return false;
  PlanBuilder& plan = binding.plan();
  const View weights = plan.row_major(binding.input(1));
  const Shape shape = binding.input(0).shape();
  const kernels::ImageSweep sweep = sweep_of(
      shape[0], fixed_window(WindowKind::kConv, binding.attributes(), shape, std::span(weights.shape()).subspan(2)));
  const auto [input, layout] = sampled_input(binding, sweep.output_pixels() * sweep.taps());
  const View packed_weights = emit_packing(plan, weights, WeightPacking::of_conv({}, weights.shape()));
  const View offsets = plan.row_major(binding.input(2));
  const View bias = plan.row_major(binding.input(3));
  const View mask = plan.row_major(binding.input(4));
  const RowsView output = binding.new_output_rows(0, channels_last_order(4));
  const kernels::PackedShape packed(sweep.taps() * shape[1], weights.shape()[0]);
  constexpr Index kBlock = DeformedConv::kBlockPixels;
  emit_by_rows(
      plan, "deformable conv", ceil_div(sweep.output_pixels(), kBlock),
      kBlock * (static_cast<double>(sweep.taps()) * sample_cycles(shape[1]) + static_cast<double>(packed.size()) / 16),
      {.thread_floats = checked_mul(kBlock, packed.depth()),
       .flops = 2 * static_cast<double>(output.layout.size()) * static_cast<double>(packed.depth())},
      {input, packed_weights, offsets, mask, bias, output},
      DeformedConv{layout, sweep, packed, binding.attributes().get_int("offset_group"), output.pitch});
  return true;
}

}  // namespace

void add_sampling_binders(BinderTable& table) {
  table["DeformConv"] = bind_deform_conv;
  table["GridSample"] = bind_grid_sample;
  table["RoiAlign"] = bind_roi_align;
}

}  // namespace tindra::cpu

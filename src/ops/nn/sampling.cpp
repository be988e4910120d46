// Operators that read an image between its pixels, at places that data gives.

#include <algorithm>

#include "base/cancellation.hpp"
#include "ops/families.hpp"
#include "ops/nn/conv.hpp"
#include "ops/nn/expect.hpp"
#include "ops/nn/matrix_product.hpp"
#include "ops/nn/sampler.hpp"
#include "ops/nn/window.hpp"
#include "ops/registry.hpp"
#include "ops/tensor/walk.hpp"
#include "ops/tensor/wide.hpp"
#include "tensor/convert.hpp"
#include "tensor/dtype.hpp"

namespace tindra {
namespace {

constexpr int kMaxSampledAxes = 6;  // A cubic sample reads 4 to this power pixels.

double weighted_sum(const std::vector<SampleTap>& taps, const double* plane) {
  double sum = 0;
  for (const SampleTap& tap : taps) sum += tap.weight * plane[tap.offset];
  return sum;
}

// The pixels of a plane of `shape`, which is [N, C, spatial...], that make up the value at `point`.
std::vector<SampleTap> point_taps(const Sampler& sampler, const Shape& shape, const Doubles& point) {
  std::vector<SampleTap> all{{0, 1}};
  for (std::size_t axis = 0; axis < point.size(); ++axis) {
    const std::int64_t size = shape[axis + 2];
    std::vector<SampleTap> extended;
    for (const SampleTap& inner : sampler.axis_taps(point[axis], static_cast<double>(size))) {
      for (const SampleTap& outer : all) {
        extended.push_back({outer.offset * size + inner.offset, outer.weight * inner.weight});
      }
    }
    all = std::move(extended);
  }
  return all;
}

int sampled_axes(const InferContext& context) {
  expect_rank_at_least(context, 0, 3);
  const int axes = context.rank(0) - 2;
  TINDRA_REQUIRE(axes <= kMaxSampledAxes, kLimitExceeded, "{} spatial axes are above the limit of {}", axes,
                 kMaxSampledAxes);
  return axes;
}

void infer_grid_sample(InferContext& context) {
  grid_sampler(context.node());
  expect_float(context, {1});
  expect_rank(context, 1, context.rank(0));
  const int axes = sampled_axes(context);
  SymShape shape = context.shape(1);
  expect_equal(shape.back(), axes, "the grid's last axis and the number of spatial axes");
  expect_equal(shape[0], context.shape(0)[0], "the batch sizes of the input and the grid");
  shape.pop_back();
  shape.insert(shape.begin() + 1, context.shape(0)[1]);
  const DType type = context.type(0);
  TINDRA_REQUIRE(is_float(type) || is_integer(type) || type == DType::kBool, kUnsupported, "{} cannot be interpolated",
                 name_of(type));
  context.set_output(0, type, std::move(shape));
}

void compute_grid_sample(ComputeContext& context) {
  const Sampler sampler = grid_sampler(context.node());
  const Shape& shape = context.input(0).shape();
  const std::int64_t axes = std::ssize(shape) - 2;
  const std::int64_t plane_size = size_from_axis(shape, 2);
  const std::int64_t positions = size_from_axis(context.output().shape(), 2);
  const Doubles x = to_doubles(context.input(0));
  const Doubles grid = to_doubles(context.input(1));
  Doubles y = scratch_doubles(context.output().shape());
  context.threads().run(shape[0] * positions, [&](std::int64_t index, int) {
    Doubles point(axes);
    for (std::int64_t axis = 0; axis < axes; ++axis) {
      // The grid lists the last axis first.
      point[axis] = sampler.in_pixels(grid[(index + 1) * axes - 1 - axis], static_cast<double>(shape[axis + 2]));
    }
    const std::vector<SampleTap> taps = point_taps(sampler, shape, point);
    for (std::int64_t channel = 0; channel < shape[1]; ++channel) {
      const std::int64_t plane = index / positions * shape[1] + channel;
      y[plane * positions + index % positions] = weighted_sum(taps, x.data() + plane * plane_size);
    }
  });
  assign(context.output(), y);
}

void infer_affine_grid(InferContext& context) {
  expect_float(context, {0});
  expect_rank(context, 0, 3);
  const SymShape& theta = context.shape(0);
  context.set_output(0, context.type(0), std::nullopt);
  if (!theta[1].is_constant()) return;
  const std::int64_t axes = theta[1].value();
  TINDRA_REQUIRE(axes == 2 || axes == 3, kRunFailed, "theta must have 2 or 3 rows, not {}", axes);
  SymShape shape = integer_elements(context, 1, axes + 2);
  expect_shape(context, 0, {shape[0], axes, axes + 1});
  shape.erase(shape.begin());
  shape[0] = theta[0];
  shape.emplace_back(axes);
  context.set_output(0, context.type(0), std::move(shape));
}

void compute_affine_grid(ComputeContext& context) {
  const Shape& shape = context.output().shape();
  const std::int64_t axes = shape.back();
  const bool align_corners = context.attributes().get_flag("align_corners");
  const Doubles theta = to_doubles(context.input(0));
  const auto coordinate = [&](std::int64_t position, std::int64_t size) {
    const auto from_centre = static_cast<double>(2 * position + 1 - size);
    return size == 1 ? 0 : from_centre / static_cast<double>(align_corners ? size - 1 : size);
  };
  const std::int64_t width = shape[axes];
  Doubles along_row = scratch_doubles({width});
  for (std::int64_t x = 0; x < width; ++x) along_row[x] = coordinate(x, width);
  const std::int64_t rows_of_image = size_of_axes(shape, 1, static_cast<int>(axes));
  for_each_range(context.threads(), shape[0] * rows_of_image, 2 * axes * width,
                 [&](std::int64_t row, std::int64_t end) {
                   for (Doubles points = scratch_doubles({width, axes}); row < end; ++row) {
                     for (std::int64_t part = 0; part < axes; ++part) {
                       const double* factors = &theta[(row / rows_of_image * axes + part) * (axes + 1)];
                       double start = factors[axes];
                       for (std::int64_t i = 1, rest = row; i < axes; rest /= shape[axes - i++])
                         start += factors[i] * coordinate(rest % shape[axes - i], shape[axes - i]);
                       for (std::int64_t x = 0; x < width; ++x)
                         points[x * axes + part] = start + factors[0] * along_row[x];
                     }
                     store_wide(points.data(), row * width * axes, width * axes, context.output());
                     heed_stop(width);
                   }
                 });
}

void infer_deform_conv(InferContext& context) {
  const DType type = expect_same_float(context, {0, 1, 2, 3, 4});
  const int axes = sampled_axes(context);
  const SymShape shape = conv_output_shape(WindowKind::kConv, context.attributes(), context.shape(0), context.shape(1));
  const std::int64_t offset_groups = positive_int(context.attributes(), "offset_group");
  expect_divisible(context.shape(0)[1], offset_groups, "input channels");
  SymShape per_tap = shape;
  per_tap[1] = offset_groups * product(std::span(context.shape(1)).subspan(2));
  expect_shape(context, 4, per_tap);
  per_tap[1] = per_tap[1] * axes;
  expect_shape(context, 2, per_tap);
  expect_shape(context, 3, {shape[1]});
  context.set_output(0, type, shape);
}

// Where a tap of the window lies before its offset.
Doubles undeformed_point(const Window& window, std::int64_t position, std::int64_t tap) {
  Doubles point(window.size());
  for (std::size_t i = window.size(); i-- > 0;) {
    const WindowAxis& axis = window[i];
    point[i] =
        static_cast<double>(position % axis.output * axis.stride + tap % axis.kernel * axis.dilation - axis.pad_begin);
    position /= axis.output;
    tap /= axis.kernel;
  }
  return point;
}

void compute_deform_conv(ComputeContext& context) {
  const Shape& shape = context.input(0).shape();
  const Shape& kernel = context.input(1).shape();
  const Window window = fixed_window(WindowKind::kConv, context.attributes(), shape, std::span(kernel).subspan(2));
  const std::int64_t groups = context.attributes().get_int("group");
  const std::int64_t offset_groups = context.attributes().get_int("offset_group");
  const std::int64_t channels = shape[1] / offset_groups;
  const std::int64_t taps = size_from_axis(kernel, 2);
  const std::int64_t depth = size_from_axis(kernel, 1);
  const std::int64_t filters = kernel[0] / groups;
  const std::int64_t plane_size = size_from_axis(shape, 2);
  const std::int64_t positions = window_size(window, &WindowAxis::output);
  const Doubles x = to_doubles(context.input(0));
  const Doubles w = to_doubles(context.input(1));
  const Doubles offsets = to_doubles(context.input(2));
  const Doubles mask = doubles_or(context, 4, 0);
  Doubles y = scratch_doubles(context.output().shape());
  context.threads().run(shape[0] * positions, [&](std::int64_t index, int) {
    const std::int64_t image = index / positions;
    const std::int64_t position = index % positions;
    Doubles column(shape[1] * taps);
    for (std::int64_t moved = 0; moved < offset_groups * taps; ++moved) {
      const std::int64_t map = image * offset_groups * taps + moved;
      Doubles point = undeformed_point(window, position, moved % taps);
      for (std::size_t i = 0; i < point.size(); ++i)
        point[i] += offsets[(map * point.size() + i) * positions + position];
      const std::vector<SampleTap> pixels = point_taps(Sampler(), shape, point);
      const double factor = mask.empty() ? 1 : mask[map * positions + position];
      for (std::int64_t c = moved / taps * channels; c < (moved / taps + 1) * channels; ++c) {
        column[c * taps + moved % taps] = factor * weighted_sum(pixels, x.data() + (image * shape[1] + c) * plane_size);
      }
    }
    for (std::int64_t g = 0; g < groups; ++g) {
      add_product({w.data() + g * filters * depth, depth}, {column.data() + g * depth, 1},
                  {&y[(image * groups + g) * filters * positions + position], positions}, {filters, 1, depth});
    }
  });
  add_channel_bias(context, 3, y);
  assign(context.output(), y);
}

}  // namespace

void register_sampling(OpRegistry& registry) {
  registry.add({"GridSample", 16,
                "X, grid -> Y | align_corners:int=0, mode:string=bilinear@-19, mode:string=linear@20-, "
                "padding_mode:string=zeros",
                infer_grid_sample, compute_grid_sample});
  registry.add({"AffineGrid", 20, "theta, size -> grid | align_corners:int=0", infer_affine_grid, compute_affine_grid});
  registry.add({"DeformConv", 19,
                "X, W, offset, B?, mask? -> Y | dilations:ints, group:int=1, kernel_shape:ints, offset_group:int=1, "
                "pads:ints, strides:ints",
                infer_deform_conv, compute_deform_conv, 0, conv_flops<1>});
}

}  // namespace tindra

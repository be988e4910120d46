#include "ops/nn/resize.hpp"

#include <algorithm>

#include "base/cancellation.hpp"
#include "kernels/simd/resampled_rows.hpp"
#include "ops/batch.hpp"
#include "ops/families.hpp"
#include "ops/nn/arrays.hpp"
#include "ops/registry.hpp"
#include "ops/tensor/rules.hpp"
#include "tensor/convert.hpp"
#include "tensor/dtype.hpp"

namespace tindra {
namespace {

void infer_resize(InferContext& context) {
  const DType type = context.type(0);
  context.set_output(0, type, resize_shape(context.node(), context.inputs()));
}

Tensor resize_along(const Tensor& input, int axis, const ResizeAxis& table, bool copies) {
  Shape shape = input.shape();
  shape[axis] = table.output;
  Tensor output = copies ? Tensor(input.type(), shape) : Tensor::zeros(DType::kFloat64, shape);
  const std::int64_t inner = size_from_axis(shape, axis + 1);
  const std::int64_t rows = size_of_axes(shape, 0, axis + 1);
  for (std::int64_t row = 0; row < rows; ++row) {
    const std::int64_t first_tap = row % table.output * table.taps;
    heed_stop(table.taps * inner);
    for (std::int64_t tap = first_tap; tap < first_tap + table.taps; ++tap) {
      const std::int64_t from = (row / table.output * table.input + table.sources[tap]) * inner;
      if (copies) {
        copy_run(input, from, output, row * inner, inner);
      } else if (const double weight = table.weights[tap]; weight != 0) {
        const double* source = input.data<double>() + from;
        double* target = output.mutable_data<double>() + row * inner;
        for (std::int64_t i = 0; i < inner; ++i) target[i] += weight * source[i];
      }
    }
  }
  return output;
}

void extrapolate_along(Tensor& output, int axis, const ResizeAxis& table, const Tensor& value) {
  const std::int64_t inner = size_from_axis(output.shape(), axis + 1);
  for (const std::int64_t position : table.outside) {
    for (std::int64_t start = position * inner; start < output.size(); start += table.output * inner) {
      for (std::int64_t i = 0; i < inner; ++i) copy_run(value, 0, output, start + i, 1);
    }
  }
}

void compute_resize(ComputeContext& context) {
  const Tensor& input = context.input(0);
  const std::vector<ResizeAxis> tables = resize_tables(context.node(), ComputeInfos(context).inputs());
  const bool copies = std::ranges::all_of(tables, [](const ResizeAxis& table) { return table.taps == 1; });
  Tensor result = copies ? input.clone() : convert(input, DType::kFloat64);
  // Axes that shrink go first, so that no step is larger than both the input and the output.
  for (const bool shrinking : {true, false}) {
    for (int axis = input.rank(); axis-- > 0;) {
      const ResizeAxis& table = tables[axis];
      if ((table.output < table.input) != shrinking || table.is_identity()) continue;
      result = resize_along(result, axis, table, copies);
    }
  }
  for (int axis = 0; axis < input.rank(); ++axis) {
    if (tables[axis].outside.empty()) continue;
    const Tensor fill = Tensor::of<float>({}, {context.attributes().get_float("extrapolation_value")});
    extrapolate_along(result, axis, tables[axis], convert(fill, result.type()));
  }
  if (!copies && is_integer(input.type())) {
    for (double& value : std::span(result.mutable_data<double>(), result.size())) {
      const double snapped = std::nearbyint(value * kernels::kResampledTieScale) / kernels::kResampledTieScale;
      value = round_to_integer_type(snapped, input.type());
    }
  }
  store(context.output(), result);
}

// Cropping and cubic interpolation can reach neighbouring samples even at a scale of 1.
bool resize_in_batch(const BatchContext& context) {
  const Attributes& attributes = context.attributes();
  return batch_rule::per_image(context) && attributes.get_string("mode") != "cubic" &&
         attributes.get_string("coordinate_transformation_mode", "") != "tf_crop_and_resize";
}

}  // namespace

void register_resize(OpRegistry& registry) {
  registry.add({"Resize", 10, "X, scales -> Y | mode:string=nearest", infer_resize, compute_resize}, resize_in_batch);
  registry.add({"Resize", 11,
                "X, roi@-12, roi?@13-, scales@-12, scales?@13-, sizes? -> Y | antialias:int=0@18-, axes:ints@18-, "
                "coordinate_transformation_mode:string=half_pixel, cubic_coeff_a:float=-0.75, exclude_outside:int=0, "
                "extrapolation_value:float=0, keep_aspect_ratio_policy:string=stretch@18-, mode:string=nearest, "
                "nearest_mode:string=round_prefer_floor",
                infer_resize, compute_resize},
               resize_in_batch);
  registry.add(
      {"Upsample", 1,
       "X, scales@9- -> Y | height_scale:float!@-6, width_scale:float!@-6, mode:string=nearest, scales:floats!@7-8",
       infer_resize, compute_resize},
      batch_rule::per_image);
}

}  // namespace tindra

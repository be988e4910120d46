#include <algorithm>
#include <limits>

#include "base/cancellation.hpp"
#include "base/checked.hpp"
#include "ops/batch.hpp"
#include "ops/families.hpp"
#include "ops/nn/arrays.hpp"
#include "ops/nn/expect.hpp"
#include "ops/nn/window.hpp"
#include "ops/registry.hpp"
#include "ops/tensor/move.hpp"
#include "tensor/convert.hpp"
#include "tensor/dtype.hpp"
#include "tensor/shape.hpp"

namespace tindra {
namespace {

bool is_global_pool(const Node& node) { return node.op->name.starts_with("Global"); }

// The cells under one position of the window.
struct PoolCells {
  Ints offsets{0};          // In a plane of the input, in row-major order.
  double padded_count = 1;  // With those in the padding, but not those that overhang it.
};

PoolCells pool_cells(const Window& window, std::int64_t position) {
  PoolCells cells;
  std::int64_t later_outputs = window_size(window, &WindowAxis::output);
  for (const WindowAxis& axis : window) {
    later_outputs /= axis.output;
    const std::int64_t start = position / later_outputs % axis.output * axis.stride - axis.pad_begin;
    const auto taps_before = [&](std::int64_t end) {
      return std::min(axis.kernel, ceil_div(std::max<std::int64_t>(end - start, 0), axis.dilation));
    };
    cells.padded_count *= static_cast<double>(taps_before(axis.input + axis.pad_end));
    const std::int64_t first = taps_before(0);
    const std::int64_t last = taps_before(axis.input);
    Ints offsets;
    for (const std::int64_t outer : cells.offsets) {
      for (std::int64_t tap = first; tap < last; ++tap) {
        offsets.push_back(outer * axis.input + start + tap * axis.dilation);
      }
    }
    cells.offsets = std::move(offsets);
  }
  return cells;
}

Window pool_window(const ComputeContext& context) {
  const Shape& shape = context.input(0).shape();
  if (!is_global_pool(context.node())) return fixed_window(WindowKind::kPool, context.attributes(), shape);
  Window window;
  for (const std::int64_t size : std::span(shape).subspan(2)) window.push_back({size, size, 1, 1, 0, 0, 1});
  return window;
}

// Sets each output to what `reduce` makes of its cells. `index` is the output's.
using PoolReducer = FunctionRef<double(const double* plane, const PoolCells& cells, std::int64_t index)>;
void pool_with(ComputeContext& context, PoolReducer reduce) {
  const Shape& shape = context.input(0).shape();
  const Window window = pool_window(context);
  const std::int64_t plane_size = size_from_axis(shape, 2);
  const std::int64_t positions = window_size(window, &WindowAxis::output);
  const Doubles x = to_doubles(context.input(0));
  Doubles y = scratch_doubles(context.output().shape());
  const std::int64_t planes = shape[0] * shape[1];
  // Neighbouring positions go through each plane together, so that they share its cache lines.
  const std::int64_t together = window_size(window, &WindowAxis::kernel) > 4096 ? 1 : 32;
  context.threads().run(ceil_div(positions, together), [&](std::int64_t task, int) {
    std::vector<PoolCells> windows;
    for (std::int64_t position = task * together; position < std::min((task + 1) * together, positions); ++position)
      windows.push_back(plane_size == 0 ? PoolCells{Ints(), 0} : pool_cells(window, position));
    for (std::int64_t plane = 0; plane < planes; ++plane) {
      for (std::int64_t index = plane * positions + task * together; const PoolCells& cells : windows) {
        y[index] = reduce(x.data() + plane * plane_size, cells, index);
        ++index;
      }
      heed_stop(together * std::ssize(windows.back().offsets));
    }
  });
  assign(context.output(), y);
}

SymShape pooled_shape(const InferContext& context) {
  SymShape shape = context.shape(0);
  if (is_global_pool(context.node())) {
    expect_rank_at_least(context, 0, 2);
    std::fill(shape.begin() + 2, shape.end(), 1);
    return shape;
  }
  const SymWindow window = sym_window(WindowKind::kPool, context.attributes(), shape);
  SymShape pooled = window_output_shape(shape[0], shape[1], window);
  context.fails_if_zero(std::span(pooled).subspan(2));
  return pooled;
}

void infer_pool(InferContext& context) {
  context.set_output(0, expect_same_float(context, {0}), pooled_shape(context));
}

void infer_max_pool(InferContext& context) {
  if (context.type(0) != DType::kInt8 && context.type(0) != DType::kUInt8) expect_float(context, {0});
  const SymShape shape = pooled_shape(context);
  context.set_output(0, context.type(0), shape);
  context.set_output(1, DType::kInt64, shape);
}

std::int64_t column_major_offset(std::int64_t offset, const Shape& shape) {
  std::int64_t result = 0;
  for (std::size_t axis = shape.size(); axis-- > 2;) {
    result = result * shape[axis] + offset % shape[axis];
    offset /= shape[axis];
  }
  return result;
}

void compute_max_pool(ComputeContext& context) {
  const Tensor& input = context.input(0);
  std::int64_t* indices = context.has_output(1) ? context.output(1).mutable_data<std::int64_t>() : nullptr;
  const bool column_major = context.attributes().get_flag("storage_order");
  const std::int64_t positions = size_from_axis(context.output().shape(), 2);
  const std::int64_t plane_size = size_from_axis(input.shape(), 2);
  constexpr double kLowest = -std::numeric_limits<double>::infinity();
  const double of_nothing = is_float(input.type()) ? kLowest : round_to_integer_type(kLowest, input.type());
  pool_with(context, [&](const double* plane, const PoolCells& cells, std::int64_t index) {
    if (cells.offsets.empty()) {  // A dilated window can step over the whole input.
      if (indices != nullptr) indices[index] = -1;
      return of_nothing;
    }
    std::int64_t best = cells.offsets[0];
    for (const std::int64_t offset : cells.offsets) {
      if (beats(plane[offset], plane[best])) best = offset;
    }
    if (indices != nullptr) {
      indices[index] =
          index / positions * plane_size + (column_major ? column_major_offset(best, input.shape()) : best);
    }
    return plane[best];
  });
}

void compute_average_pool(ComputeContext& context) {
  const bool count_padding = context.attributes().get_flag("count_include_pad");
  pool_with(context, [&](const double* plane, const PoolCells& cells, std::int64_t) {
    double sum = 0;
    for (const std::int64_t offset : cells.offsets) sum += plane[offset];
    return sum / (count_padding ? cells.padded_count : static_cast<double>(cells.offsets.size()));
  });
}

double pool_exponent(const Node& node) {
  const double p = node.op->opset == 1 ? static_cast<double>(node.attributes.get_float("p"))
                                       : static_cast<double>(node.attributes.get_int("p"));
  TINDRA_REQUIRE(p > 0, kInvalidModel, "'p' must be positive, not {}", p);
  return p;
}

void infer_lp_pool(InferContext& context) {
  pool_exponent(context.node());
  infer_pool(context);
}

void compute_lp_pool(ComputeContext& context) {
  const double p = pool_exponent(context.node());
  pool_with(context, [&](const double* plane, const PoolCells& cells, std::int64_t) {
    double sum = 0;
    if (p == 2) {
      for (const std::int64_t offset : cells.offsets) sum += plane[offset] * plane[offset];
      return std::sqrt(sum);
    }
    for (const std::int64_t offset : cells.offsets) sum += std::pow(std::abs(plane[offset]), p);
    return std::pow(sum, 1 / p);
  });
}

Sym pool_flops(const Node& node, std::span<const TensorInfo* const> inputs, std::span<const TensorInfo> outputs) {
  if (is_global_pool(node)) return product(inputs[0]->shape.value_or(SymShape()));
  return product(outputs[0].shape.value_or(SymShape())) * product(to_syms(node.attributes.get_ints("kernel_shape")));
}

SymShape unpooled_shape(const Attributes& attributes, const SymShape& input) {
  const SymWindow window = sym_window(WindowKind::kConvTranspose, attributes, input);
  return window_output_shape(input[0], input[1], window);
}

void infer_max_unpool(InferContext& context) {
  expect_float(context, {0});
  expect_type(context, 1, {DType::kInt64});
  expect_shape(context, 1, context.shape(0));
  SymShape shape = unpooled_shape(context.attributes(), context.shape(0));
  if (context.has_input(2)) shape = integer_elements(context, 2, context.rank(0));
  context.set_output(0, context.type(0), std::move(shape));
}

// Indices count in the shape that the attributes give. A larger output_shape adds zeros at the ends of the axes.
void compute_max_unpool(ComputeContext& context) {
  const Shape& shape = context.output().shape();
  const SymShape indexed = unpooled_shape(context.attributes(), to_syms(context.input(0).shape()));
  const Strides strides = row_major_strides(shape);
  const auto target_of = [&](std::int64_t index) {
    std::int64_t target = 0;
    for (std::int64_t axis = std::ssize(shape) - 1, rest = index; axis >= 0; --axis) {
      const std::int64_t size = indexed[axis].value();
      const std::int64_t at = axis == 0 ? rest : rest % size;
      TINDRA_REQUIRE(at >= 0 && at < std::min(size, shape[axis]), kRunFailed,
                     "the index {} is out of range for the shape {}", index, to_string(shape));
      target += at * strides[axis];
      rest /= size;
    }
    return target;
  };
  Tensor& y = context.output();
  const std::int64_t unmoved = indexed == to_syms(shape) ? y.size() : 0;  // Indices below this are their own targets.
  fill_with(y, convert(Tensor::of<float>({}, {0}), y.type()));
  visit_cell(y.type(), [&]<class Cell>() {
    const Cell* value = cells_of<Cell>(context.input(0));
    Cell* const cells = mutable_cells_of<Cell>(y);
    for (const std::int64_t index : context.input(1).values<std::int64_t>())
      cells[index >= 0 && index < unmoved ? index : target_of(index)] = *value++;
  });
}

}  // namespace

void register_pool(OpRegistry& registry) {
  registry.add({"MaxPool", 1,
                "X -> Y, Indices?@8- | auto_pad:string=NOTSET, ceil_mode:int=0@10-, dilations:ints@10-, "
                "kernel_shape:ints!, pads:ints, storage_order:int=0@8-, strides:ints",
                infer_max_pool, compute_max_pool, 0, pool_flops},
               batch_rule::per_image);
  registry.add({"AveragePool", 1,
                "X -> Y | auto_pad:string=NOTSET, ceil_mode:int=0@10-, count_include_pad:int=0@7-, dilations:ints@19-, "
                "kernel_shape:ints!, pads:ints, strides:ints",
                infer_pool, compute_average_pool, 0, pool_flops},
               batch_rule::per_image);
  registry.add({"LpPool", 1,
                "X -> Y | auto_pad:string=NOTSET, ceil_mode:int=0@18-, dilations:ints@18-, kernel_shape:ints@-1, "
                "kernel_shape:ints!@2-, p:float=2@-1, p:int=2@2-, pads:ints, strides:ints",
                infer_lp_pool, compute_lp_pool, 0, pool_flops},
               batch_rule::per_image);
  registry.add({"GlobalMaxPool", 1, "X -> Y", infer_pool, compute_max_pool, 0, pool_flops}, batch_rule::per_image);
  registry.add({"GlobalAveragePool", 1, "X -> Y", infer_pool, compute_average_pool, 0, pool_flops},
               batch_rule::per_image);
  registry.add({"GlobalLpPool", 1, "X -> Y | p:float=2@-1, p:int=2@2-", infer_lp_pool, compute_lp_pool, 0, pool_flops});
  registry.add({"MaxUnpool", 9, "X, I, output_shape? -> output | kernel_shape:ints!, pads:ints, strides:ints",
                infer_max_unpool, compute_max_unpool});
}

}  // namespace tindra

// Softmax and the normalisations: each works on rows, made of the axes that it normalises.

#include <cmath>

#include "backends/cpu/bind/products.hpp"
#include "fused/norms.hpp"
#include "kernels/rows/group_norm.hpp"
#include "kernels/simd/elementwise.hpp"
#include "kernels/simd/row_statistics.hpp"
#include "kernels/simd/selection.hpp"
#include "kernels/simd/transpose.hpp"
#include "ops/nn/softmax.hpp"

namespace tindra::cpu {
namespace {

// Input 0 and a new output, with axes `first` to `end` - 1 innermost and the others as they lie.
struct NormRows {
  NormRows(NodeBinding& binding, int first, int end) {
    AxisOrder order = binding.input(0).layout.memory_order();
    for (int axis = first; axis < end; ++axis) order = with_innermost(std::move(order), axis);
    input = binding.input_rows(0, order, end - first);
    output = end - first == 1 ? binding.new_output_rows(0, order)
                              : binding.plan().rows(binding.new_output(0, order), order, end - first);
    columns = element_count(std::span(input.shape()).subspan(first, end - first));
    rows = input.layout.size() / columns;
  }

  // `kernel(call, in, out, rows, thread)` gets a range of rows. `first_extra` and `second_extra` are operands 1 and 2.
  template <class Kernel>
  void emit(PlanBuilder& plan, std::string name, double flops_per_element, Kernel kernel, const View& first_extra = {},
            const View& second_extra = {}, Index thread_floats = 0) const {
    emit_by_rows(
        plan, std::move(name), rows, static_cast<double>(columns) * flops_per_element / 12 + 30,
        {.thread_floats = thread_floats, .flops = flops_per_element * static_cast<double>(rows * columns)},
        {input, first_extra, second_extra, output},
        [kernel, in = input.pitch, out = output.pitch](const StepCall& call, Index first, Index count, int thread) {
          kernel(call, call.rows(0, in).from(first), call.rows(3, out).from(first), count, thread);
        });
    tile_by_rows(plan, rows, {input.pitch, columns}, {output.pitch, columns});
  }

  RowsView input;
  RowsView output;
  Index rows = 0;
  Index columns = 0;
};

bool bind_softmax(NodeBinding& binding, SharedByPlans& /*shared*/) {
  if (!is_simple_float_node(binding)) return false;
  const SoftmaxAxes axes = softmax_axes(binding.node(), binding.input_info(0).rank());
  const NormRows rows(binding, axes.first, axes.last);
  const bool takes_log = binding.node().is("LogSoftmax");
  rows.emit(
      binding.plan(), takes_log ? "log softmax" : "softmax", 16,
      [takes_log, columns = rows.columns](const StepCall&, kernels::Rows in, kernels::Rows out, Index count, int) {
        (takes_log ? kernels::log_softmax_rows : kernels::softmax_rows)(in, out, count, columns);
      });
  return true;
}

bool bind_hardmax(NodeBinding& binding, SharedByPlans& /*shared*/) {
  if (!is_simple_float_node(binding)) return false;
  const SoftmaxAxes axes = softmax_axes(binding.node(), binding.input_info(0).rank());
  const NormRows rows(binding, axes.first, axes.last);
  rows.emit(binding.plan(), "hardmax", 4,
            [columns = rows.columns](const StepCall&, kernels::Rows in, kernels::Rows out, Index count, int) {
              for (Index row = 0; row < count; ++row) {
                float largest = 0;
                kernels::reduce_rows(kernels::Reduction::kMax, in.from(row), 1, &largest, 1, columns);
                kernels::fill(0, out.row(row), columns);
                out.row(row)[kernels::find_in_row(in.row(row), columns, largest, false)] = 1;
              }
            });
  return true;
}

bool bind_layer_norm(NodeBinding& binding, const fused::LayerNorm& norm) {
  const auto axis = static_cast<int>(norm.first_axis);
  Shape row = binding.output_shape();
  std::fill_n(row.begin(), axis, 1);
  const auto is_per_column = [&](ValueId id) {
    return id == ValueId::kNone || broadcast(to_syms(binding.input_shape(id)), to_syms(row)) == to_syms(row);
  };
  if (!is_per_column(norm.scale) || !is_per_column(norm.bias)) return false;
  PlanBuilder& plan = binding.plan();
  const auto parameter = [&](ValueId id) {
    return id != ValueId::kNone ? plan.row_major(plan.broadcast(binding.input(id), row)) : View{};
  };
  const NormRows rows(binding, axis, static_cast<int>(row.size()));
  rows.emit(
      plan, norm.text(), norm.flops_per_element(),
      [norm, columns = rows.columns](const StepCall& call, kernels::Rows in, kernels::Rows out, Index count, int) {
        kernels::normalize_rows({norm.subtracts_mean, norm.epsilon, call.at(1), call.at(2)}, in, out, count, columns);
      },
      parameter(norm.scale), parameter(norm.bias));
  return true;
}

bool bind_lp_norm(NodeBinding& binding, SharedByPlans& /*shared*/) {
  if (!is_simple_float_node(binding)) return false;
  const int axis = normalize_axis(binding.attributes().get_int("axis"), binding.input_info(0).rank());
  const NormRows rows(binding, axis, axis + 1);
  const bool euclidean = binding.attributes().get_int("p") == 2;
  rows.emit(
      binding.plan(), "lp norm", 3,
      [euclidean, columns = rows.columns](const StepCall&, kernels::Rows in, kernels::Rows out, Index count, int) {
        using enum kernels::Reduction;
        for (Index row = 0; row < count; ++row) {
          float sum = 0;
          kernels::reduce_rows(euclidean ? kSumOfSquares : kSumOfMagnitudes, in.from(row), 1, &sum, 1, columns);
          const float factor = sum == 0 ? 0 : 1 / (euclidean ? std::sqrt(sum) : sum);
          kernels::apply_unary({kernels::UnaryOp::kAffine, factor, -0.0F}, in.from(row), out.from(row), 1, columns);
        }
      });
  return true;
}

bool bind_group_norm(NodeBinding& binding, SharedByPlans& /*shared*/) {
  PlanBuilder& plan = binding.plan();
  const Shape shape = binding.output_shape();
  const auto rank = static_cast<int>(shape.size());
  const auto norm = fused::read<fused::GroupNorm>(binding.node());
  const Index pixels = element_count(std::span(shape).subspan(2));
  // Only an image that lies in planes stays so, since a convolution reads the result next.
  const bool channels_last = pixels == 1 || !binding.input(norm.x).layout.is_row_major();
  const kernels::GroupNorm kernel({.batch = shape[0],
                                   .pixels = pixels,
                                   .channels = shape[1],
                                   .groups = norm.groups_of(shape[1]),
                                   .epsilon = norm.epsilon,
                                   .channels_last = channels_last});
  const AxisOrder order = channels_last ? channels_last_order(rank) : row_major_order(rank);
  const auto as_image = [&](const View& view) {
    return channels_last ? plan.rows(view, order) : RowsView{plan.row_major(view), pixels};
  };
  const auto per_channel = [&](ValueId id) {
    const View values = binding.input(id);
    return plan.row_major(plan.repeated(values, 0, shape[1] / values.layout.size()));
  };
  const RowsView input = as_image(binding.input(norm.x));
  const View scale = per_channel(norm.scale);
  const View bias = per_channel(norm.epilogue.bias);
  const View addend = binding.input(norm.epilogue.residual);
  const RowsView residual = addend ? as_image(plan.broadcast(addend, shape)) : RowsView{};
  const RowsView output = channels_last ? binding.new_output_rows(0, order) : as_image(binding.new_output(0, order));
  const EpilogueViews::Bound tail{residual.pitch, output.pitch, norm.epilogue.activation};
  plan.emit("group norm" + norm.epilogue.text(), kernel.demand(), {input, scale, bias, residual, output},
            [kernel, pitch = input.pitch, tail](const StepCall& call) {
              kernel.run(call.workspace(), call.rows(0, pitch), call.at(1), tail.output(call, 2),
                         tail.epilogue(call, 2));
            });
  return true;
}

bool bind_lrn(NodeBinding& binding, SharedByPlans& /*shared*/) {
  constexpr Index kWidestWindow = 16;
  constexpr Index kBlockRows = 8;
  const Attributes& attributes = binding.attributes();
  const Index size = attributes.get_int("size");
  if (!is_simple_float_node(binding) || size > kWidestWindow) return false;
  const NormRows rows(binding, 1, 2);
  const Index channels = rows.columns;
  const Index pitch = round_up(channels + size, kernels::kMaxLanes);
  const kernels::Unary affine{kernels::UnaryOp::kAffine, attributes.get_float("alpha") / static_cast<float>(size),
                              attributes.get_float("bias")};
  const kernels::Unary power{kernels::UnaryOp::kPower, -attributes.get_float("beta")};
  const auto kernel = [=](const StepCall& call, kernels::Rows in, kernels::Rows out, Index count, int thread) {
    using kernels::BinaryOp;
    // Squares with zeros on both sides, so that a window is a sum of shifted rows.
    const kernels::Rows squares{call.workspace().scratch(thread), pitch};
    const kernels::Rows sums = squares.from(kBlockRows);
    kernels::fill(0, squares.data, kBlockRows * pitch);
    for (Index first = 0; first < count; first += kBlockRows) {
      const Index block = std::min(kBlockRows, count - first);
      kernels::apply_binary(BinaryOp::kMul, in.from(first), in.from(first), squares.from(0, (size - 1) / 2), block,
                            channels);
      for (Index i = 1; i < size; ++i)
        kernels::apply_binary(BinaryOp::kAdd, i == 1 ? squares : sums, squares.from(0, i), sums, block, channels);
      kernels::apply_unary(affine, size == 1 ? squares : sums, sums, block, channels);
      kernels::apply_unary(power, sums, sums, block, channels);
      kernels::apply_binary(BinaryOp::kMul, in.from(first), sums, out.from(first), block, channels);
    }
  };
  rows.emit(binding.plan(), "local response norm", static_cast<double>(size + 20), kernel, {}, {},
            2 * kBlockRows * pitch);
  return true;
}

}  // namespace

void add_norm_binders(BinderTable& table) {
  table["Softmax"] = table["LogSoftmax"] = bind_softmax;
  table["Hardmax"] = bind_hardmax;
  table.of<fused::LayerNorm>() = [](NodeBinding& binding, SharedByPlans& /*shared*/) {
    return bind_layer_norm(binding, fused::read<fused::LayerNorm>(binding.node()));
  };
  // Fusion leaves those whose rank was unknown at load, as in a loop's body.
  table["LayerNormalization"] = table["RMSNormalization"] = [](NodeBinding& binding, SharedByPlans& /*shared*/) {
    const std::optional<fused::LayerNorm> norm = fused::LayerNorm::of(binding.node(), binding.input_infos());
    return norm && bind_layer_norm(binding, *norm);
  };
  table["LpNormalization"] = bind_lp_norm;
  table.of<fused::GroupNorm>() = bind_group_norm;
  table["LRN"] = bind_lrn;
}

}  // namespace tindra::cpu

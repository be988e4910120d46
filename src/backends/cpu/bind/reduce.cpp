// Reductions see their input as [outer, reduced, inner] in whatever order it lies, and copy it only if it has no such
// form.

#include "backends/cpu/bind/reduce.hpp"

#include "backends/cpu/bind/binders.hpp"
#include "kernels/rows/fold.hpp"
#include "kernels/simd/elementwise.hpp"
#include "kernels/simd/row_statistics.hpp"
#include "kernels/simd/selection.hpp"
#include "ops/math/reduce.hpp"

namespace tindra::cpu {
namespace {

struct ReductionKind {
  kernels::Reduction reduction;
  bool averages = false;
  kernels::UnaryOp then = kernels::UnaryOp::kIdentity;
};

const std::map<std::string_view, ReductionKind>& reduction_kinds() {
  using enum kernels::Reduction;
  static const std::map<std::string_view, ReductionKind> kinds = {
      {"GlobalAveragePool", {kSum, true}},
      {"GlobalMaxPool", {kMax}},
      {"ReduceL1", {kSumOfMagnitudes}},
      {"ReduceL2", {kSumOfSquares, false, kernels::UnaryOp::kSqrt}},
      {"ReduceLogSum", {kSum, false, kernels::UnaryOp::kLog}},
      {"ReduceMax", {kMax}},
      {"ReduceMean", {kSum, true}},
      {"ReduceMin", {kMin}},
      {"ReduceSum", {kSum}},
      {"ReduceSumSquare", {kSumOfSquares}},
  };
  return kinds;
}

using kernels::ReductionLoops;

std::optional<ReductionLoops> find_loops(const Layout& layout, const AxisOrder& order, const AxisSet& axes) {
  const std::optional<Layout> nested = layout.transposed(order);
  if (!nested) return std::nullopt;
  const auto is_reduced = [&](int axis) { return axes[axis] && layout.shape()[axis] != 1; };
  const auto is_kept = [&](int axis) { return !axes[axis] && layout.shape()[axis] != 1; };
  const auto first = std::ranges::find_if(order, is_reduced);
  const auto end = std::find_if(first, order.end(), is_kept);
  if (std::any_of(end, order.end(), is_reduced)) return std::nullopt;
  const std::array bounds = {0, static_cast<int>(first - order.begin()), static_cast<int>(end - order.begin()),
                             layout.rank()};
  std::array<Run, 3> runs{};
  for (std::size_t i = 0; i < runs.size(); ++i) {
    const std::optional<Walk> walk = nested->walk(bounds.at(i), bounds.at(i + 1));
    if (!walk || walk->size() > 1) return std::nullopt;
    runs.at(i) = walk->empty() ? Run{1, 1} : walk->front();
  }
  if ((runs[2].size > 1 ? runs[2] : runs[1]).stride != 1) return std::nullopt;
  return ReductionLoops{runs[0], runs[1], runs[2].size};
}

// What is left to do with the results of reducing parts.
kernels::Reduction of_parts(kernels::Reduction reduction) {
  const bool is_extreme = reduction == kernels::Reduction::kMax || reduction == kernels::Reduction::kMin;
  return is_extreme ? reduction : kernels::Reduction::kSum;
}

// Threads that split a large image by its channels would each fetch half of it from the other's cache. So the rows are
// first reduced in bands, whose number follows from the shape alone.
View reduce_bands(PlanBuilder& plan, const View& input, ReductionLoops& loops, ReductionKind& kind) {
  constexpr Index kFewestRows = 16;
  constexpr Index kFewBands = 16;
  const Index tasks = kernels::worthwhile_parts(static_cast<double>(loops.reduced.size * loops.inner) / 4);
  const Index most = std::min(loops.reduced.size / kFewestRows, std::max(tasks / 2, kFewBands));
  const Index wanted = std::min(round_up(tasks, 2), most / 2 * 2);
  if (loops.inner == 1 || tasks < 2 || wanted < 2) return input;
  const kernels::Pieces bands(loops.reduced.size, wanted);
  View partial = plan.temporary(DType::kFloat32, {loops.outer.size, bands.count(), loops.inner});
  emit_by_rows(plan, "reduce bands", loops.outer.size * bands.count(),
               static_cast<double>(bands.largest() * loops.inner), {.flops = static_cast<double>(input.layout.size())},
               {input, partial},
               [loops, bands, reduction = kind.reduction](const StepCall& call, Index first, Index count, int) {
                 for (Index i = first; i < first + count; ++i) {
                   const kernels::Rows in{call.at(0) + i / bands.count() * loops.outer.stride, loops.reduced.stride};
                   const Index band = i % bands.count();
                   kernels::reduce_columns(reduction, in.from(bands.start(band)), 1, call.at(1) + i * loops.inner,
                                           bands.size(band), loops.inner);
                 }
               });
  loops.outer.stride = bands.count() * loops.inner;
  loops.reduced = {bands.count(), loops.inner};
  kind.reduction = of_parts(kind.reduction);
  return partial;
}

struct ArrangedReduction {
  View input;
  ReductionLoops loops;
  View output;  // The reduced axes stay, with the size 1.
};

// If a result has fewer than `fewest_terms` and they lie in a row, the input is copied so that they lie in a column.
ArrangedReduction arrange_reduction(PlanBuilder& plan, View input, const AxisSet& axes, DType type,
                                    Index fewest_terms) {
  AxisOrder order = input.layout.memory_order();
  Shape kept = input.shape();
  for (int axis = 0; axis < input.rank(); ++axis) kept[axis] = axes[axis] ? 1 : kept[axis];
  const bool is_short = input.layout.size() / element_count(kept) < fewest_terms;
  std::optional<ReductionLoops> found = find_loops(input.layout, order, axes);
  if (!found || (is_short && found->inner == 1 && found->outer.size > 1)) {
    std::ranges::stable_partition(order, [&](int axis) { return axes[axis] == is_short; });
    input = plan.copy(input, order);
    found = find_loops(input.layout, order, axes);
  }
  return {std::move(input), found.value_or(ReductionLoops{}), plan.temporary(type, kept, order)};
}

View emit_float_reduction(PlanBuilder& plan, const View& given, const AxisSet& axes, ReductionKind kind) {
  // Axes on both sides of one that is kept, as for a batch's statistics, take two turns instead of a copy.
  const AxisOrder order = given.layout.memory_order();
  AxisSet innermost;
  for (auto axis = order.rbegin(); axis != order.rend() && axes[*axis]; ++axis) innermost.set(*axis);
  const std::optional<ReductionLoops> first_turn = find_loops(given.layout, order, innermost);
  if (!find_loops(given.layout, order, axes) && first_turn && first_turn->reduced.size >= kernels::kMaxLanes) {
    const View parts = emit_float_reduction(plan, given, innermost, {kind.reduction, kind.averages});
    return emit_float_reduction(plan, parts, axes, {of_parts(kind.reduction), kind.averages, kind.then});
  }
  const ArrangedReduction arranged = arrange_reduction(plan, given, axes, DType::kFloat32, 5);
  ReductionLoops loops = arranged.loops;
  const float scale = kind.averages ? 1 / static_cast<float>(loops.reduced.size) : 1;
  const View input = reduce_bands(plan, arranged.input, loops, kind);
  const double cycles = static_cast<double>(loops.reduced.size * loops.inner) / 4 + 20;
  const kernels::Pieces columns(
      loops.inner,
      kernels::worthwhile_tasks(cycles * static_cast<double>(loops.outer.size), plan.threads()) / loops.outer.size,
      kernels::kMaxLanes);
  emit_by_rows(plan, "reduce", loops.outer.size * columns.count(), cycles / static_cast<double>(columns.count()),
               {.flops = static_cast<double>(input.layout.size())}, {input, arranged.output},
               [=](const StepCall& call, Index first, Index count, int) {
                 const kernels::Rows in = call.rows(0, loops.outer.stride);
                 const auto finish = [&](float* out, Index size) {
                   if (kind.then != kernels::UnaryOp::kIdentity)
                     kernels::apply_unary({kind.then}, {out}, {out}, 1, size);
                 };
                 if (loops.inner == 1) {
                   kernels::reduce_rows(kind.reduction, in.from(first), scale, call.at(1) + first, count,
                                        loops.reduced.size);
                   return finish(call.at(1) + first, count);
                 }
                 for (Index i = first; i < first + count; ++i) {
                   const Index outer = i / columns.count();
                   const Index piece = i % columns.count();
                   float* out = call.at(1) + outer * loops.inner + columns.start(piece);
                   kernels::reduce_columns(kind.reduction, {in.row(outer) + columns.start(piece), loops.reduced.stride},
                                           scale, out, loops.reduced.size, columns.size(piece));
                   finish(out, columns.size(piece));
                 }
               });
  if (columns.count() == 1 && loops.reduced.stride >= 0) {
    tile_by_rows(plan, loops.outer.size,
                 {loops.outer.stride, (loops.reduced.size - 1) * loops.reduced.stride + loops.inner},
                 {loops.inner, loops.inner});
  }
  return arranged.output;
}

bool bind_reduction(NodeBinding& binding, SharedByPlans& /*shared*/) {
  const bool is_pool = binding.node().op->name.starts_with("Global");
  if (!is_simple_float_node(binding)) return !is_pool && bind_derived_reduction(binding);
  const std::optional<Reduction> reduction =
      is_pool ? Reduction{~AxisSet(0b11)} : reduction_of(binding.node(), binding.input_infos());
  if (!reduction || reduction->axes.none()) return false;
  const View output = emit_float_reduction(binding.plan(), binding.input(0), reduction->axes,
                                           reduction_kinds().at(binding.node().op->name));
  binding.set_output(0, output.reshaped(binding.output_shape()));
  return true;
}

bool bind_arg_extreme(NodeBinding& binding, SharedByPlans& /*shared*/) {
  const int axis = normalize_axis(binding.attributes().get_int("axis"), binding.input_info(0).rank());
  const bool largest = binding.node().is("ArgMax");
  const bool takes_last = binding.attributes().get_flag("select_last_index");
  const AxisOrder order = with_innermost(binding.input(0).layout.memory_order(), axis);
  if (binding.input_info(0).type != DType::kFloat32 || !as_rows(binding.input(0), order))
    return bind_derived_arg_extreme(binding, axis, largest ? RowOp::kMax : RowOp::kMin, takes_last);
  const RowsView input = binding.input_rows(0, order);
  Shape kept = input.shape();
  const Index size = std::exchange(kept[axis], 1);
  const View output = binding.plan().temporary(DType::kInt64, kept, order);
  binding.set_output(0, output.reshaped(binding.output_shape()));
  const kernels::Reduction reduction = largest ? kernels::Reduction::kMax : kernels::Reduction::kMin;
  emit_by_rows(binding.plan(), largest ? "arg max" : "arg min", output.layout.size(),
               static_cast<double>(size) / 4 + 30, {}, {input, output},
               [=, pitch = input.pitch](const StepCall& call, Index first, Index count, int) {
                 for (Index row = first; row < first + count; ++row) {
                   const kernels::Rows in = call.rows(0, pitch).from(row);
                   float extreme = 0;
                   kernels::reduce_rows(reduction, in, 1, &extreme, 1, size);
                   call.at<std::int64_t>(1)[row] = kernels::find_in_row(in.data, size, extreme, takes_last);
                 }
               });
  tile_by_rows(binding.plan(), output.layout.size(), {input.pitch, size}, {1, 1});
  return true;
}

}  // namespace

View emit_reduction(PlanBuilder& plan, const View& input, const AxisSet& axes, RowOp op, DType type) {
  const View given = kernels::conversion_function(input.type, type) != nullptr ? input : emit_cast(plan, input, type);
  if (given.type == DType::kFloat32 && type == DType::kFloat32 && op != RowOp::kMul) {
    using enum kernels::Reduction;
    return emit_float_reduction(plan, given, axes, {op == RowOp::kAdd ? kSum : op == RowOp::kMax ? kMax : kMin});
  }
  const ArrangedReduction arranged = arrange_reduction(plan, given, axes, type, 48);
  const kernels::Fold fold(arranged.loops, op, given.type, type);
  plan.emit("fold", fold.demand(), {arranged.input, arranged.output},
            [fold](const StepCall& call) { fold.run(call.workspace(), call.at<void>(0), call.at<void>(1)); });
  return arranged.output;
}

void add_reduce_binders(BinderTable& table) {
  for (const auto& [name, kind] : reduction_kinds()) table[name] = bind_reduction;
  table["ArgMax"] = table["ArgMin"] = bind_arg_extreme;
}

}  // namespace tindra::cpu

#include "kernels/product/attention.hpp"

#include "backends/common/attention_views.hpp"
#include "backends/cpu/bind/binders.hpp"

namespace tindra::cpu {
namespace {

using Matrices = kernels::AttentionProblem::Matrices;

// The last two axes as rows of consecutive floats, if that is how they lie.
std::optional<Matrices> as_matrices(const Layout& layout) {
  const int rank = layout.rank();
  std::optional<Walk> heads = layout.walk(0, rank - 2);
  const std::optional<Walk> rows = layout.walk(rank - 2, rank - 1);
  const std::optional<Walk> columns = layout.walk(rank - 1, rank);
  if (!heads || !rows || !columns || rows->size() > 1 || columns->size() > 1) return std::nullopt;
  if (!columns->empty() && columns->front().stride != 1) return std::nullopt;
  return Matrices{std::move(*heads), rows->empty() ? 0 : rows->front().stride};
}

std::optional<kernels::WalkReach> reach_by_first_axis(const Layout& layout) {
  std::optional<Walk> lines = layout.walk(0, 1);
  const std::optional<Walk> rest = layout.walk(1, layout.rank());
  if (!lines || !rest || layout.size() == 0) return std::nullopt;
  kernels::Range around{0, 1};
  for (const Run& run : *rest) (run.stride < 0 ? around.first : around.end) += (run.size - 1) * run.stride;
  return kernels::WalkReach(std::move(*lines), around);
}

class AttentionBinder {
 public:
  AttentionBinder(PlanBuilder& plan, Shape output_shape, kernels::AttentionProblem options)
      : plan_(plan), output_shape_(std::move(output_shape)), problem_(std::move(options)) {}

  View bind(const AttentionViews& views) {
    problem_.heads = element_count(std::span(output_shape_).first(output_shape_.size() - 2));
    if (output_shape_.size() > 2 && problem_.heads > 0) problem_.heads_in_line = problem_.heads / output_shape_[0];
    problem_.queries = output_shape_[output_shape_.size() - 2];
    problem_.keys = views.v.shape()[views.v.rank() - 2];
    problem_.key_width = views.q.shape().back();
    problem_.value_width = output_shape_.back();

    problem_.q = add_operand(views.q, problem_.queries, problem_.key_width);
    add_keys(views.k_transposed);
    problem_.v = add_operand(views.v, problem_.keys, problem_.value_width);
    for (const View& bias : views.biases) problem_.biases.push_back(add_operand(bias, problem_.queries, problem_.keys));
    if (views.mask) problem_.mask = add_operand(views.mask, problem_.queries, problem_.keys);
    emit();
    return operands_.back();
  }

 private:
  Shape for_every_head(Index rows, Index columns) const {
    Shape shape = output_shape_;
    shape[shape.size() - 2] = rows;
    shape.back() = columns;
    return shape;
  }

  Matrices add_operand(const View& view, Index rows, Index columns) {
    const Shape shape = for_every_head(rows, columns);
    // Copying before the broadcast, if that is enough, keeps the copy small.
    View operand = plan_.broadcast(view, shape);
    if (!as_matrices(operand.layout)) operand = plan_.broadcast(plan_.row_major(view), shape);
    if (!as_matrices(operand.layout)) operand = plan_.row_major(operand);
    return as_matrices(operands_.emplace_back(std::move(operand)).layout).value_or(Matrices{});
  }

  // The node takes the keys transposed, which is nearly always a view of keys that are not.
  void add_keys(const View& transposed) {
    AxisOrder swapped = row_major_order(transposed.rank());
    std::swap(swapped[swapped.size() - 2], swapped.back());
    const std::optional<Layout> plain = transposed.layout.transposed(swapped);
    problem_.keys_transposed = !plain || !as_matrices(*plain);
    problem_.k = plain && !problem_.keys_transposed
                     ? add_operand(transposed.with(*plain), problem_.keys, problem_.key_width)
                     : add_operand(transposed, problem_.key_width, problem_.keys);
  }

  void emit() {
    // The heads of a query lie side by side, since that is how the next product reads them.
    AxisOrder order = row_major_order(static_cast<int>(output_shape_.size()));
    if (order.size() >= 3) std::swap(order[order.size() - 3], order[order.size() - 2]);
    problem_.out = as_matrices(operands_.emplace_back(plan_.temporary(DType::kFloat32, output_shape_, order)).layout)
                       .value_or(Matrices{});
    const std::size_t biases = problem_.biases.size();
    const std::size_t last = operands_.size() - 1;
    const kernels::Attention kernel(std::move(problem_), plan_.threads());
    plan_.emit("attention", kernel.demand(), operands_, [kernel, biases, last](const StepCall& call) {
      kernels::Attention::Operands operands{call.at(0), call.at(1), call.at(2), {}, call.at(last)};
      if (3 + biases < last) operands.mask = call.at<std::uint8_t>(3 + biases);
      for (std::size_t i = 0; i < biases; ++i) operands.biases.at(i) = call.at(3 + i);
      kernel.run(call.workspace(), operands);
    });
    allow_tiles();
  }

  void allow_tiles() {
    if (output_shape_.size() <= 2) return;
    std::vector<Tiles::Access> read;
    for (std::size_t operand = 0; operand + 1 < operands_.size(); ++operand) {
      const Layout& layout = operands_[operand].layout;
      // Every line reads all of what is repeated along that axis.
      if (layout.walk(0, 1) == Walk{{output_shape_[0], 0}}) continue;
      if (const auto reach = reach_by_first_axis(layout)) read.push_back({operand, *reach});
    }
    if (const auto result = reach_by_first_axis(operands_.back().layout))
      plan_.allow_tiles(output_shape_[0], std::move(read), *result);
  }

  PlanBuilder& plan_;
  Shape output_shape_;
  kernels::AttentionProblem problem_;
  std::vector<View> operands_;
};

bool bind_attention(NodeBinding& binding, SharedByPlans& /*shared*/) {
  const auto attention = fused::read<fused::Attention>(binding.node());
  const AttentionViews views(binding, attention);
  AttentionBinder binder(binding.plan(), binding.output_shape(),
                         {.scale = attention.scale_for(views.q.shape().back()),
                          .softcap = attention.softcap,
                          .causal = attention.is_causal,
                          .causal_offset = views.causal_offset,
                          .zeroed_rows = attention.zeroed_rows,
                          .masking = attention.masking});
  binding.set_output(0, binder.bind(views));
  return true;
}

}  // namespace

void add_attention_binders(BinderTable& table) { table.of<fused::Attention>() = bind_attention; }

}  // namespace tindra::cpu

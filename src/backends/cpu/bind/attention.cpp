#include "kernels/attention.hpp"

#include "backends/cpu/bind/binders.hpp"
#include "backends/cpu/fused_ops.hpp"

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

class AttentionBinder {
 public:
  explicit AttentionBinder(NodeBinding& binding)
      : binding_(binding), plan_(binding.plan()), output_shape_(binding.output_shape()) {}

  void bind() {
    const Shape scores =
        to_constants(attention_scores_shape(binding_.node(), binding_.input_infos())).value_or(Shape{});
    problem_.heads = element_count(std::span(output_shape_).first(output_shape_.size() - 2));
    problem_.queries = scores[scores.size() - 2];
    problem_.keys = scores.back();
    problem_.key_width = binding_.input(0).shape().back();
    problem_.value_width = output_shape_.back();
    problem_.scale = binding_.attributes().get_float("scale");
    problem_.empty_rows_give_zero = binding_.attributes().get_flag("nan_to_zero");

    problem_.q = add_operand(binding_.input(0), problem_.queries, problem_.key_width);
    add_keys();
    problem_.v = add_operand(binding_.input(2), problem_.keys, problem_.value_width);
    for (int slot = kFirstAttentionBiasSlot; slot < binding_.node().input_count(); slot += 2) {
      View bias = binding_.input(slot);
      if (binding_.has_input(slot + 1)) {
        bias = plan_.broadcast(
            bias, to_constants(binding_.input_info(slot + 1).elements().value_or(SymShape{})).value_or(Shape{}));
        bias.layout = bias.layout.reshaped(scores);
      }
      problem_.biases.push_back(add_operand(bias, problem_.queries, problem_.keys));
    }
    emit();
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
  void add_keys() {
    const View transposed = binding_.input(1);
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
    problem_.out = as_matrices(operands_.emplace_back(binding_.new_output(0, order)).layout).value_or(Matrices{});
    const std::size_t biases = problem_.biases.size();
    const kernels::Attention kernel(std::move(problem_));
    plan_.emit("attention", kernel.demand(), operands_, [kernel, biases](const StepCall& call) {
      kernels::Attention::Operands operands{call.at(0), call.at(1), call.at(2), {}, call.at(3 + biases)};
      for (std::size_t i = 0; i < biases; ++i) operands.biases.at(i) = call.at(3 + i);
      kernel.run(call.workspace(), operands);
    });
  }

  NodeBinding& binding_;
  PlanBuilder& plan_;
  Shape output_shape_;
  kernels::AttentionProblem problem_;
  std::vector<View> operands_;
};

}  // namespace

void add_attention_binders(BinderTable& table) {
  table["tindra.cpu.Attention"] = [](NodeBinding& binding, SharedByPlans&) {
    AttentionBinder(binding).bind();
    return true;
  };
}

}  // namespace tindra::cpu

// The products that are no fused MatMul: those of other types than float32, and Einsum in all its forms.

#include <algorithm>
#include <map>

#include "backends/cpu/bind/binders.hpp"
#include "backends/cpu/bind/reduce.hpp"
#include "kernels/product/plain_gemm.hpp"
#include "ops/nn/einsum.hpp"
#include "ops/nn/matmul.hpp"

namespace tindra::cpu {
namespace {

using kernels::PlainGemm;

bool has_plain_factors(const NodeBinding& binding) {
  const DType type = binding.input_info(0).type;
  const auto has_elements = [](const TensorInfo* info) {
    return info == nullptr || product(info->shape.value_or(SymShape{})) != 0;
  };
  return (is_float(type) || is_integer(type)) && size_of(type) >= 4 &&
         std::ranges::all_of(binding.input_infos(), has_elements);
}

std::optional<PlainGemm::Matrices> plain_matrices(const Layout& layout) {
  const int rank = layout.rank();
  std::optional<Walk> starts = layout.walk(0, rank - 2);
  const std::optional<Walk> rows = layout.walk(rank - 2, rank - 1);
  const std::optional<Walk> columns = layout.walk(rank - 1, rank);
  if (!starts || !rows || !columns || rows->size() > 1 || columns->size() > 1) return std::nullopt;
  return PlainGemm::Matrices{
      std::move(*starts), {rows->empty() ? 0 : rows->front().stride, columns->empty() ? 1 : columns->front().stride}};
}

// As MatMul, for factors of rank 2 or more.
View emit_plain_product(PlanBuilder& plan, View a, View b) {
  const Shape shape = matmul_shape(a.shape(), b.shape());
  const Index depth = a.shape().back();
  // All the rows that meet one matrix share its packing.
  if (b.rank() == 2) a = a.reshaped({a.layout.size() / depth, depth});
  const Shape batch(shape.begin(), b.rank() == 2 ? shape.begin() : shape.end() - 2);
  const auto matrices_of = [&](View& factor) {
    if (!plain_matrices(factor.layout)) factor = plan.row_major(factor);
    Shape repeated = batch;
    repeated.insert(repeated.end(), factor.shape().end() - 2, factor.shape().end());
    factor = plan.broadcast(factor, repeated);
    return plain_matrices(factor.layout).value();
  };
  const PlainGemm kernel(
      {a.type, element_count(batch), a.shape()[a.rank() - 2], shape.back(), depth, matrices_of(a), matrices_of(b)});
  View result = plan.temporary(a.type, shape);
  plan.emit("plain matmul", kernel.demand(), {a, b, result}, [kernel](const StepCall& call) {
    kernel.run(call.workspace(), call.at<void>(0), call.at<void>(1), call.at<void>(2));
  });
  return result;
}

bool bind_plain_matmul(NodeBinding& binding, SharedByPlans& /*shared*/) {
  if (!has_plain_factors(binding)) return false;
  const View a = binding.input(0);
  const View b = binding.input(1);
  const View result = emit_plain_product(binding.plan(), a.rank() == 1 ? a.reshaped({1, a.layout.size()}) : a,
                                         b.rank() == 1 ? b.reshaped({b.layout.size(), 1}) : b);
  binding.set_output(0, result.reshaped(binding.output_shape()));
  return true;
}

bool bind_plain_gemm(NodeBinding& binding, SharedByPlans& /*shared*/) {
  const Attributes& attributes = binding.attributes();
  const double alpha = attributes.get_float("alpha");
  const double beta = binding.has_input(2) ? attributes.get_float("beta") : 0;
  const bool is_scaled = alpha != 1 || (beta != 0 && beta != 1);
  if (!has_plain_factors(binding) || (is_scaled && !is_float(binding.input_info(0).type))) return false;
  PlanBuilder& plan = binding.plan();
  const auto factor = [&](int i, std::string_view flag) {
    return plan.transposed(binding.input(i), attributes.get_flag(flag) ? std::array{1, 0} : std::array{0, 1});
  };
  Formula f(plan, binding.output_shape());
  const auto scaled = [&](const View& view, double by) {
    return by != 1 ? f.apply(RowOp::kMul, f.input(view), by) : f.input(view);
  };
  const View a = factor(0, "transA");
  const Formula::Term products = scaled(emit_plain_product(plan, a, factor(1, "transB")), alpha);
  f.emit_output(binding, "scale and add",
                beta != 0 ? f.apply(RowOp::kAdd, products, scaled(binding.input(2), beta)) : products);
  return true;
}

using EinsumTerm = std::vector<int>;

// Multiplies the operands from the left, and sums over each label as soon as no later term has it.
class EinsumBinder {
 public:
  explicit EinsumBinder(NodeBinding& binding) : binding_(binding), plan_(binding.plan()) {
    std::vector<int> ranks;
    for (const TensorInfo* info : binding.input_infos()) ranks.push_back(info->rank());
    EinsumLabels labels = parse_einsum(binding.attributes().get_string("equation"), ranks);
    terms_ = std::move(labels.inputs);
    for (int i = 0; i < std::ssize(terms_); ++i) {
      for (int axis = 0; axis < ranks[i]; ++axis) {
        Index& size = sizes_[terms_[i][axis]];
        size = std::max(size, binding.input(i).shape()[axis]);
      }
    }
    terms_.push_back(std::move(labels.output));
  }

  View bind() {
    Operand total = operand(0, {});
    for (int next = 1; next < binding_.node().input_count(); ++next) {
      const Operand right = operand(next, total.labels);
      std::array<EinsumTerm, 4> groups;
      auto& [batch, rows, columns, summed] = groups;
      for (const int label : total.labels)
        (!is_needed_after(next, label) ? summed : has(right.labels, label) ? batch : rows).push_back(label);
      for (const int label : right.labels) {
        if (!has(total.labels, label)) columns.push_back(label);
      }
      const View a = grouped(total, {&batch, &rows, &summed});
      total.view = emit_plain_product(plan_, a, grouped(right, {&batch, &summed, &columns}));
      total.labels = batch;
      for (const EinsumTerm* group : {&rows, &columns})
        total.labels.insert(total.labels.end(), group->begin(), group->end());
    }
    return grouped(total, {&terms_.back()}).reshaped(binding_.output_shape());
  }

 private:
  // The view's elements are in the order of the labels, whatever its shape.
  struct Operand {
    View view;
    EinsumTerm labels;
  };

  static bool has(const EinsumTerm& term, int label) { return std::ranges::count(term, label) != 0; }

  bool is_needed_after(int input, int label) const {
    return std::any_of(terms_.begin() + input + 1, terms_.end(),
                       [&](const EinsumTerm& term) { return has(term, label); });
  }

  // An input with its diagonals taken, and summed over the labels that nothing else has.
  Operand operand(int input, const EinsumTerm& earlier) {
    const View given = plan_.row_major(binding_.input(input));
    const EinsumTerm& term = terms_[input];
    const Strides strides = row_major_strides(given.shape());
    EinsumTerm kept;
    Shape shape;
    Walk walk;
    AxisSet summed;
    for (std::size_t axis = 0; axis < term.size(); ++axis) {
      const int label = term[axis];
      if (std::ranges::find(term, label) - term.begin() != static_cast<std::ptrdiff_t>(axis)) continue;
      summed[shape.size()] = !has(earlier, label) && !is_needed_after(input, label);
      if (!summed[shape.size()]) kept.push_back(label);
      Run& run = walk.emplace_back(Run{shape.emplace_back(sizes_[label]), 0});
      for (std::size_t same = axis; same < term.size(); ++same)
        run.stride += term[same] == label && given.shape()[same] != 1 ? strides[same] : 0;
    }
    const View view = given.with(Layout(std::move(shape), walk, given.layout.offset()));
    if (summed.none()) return {view, kept};
    View sums = emit_reduction(plan_, view, summed, RowOp::kAdd, computing_type(RowOp::kAdd, view.type));
    return {emit_cast(plan_, sums, view.type), kept};
  }

  // With one axis for each group of labels.
  View grouped(const Operand& operand, std::initializer_list<const EinsumTerm*> groups) {
    Shape by_label;
    for (const int label : operand.labels) by_label.push_back(sizes_[label]);
    AxisOrder permutation;
    Shape shape;
    for (const EinsumTerm* group : groups) {
      Index& size = shape.emplace_back(1);
      for (const int label : *group) {
        permutation.push_back(static_cast<int>(std::ranges::find(operand.labels, label) - operand.labels.begin()));
        size = checked_mul(size, sizes_[label]);
      }
    }
    return plan_.transposed(operand.view.reshaped(std::move(by_label)), permutation).reshaped(std::move(shape));
  }

  NodeBinding& binding_;
  PlanBuilder& plan_;
  std::vector<EinsumTerm> terms_;  // The inputs' and then the output's.
  std::map<int, Index> sizes_;
};

bool bind_einsum(NodeBinding& binding, SharedByPlans& /*shared*/) {
  if (!has_plain_factors(binding)) return false;
  binding.set_output(0, EinsumBinder(binding).bind());
  return true;
}

}  // namespace

void add_plain_product_binders(BinderTable& table) {
  table["Einsum"] = bind_einsum;
  table["Gemm"] = bind_plain_gemm;
  table["MatMul"] = bind_plain_matmul;
}

}  // namespace tindra::cpu

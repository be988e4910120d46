#include "ops/nn/einsum.hpp"

#include <algorithm>
#include <cstring>
#include <map>

#include "base/text.hpp"
#include "ops/families.hpp"
#include "ops/nn/arrays.hpp"
#include "ops/nn/expect.hpp"
#include "ops/nn/matmul.hpp"
#include "ops/registry.hpp"
#include "ops/tensor/rules.hpp"
#include "tensor/convert.hpp"
#include "tensor/dtype.hpp"
#include "tensor/shape.hpp"

namespace tindra {
namespace {

using Labels = std::vector<int>;

bool has_label(const Labels& labels, int label) { return std::ranges::find(labels, label) != labels.end(); }

// How many axes the term leaves to its ellipsis.
int ellipsis_rank(std::string_view term, int rank) {
  const bool has_ellipsis = term.find("...") != std::string_view::npos;
  const std::int64_t rest = rank - (std::ssize(term) - (has_ellipsis ? 3 : 0));
  TINDRA_REQUIRE(has_ellipsis ? rest >= 0 : rest == 0, kRunFailed, "the term '{}' does not suit an input of rank {}",
                 printable(term), rank);
  return static_cast<int>(rest);
}

// The ellipsis stands for the last `own` of `all` broadcast axes.
Labels labels_of_term(std::string_view term, int own, int all) {
  const std::size_t ellipsis = term.find("...");
  Labels labels;
  for (std::size_t i = 0; i < term.size(); ++i) {
    if (i == ellipsis) {
      for (int axis = all - own; axis < all; ++axis) labels.push_back(EinsumLabels::kFirstEllipsisLabel + axis);
      i += 2;
      continue;
    }
    TINDRA_REQUIRE((term[i] >= 'a' && term[i] <= 'z') || (term[i] >= 'A' && term[i] <= 'Z'), kInvalidModel,
                   "the term '{}' may hold only letters and one ellipsis", printable(term));
    labels.push_back(static_cast<unsigned char>(term[i]));
  }
  return labels;
}

// An equation together with the size of each label.
struct Contraction {
  Contraction(const Node& node, std::span<const TensorInfo* const> inputs) {
    const InferContext context(node, inputs, {});
    std::vector<int> ranks(inputs.size());
    for (int i = 0; i < context.input_count(); ++i) ranks[i] = context.rank(i);
    labels = parse_einsum(node.attributes.get_string("equation"), ranks);
    for (int i = 0; i < context.input_count(); ++i) {
      std::map<int, Sym> own;
      for (int axis = 0; axis < ranks[i]; ++axis) {
        const int label = labels.inputs[i][axis];
        const Sym size = context.shape(i)[axis];
        expect_equal(own.emplace(label, size).first->second, size, "the axes of a diagonal");
        Sym& shared = sizes.emplace(label, 1).first->second;
        shared = broadcast(shared, size);
      }
    }
  }

  SymShape shape_of(const Labels& axes) const {
    SymShape shape;
    for (const int label : axes) shape.push_back(sizes.at(label));
    return shape;
  }

  // Whether the output or an input after `input` has the label.
  bool is_needed_after(std::size_t input, int label) const {
    const auto has = [&](const Labels& term) { return has_label(term, label); };
    return has(labels.output) || std::ranges::any_of(std::span(labels.inputs).subspan(input + 1), has);
  }

  EinsumLabels labels;
  std::map<int, Sym> sizes;
};

struct EinsumOperand {
  Tensor values;  // Of float64 or int64.
  Labels labels;
};

// The operand with one axis for each group of labels: transposed, with diagonals taken, and repeated along the labels
// that it lacks.
Tensor arrange(const Contraction& contraction, const EinsumOperand& operand, const std::vector<Labels>& groups) {
  const Strides own_strides = row_major_strides(operand.values.shape());
  Shape grouped;
  Shape shape;
  Strides strides;
  for (const Labels& group : groups) {
    for (const int label : group) {
      shape.push_back(contraction.sizes.at(label).value());
      std::int64_t& stride = strides.emplace_back();
      for (std::size_t axis = 0; axis < operand.labels.size(); ++axis) {
        if (operand.labels[axis] == label && operand.values.shape()[axis] != 1) stride += own_strides[axis];
      }
    }
    grouped.push_back(element_count(std::span(shape).last(group.size())));
  }
  Tensor result(operand.values.type(), grouped);
  constexpr std::int64_t kWidth = 8;
  const std::byte* from = operand.values.bytes().data();
  auto* to = static_cast<std::byte*>(result.mutable_raw());
  for (const std::int64_t source : strided_sources(shape, strides)) {
    std::memcpy(to, from + source * kWidth, kWidth);
    to += kWidth;
  }
  return result;
}

// The labels of a batched matrix product of what has been multiplied so far and input `next`.
struct ProductLabels {
  ProductLabels(const Contraction& contraction, const Labels& left, const Labels& right, std::size_t next) {
    for (const auto& [label, size] : contraction.sizes) {
      const bool in_left = has_label(left, label);
      const bool in_right = has_label(right, label);
      if (!in_left && !in_right) continue;
      Labels& kept = !in_right ? rows : in_left ? batch : columns;
      (contraction.is_needed_after(next, label) ? kept : summed).push_back(label);
    }
    result = batch;
    result.insert(result.end(), rows.begin(), rows.end());
    result.insert(result.end(), columns.begin(), columns.end());
  }
  Labels batch, rows, columns, summed, result;
};

void infer_einsum(InferContext& context) {
  if (!is_integer(context.type(0))) expect_float(context, {0});
  for (int i = 1; i < context.input_count(); ++i) expect_same_type(context, {0, i});
  const Contraction contraction(context.node(), context.inputs());
  context.set_output(0, context.type(0), contraction.shape_of(contraction.labels.output));
}

// Starts from the scalar 1 and multiplies by one input after another, summing over each label as soon as it can.
void compute_einsum(ComputeContext& context) {
  const Contraction contraction(context.node(), ComputeInfos(context).inputs());
  const DType wide = is_float(context.input(0).type()) ? DType::kFloat64 : DType::kInt64;
  EinsumOperand total{convert(Tensor::of<double>({}, {1}), wide), {}};
  for (int i = 0; i < context.input_count(); ++i) {
    const EinsumOperand next{convert(context.input(i), wide), contraction.labels.inputs[i]};
    const ProductLabels labels(contraction, total.labels, next.labels, i);
    const Tensor left = arrange(contraction, total, {labels.batch, labels.rows, labels.summed});
    const Tensor right = arrange(contraction, next, {labels.batch, labels.summed, labels.columns});
    const Shape shape = to_constants(contraction.shape_of(labels.result)).value_or(Shape());
    total = {matmul_wide(context.threads(), left, right).reshaped(shape), labels.result};
  }
  store(context.output(), arrange(contraction, total, {contraction.labels.output}));
}

Sym einsum_flops(const Node& node, std::span<const TensorInfo* const> inputs, std::span<const TensorInfo>) {
  const Contraction contraction(node, inputs);
  Sym flops = 0;
  Labels so_far;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const ProductLabels labels(contraction, so_far, contraction.labels.inputs[i], i);
    const int per_term = i > 0 ? 2 : labels.summed.empty() ? 0 : 1;
    flops =
        flops + per_term * product(contraction.shape_of(labels.result)) * product(contraction.shape_of(labels.summed));
    so_far = labels.result;
  }
  return flops;
}

}  // namespace

EinsumLabels parse_einsum(std::string_view equation, std::span<const int> ranks) {
  std::string text(equation);
  std::erase(text, ' ');
  const std::size_t arrow = text.find("->");
  Strings terms(1);
  for (const char letter : text.substr(0, arrow)) {
    if (letter == ',') {
      terms.emplace_back();
    } else {
      terms.back() += letter;
    }
  }
  TINDRA_REQUIRE(terms.size() == ranks.size(), kInvalidModel, "the equation '{}' has {} terms, but there are {} inputs",
                 printable(equation), terms.size(), ranks.size());
  int broadcast_rank = 0;
  for (std::size_t i = 0; i < terms.size(); ++i) {
    broadcast_rank = std::max(broadcast_rank, ellipsis_rank(terms[i], ranks[i]));
  }
  EinsumLabels labels;
  std::map<int, int> counts;
  for (std::size_t i = 0; i < terms.size(); ++i) {
    labels.inputs.push_back(labels_of_term(terms[i], ellipsis_rank(terms[i], ranks[i]), broadcast_rank));
    for (const int label : labels.inputs.back()) ++counts[label];
  }

  std::string output = arrow == std::string::npos ? "..." : text.substr(arrow + 2);
  for (const auto& [label, count] : counts) {
    const bool is_implied = arrow == std::string::npos && count == 1 && label < EinsumLabels::kFirstEllipsisLabel;
    if (is_implied) output += static_cast<char>(label);
  }
  labels.output = labels_of_term(output, broadcast_rank, broadcast_rank);
  for (const int label : labels.output) {
    TINDRA_REQUIRE(counts.erase(label) == 1, kInvalidModel,
                   "in the equation '{}', a letter of the output is repeated or is in no input", printable(equation));
  }
  return labels;
}

void register_einsum(OpRegistry& registry) {
  registry.add({"Einsum", 12, "Inputs... -> Output | equation:string!", infer_einsum, compute_einsum, 0, einsum_flops});
}

}  // namespace tindra

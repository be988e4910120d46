#include "passes/operands.hpp"

#include <numeric>

#include "passes/pattern.hpp"
#include "tensor/convert.hpp"
#include "tensor/shape.hpp"

namespace tindra {

std::optional<Ints> ints_operand(const Graph& graph, const Node& node, std::string_view attribute, int slot) {
  if (node.input(slot) == ValueId::kNone) return node.attributes.get_ints(attribute, {});
  const Tensor& list = graph.constant(node.input(slot));
  return list ? std::optional(to_int64s(list)) : std::nullopt;
}

std::optional<double> scalar_operand(const Graph& graph, const Node& node, std::string_view attribute, int slot,
                                     double fallback) {
  if (node.input(slot) != ValueId::kNone) return scalar_of(graph, node.input(slot));
  return node.attributes.has(attribute) ? node.attributes.get_float(attribute) : fallback;
}

Ints permutation_of(const Graph& graph, const Node& transpose) {
  const int rank = graph.info(transpose.input(0)).rank();
  Ints permutation = transpose.attributes.get_ints("perm", {});
  for (std::int64_t& axis : permutation) axis = normalize_axis(axis, rank);
  if (permutation.empty()) {
    permutation.resize(rank);
    std::iota(permutation.rbegin(), permutation.rend(), 0);
  }
  return permutation;
}

std::optional<Ints> pad_widths_of(const Graph& graph, const Node& pad) {
  const int rank = graph.info(pad.input(0)).rank();
  std::optional<Ints> widths = ints_operand(graph, pad, "pads", 1);
  if (pad.input(3) == ValueId::kNone) return widths && std::ssize(*widths) == 2L * rank ? widths : std::nullopt;
  const std::optional<Ints> axes = ints_operand(graph, pad, "axes", 3);
  if (!widths || !axes || widths->size() != 2 * axes->size()) return std::nullopt;
  Ints all(2L * rank, 0);
  for (std::size_t i = 0; i < axes->size(); ++i) {
    const int axis = normalize_axis((*axes)[i], rank);
    all[axis] = (*widths)[i];
    all[rank + axis] = (*widths)[axes->size() + i];
  }
  return all;
}

}  // namespace tindra

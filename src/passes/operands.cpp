#include "passes/operands.hpp"

#include <algorithm>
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

bool has_plain_windows(const Node& pool) {
  const Ints kernel = pool.attributes.get_ints("kernel_shape", {});
  const Ints pads = pool.attributes.get_ints("pads", {});
  const Ints dilations = pool.attributes.get_ints("dilations", {});
  if (kernel.empty() || kernel.size() > 3 || std::ranges::count(dilations, 1) != std::ssize(dilations)) return false;
  for (std::size_t i = 0; i < pads.size(); ++i) {
    if (pads[i] >= kernel[i % kernel.size()]) return false;
  }
  return true;
}

bool selects_from_first_input(const Graph& graph, const Node& node) {
  if (node.is("MaxPool")) return node.outputs.size() == 1 && has_plain_windows(node);
  // Before opset 11, Pad takes only floats.
  if (node.is("Pad"))
    return node.input_count() > 1 && (node.input(2) == ValueId::kNone || scalar_of(graph, node.input(2)) == 0);
  if (node.is("Resize") || node.is("Upsample")) {
    return node.attributes.get_string("mode") == "nearest" &&
           node.attributes.get_string("coordinate_transformation_mode", "") != "tf_crop_and_resize";
  }
  const OpDef* def = node.op->def;
  return def != nullptr && (def->has(kReshapes) || def->has(kPassesElementsOn)) && !node.is("Concat") &&
         !node.op->name.starts_with("Cast");
}

}  // namespace tindra

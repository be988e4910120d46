#pragma once

#include <optional>
#include <string_view>

#include "graph/graph.hpp"

// What inferred nodes were told to do, whichever way their opset says it.

namespace tindra {

// A list that older opsets give as an attribute and newer ones as an input. Empty if it is omitted, and absent if it
// is not constant.
std::optional<Ints> ints_operand(const Graph& graph, const Node& node, std::string_view attribute, int slot);

// The same for one number, which is `fallback` if omitted.
std::optional<double> scalar_operand(const Graph& graph, const Node& node, std::string_view attribute, int slot,
                                     double fallback);

// A Transpose's permutation, with the default written out.
Ints permutation_of(const Graph& graph, const Node& transpose);

// A Pad's widths for every axis, first all those before and then all those after, if they are constant.
std::optional<Ints> pad_widths_of(const Graph& graph, const Node& pad);

// Whether a pool has at most three axes, and each of its windows surely has a tap inside the input.
bool has_plain_windows(const Node& pool);

// Whether each element of its results is a zero or one of input 0's, chosen by place or by order.
bool selects_from_first_input(const Graph& graph, const Node& node);

}  // namespace tindra

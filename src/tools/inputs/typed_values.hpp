#pragma once

#include <string_view>

#include "graph/graph.hpp"

// Inputs that are typed in the place of a file's name: 16000, true, 1,2,3, [[1, 2], [3, 4]] or some text.

namespace tindra {

// Whether the text is meant as values rather than as a file, given that no such file exists. For an input that
// `takes_text`, so is any text that does not end as a file of inputs does.
bool reads_as_values(std::string_view text, bool takes_text);

// The values in the port's type, with axes of size 1 added or dropped to reach its rank. A lone value fills the axes
// that are fixed. Throws if a value would change by more than a decimal fraction's rounding.
Tensor parse_values(std::string_view text, const GraphPort& port);

bool is_lone_value(std::string_view text, const GraphPort& port);  // As opposed to a list, even of one.

}  // namespace tindra

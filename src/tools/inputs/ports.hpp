#pragma once

#include <span>
#include <string>
#include <string_view>

#include "graph/graph.hpp"

// What the files of this folder ask about a model's inputs.

namespace tindra {

inline bool is_required(const GraphPort& port) { return !port.fallback && port.type.outermost() != DType::kOptional; }

bool fits(const DeclaredType& type, const Shape& shape);

const GraphPort* find_port(std::span<const GraphPort> ports, std::string_view name);
const GraphPort& require_port(std::span<const GraphPort> ports, std::string_view name);

bool name_mentions(std::string_view name, std::string_view lowercase_word);

}  // namespace tindra

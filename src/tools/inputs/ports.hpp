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
bool name_mentions(std::string_view name, std::initializer_list<std::string_view> lowercase_words);  // Any of them.

// Whether an input's name says that it carries something over from the last run.
inline bool names_state(std::string_view name) { return name_mentions(name, {"state", "cache", "mem"}); }

// ONNX has no field for a sound's rate, but exporters agree on these names.
bool names_sample_rate(std::string_view name);
bool is_rate_port(const GraphPort& port);

// Whether an axis is named as a length, a side or channels.
bool says_what_it_is(const DeclaredType::Axis& axis);

}  // namespace tindra

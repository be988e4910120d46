#include "tools/inputs/ports.hpp"

#include <algorithm>
#include <cctype>

#include "base/error.hpp"
#include "base/text.hpp"
#include "runtime/run/inputs.hpp"

namespace tindra {

bool fits(const DeclaredType& type, const Shape& shape) {
  const auto admits = [](const DeclaredType::Axis& axis, std::int64_t size) {
    return axis.size < 0 || axis.size == size;
  };
  return !type.has_shape || std::ranges::equal(type.shape, shape, admits);
}

const GraphPort* find_port(std::span<const GraphPort> ports, std::string_view name) {
  const auto port = std::ranges::find(ports, name, &GraphPort::name);
  return port == ports.end() ? nullptr : &*port;
}

const GraphPort& require_port(std::span<const GraphPort> ports, std::string_view name) {
  const GraphPort* port = find_port(ports, name);
  TINDRA_REQUIRE(port != nullptr, kInvalidArgument, "the model has no input named '{}'. It takes {}", printable(name),
                 list_ports(ports));
  return *port;
}

bool name_mentions(std::string_view name, std::string_view lowercase_word) {
  const auto lowered = [](unsigned char c) { return static_cast<char>(std::tolower(c)); };
  return !std::ranges::search(name, lowercase_word, {}, lowered).empty();
}

bool name_mentions(std::string_view name, std::initializer_list<std::string_view> lowercase_words) {
  return std::ranges::any_of(lowercase_words, [&](std::string_view word) { return name_mentions(name, word); });
}

bool names_sample_rate(std::string_view name) {
  return name == "sr" || (name_mentions(name, "sampl") && name_mentions(name, "rate") && !name_mentions(name, "sub"));
}

bool is_rate_port(const GraphPort& port) {
  return names_sample_rate(port.name) && (fits(port.type, {}) || fits(port.type, {1}));
}

bool says_what_it_is(const DeclaredType::Axis& axis) {
  return name_mentions(axis.name, {"seq", "len", "past", "time", "frame", "token", "height", "width", "channel"});
}

}  // namespace tindra

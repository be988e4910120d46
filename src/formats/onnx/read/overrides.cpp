#include "formats/onnx/read/overrides.hpp"

#include <algorithm>
#include <cctype>

#include "base/error.hpp"
#include "base/text.hpp"

namespace tindra {

const Tensor* Overrides::replacement_of(std::string_view initializer) const {
  for (const NamedTensors* given : {&initializers, &external_initializers}) {
    if (const auto found = given->find(initializer); found != given->end()) return &found->second;
  }
  return nullptr;
}

std::span<const std::byte> Overrides::external_file(std::string_view location) const {
  const std::filesystem::path wanted = std::filesystem::path(location).lexically_normal();
  for (const auto& [name, content] : external_files) {
    if (std::filesystem::path(name).lexically_normal() == wanted) return content.bytes();
  }
  fail(ErrorCode::kInvalidArgument, "its external data file '{}' is not among those given in memory",
       printable(location));
}

void Overrides::fix_axes(GraphPort& input, std::span<const std::string_view> denotations) const {
  for (std::size_t i = 0; i < input.type.shape.size(); ++i) {
    DeclaredType::Axis& axis = input.type.shape[i];
    if (const auto named = sizes_by_name.find(axis.name); !axis.name.empty() && named != sizes_by_name.end())
      axis = {named->second, {}};
    std::string denotation(i < denotations.size() ? denotations[i] : "");
    std::ranges::transform(denotation, denotation.begin(), [](unsigned char c) { return std::tolower(c); });
    const auto denoted = sizes_by_denotation.find(denotation);
    if (denotation.empty() || denoted == sizes_by_denotation.end()) continue;
    TINDRA_REQUIRE(axis.size < 0 || axis.size == denoted->second, kInvalidArgument,
                   "axis {} of input '{}' has the size {}, but its denotation '{}' is given the size {}", i,
                   printable(input.name), axis.size, printable(denotations[i]), denoted->second);
    axis = {denoted->second, {}};
  }
}

}  // namespace tindra

#include "formats/onnx/read/scope.hpp"

#include <utility>

#include "base/error.hpp"

namespace tindra {

ValueId OpenGraph::import(const OpenGraph& owner, ValueId value) {
  if (&owner == this || value == ValueId::kNone) return value;
  TINDRA_ASSERT(outer_ != nullptr);
  const ValueId outside = outer_->import(owner, value);
  const auto [capture, is_new] = capture_of_.try_emplace(outside);
  if (is_new) {
    capture->second = graph_.add_capture(outer_->graph_.value(outside).name);
    captured_.push_back(outside);
  }
  return capture->second;
}

std::optional<NameScope::Found> NameScope::find(std::string_view name) {
  for (NameScope* scope = this; scope != nullptr; scope = scope->outer) {
    if (const NameBinding* binding = scope->names.find(name)) return Found{scope, *binding};
    if (scope->define_rest) {
      std::exchange(scope->define_rest, nullptr)();
      return scope->find(name);
    }
  }
  return std::nullopt;
}

}  // namespace tindra

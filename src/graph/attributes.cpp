#include "graph/attributes.hpp"

#include "base/error.hpp"
#include "base/text.hpp"

namespace tindra {
namespace {

template <class T>
const T& typed_attribute(const AttributeValue* value, std::string_view name, std::string_view type) {
  TINDRA_REQUIRE(value != nullptr, kInvalidModel, "the attribute '{}' is missing", printable(name));
  const T* typed = std::get_if<T>(value);
  TINDRA_REQUIRE(typed != nullptr, kInvalidModel, "the attribute '{}' must be {}", printable(name), type);
  return *typed;
}

}  // namespace

const void* Memo::find() const {
  const std::shared_ptr<const void>* held = held_.load(std::memory_order_acquire);
  return held != nullptr ? held->get() : nullptr;
}

const void* Memo::keep(std::shared_ptr<const void> object) const {
  const auto* mine = new std::shared_ptr<const void>(std::move(object));
  const std::shared_ptr<const void>* none = nullptr;
  if (!held_.compare_exchange_strong(none, mine)) delete mine;
  return find();
}

void Memo::clear() noexcept {
  if (find() != nullptr) delete held_.exchange(nullptr);
}

const AttributeValue* Attributes::find(std::string_view name) const {
  for (const Attribute& attribute : list_) {
    if (attribute.name == name) return &attribute.value;
  }
  return nullptr;
}

const AttributeValue* Attributes::written_or_default(std::string_view name) const {
  const AttributeValue* written = find(name);
  return written != nullptr || defaults_ == nullptr ? written : defaults_->find(name);
}

std::int64_t Attributes::get_int(std::string_view name) const {
  return typed_attribute<std::int64_t>(written_or_default(name), name, "an integer");
}
float Attributes::get_float(std::string_view name) const {
  return typed_attribute<float>(written_or_default(name), name, "a float");
}
std::string_view Attributes::get_string(std::string_view name) const {
  return typed_attribute<std::string>(written_or_default(name), name, "a string");
}
const Ints& Attributes::get_ints(std::string_view name) const {
  return typed_attribute<Ints>(written_or_default(name), name, "a list of integers");
}
const Floats& Attributes::get_floats(std::string_view name) const {
  return typed_attribute<Floats>(written_or_default(name), name, "a list of floats");
}
const Strings& Attributes::get_strings(std::string_view name) const {
  return typed_attribute<Strings>(written_or_default(name), name, "a list of strings");
}
const Tensor& Attributes::get_tensor(std::string_view name) const {
  return typed_attribute<Tensor>(written_or_default(name), name, "a tensor");
}
const Graph& Attributes::get_graph(std::string_view name) const {
  return *typed_attribute<std::shared_ptr<Graph>>(written_or_default(name), name, "a graph");
}
const DeclaredType& Attributes::get_type(std::string_view name) const {
  return *typed_attribute<std::shared_ptr<const DeclaredType>>(written_or_default(name), name, "a type");
}

std::int64_t Attributes::get_int(std::string_view name, std::int64_t fallback) const {
  return written_or_default(name) != nullptr ? get_int(name) : fallback;
}
float Attributes::get_float(std::string_view name, float fallback) const {
  return written_or_default(name) != nullptr ? get_float(name) : fallback;
}
std::string_view Attributes::get_string(std::string_view name, std::string_view fallback) const {
  return written_or_default(name) != nullptr ? get_string(name) : fallback;
}
Ints Attributes::get_ints(std::string_view name, Ints fallback) const {
  if (written_or_default(name) != nullptr) return get_ints(name);
  return fallback;
}
Floats Attributes::get_floats(std::string_view name, Floats fallback) const {
  if (written_or_default(name) != nullptr) return get_floats(name);
  return fallback;
}
Strings Attributes::get_strings(std::string_view name, Strings fallback) const {
  if (written_or_default(name) != nullptr) return get_strings(name);
  return fallback;
}

void Attributes::set(std::string_view name, AttributeValue value) {
  derived_.clear();
  for (Attribute& attribute : list_) {
    if (attribute.name != name) continue;
    attribute.value = std::move(value);
    return;
  }
  list_.push_back({std::string(name), std::move(value)});
}

void Attributes::erase(std::string_view name) {
  derived_.clear();
  std::erase_if(list_, [&](const Attribute& attribute) { return attribute.name == name; });
}

}  // namespace tindra

#pragma once

#include <optional>
#include <span>
#include <string_view>
#include <type_traits>
#include <vector>

#include "graph/graph.hpp"
#include "kernels/epilogue.hpp"

// A fused operator is a struct. Its member `fields(f)` lists what it has, and these two classes follow that list to
// store the struct in a node and to get it back. So no other code knows a slot's number or an attribute's name.

namespace tindra::fused {

// Throws unless `value` is from 0 to `count` - 1.
std::size_t checked_choice(std::string_view name, std::int64_t value, std::size_t count);

class FieldWriter {
 public:
  void input(std::string_view /*name*/, ValueId id) { inputs.push_back(id); }
  void optional_input(ValueId id) { inputs.push_back(id); }
  void remaining_inputs(const std::vector<ValueId>& ids) { inputs.insert(inputs.end(), ids.begin(), ids.end()); }

  template <class Value>
  void setting(std::string_view name, const Value& value) {
    attributes.set(name, value);
  }
  void setting(std::string_view name, bool flag) { attributes.set(name, std::int64_t{flag ? 1 : 0}); }
  void setting(std::string_view name, const std::optional<float>& value);
  void setting(std::string_view name, const Ints& list);
  void setting(std::string_view name, const kernels::Unary& function);

  template <class Enum>
  void choice(std::string_view name, Enum value, Enum /*last*/) {
    attributes.set(name, static_cast<std::int64_t>(value));
  }

  std::vector<ValueId> inputs;
  Attributes attributes;
};

// The node may come from a compiled file, so nothing is taken on trust.
class FieldReader {
 public:
  explicit FieldReader(const Node& node) : node_(node) {}

  void input(std::string_view name, ValueId& id);
  void optional_input(ValueId& id) { id = node_.input(slot_++); }
  void remaining_inputs(std::vector<ValueId>& ids);

  bool has(std::string_view name) const { return node_.attributes.has(name); }
  void setting(std::string_view name, std::int64_t& value) const { value = node_.attributes.get_int(name); }
  void setting(std::string_view name, float& value) const { value = node_.attributes.get_float(name); }
  void setting(std::string_view name, std::string& text) const { text = node_.attributes.get_string(name); }
  void setting(std::string_view name, Floats& list) const { list = node_.attributes.get_floats(name); }
  void setting(std::string_view name, Tensor& tensor) const { tensor = node_.attributes.get_tensor(name); }
  void setting(std::string_view name, bool& flag) const { flag = node_.attributes.get_int(name) != 0; }
  void setting(std::string_view name, std::optional<float>& value) const;
  void setting(std::string_view name, Ints& list) const { list = node_.attributes.get_ints(name, {}); }
  void setting(std::string_view name, kernels::Unary& function) const;

  template <class Enum>
  void choice(std::string_view name, Enum& value, Enum last) const {
    value = static_cast<Enum>(checked_choice(name, node_.attributes.get_int(name), static_cast<std::size_t>(last) + 1));
  }

  void require_no_more_inputs() const;

 private:
  const Node& node_;
  int slot_ = 0;
};

}  // namespace tindra::fused

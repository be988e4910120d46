#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "tindra/tensor.hpp"

namespace tindra {

class Graph;

// A declared type: a tensor, or containers around one.
struct DeclaredType {
  std::vector<DType> containers;  // Outermost first. Only the last may be a map.
  DType element = DType::kUnknown;

  struct Axis {
    std::int64_t size = -1;  // Negative if dynamic.
    std::string name;
    bool operator==(const Axis&) const = default;
  };
  bool has_shape = false;
  std::vector<Axis> shape;
  DType key = DType::kUnknown;  // Of the map.

  DType outermost() const { return containers.empty() ? element : containers.front(); }
  bool has_map() const { return !containers.empty() && containers.back() == DType::kMap; }
  bool operator==(const DeclaredType&) const = default;
};

using Ints = std::vector<std::int64_t>;
using Floats = std::vector<float>;
using Strings = std::vector<std::string>;

// Inside a function's body: the value of the caller's attribute of this name.
struct AttributeReference {
  std::string name;
  int onnx_type = 0;  // AttributeProto.AttributeType.
  bool operator==(const AttributeReference&) const = default;
};

using AttributeValue = std::variant<std::int64_t, float, std::string, Tensor, Ints, Floats, Strings,
                                    std::shared_ptr<Graph>, std::shared_ptr<const DeclaredType>, AttributeReference>;

struct Attribute {
  std::string name;
  AttributeValue value;
};

// A place for one object of any type, which any thread may fill. A copy starts empty.
class Memo {
 public:
  Memo() = default;
  Memo(const Memo& /*other*/) noexcept {}
  Memo& operator=(const Memo& other) noexcept {
    if (this != &other) clear();
    return *this;
  }
  ~Memo() { clear(); }

  const void* find() const;
  const void* keep(std::shared_ptr<const void> object) const;  // Returns another thread's, if that came first.
  void clear() noexcept;

 private:
  mutable std::atomic<const std::shared_ptr<const void>*> held_ = nullptr;
};

// A node's attributes. A getter gives what is written, or else the operator's default, or else its fallback. It throws
// if there is none of these, or if the attribute has another type. A flag's fallback is false unless one is given.
// find(), has() and iteration see only what is written.
class Attributes {
 public:
  Attributes() = default;
  Attributes(std::initializer_list<Attribute> attributes) : list_(attributes) {}

  const AttributeValue* find(std::string_view name) const;
  bool has(std::string_view name) const { return find(name) != nullptr; }

  std::int64_t get_int(std::string_view name) const;
  std::int64_t get_int(std::string_view name, std::int64_t fallback) const;
  bool get_flag(std::string_view name, bool fallback = false) const { return get_int(name, fallback ? 1 : 0) != 0; }
  float get_float(std::string_view name) const;
  float get_float(std::string_view name, float fallback) const;
  std::string_view get_string(std::string_view name) const;
  std::string_view get_string(std::string_view name, std::string_view fallback) const;
  const Ints& get_ints(std::string_view name) const;
  Ints get_ints(std::string_view name, Ints fallback) const;
  const Floats& get_floats(std::string_view name) const;
  Floats get_floats(std::string_view name, Floats fallback) const;
  const Strings& get_strings(std::string_view name) const;
  Strings get_strings(std::string_view name, Strings fallback) const;
  const Tensor& get_tensor(std::string_view name) const;
  const Graph& get_graph(std::string_view name) const;
  const DeclaredType& get_type(std::string_view name) const;

  // What `make()` works out from these attributes alone, such as a table of their keys. It is made on first need, and
  // kept until they are changed, copied or moved. An operator may derive only one thing.
  template <class Make>
  const auto& derived(const Make& make) const {
    using Made = decltype(make());
    const void* kept = derived_.find();
    return *static_cast<const Made*>(kept != nullptr ? kept : derived_.keep(std::make_shared<const Made>(make())));
  }

  void set(std::string_view name, AttributeValue value);
  void erase(std::string_view name);

  // Graph::add_node calls this with those of the node's operator. Null means that there are none.
  void set_defaults(const Attributes* defaults) { defaults_ = defaults; }

  bool empty() const { return list_.empty(); }
  auto begin() const { return list_.begin(); }
  auto end() const { return list_.end(); }
  auto begin() {
    derived_.clear();
    return list_.begin();
  }
  auto end() { return list_.end(); }

 private:
  const AttributeValue* written_or_default(std::string_view name) const;

  std::vector<Attribute> list_;
  const Attributes* defaults_ = nullptr;
  Memo derived_;
};

}  // namespace tindra

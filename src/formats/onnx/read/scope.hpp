#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "formats/onnx/read/name_table.hpp"
#include "formats/onnx/wire.hpp"
#include "graph/graph.hpp"

// What names mean while a file is read. An inlined function has names of its own but no graph of its own, so the
// nesting of names (NameScope) is kept apart from the nesting of graphs (OpenGraph).

namespace tindra {

// A graph that is being read.
class OpenGraph {
 public:
  OpenGraph(Graph& graph, OpenGraph* outer) : graph_(graph), outer_(outer) {}

  Graph& graph() const { return graph_; }

  // The value that stands here for a value of `owner`, which is this graph or encloses it.
  ValueId import(const OpenGraph& owner, ValueId value);

  // For each of graph().captures(), the enclosing graph's value.
  const std::vector<ValueId>& captured() const { return captured_; }

  bool is_unsorted = false;

 private:
  Graph& graph_;
  OpenGraph* outer_;
  std::vector<ValueId> captured_;
  std::unordered_map<ValueId, ValueId> capture_of_;
};

struct NameBinding {
  static constexpr std::int32_t kAwaited = -3;  // A function's output that no node has defined yet.
  static constexpr std::int32_t kInitializer = -2;
  static constexpr std::int32_t kInput = -1;

  ValueId value = ValueId::kNone;  // kNone for an input that a function's caller omits.
  std::int32_t position = kInput;  // Of the node that defines it, or one of the above.
};

struct LocalFunction;
struct NameScope;

// An attribute still encoded, with the scope in which its references and captures are to be looked up.
struct BoundAttribute {
  Message message;
  NameScope* scope = nullptr;
};

// One call of a local function.
struct FunctionCall {
  const LocalFunction* function = nullptr;
  const FunctionCall* caller = nullptr;
  std::string prefix;  // For the names of its nodes and values.
  std::unordered_map<std::string_view, BoundAttribute> attributes;

  bool lies_in(const LocalFunction* other) const {
    return function == other || (caller != nullptr && caller->lies_in(other));
  }
};

struct NameScope {
  OpenGraph& open;
  NameScope* outer = nullptr;          // Null for the main graph and for a function's body.
  const FunctionCall* call = nullptr;  // The one that this scope lies in.
  NameTable<NameBinding> names;
  std::int32_t position = 0;  // Of the node being read.

  // Set while the outputs of later nodes are not yet in `names`. It adds them, when a name is first missed.
  std::function<void()> define_rest;

  struct Found {
    const NameScope* scope;
    NameBinding binding;
    bool is_ahead() const { return binding.position >= scope->position; }
  };
  std::optional<Found> find(std::string_view name);
};

}  // namespace tindra

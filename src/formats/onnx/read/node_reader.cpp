#include <algorithm>

#include "base/text.hpp"
#include "formats/onnx/read/graph_reader.hpp"
#include "formats/onnx/read/limits.hpp"
#include "formats/onnx/read/repeats.hpp"
#include "formats/onnx/schema.hpp"

namespace tindra {
namespace {

void require_defined_once(std::string_view name, ValueId defined) {
  TINDRA_REQUIRE(name.empty() || defined != ValueId::kNone, kInvalidModel, "the value '{}' is defined twice",
                 printable(name));
}

}  // namespace

// One of these serves all nodes of a graph, so that its lists are allocated once.
struct GraphReader::NodeFields {
  void parse(Message message) {
    site = {};
    key = {};
    inputs.clear();
    attributes.clear();
    outputs.clear();
    for (Fields fields(message); fields.next();) {
      switch (fields.number()) {
        case proto::node::kInput: inputs.push_back(fields.text()); break;
        case proto::node::kAttribute: attributes.push_back(fields.text()); break;
        case proto::node::kName: site.name = fields.text(); break;
        case proto::node::kOpType: site.op = key.name = fields.text(); break;
        case proto::node::kDomain: key.domain = canonical_domain(fields.text()); break;
        case proto::node::kOverload: key.overload = fields.text(); break;
        case proto::node::kOutput: outputs.push_back(fields.text()); break;
        default: fields.skip();
      }
    }
    if (!outputs.empty()) site.first_output = outputs.front();
  }

  ReadSite site;
  OperatorKey key;
  std::vector<std::string_view> inputs;
  std::vector<std::string_view> outputs;
  std::vector<Message> attributes;
};

// The nodes of a graph or of a function's body, while they are read.
struct GraphReader::NodeList {
  std::span<const Message> nodes;
  RepeatedNodes repeats;
  std::int32_t defined = 0;      // How many of the nodes have their outputs.
  std::vector<ValueId> outputs;  // Those, one node's after another's.
  std::size_t first_output = 0;  // Of the node being read.
};

// The nodes may come in any order, so every output is defined before any node is read. Where repeats are to be left
// out, a node instead defines its own, for as long as none reads a name that is yet to come.
void GraphReader::read_nodes(std::span<const Message> nodes, NameScope& scope) {
  NodeList list{nodes, RepeatedNodes(scope.open.graph())};
  list.outputs.reserve(nodes.size() * 17 / 16);
  if ((options_.merge_constants || options_.merge_nodes) && depth_ == 0 && !findings_.checking()) {
    scope.define_rest = [&] { define_remaining_outputs(list, scope); };
  } else {
    define_remaining_outputs(list, scope);
  }

  NodeFields node;
  NameTable<bool> node_names;
  scope.position = 0;
  for (const Message message : nodes) {
    node.parse(message);
    findings_.attempt(node.site, [&] {
      if (findings_.checking() && !node.site.name.empty() && !node_names.add(node.site.name).second) {
        findings_.tolerate("duplicate node name: an earlier node has it too");
      }
      read_node(node, list, scope);
    });
    list.first_output += node.outputs.size();
    ++scope.position;
  }
  scope.define_rest = nullptr;
}

void GraphReader::define_remaining_outputs(NodeList& list, NameScope& scope) {
  NodeFields node;
  const std::int32_t position = scope.position;
  for (; list.defined < std::ssize(list.nodes); ++list.defined) {
    scope.position = list.defined;
    const Message message = list.nodes[list.defined];
    for (Fields fields(message); fields.next(proto::node::kOutput);) {
      const std::string_view name = fields.text();
      const ValueId value = list.outputs.emplace_back(define_output(name, scope));
      if (name.empty() || (value != ValueId::kNone && !findings_.checking())) continue;
      node.parse(message);
      findings_.attempt(node.site, [&] {
        require_defined_once(name, value);
        const auto outer = scope.outer != nullptr ? scope.outer->find(name) : std::nullopt;
        if (outer && !outer->is_ahead())
          findings_.tolerate("'{}' hides a value of an enclosing graph", printable(name));
      });
      if (value == ValueId::kNone) list.outputs.back() = scope.open.graph().add_value(name);
    }
  }
  scope.position = position;
}

// Returns false if the node repeats an earlier one. Its outputs are then further names of that one's.
bool GraphReader::define_own_outputs(const NodeFields& node, const OperatorTable::Entry& op,
                                     std::span<const ValueId> inputs, NodeList& list, NameScope& scope) {
  Graph& graph = scope.open.graph();
  const bool is_constant = node.key.name == "Constant";
  const bool may_merge = (is_constant ? options_.merge_constants : options_.merge_nodes) && op.function == nullptr &&
                         std::ranges::none_of(node.outputs, &std::string_view::empty);
  const NodeId first_id =
      may_merge ? list.repeats.find_or_add(*op.type, inputs, node.outputs.size(), node.attributes) : NodeId::kNone;
  Node* const first = first_id != NodeId::kNone ? &graph.node(first_id) : nullptr;
  for (std::size_t i = 0; i < node.outputs.size(); ++i) {
    const ValueId value = define_output(node.outputs[i], scope, first != nullptr ? first->outputs[i] : ValueId::kNone);
    require_defined_once(node.outputs[i], value);
    list.outputs.push_back(value);
  }
  ++list.defined;
  if (first == nullptr) return true;
  const std::string_view label = node.site.name.empty() ? node.site.first_output : node.site.name;
  if (!is_constant && label != first->name) first->absorbed.push_back(graph.intern(label));
  return false;
}

// Gives the name to `existing`, or else to a new value. Returns kNone if the name is empty or taken.
ValueId GraphReader::define_output(std::string_view name, NameScope& scope, ValueId existing) {
  if (name.empty()) return ValueId::kNone;
  const auto [binding, is_new] = scope.names.add(name, {existing});
  if (!is_new && binding->position != NameBinding::kAwaited) return ValueId::kNone;
  if (is_new && existing == ValueId::kNone) binding->value = scope.open.graph().add_value(prefixed(name, scope));
  binding->position = scope.position;
  return binding->value;
}

ValueId GraphReader::resolve_input(std::string_view name, NameScope& scope) {
  if (name.empty()) return ValueId::kNone;
  const std::optional<NameScope::Found> found = scope.find(name);
  if (!found) {
    findings_.reject("nothing defines its input '{}'", printable(name));
    return scope.open.graph().add_value(name);
  }
  if (found->is_ahead()) {
    found->scope->open.is_unsorted = true;
    if (findings_.checking()) {
      findings_.tolerate("the nodes are not topologically sorted: its input '{}' is made later", printable(name));
    }
  }
  return scope.open.import(found->scope->open, found->binding.value);
}

void GraphReader::read_node(const NodeFields& node, NodeList& list, NameScope& scope) {
  TINDRA_REQUIRE(!node.key.name.empty(), kInvalidModel, "a node has no operator type");
  TINDRA_REQUIRE(node.attributes.size() <= kMaxAttributes, kLimitExceeded,
                 "it has more attributes than the limit of {}", kMaxAttributes);
  if (scope.call != nullptr) {
    TINDRA_REQUIRE(++inlined_nodes_ <= kMaxInlinedNodes, kLimitExceeded,
                   "the model's functions expand to more than the limit of {} nodes", kMaxInlinedNodes);
  }
  if (node.inputs.empty() && node.outputs.empty()) findings_.tolerate("it has neither inputs nor outputs");
  const OperatorTable::Entry& op = operators_.find(node.key);
  bool is_whole = op.type->opset != 0;
  if (!is_whole) {
    findings_.reject("the model imports no opset for the domain '{}'",
                     node.key.domain.empty() ? "ai.onnx" : printable(node.key.domain));
  }

  ValueList inputs;
  for (const std::string_view name : node.inputs) inputs.push_back(resolve_input(name, scope));
  if (list.defined == scope.position && !define_own_outputs(node, op, inputs, list, scope)) return;
  ValueList outputs = std::span(list.outputs).subspan(list.first_output, node.outputs.size());
  if (op.function != nullptr) return inline_call(*op.function, node, inputs, outputs, scope);

  Attributes attributes;
  for (const Message message : node.attributes) {
    const auto read = [&] { read_attribute(message, scope, attributes, inputs); };
    if (!findings_.checking()) {
      read();
    } else if (!findings_.attempt(node.site, read)) {
      is_whole = false;
    }
  }
  const auto captures = static_cast<int>(inputs.size() - node.inputs.size());
  scope.open.graph().add_node(
      is_whole ? op.type : std::make_shared<const OpType>(OpType{op.type->domain, op.type->name, op.type->opset}),
      std::move(inputs), std::move(outputs), std::move(attributes), prefixed(node.site.name, scope), captures);
}

void GraphReader::inline_call(const LocalFunction& function, const NodeFields& node, std::span<const ValueId> inputs,
                              std::span<const ValueId> outputs, NameScope& caller) {
  TINDRA_REQUIRE(caller.call == nullptr || !caller.call->lies_in(&function), kInvalidModel,
                 "the function calls itself");
  TINDRA_REQUIRE(inputs.size() <= function.inputs.size() && outputs.size() <= function.outputs.size(), kInvalidModel,
                 "it has {} inputs and {} outputs, but the function has {} and {}", inputs.size(), outputs.size(),
                 function.inputs.size(), function.outputs.size());
  const Nested nested(depth_);
  tensors_.charge(function.encoded_size, "the model's functions");

  FunctionCall call{&function, caller.call};
  call.prefix = std::string(prefixed(node.site.name.empty() ? node.site.first_output : node.site.name, caller)) + '/';
  // Defaults are read in a scope of their own, where they can refer neither to values nor to one another.
  const FunctionCall bare_call{&function, caller.call, call.prefix};
  NameScope bare{caller.open, nullptr, &bare_call};
  bind_call_attributes(node.attributes, caller, call);
  bind_call_attributes(function.defaults, bare, call);

  NameScope body{caller.open, nullptr, &call};
  for (std::size_t i = 0; i < function.inputs.size(); ++i) {
    TINDRA_REQUIRE(body.names.add(function.inputs[i], {i < inputs.size() ? inputs[i] : ValueId::kNone}).second,
                   kInvalidModel, "the function's input '{}' is defined twice", printable(function.inputs[i]));
  }
  // The body's nodes make the caller's values directly.
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    if (outputs[i] != ValueId::kNone) body.names.add(function.outputs[i], {outputs[i], NameBinding::kAwaited});
  }
  read_nodes(function.nodes, body);

  for (std::size_t i = 0; i < outputs.size(); ++i) {
    if (outputs[i] == ValueId::kNone) continue;
    const NameBinding result = *body.names.find(function.outputs[i]);
    TINDRA_REQUIRE(result.position != NameBinding::kAwaited && result.value != ValueId::kNone, kInvalidModel,
                   "nothing defines the function's output '{}'", printable(function.outputs[i]));
    // It is one of the function's inputs, or an earlier output again.
    if (result.value != outputs[i]) {
      caller.open.graph().add_node(operators_.find({"", "Identity"}).type, {result.value}, {outputs[i]});
    }
  }
}

// Valid until the next call.
std::string_view GraphReader::prefixed(std::string_view name, const NameScope& scope) {
  if (scope.call == nullptr || name.empty()) return name;
  tensors_.charge(scope.call->prefix.size(), "the model's functions");
  return name_buffer_.assign(scope.call->prefix).append(name);
}

}  // namespace tindra

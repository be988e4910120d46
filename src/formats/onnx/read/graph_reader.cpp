#include "formats/onnx/read/graph_reader.hpp"

#include "base/text.hpp"
#include "formats/onnx/read/limits.hpp"
#include "formats/onnx/read/overrides.hpp"
#include "formats/onnx/read/type_reader.hpp"
#include "formats/onnx/schema.hpp"
#include "graph/declared_type.hpp"

namespace tindra {

struct GraphReader::GraphFields {
  explicit GraphFields(Message message) {
    for (Fields fields(message); fields.next();) {
      switch (fields.number()) {
        case proto::graph::kNode: nodes.push_back(fields.text()); break;
        case proto::graph::kInitializer: initializers.push_back(fields.text()); break;
        case proto::graph::kSparseInitializer: sparse_initializers.push_back(fields.text()); break;
        case proto::graph::kInput: inputs.push_back(fields.text()); break;
        case proto::graph::kOutput: outputs.push_back(fields.text()); break;
        case proto::graph::kValueInfo: value_infos.push_back(fields.text()); break;
        case proto::graph::kName: name = fields.text(); break;
        case proto::graph::kDoc: description = fields.text(); break;
        default: fields.skip();
      }
    }
  }

  std::string_view name;
  std::string_view description;
  std::vector<Message> nodes;
  std::vector<Message> initializers;
  std::vector<Message> sparse_initializers;
  std::vector<Message> inputs;
  std::vector<Message> outputs;
  std::vector<Message> value_infos;
};

GraphReader::Nested::Nested(int& depth) : depth_(depth) {
  TINDRA_REQUIRE(depth < kMaxNesting, kLimitExceeded,
                 "subgraphs and function calls are nested deeper than the limit of {}", kMaxNesting);
  ++depth;
}

void GraphReader::read_main_graph(Message graph_proto, Graph& graph) {
  OpenGraph open(graph, nullptr);
  NameScope scope{open};
  read_graph(graph_proto, scope);
  if (overrides_ == nullptr) return;
  for (const auto& [name, tensor] : overrides_->external_initializers) {
    TINDRA_REQUIRE(replaced_.contains(name), kInvalidArgument, "the model has no initializer named '{}' to replace",
                   printable(name));
  }
}

void GraphReader::read_graph(Message graph_proto, NameScope& scope) {
  const GraphFields fields(graph_proto);
  Graph& graph = scope.open.graph();
  graph.name = fields.name;
  graph.description = fields.description;
  if (fields.name.empty()) findings_.tolerate("{} has no name", depth_ == 0 ? "the graph" : "a subgraph");

  // Nodes with several outputs are few, and the table can grow.
  scope.names.reserve(fields.initializers.size() + fields.inputs.size() + fields.nodes.size() * 17 / 16);
  std::vector<std::string_view> initializers;
  initializers.reserve(fields.initializers.size());
  for (const Message tensor : fields.initializers) initializers.push_back(read_initializer(tensor, false, scope));
  for (const Message tensor : fields.sparse_initializers) read_initializer(tensor, true, scope);
  read_inputs(fields, scope);
  if (findings_.checking() && ir_version_ < proto::kIrWithInputDefaults) {
    for (const std::string_view name : initializers) {
      if (scope.names.find(name)->position != NameBinding::kInitializer) continue;
      findings_.tolerate("the initializer '{}' is not an input, as IR version 3 requires", printable(name));
    }
  }
  read_nodes(fields.nodes, scope);
  read_outputs(fields, scope);
  if (!options_.skip_declared_types) read_declared_types(fields, scope);

  // Only nodes that are out of order can form a cycle.
  if (scope.open.is_unsorted) findings_.attempt({}, [&] { graph.sorted_nodes(); });
}

Tensor GraphReader::initializer_value(std::string_view name, Message message, bool is_sparse) {
  const Tensor* const given = overrides_ != nullptr ? overrides_->replacement_of(name) : nullptr;
  if (given == nullptr) return is_sparse ? tensors_.read_sparse(message) : tensors_.read(message);
  TensorReader::require_replaceable(message, is_sparse, *given);
  replaced_.insert(name);
  return *given;
}

std::string_view GraphReader::read_initializer(Message message, bool is_sparse, NameScope& scope) {
  const std::string_view name =
      text_field(is_sparse ? text_field(message, proto::sparse::kValues) : message, proto::tensor::kName);
  Graph& graph = scope.open.graph();
  const ValueId value = graph.add_value(name);
  findings_.attempt({}, [&] {
    with_context([&] { return fmt::format("the initializer '{}'", printable(name)); },
                 [&] { graph.set_info(value, TensorInfo::of(initializer_value(name, message, is_sparse))); });
  });
  const bool is_new = scope.names.add(name, {value, NameBinding::kInitializer}).second;
  if (name.empty()) {
    findings_.tolerate("an initializer has no name");
  } else if (!is_new) {
    findings_.reject("the initializer '{}' is defined twice", printable(name));
  }
  return name;
}

GraphPort GraphReader::read_port(Message value_info, std::string_view role, bool needs_type) {
  GraphPort port;
  port.name = text_field(value_info, proto::value_info::kName);
  port.description = text_field(value_info, proto::value_info::kDoc);
  if (port.name.empty()) findings_.reject("an {} has no name", role);
  findings_.attempt({}, [&] {
    ParsedType parsed = with_context([&] { return fmt::format("the {} '{}'", role, printable(port.name)); },
                                     [&] { return read_type(text_field(value_info, proto::value_info::kType)); });
    port.type = std::move(parsed.type);
    if (!needs_type || parsed.is_exotic || !findings_.checking()) return;
    if (port.type.element == DType::kUnknown) {
      findings_.tolerate("the {} '{}' declares no element type", role, printable(port.name));
    } else if (port.type.containers.empty() && !port.type.has_shape) {
      findings_.tolerate("the {} '{}' declares no shape", role, printable(port.name));
    }
  });
  return port;
}

void GraphReader::read_inputs(const GraphFields& fields, NameScope& scope) {
  Graph& graph = scope.open.graph();
  const bool is_main = depth_ == 0;
  std::vector<GraphPort> ports;
  for (const Message message : fields.inputs) {
    GraphPort port = read_port(message, "input", is_main);
    const auto [binding, is_new] = scope.names.add(text_field(message, proto::value_info::kName));
    if (is_new) {
      binding->value = graph.add_value(port.name);
    } else if (binding->position == NameBinding::kInitializer) {
      binding->position = NameBinding::kInput;
      // A subgraph's inputs go by position and are all fed, so there too a name with an initializer is a constant.
      if (ir_version_ < proto::kIrWithInputDefaults || !is_main) continue;
      port.fallback = graph.constant(binding->value);
      graph.set_info(binding->value, {});
      if (port.type.element == DType::kUnknown && port.fallback) {
        port.type = to_declared_type(TensorInfo::of(port.fallback));
      }
    } else {
      findings_.reject("the input '{}' is defined twice", printable(port.name));
      continue;
    }
    if (is_main && overrides_ != nullptr && !port.fallback)
      overrides_->fix_axes(port, read_denotations(text_field(message, proto::value_info::kType)));
    port.value = binding->value;
    ports.push_back(std::move(port));
  }
  graph.set_inputs(std::move(ports));
}

void GraphReader::read_outputs(const GraphFields& fields, NameScope& scope) {
  std::vector<GraphPort> ports;
  for (const Message message : fields.outputs) {
    GraphPort& port = ports.emplace_back(read_port(message, "output", depth_ == 0));
    if (const std::optional<NameScope::Found> found = scope.find(port.name)) {
      port.value = scope.open.import(found->scope->open, found->binding.value);
      if (found->scope != &scope) {
        found->scope->open.is_unsorted |= found->is_ahead();
        findings_.tolerate("the subgraph's output '{}' is a value of an enclosing graph", printable(port.name));
      }
    }
    if (port.value != ValueId::kNone) continue;
    if (!port.name.empty()) findings_.reject("nothing defines the output '{}'", printable(port.name));
    port.value = scope.open.graph().add_value(port.name);
  }
  scope.open.graph().set_outputs(std::move(ports));
}

void GraphReader::read_declared_types(const GraphFields& fields, NameScope& scope) {
  auto& declared_types = scope.open.graph().declared_types;
  declared_types.reserve(fields.value_infos.size());
  for (const Message message : fields.value_infos) {
    const NameBinding* binding = scope.names.find(text_field(message, proto::value_info::kName));
    if (binding == nullptr) continue;  // Tools that remove a value often leave its declaration behind.
    findings_.attempt(
        {}, [&] { declared_types[binding->value] = read_type(text_field(message, proto::value_info::kType)).type; });
  }
}

}  // namespace tindra

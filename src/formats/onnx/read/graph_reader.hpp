#pragma once

#include <optional>
#include <set>
#include <span>
#include <string>

#include "formats/onnx/read/findings.hpp"
#include "formats/onnx/read/operator_table.hpp"
#include "formats/onnx/read/scope.hpp"
#include "formats/onnx/read/tensor_reader.hpp"

namespace tindra {

// Turns a GraphProto, with its subgraphs and the functions it calls, into a Graph.
// graph_reader.cpp has the graph's own fields, node_reader.cpp its nodes and attribute_reader.cpp their attributes.
class GraphReader {
 public:
  GraphReader(std::int64_t ir_version, OperatorTable& operators, TensorReader& tensors, Findings& findings,
              const ReadOptions& options)
      : ir_version_(ir_version), operators_(operators), tensors_(tensors), findings_(findings), options_(options) {}

  void read_main_graph(Message graph_proto, Graph& graph);

 private:
  struct GraphFields;
  struct NodeFields;
  struct NodeList;
  struct AttributeFields;

  // Counts one level of subgraph or function call for as long as it lives.
  class Nested {
   public:
    explicit Nested(int& depth);
    Nested(const Nested&) = delete;
    Nested& operator=(const Nested&) = delete;
    ~Nested() { --depth_; }

   private:
    int& depth_;
  };

  void read_graph(Message graph_proto, NameScope& scope);
  Tensor initializer_value(std::string_view name, Message message, bool is_sparse);
  std::string_view read_initializer(Message message, bool is_sparse, NameScope& scope);
  GraphPort read_port(Message value_info, std::string_view role, bool needs_type);
  void read_inputs(const GraphFields& fields, NameScope& scope);
  void read_outputs(const GraphFields& fields, NameScope& scope);
  void read_declared_types(const GraphFields& fields, NameScope& scope);

  void read_nodes(std::span<const Message> nodes, NameScope& scope);
  void define_remaining_outputs(NodeList& list, NameScope& scope);
  bool define_own_outputs(const NodeFields& node, const OperatorTable::Entry& op, std::span<const ValueId> inputs,
                          NodeList& list, NameScope& scope);
  ValueId define_output(std::string_view name, NameScope& scope, ValueId existing = ValueId::kNone);
  ValueId resolve_input(std::string_view name, NameScope& scope);
  void read_node(const NodeFields& node, NodeList& list, NameScope& scope);
  void inline_call(const LocalFunction& function, const NodeFields& node, std::span<const ValueId> inputs,
                   std::span<const ValueId> outputs, NameScope& caller);
  std::string_view prefixed(std::string_view name, const NameScope& scope);

  // Follows a reference to the caller's attribute. Absent if the caller gives none.
  std::optional<BoundAttribute> bind_attribute(const AttributeFields& fields, NameScope& scope);
  void bind_call_attributes(std::span<const Message> attributes, NameScope& scope, FunctionCall& call);
  // What a subgraph captures is appended to `inputs`.
  void read_attribute(Message message, NameScope& scope, Attributes& attributes, ValueList& inputs);
  AttributeValue read_value(const AttributeFields& fields, NameScope& scope, OpenGraph& open, ValueList& inputs);

  std::int64_t ir_version_;
  OperatorTable& operators_;
  TensorReader& tensors_;
  Findings& findings_;
  const ReadOptions& options_;
  const Overrides* overrides_ = options_.overrides.get();
  std::set<std::string_view> replaced_;  // Initializers.
  int depth_ = 0;
  std::size_t inlined_nodes_ = 0;
  std::string name_buffer_;
};

}  // namespace tindra

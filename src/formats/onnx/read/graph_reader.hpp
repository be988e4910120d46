#pragma once

#include <optional>
#include <set>
#include <span>
#include <vector>

#include "formats/onnx/read/findings.hpp"
#include "formats/onnx/read/operator_table.hpp"
#include "formats/onnx/read/scope.hpp"
#include "formats/onnx/read/tensor_reader.hpp"

namespace tindra {

// Turns a GraphProto, with its subgraphs and the functions it calls, into a Graph.
// graph_reader.cpp has the graph's own fields, node_reader.cpp its nodes and attribute_reader.cpp their attributes.
class GraphReader {
 public:
  GraphReader(std::int64_t ir_version, OperatorTable& operators, TensorReader& tensors, Findings& findings)
      : ir_version_(ir_version), operators_(operators), tensors_(tensors), findings_(findings) {}

  void read_main_graph(Message graph_proto, Graph& graph, const ReadOptions& options);

 private:
  struct GraphFields;
  struct NodeFields;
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
  ValueId define_output(std::string_view name, NameScope& scope);
  ValueId resolve_input(std::string_view name, NameScope& scope);
  void read_node(const NodeFields& node, std::span<const ValueId> outputs, NameScope& scope);
  void inline_call(const LocalFunction& function, const NodeFields& node, std::span<const ValueId> inputs,
                   std::span<const ValueId> outputs, NameScope& caller);
  std::string_view prefixed(std::string_view name, const NameScope& scope);

  // Follows a reference to the caller's attribute. Absent if the caller gives none.
  std::optional<BoundAttribute> bind_attribute(const AttributeFields& fields, NameScope& scope);
  void bind_call_attributes(std::span<const Message> attributes, NameScope& scope, FunctionCall& call);
  // What a subgraph captures is appended to `inputs`.
  void read_attribute(Message message, NameScope& scope, Attributes& attributes, std::vector<ValueId>& inputs);
  AttributeValue read_value(const AttributeFields& fields, NameScope& scope, OpenGraph& open,
                            std::vector<ValueId>& inputs);

  std::int64_t ir_version_;
  OperatorTable& operators_;
  TensorReader& tensors_;
  Findings& findings_;
  bool merges_constants_ = false;
  const Overrides* overrides_ = nullptr;
  std::set<std::string_view> replaced_;  // Initializers.
  int depth_ = 0;
  std::size_t inlined_nodes_ = 0;
  std::string name_buffer_;
};

}  // namespace tindra

// Mirrors encode.cpp. It checks structure and signatures; the shape rules check the rest at bind, as for any model.

#include <algorithm>
#include <limits>

#include "backends/common/registry.hpp"
#include "formats/onnx/read/limits.hpp"
#include "fused/operator.hpp"
#include "ops/validate.hpp"
#include "passes/shape_expression.hpp"
#include "runtime/compiled/prepared.hpp"
#include "runtime/compiled/wire.hpp"
#include "runtime/load/deferral.hpp"
#include "tensor/dtype.hpp"
#include "tensor/shape.hpp"

namespace tindra::compiled {
namespace {

// Slicing a batch cuts every input along its first axis.
bool has_batched_inputs(const Graph& graph) {
  return !graph.inputs().empty() && std::ranges::all_of(graph.inputs(), [](const GraphPort& port) {
    return is_plain(port.type.outermost()) && port.type.has_shape && !port.type.shape.empty() && !port.fallback;
  });
}

class PreparedDecoder {
 public:
  PreparedDecoder(Bytes graph, Bytes weights, std::shared_ptr<const void> owner)
      : in_(as_text(graph)), weights_(weights), owner_(std::move(owner)) {}

  PreparedModel decode() {
    PreparedModel prepared;
    Graph& graph = prepared.model.graph;
    read_metadata(prepared.model.metadata);
    prepared.model.warnings = read_texts();
    prepared.samples_are_independent = read_flag();
    read_graph(graph, 0);
    require_well_formed(in_.at_end(), "bytes follow its end");
    require_well_formed(graph.captures().empty(), "the main graph has captures");
    require_well_formed(!prepared.samples_are_independent || has_batched_inputs(graph), "an input has no batch axis");
    return prepared;
  }

 private:
  struct Operator {
    std::shared_ptr<const OpType> type;
    const Signature* signature;  // Null for a fused operator, whose shape rule checks its inputs and attributes.
  };

  template <class Read>
  auto read_list(const Read& read) {
    std::vector<decltype(read())> items;
    const std::size_t count = in_.count();
    items.reserve(std::min<std::size_t>(count, kMaxRank));
    while (items.size() < count) items.push_back(read());
    return items;
  }

  bool read_flag() { return in_.at_most(1) == 1; }
  int read_opset() { return static_cast<int>(in_.at_most(std::numeric_limits<int>::max())); }
  std::string read_text() { return std::string(in_.text()); }

  Strings read_texts() {
    return read_list([&] { return read_text(); });
  }

  Ints read_integers() {
    return read_list([&] { return in_.integer(); });
  }

  void read_metadata(ModelMetadata& metadata) {
    metadata.ir_version = in_.integer();
    metadata.model_version = in_.integer();
    for (std::string* text : {&metadata.producer_name, &metadata.producer_version, &metadata.domain,
                              &metadata.description, &metadata.graph_name, &metadata.graph_description}) {
      *text = in_.text();
    }
    for (std::size_t left = in_.count(); left > 0; --left) {
      std::string domain = read_text();
      metadata.opsets.emplace(std::move(domain), read_opset());
    }
    metadata.properties = read_list([&] { return std::pair{read_text(), read_text()}; });
  }

  void read_graph(Graph& graph, int depth) {
    require_well_formed(depth <= kMaxNesting, "its subgraphs nest too deeply");
    graph.name = in_.text();
    for (std::size_t left = in_.count(); left > 0; --left) {
      const std::string_view name = in_.text();
      Tensor tensor = read_tensor();
      require_well_formed(static_cast<bool>(tensor), "a constant has no value");
      graph.add_constant(std::move(tensor), name);
    }
    for (std::size_t left = in_.count(); left > 0; --left) graph.add_capture(in_.text());
    graph.set_inputs(read_list([&] { return read_port(graph.add_value(in_.text())); }));
    for (std::size_t left = in_.count(); left > 0; --left) read_node(graph, depth);
    graph.set_outputs(read_list([&] { return read_port(read_reference(graph)); }));
  }

  // To a value that is already defined, or kNone.
  ValueId read_reference(const Graph& graph) {
    return static_cast<ValueId>(static_cast<std::int64_t>(in_.at_most(graph.value_id_limit())) - 1);
  }

  void read_node(Graph& graph, int depth) {
    Operator op = read_operator();
    const std::string_view name = in_.text();
    std::vector<ValueId> inputs = read_list([&] { return read_reference(graph); });
    std::vector<ValueId> outputs =
        read_list([&] { return read_flag() ? graph.add_value(in_.text()) : ValueId::kNone; });
    Attributes attributes;
    std::size_t captures = 0;
    bool has_subgraph = false;
    for (std::size_t left = in_.at_most(kMaxAttributes); left > 0; --left) {
      const std::string_view key = in_.text();
      require_well_formed(!attributes.has(key), "an attribute is given twice");
      AttributeValue value = read_attribute(depth);
      if (const auto* body = std::get_if<std::shared_ptr<Graph>>(&value)) {
        has_subgraph = true;
        captures += (*body)->captures().size();
      }
      attributes.set(key, std::move(value));
    }
    require_well_formed(
        captures <= inputs.size() && std::ranges::count(std::span(inputs).last(captures), ValueId::kNone) == 0,
        "a subgraph reads a value that it is not given");
    Node& node = graph.node(graph.add_node(std::move(op.type), std::move(inputs), std::move(outputs),
                                           std::move(attributes), name, static_cast<int>(captures)));
    node.absorbed = read_list([&] { return graph.intern(in_.text()); });
    node.is_excluded = in_.at_most(1) != 0;
    if (op.signature != nullptr) {
      check_signature(node, *op.signature, [&](const std::string& fault) {
        require_well_formed(false, fmt::format("{}: {}", describe(graph, node), fault));
      });
    } else {
      require_well_formed(!has_subgraph, "a fused operator has a subgraph");
    }
  }

  Operator read_operator() {
    const std::size_t index = in_.at_most(operators_.size());
    if (index < operators_.size()) return operators_[index];
    const std::string_view domain = in_.text();
    const std::string_view name = in_.text();
    const int opset = read_opset();
    Operator op{};
    const auto look_in = [&](const OpRegistry& registry) {
      const OpDef* def = registry.find(domain, name, opset);
      // A fused operator has no signature, and checks its node as it reads it.
      if (def != nullptr)
        op = {registry.type(domain, name, opset), def->signature.empty() ? nullptr : &signature_of(*def, opset)};
    };
    look_in(onnx_operators());
    look_in(shape_expression_operators());
    look_in(deferral_operators());
    look_in(fused::operators());
    for (const BackendEntry& entry : registered_backends()) {
      if (entry.operators != nullptr) look_in(entry.operators());
    }
    require_well_formed(op.type != nullptr, "an operator is unknown");
    return operators_.emplace_back(std::move(op));
  }

  AttributeValue read_attribute(int depth) {
    switch (static_cast<AttributeTag>(in_.at_most(static_cast<std::size_t>(AttributeTag::kType)))) {
      case AttributeTag::kInt: return in_.integer();
      case AttributeTag::kFloat: return in_.real();
      case AttributeTag::kString: return read_text();
      case AttributeTag::kInts: return read_integers();
      case AttributeTag::kFloats: return read_list([&] { return in_.real(); });
      case AttributeTag::kStrings: return read_texts();
      case AttributeTag::kType: return std::make_shared<const DeclaredType>(read_type());
      case AttributeTag::kGraph: {
        auto body = std::make_shared<Graph>();
        read_graph(*body, depth + 1);
        return body;
      }
      case AttributeTag::kTensor: break;
    }
    Tensor tensor = read_tensor();
    require_well_formed(static_cast<bool>(tensor), "an attribute has no value");
    return tensor;
  }

  GraphPort read_port(ValueId value) {
    require_well_formed(value != ValueId::kNone, "an output has no value");
    GraphPort port{.name = read_text(), .value = value};
    port.description = in_.text();
    port.type = read_type();
    port.fallback = read_tensor();
    return port;
  }

  DType read_element_type() {
    const auto code = static_cast<std::int64_t>(in_.at_most(std::numeric_limits<std::uint8_t>::max()));
    return code == 0 ? DType::kUnknown : dtype_from_onnx(code);
  }

  DeclaredType read_type() {
    DeclaredType type;
    type.containers = read_list([&] { return kContainerTags[in_.at_most(kContainerTags.size() - 1)]; });
    if (type.has_map()) type.key = read_element_type();
    type.element = read_element_type();
    type.has_shape = read_flag();
    type.shape = read_list([&] { return DeclaredType::Axis{in_.integer(), read_text()}; });
    require_well_formed(type.containers.size() <= kMaxNesting && type.shape.size() <= kMaxRank, "a type is too large");
    return type;
  }

  Tensor read_tensor() {
    const DType type = read_element_type();
    if (type == DType::kUnknown) return {};
    Shape shape = read_integers();
    const auto count = static_cast<std::size_t>(element_count(shape));
    if (type == DType::kString) {
      const Strings texts = read_texts();
      require_well_formed(texts.size() == count, "strings do not fill their tensor");
      return Tensor::of(std::move(shape), texts);
    }
    const Bytes place = weights_.subspan(in_.at_most(weights_.size() / kAlignment) * kAlignment);
    require_well_formed(count <= place.size() / size_of(type), "a tensor lies outside the weights");
    const auto is_boolean = [](std::byte byte) { return byte <= std::byte{1}; };
    require_well_formed(type != DType::kBool || std::ranges::all_of(place.first(count), is_boolean),
                        "a boolean is neither 0 nor 1");
    const Tensor tensor = Tensor::borrow(type, std::move(shape), place.data(), owner_);
    // Sizes, axes and pads are checked once and trusted afterwards, so they must not change with the file.
    return is_integer(type) && count <= 2 * kMaxRank ? tensor.clone() : tensor;
  }

  WireReader in_;
  Bytes weights_;
  std::shared_ptr<const void> owner_;
  std::vector<Operator> operators_;
};

}  // namespace

PreparedModel decode_prepared(Bytes graph, Bytes weights, std::shared_ptr<const void> owner) {
  return PreparedDecoder(graph, weights, std::move(owner)).decode();
}

}  // namespace tindra::compiled

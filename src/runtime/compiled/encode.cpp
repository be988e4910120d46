// Values are numbered from 1 in the order they are defined: constants, captures, inputs, and then each node's outputs.
// So a stored graph can have no cycle, and no value with two sources or none. decode.cpp mirrors this file.

#include <algorithm>
#include <map>
#include <tuple>

#include "runtime/compiled/prepared.hpp"
#include "runtime/compiled/wire.hpp"
#include "tensor/dtype.hpp"

namespace tindra::compiled {
namespace {

class PreparedEncoder {
 public:
  EncodedModel encode(const PreparedModel& prepared) {
    write_metadata(prepared.model.metadata);
    write_texts(prepared.model.warnings);
    out_.number(prepared.samples_are_independent ? 1 : 0);
    write_graph(prepared.model.graph);
    return {out_.take(), std::move(weights_)};
  }

 private:
  // The stored numbers of one graph's values.
  class Numbering {
   public:
    explicit Numbering(const Graph& graph) : numbers_(graph.value_id_limit(), 0) {}

    // A port that is also a constant takes a number, but is read by the constant's.
    void define(ValueId id) {
      ++defined_;
      if (numbers_[index_of(id)] == 0) numbers_[index_of(id)] = defined_;
    }

    std::size_t of(ValueId id) const {
      if (id == ValueId::kNone) return 0;
      TINDRA_ASSERT(numbers_[index_of(id)] != 0);
      return numbers_[index_of(id)];
    }

   private:
    std::vector<std::size_t> numbers_;
    std::size_t defined_ = 0;
  };

  template <class Range>
  void write_texts(const Range& texts) {
    out_.list(texts, [&](std::string_view text) { out_.text(text); });
  }

  void write_integers(const Ints& integers) {
    out_.list(integers, [&](std::int64_t integer) { out_.integer(integer); });
  }

  void write_metadata(const ModelMetadata& metadata) {
    out_.integer(metadata.ir_version);
    out_.integer(metadata.model_version);
    for (const std::string* text : {&metadata.producer_name, &metadata.producer_version, &metadata.domain,
                                    &metadata.description, &metadata.graph_name, &metadata.graph_description}) {
      out_.text(*text);
    }
    out_.list(metadata.opsets, [&](const auto& opset) {
      out_.text(opset.first);
      out_.number(opset.second);
    });
    out_.list(metadata.properties, [&](const auto& property) {
      out_.text(property.first);
      out_.text(property.second);
    });
  }

  void write_graph(const Graph& graph) {
    Numbering numbers(graph);
    const auto define = [&](ValueId id) {
      numbers.define(id);
      out_.text(graph.value(id).name);
    };
    std::vector<ValueId> constants;
    for (std::size_t i = 0; i < graph.value_id_limit(); ++i) {
      if (const auto id = static_cast<ValueId>(i); graph.constant(id)) constants.push_back(id);
    }
    out_.text(graph.name);
    out_.list(constants, [&](ValueId id) {
      define(id);
      write_tensor(graph.constant(id));
    });
    out_.list(graph.captures(), define);
    out_.list(graph.inputs(), [&](const GraphPort& port) {
      define(port.value);
      write_port(port);
    });
    out_.list(graph.nodes(), [&](NodeId id) {
      const Node& node = graph.node(id);
      write_operator(*node.op);
      out_.text(node.name);
      out_.list(node.inputs, [&](ValueId input) { out_.number(numbers.of(input)); });
      out_.list(node.outputs, [&](ValueId output) {
        out_.number(output != ValueId::kNone ? 1 : 0);
        if (output != ValueId::kNone) define(output);
      });
      out_.number(std::distance(node.attributes.begin(), node.attributes.end()));
      for (const Attribute& attribute : node.attributes) write_attribute(attribute);
      write_texts(node.absorbed);
      out_.number(node.is_excluded ? 1 : 0);
    });
    out_.list(graph.outputs(), [&](const GraphPort& port) {
      out_.number(numbers.of(port.value));
      write_port(port);
    });
  }

  // Spelled out on first use.
  void write_operator(const OpType& op) {
    const auto [entry, is_new] = operators_.try_emplace({op.domain, op.name, op.opset}, operators_.size());
    out_.number(entry->second);
    if (!is_new) return;
    out_.text(op.domain);
    out_.text(op.name);
    out_.number(op.opset);
  }

  void write_port(const GraphPort& port) {
    out_.text(port.name);
    out_.text(port.description);
    write_type(port.type);
    write_tensor(port.fallback);
  }

  void write_type(const DeclaredType& type) {
    out_.list(type.containers, [&](DType container) {
      out_.number(std::ranges::find(kContainerTags, container) - kContainerTags.begin());
    });
    if (type.has_map()) out_.number(static_cast<std::uint64_t>(type.key));
    out_.number(static_cast<std::uint64_t>(type.element));
    out_.number(type.has_shape ? 1 : 0);
    out_.list(type.shape, [&](const DeclaredType::Axis& axis) {
      out_.integer(axis.size);
      out_.text(axis.name);
    });
  }

  void write_tensor(const Tensor& tensor) {
    TINDRA_ASSERT(!is_container(tensor.type()));  // Folding makes no such constant.
    out_.number(static_cast<std::uint64_t>(tensor.type()));
    if (!tensor) return;
    write_integers(tensor.shape());
    if (tensor.type() == DType::kString) return write_texts(tensor.values<std::string>());
    // Views of one tensor under several shapes, and what subgraphs share, are stored once.
    const Bytes bytes = tensor.bytes();
    const auto [entry, is_new] = offsets_.try_emplace({bytes.data(), bytes.size()}, weight_bytes_);
    out_.number(bytes.empty() ? 0 : entry->second / kAlignment);
    if (!is_new) return;
    weights_.push_back(tensor);
    weight_bytes_ += bytes.size() + padding_after(bytes.size()).size();
  }

  void write_attribute(const Attribute& attribute) {
    const auto tag = [&](AttributeTag value) { out_.number(static_cast<std::uint64_t>(value)); };
    const AttributeValue* value = &attribute.value;
    out_.text(attribute.name);
    if (const auto* integer = std::get_if<std::int64_t>(value)) {
      tag(AttributeTag::kInt);
      out_.integer(*integer);
    } else if (const auto* real = std::get_if<float>(value)) {
      tag(AttributeTag::kFloat);
      out_.real(*real);
    } else if (const auto* text = std::get_if<std::string>(value)) {
      tag(AttributeTag::kString);
      out_.text(*text);
    } else if (const auto* tensor = std::get_if<Tensor>(value)) {
      tag(AttributeTag::kTensor);
      write_tensor(*tensor);
    } else if (const auto* integers = std::get_if<Ints>(value)) {
      tag(AttributeTag::kInts);
      write_integers(*integers);
    } else if (const auto* reals = std::get_if<Floats>(value)) {
      tag(AttributeTag::kFloats);
      out_.list(*reals, [&](float item) { out_.real(item); });
    } else if (const auto* texts = std::get_if<Strings>(value)) {
      tag(AttributeTag::kStrings);
      write_texts(*texts);
    } else if (const auto* body = std::get_if<std::shared_ptr<Graph>>(value)) {
      tag(AttributeTag::kGraph);
      write_graph(**body);
    } else {
      const auto* type = std::get_if<std::shared_ptr<const DeclaredType>>(value);
      TINDRA_ASSERT(type != nullptr);
      tag(AttributeTag::kType);
      write_type(**type);
    }
  }

  WireWriter out_;
  std::map<std::tuple<std::string_view, std::string_view, int>, std::size_t> operators_;
  std::map<std::pair<const std::byte*, std::size_t>, std::size_t> offsets_;
  std::vector<Tensor> weights_;
  std::size_t weight_bytes_ = 0;
};

}  // namespace

void EncodedModel::emit_weights(Sink sink) const {
  for (const Tensor& tensor : weights) {
    sink(tensor.bytes());
    sink(padding_after(tensor.byte_size()));
  }
}

EncodedModel encode_prepared(const PreparedModel& prepared) { return PreparedEncoder().encode(prepared); }

}  // namespace tindra::compiled

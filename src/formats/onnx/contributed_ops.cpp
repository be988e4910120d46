#include "formats/onnx/contributed_ops.hpp"

#include <algorithm>
#include <set>

#include "base/error.hpp"
#include "ops/registry.hpp"

namespace tindra {
namespace {

constexpr std::string_view kContributedDomain = "com.microsoft";
constexpr std::string_view kQLinear = "QLinear";

class ContributedNode {
 public:
  ContributedNode(Graph& graph, NodeId id, int opset) : graph_(graph), id_(id), node_(graph.node(id)), opset_(opset) {}

  void expand() {
    static const std::set<std::string_view> unary = {"AveragePool", "GlobalAveragePool", "LeakyRelu", "Sigmoid",
                                                     "Softmax"};
    const std::string_view name = node_.op->name;
    if (name == "DynamicQuantizeLSTM" && node_.capture_count == 0) return expand_lstm();
    if (node_.outputs.size() != 1 || node_.capture_count != 0) return;
    if (name == "QGemm") return expand_gemm();
    if (!name.starts_with(kQLinear) || node_.attributes.get_flag("channels_last")) return;
    // Softmax changed its meaning in opset 13.
    if ((node_.attributes.get_int("opset", opset_) >= 13) != (opset_ >= 13)) return;
    const std::string_view op = name.substr(kQLinear.size());
    if (op == "Add" || op == "Mul") expand_around(op, 0, 2, 6);
    if (op == "Concat" && node_.input_count() % 3 == 2) expand_around(op, 2, node_.input_count() / 3, 0);
    if (unary.contains(op)) expand_around(op, 0, 1, 3);
  }

 private:
  ValueId add(std::string_view op, std::vector<ValueId> inputs, Attributes attributes = {}) {
    while (inputs.back() == ValueId::kNone && inputs.size() > 1) inputs.pop_back();
    const std::string name = fmt::format("{}/{}{}", label_of(graph_, node_), op, added_++);
    const ValueId output = graph_.add_value(name);
    graph_.add_node(onnx_operators().type("", op, opset_), std::move(inputs), {output}, std::move(attributes), name);
    return output;
  }

  void replace_by(ValueId result) {
    const NodeId last = graph_.value(result).producer;
    const ValueId output = node_.output();
    if (!node_.name.empty()) graph_.node(last).name = node_.name;
    graph_.remove_node(id_);
    graph_.set_output(last, 0, output);
  }

  // `count` triples of values, scale and zero point start at input `first`, and the result's two at `output_scale`.
  void expand_around(std::string_view op, int first, int count, int output_scale) {
    if (count == 0 || node_.input(output_scale + 1) == ValueId::kNone) return;  // It gives the result's type.
    std::vector<ValueId> operands;
    for (int at = first; at < first + 3 * count; at += 3)
      operands.push_back(add("DequantizeLinear", {node_.input(at), node_.input(at + 1), node_.input(at + 2)}));
    Attributes attributes = node_.attributes;
    attributes.erase("channels_last");
    attributes.erase("opset");
    const ValueId result = add(op, std::move(operands), std::move(attributes));
    replace_by(add("QuantizeLinear", {result, node_.input(output_scale), node_.input(output_scale + 1)}));
  }

  // (a, its scale and zero point, b, its scale and zero point, int32 bias?, the result's scale? and zero point?)
  void expand_gemm() {
    const auto factor = [&](int slot, std::string_view flag) {
      return node_.attributes.get_flag(flag) ? add("Transpose", {node_.input(slot)}) : node_.input(slot);
    };
    ValueId scale = add("Mul", {node_.input(1), node_.input(4)});
    if (const float alpha = node_.attributes.get_float("alpha", 1); alpha != 1)
      scale = add("Mul", {scale, graph_.add_constant(Tensor::of<float>({}, {alpha}))});
    const auto scaled = [&](ValueId integers) {
      return add("Mul", {add("Cast", {integers}, {{"to", static_cast<std::int64_t>(DType::kFloat32)}}), scale});
    };
    ValueId result =
        scaled(add("MatMulInteger", {factor(0, "transA"), factor(3, "transB"), node_.input(2), node_.input(5)}));
    if (node_.input(6) != ValueId::kNone) result = add("Add", {result, scaled(node_.input(6))});
    if (node_.input(7) != ValueId::kNone) result = add("QuantizeLinear", {result, node_.input(7), node_.input(8)});
    replace_by(result);
  }

  // LSTM's eight inputs with both weights transposed, and then each one's scale and zero point. The weights become
  // floats, and the activations are never quantised.
  void expand_lstm() {
    constexpr int kLstmInputs = 8;
    const auto as_floats = [&](ValueId id) {
      return add("Cast", {id}, {{"to", static_cast<std::int64_t>(DType::kFloat32)}});
    };
    const ValueId by_column = graph_.add_constant(Tensor::of<std::int64_t>({3}, {0, 1, -1}));
    std::vector<ValueId> inputs = node_.inputs;
    inputs.resize(kLstmInputs, ValueId::kNone);
    for (const int slot : {1, 2}) {
      const int scale = kLstmInputs + 2 * (slot - 1);
      const ValueId zero = add("Reshape", {as_floats(node_.input(scale + 1)), by_column});
      const ValueId centred = add("Sub", {as_floats(inputs[slot]), zero});
      const ValueId weights = add("Mul", {centred, add("Reshape", {node_.input(scale), by_column})});
      inputs[slot] = add("Transpose", {weights}, {{"perm", Ints{0, 2, 1}}});
    }
    std::vector<ValueId> outputs = node_.outputs;
    Attributes attributes = node_.attributes;
    const std::string name(node_.name);
    graph_.remove_node(id_);
    graph_.add_node(onnx_operators().type("", "LSTM", opset_), std::move(inputs), std::move(outputs),
                    std::move(attributes), name);
  }

  Graph& graph_;
  NodeId id_;
  const Node& node_;
  int opset_;
  int added_ = 0;
};

void expand_in(Graph& graph, int opset) {
  for (const NodeId id : graph.nodes()) {
    for (const Attribute& attribute : graph.node(id).attributes) {
      if (const auto* body = std::get_if<std::shared_ptr<Graph>>(&attribute.value)) expand_in(**body, opset);
    }
    if (graph.node(id).op->domain != kContributedDomain) continue;
    with_context([&] { return describe(graph, graph.node(id)); }, [&] { ContributedNode(graph, id, opset).expand(); });
  }
}

}  // namespace

void expand_contributed_operators(Model& model) {
  constexpr int kFirstOpsetWithQuantization = 10;
  const auto& opsets = model.metadata.opsets;
  const auto own = opsets.find("");
  if (opsets.contains(kContributedDomain) && own != opsets.end() && own->second >= kFirstOpsetWithQuantization)
    expand_in(model.graph, own->second);
}

}  // namespace tindra

#pragma once

#include <string_view>
#include <vector>

#include "graph/model.hpp"
#include "tools/quantize/ranges.hpp"

namespace tindra::quantizing {

// What a quantised model is made for.
enum class Purpose : std::uint8_t {
  kFile,

  // It also rounds wherever another runtime may and Tindra might not: after each float16 node, and before each product
  // with 8-bit blocks. So a budget that it meets holds there too.
  kMeasuring,

  // The same, and float16 does not spread from a layer to the nodes after it.
  kProbing,
};

// Adds nodes to a clone of the float32 model. The original's values keep their ids and their meanings.
class Editor {
 public:
  Editor(const Model& original, Purpose purpose);

  const Graph& original() const { return original_; }
  Graph& graph() { return model_.graph; }
  Purpose purpose() const { return purpose_; }
  int opset() const { return opset_; }

  // What is added from now on is named after this.
  void name_after(std::string_view stem) { stem_ = stem; }
  void name_after(ValueId id) { stem_ = original_.value(id).name; }

  ValueId value(std::string_view suffix);
  ValueId constant(Tensor tensor, std::string_view suffix);

  // Each gives the node's result, which is `result` if that is given.
  ValueId add(std::string_view op, std::vector<ValueId> inputs, Attributes attributes = {},
              ValueId result = ValueId::kNone);
  ValueId add_contrib(std::string_view op, std::vector<ValueId> inputs, Attributes attributes,
                      ValueId result = ValueId::kNone);
  ValueId cast(ValueId input, DType type, ValueId result = ValueId::kNone);
  ValueId dequantize(std::vector<ValueId> inputs, std::int64_t axis);
  ValueId round_to_grid(ValueId input, Grid grid, ValueId result = ValueId::kNone);

  // Takes the node out, and gives its result, for which the caller adds another producer.
  ValueId remove(NodeId id);

  // Gives the value's producer a new result in its place, and returns that.
  ValueId detach(ValueId id, std::string_view suffix);

  Model finish();

 private:
  ValueId add_node(std::string_view domain, std::string_view op, std::vector<ValueId> inputs, Attributes attributes,
                   ValueId result);
  std::string_view quantization_domain() const;

  const Graph& original_;
  Model model_;
  Purpose purpose_;
  int opset_;
  std::string_view stem_;
};

}  // namespace tindra::quantizing

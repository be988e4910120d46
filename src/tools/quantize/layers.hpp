#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "graph/model.hpp"
#include "tools/quantize/forms.hpp"

namespace tindra::quantizing {

// What a node does with its weights.
enum class Role : std::uint8_t { kConvolves, kMultiplies, kLooksUp, kOther };

struct WeightUse {
  NodeId node;
  Role role;
};

// A layer stands on one of three rungs: the form that was asked for, 8-bit weights alone, or float32.
inline constexpr int kRungs = 3;

// A float32 constant with the nodes that use it. Seen as a matrix, it has a column for each output channel, or for each
// entry of a table. A convolution's depth runs through the input channels of one tap after another, as kernels read it.
struct Layer {
  std::string name;
  std::string operation;
  ValueId weights = ValueId::kNone;
  std::vector<WeightUse> uses;     // In running order.
  std::vector<NodeId> transposes;  // Between the weights and a use.
  std::int64_t columns = 0;
  std::int64_t depth = 0;
  bool is_stored_by_column = false;
  std::array<Form, kRungs> ladder{};

  bool has(Role role) const;
  bool only(Role role) const;
};

// A form for each layer.
using Forms = std::vector<Form>;

struct LadderOptions {
  Goal goal;
  bool has_data;
  bool is_decoder;
};

// The layers of a simplified model's main graph, in running order.
std::vector<Layer> find_layers(const Model& model, const LadderOptions& options);

Tensor columns_of(const Graph& graph, const Layer& layer);  // Its weights as [columns, depth].
std::int64_t block_of(const Layer& layer, Form form);       // How many weights share a scale. 0 for a whole column.
double bytes_of(const Layer& layer, Form form);

// Before it, onnxruntime fuses such layers into operators that it then cannot find.
inline constexpr int kOpsetOfStaticQuantization = 10;

int opset_of(const Model& model);

// The values that a layer's result flows into, by id.
std::vector<bool> find_values_after_layers(const Graph& graph, const std::vector<Layer>& layers);

}  // namespace tindra::quantizing

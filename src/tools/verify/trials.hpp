#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "formats/onnx/tensor_proto.hpp"
#include "graph/model.hpp"
#include "tools/inputs/inputs.hpp"

// What a model is tried on.

namespace tindra {

// Inputs, and what they are known to give.
struct KnownAnswer {
  std::string label;
  InputOptions inputs;
  std::vector<NamedTensor> outputs;  // Matched by name if all have one of the model's, and otherwise by position.
};

// From a file of outputs, a test_data_set folder, or a folder of those. A folder's own inputs are used unless `inputs`
// gives some.
std::vector<KnownAnswer> read_known_answers(const std::filesystem::path& path, const Graph& graph,
                                            const InputOptions& inputs);

// One for each of the graph's outputs, empty where nothing is known.
std::vector<Tensor> in_output_order(const KnownAnswer& answer, const Graph& graph);

// Ways to resize some of the dynamic axes together.
struct OtherSizes {
  std::string axes;                      // For messages: "'height', 'width'".
  std::vector<ShapeChoices> candidates;  // From the most searching to the most likely to suit the model.
};

enum class AxisKind : std::uint8_t { kLength, kBatch };

// For the dynamic axes of that kind whose sizes in `inputs` were not `chosen` by the user.
OtherSizes other_sizes(const Graph& graph, const NamedTensors& inputs, const InputOptions& chosen, AxisKind kind);

struct ShapesOfRun {
  std::map<std::string, std::int64_t> axes;  // The inputs' named ones.
  std::vector<Shape> outputs;
};
ShapesOfRun shapes_of_run(const Graph& graph, const NamedTensors& inputs, std::span<const Tensor> outputs);

// Names an output axis that is declared to follow an input's, did so in the first run, and has stayed behind in the
// second. Empty if there is none.
std::string find_stuck_axis(const Graph& graph, const ShapesOfRun& first, const ShapesOfRun& second);

}  // namespace tindra

#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tools/inputs/shape_choices.hpp"
#include "tools/json.hpp"
#include "tools/model_source.hpp"

namespace tindra {

struct SlowNode {
  std::vector<std::string> nodes;  // The file's own names of the nodes that it stands for.
  std::string op;
  std::string operands;  // "float64 [1, 3, 224, 224], float64 [8, 3, 3, 3]"
  std::string within;    // The innermost If, Loop or Scan that holds it. Empty in the main graph.
  std::string reason;
  double operations = 0;  // Of one run: its FLOPs, or the elements that it reads and writes if those are more.
};

struct SlowNodes {
  std::vector<SlowNode> nodes;  // The heaviest first.
  std::string caveat;           // Why the list may lack some. Empty if all nodes were judged.
};

// The heavy nodes that would run on the reference back end. It loads the model and offers each node to the back ends,
// at the sizes that `run` would choose, without running any. `graph` is the model's, as it was read.
SlowNodes find_slow_nodes(const ModelSource& source, const Graph& graph, const ShapeChoices& shapes,
                          const SessionOptions& options);

std::string to_text(const SlowNodes& slow);  // Lines that start with "slow: ", or none.
void add_slow_nodes(Json& report, const std::optional<SlowNodes>& slow);

}  // namespace tindra

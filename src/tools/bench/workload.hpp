#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "graph/graph.hpp"
#include "tools/inputs/inputs.hpp"
#include "tools/model_source.hpp"

namespace tindra {

// What one model is timed on.
struct Workload {
  std::vector<GraphPort> ports;
  std::vector<int> batch_axes;  // One for each port.
  NamedTensors tensors;

  std::int64_t samples() const;

  // With its samples repeated or cut to `batch`. Throws if no input has a dynamic batch axis.
  Workload with_batch(std::int64_t batch) const;
};

struct Workloads {
  std::vector<Workload> by_model;
  std::vector<std::string> notes;
  bool are_shared = true;
  bool are_decoders = false;  // All of them.
};

// The same tensors for every model, matched by name or else by position, if the inputs of one suit all the others.
Workloads make_workloads(std::span<const ModelSource> models, const InputOptions& options);

}  // namespace tindra

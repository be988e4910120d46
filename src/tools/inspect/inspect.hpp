#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "ops/validate.hpp"
#include "runtime/run/introspection.hpp"
#include "tools/inputs/shape_choices.hpp"
#include "tools/json.hpp"
#include "tools/model_source.hpp"
#include "tools/slow_nodes/slow_nodes.hpp"

namespace tindra {

struct InspectOptions {
  ShapeChoices shapes;
  bool plan = false;
  SessionOptions session;  // For the plan and the slow nodes.
};

// Floating-point operations of one run; a multiply-add counts as two.
struct FlopCount {
  std::optional<std::int64_t> number;  // If it does not depend on dynamic axes.
  std::string expression;              // Empty if there are too many terms to track.
};

struct OperatorCount {
  std::string name;  // With its domain, unless that is ONNX's own.
  std::int64_t nodes = 0;
  FlopCount flops;
};

struct InspectedPlan {
  PlanReport report;
  std::vector<std::pair<std::string, Shape>> input_shapes;
};

struct InspectReport {
  std::string model;
  ModelMetadata metadata;
  std::vector<GraphPort> inputs;
  std::vector<GraphPort> outputs;        // With inferred types.
  std::vector<OperatorCount> operators;  // The commonest first. Subgraphs are included.
  std::int64_t nodes = 0;
  std::int64_t parameters = 0;   // Elements of the stored tensors, except int64 (shapes, indices), bool and strings.
  std::size_t weight_bytes = 0;  // Of all stored tensors.
  FlopCount flops;
  std::int64_t uncounted_nodes = 0;  // Left out of `flops`: in a subgraph, unsupported, or sized by data.
  std::vector<UnsupportedOperator> unsupported;
  std::optional<SlowNodes> slow;  // Absent if Tindra cannot run the model.
  std::vector<std::string> warnings;
  std::optional<InspectedPlan> plan;
};

// Describes the model as its file has it. Only a plan needs the model to be one that Tindra can run.
InspectReport inspect(const ModelSource& source, const InspectOptions& options = {});

std::string to_text(const InspectReport& report);
Json to_json(const InspectReport& report);

}  // namespace tindra

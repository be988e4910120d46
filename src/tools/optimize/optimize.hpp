#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "tools/difference.hpp"
#include "tools/inputs/inputs.hpp"
#include "tools/json.hpp"
#include "tools/model_source.hpp"

namespace tindra {

struct OptimizeOptions {
  InputOptions inputs;  // Its shapes fix axes of the written model. The rest serves the comparison.
  std::vector<std::string> disabled_rules;
  bool standard = false;  // No operator of onnxruntime's may stay. Otherwise only its optimiser's fusions go.
  bool compare = true;
  std::optional<double> tolerance;  // Of the relative L2 error. Otherwise it follows from each output's type.
  bool external_data = false;
  int threads = 0;
};

// Subgraphs count too.
struct ModelCensus {
  std::map<std::string, std::int64_t> operators;
  std::int64_t nodes = 0;
  std::size_t constant_bytes = 0;
};

struct OutputComparison {
  std::string name;
  Difference difference;
  double tolerance = 0;
  bool is_rounding = false;  // It is beyond the tolerance, but float16 or quantisation inside the model explains that.

  bool passed() const { return is_rounding || difference.is_within(tolerance); }
};

// Both models on one set of inputs.
struct RunComparison {
  std::map<std::string, Shape> input_shapes;
  std::vector<OutputComparison> outputs;
  std::string error;  // Set if the original ran and the optimised model did not.

  bool passed() const;
};

struct ModelComparison {
  std::vector<RunComparison> runs;
  std::vector<std::string> caveats;  // What could not be compared, and why.

  bool passed() const;  // True if nothing was compared.
};

struct OptimizeReport {
  ModelCensus before;
  ModelCensus after;
  std::int64_t dead_nodes = 0;  // Those of the original that no output needs.
  std::map<std::string, std::int64_t, std::less<>> rules;
  double simplify_seconds = 0;
  ModelComparison comparison;
  std::vector<std::string> warnings;

  std::filesystem::path written;    // Empty if the models differ.
  std::filesystem::path data_file;  // Empty unless the weights are external.
  std::size_t written_bytes = 0;
};

// Simplifies the model to standard ONNX and, unless it then gives other results than the original, writes it.
// `destination` may be the model's own file.
OptimizeReport optimize(const ModelSource& source, const std::filesystem::path& destination,
                        const OptimizeOptions& options = {});

std::string to_text(const OptimizeReport& report);
Json to_json(const OptimizeReport& report);

}  // namespace tindra

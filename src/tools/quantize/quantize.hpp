#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "tools/bench/statistics.hpp"
#include "tools/inputs/inputs.hpp"
#include "tools/model_source.hpp"
#include "tools/quantize/accuracy.hpp"
#include "tools/quantize/forms.hpp"
#include "tools/quantize/progress.hpp"

namespace tindra {

struct QuantizeOptions {
  quantizing::Goal goal = quantizing::Goal::kInt8;
  Budget budget;  // If none is given, the goal's usual one.

  // Each has files or tensors with samples along their first axis. One of its files may be a folder of such files.
  std::vector<InputOptions> data;
  InputOptions fitting;  // The shapes and the seed for pictures and for inputs that the data lacks.

  double time_limit = 1;  // Seconds of timing for each model. 0 leaves the speed out.
  bool external_data = false;
  int threads = 0;
  quantizing::Progress progress;
};

struct RankedLayer {
  std::string name;
  std::string operation;
  quantizing::Form smallest_form;
  quantizing::Form form;
  double error = 0;    // Relative, of the outputs, when this layer alone has its smallest form.
  double seconds = 0;  // In float32.
  double float32_bytes = 0;
  double bytes = 0;
};

struct Float16Overflow {
  std::string node;
  std::string operation;
  double largest = 0;
};

struct SpeedChange {
  bool is_per_token = false;
  Timing before;
  Timing after;
  Speedup speedup;
};

struct QuantizeReport {
  std::string model;
  quantizing::Goal goal = quantizing::Goal::kInt8;
  Budget budget;
  bool is_usual_budget = false;
  bool has_data = false;
  std::int64_t calibration_samples = 0;
  std::int64_t check_samples = 0;

  std::vector<RankedLayer> layers;                  // The most damage for what it saves comes first.
  std::vector<Float16Overflow> overflows;           // Nodes that stay float32 for that reason.
  std::vector<quantizing::OutputAccuracy> outputs;  // Of the result or, if there is none, of the last model tried.
  std::optional<SpeedChange> speed;
  std::size_t bytes_before = 0;
  std::size_t bytes_after = 0;
  double seconds = 0;

  std::string failure;  // Why nothing was written.
  std::filesystem::path written;
  std::filesystem::path data_file;  // Empty unless the weights are external.
  std::vector<std::string> notes;
  std::vector<std::string> warnings;

  bool passed() const { return failure.empty(); }
};

// Writes the model as small as the budget allows, unless that is no smaller. `destination` may be its own file.
QuantizeReport quantize(const ModelSource& source, const std::filesystem::path& destination,
                        const QuantizeOptions& options = {});

std::string headline(const QuantizeReport& report);
std::string to_text(const QuantizeReport& report);
Json to_json(const QuantizeReport& report);

}  // namespace tindra

#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "tools/inputs/shape_choices.hpp"
#include "tools/json.hpp"
#include "tools/model_source.hpp"
#include "tools/slow_nodes/slow_nodes.hpp"

namespace tindra {

enum class ProblemKind : std::uint8_t {
  kInvalid,      // The model has no clear meaning, or cannot work.
  kUnsupported,  // Tindra cannot run it, though another runtime might.
  kTolerated,    // It breaks a rule of ONNX, but Tindra runs it.
};

struct CheckProblem {
  ProblemKind kind = ProblemKind::kInvalid;
  std::string node;  // Its name or first output. Empty if the problem is not one node's.
  std::string op;
  std::string message;
};

struct CheckReport {
  std::string model;
  std::vector<CheckProblem> problems;  // The gravest kind first.
  std::vector<std::string> warnings;
  std::vector<std::string> advice;  // What to do about unknown operators.
  std::optional<SlowNodes> slow;    // Absent if Tindra cannot run the model.

  bool passed() const { return problems.empty(); }
};

// Lists every problem without running the model. Throws only if the file cannot be read as a model at all.
CheckReport check(const ModelSource& source, const ShapeChoices& shapes = {});

std::string to_text(const CheckReport& report);
Json to_json(const CheckReport& report);

}  // namespace tindra

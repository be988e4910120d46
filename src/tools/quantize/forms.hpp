#pragma once

#include <cstdint>
#include <string_view>

namespace tindra::quantizing {

// What the user asks for.
enum class Goal : std::uint8_t { kInt8, kInt4, kFloat16 };

// How one layer is stored and computed.
enum class Form : std::uint8_t {
  kFloat32,
  kFloat16,
  kStatic,    // 8-bit weights and activations, on a grid from calibration.
  kDynamic,   // The same, on a grid that each run chooses.
  kWeights8,  // Narrow weights between float32 activations.
  kWeights4,
};

Goal parse_goal(std::string_view text);
std::string_view goal_name(Goal goal);
std::string_view form_name(Form form);

inline bool multiplies_bytes(Form form) { return form == Form::kStatic || form == Form::kDynamic; }

}  // namespace tindra::quantizing

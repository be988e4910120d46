#include "tools/quantize/forms.hpp"

#include <algorithm>
#include <array>

#include "base/error.hpp"
#include "base/text.hpp"

namespace tindra::quantizing {
namespace {

constexpr std::array<std::string_view, 3> kGoalNames = {"int8", "int4", "float16"};
constexpr std::array<std::string_view, 6> kFormNames = {"float32",      "float16",       "static int8",
                                                        "dynamic int8", "8-bit weights", "4-bit weights"};

}  // namespace

Goal parse_goal(std::string_view text) {
  const auto found = std::ranges::find(kGoalNames, text);
  TINDRA_REQUIRE(found != kGoalNames.end(), kInvalidArgument, "cannot quantise to '{}'. Choose from {}",
                 printable(text), join(kGoalNames));
  return static_cast<Goal>(found - kGoalNames.begin());
}

std::string_view goal_name(Goal goal) { return kGoalNames.at(static_cast<std::size_t>(goal)); }
std::string_view form_name(Form form) { return kFormNames.at(static_cast<std::size_t>(form)); }

}  // namespace tindra::quantizing

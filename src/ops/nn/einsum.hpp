#pragma once

#include <span>
#include <string_view>
#include <vector>

namespace tindra {

// An equation with a number for each axis. Letters keep their character codes, and the axes of an ellipsis count up
// from kFirstEllipsisLabel, aligned at their ends.
struct EinsumLabels {
  static constexpr int kFirstEllipsisLabel = 128;

  std::vector<std::vector<int>> inputs;
  std::vector<int> output;
};

// Throws unless the equation suits inputs of these ranks.
EinsumLabels parse_einsum(std::string_view equation, std::span<const int> ranks);

}  // namespace tindra

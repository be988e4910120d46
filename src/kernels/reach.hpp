#pragma once

#include <functional>
#include <vector>

#include "kernels/work.hpp"

namespace tindra::kernels {

// For some of a kernel's lines, a range that holds all the elements of one operand that they touch. It may be too
// large, but neither of its ends goes back as the lines go forward.
using Reach = std::function<Range(Range lines)>;

// The Reach of lines that start where a walk arrives, and each touch the elements `around` that place.
class WalkReach {
 public:
  WalkReach() = default;
  WalkReach(std::vector<Run> walk, Range around);

  // For lines that are rows of `length` elements.
  static WalkReach of_rows(Index rows, Index pitch, Index length) { return {{{rows, pitch}}, {0, length}}; }

  Range operator()(Range lines) const;

  // How many lines start before an element.
  Index lines_before(Index element) const;

 private:
  std::vector<Run> walk_;
  Range around_;
};

// From a Reach in pixels, which lie `pitch` elements apart.
Reach in_elements(Reach pixels, Index pitch, Index channels);

}  // namespace tindra::kernels

#pragma once

#include <vector>

#include "kernels/byte_grid.hpp"
#include "kernels/work.hpp"

namespace tindra::kernels {

// Makes the input of a ByteGemm where that cannot read it as it lies: a dense copy of channels-last pixels as unsigned
// bytes, with the zero point around them, and room after them for the reading of whole steps.
class PaddedBytes {
 public:
  struct Axis {
    Index size;
    Index before;
    Index padded;  // With what is before and after.
  };

  // The outermost axis comes first.
  PaddedBytes(std::vector<Axis> axes, Index channels);

  Index bytes() const;
  Demand demand() const { return {.tasks = lines_.count()}; }

  // Its lines are those of the copy.
  Index lines() const { return lines_.all().end; }
  Range inputs_of(Range lines) const;  // In pixels.
  Range bytes_of(Range lines) const { return lines.times(line_bytes_); }

  void run(const Workspace& workspace, ConstByteRows in, const ByteGrid& grid, std::uint8_t* out) const;

 private:
  // The input pixel at which a line starts, or for a line of padding that of the next one inside.
  std::pair<Index, bool> source_of(Index line) const;

  std::vector<Axis> axes_;
  Index channels_;
  Index line_bytes_;
  Pieces lines_;
};

}  // namespace tindra::kernels

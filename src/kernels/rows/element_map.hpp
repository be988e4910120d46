#pragma once

#include <array>
#include <vector>

#include "kernels/rows/loop_nest.hpp"
#include "kernels/simd/typed_rows.hpp"

namespace tindra::kernels {

// Runs row functions on one block after another, for operands of any types and layouts.
class ElementMap {
 public:
  static constexpr std::size_t kMostValues = 64;

  // The next input if it has no function. Otherwise the function's result for earlier values, by their numbers.
  struct Value {
    Index element_bytes;
    RowFunction function = nullptr;
    std::array<std::size_t, 3> operands{};
  };

  // Operand 0 of the nest is the output, which gets the last value, and the inputs follow.
  ElementMap(const LoopNest& nest, std::vector<Value> values);

  Demand demand() const { return demand_; }
  const BlockSchedule& schedule() const { return schedule_; }

  // `input` gives each input's first element.
  void run(const Workspace& workspace, FunctionRef<const void*(std::size_t)> input, void* output) const;

 private:
  std::vector<Value> values_;
  std::vector<BlockWalk> walks_;  // As in the nest.
  BlockSchedule schedule_;
  Index value_bytes_;  // Of scratch memory.
  Demand demand_;
};

}  // namespace tindra::kernels

#pragma once

#include "backends/backend.hpp"
#include "kernels/rows/loop_nest.hpp"

namespace tindra::cpu {

// The inputs, broadcast, then the output, with the loops that step through them all.
struct ElementwiseOperands {
  // `new_output` makes room for the output in the order that it is given.
  ElementwiseOperands(PlanBuilder& plan, std::span<const View> inputs, const Shape& shape,
                      FunctionRef<View(const AxisOrder&)> new_output);

  std::vector<View> views;
  kernels::LoopNest nest;

 private:
  bool join();
};

// Room for output 0, which is its place in a Concat if that leaves consecutive elements to work on.
View new_elementwise_output(NodeBinding& binding, const AxisOrder& order);

}  // namespace tindra::cpu

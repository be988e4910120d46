#include "backends/cpu/bind/binders.hpp"

#include <algorithm>
#include <array>

namespace tindra::cpu {

bool is_simple_node(const NodeBinding& binding, DType type) {
  const TensorInfo& input = binding.input_info(0);
  const ValueList& outputs = binding.node().outputs;
  return input.type == type && binding.output_info(0).type == type && product(input.shape.value_or(SymShape{})) != 0 &&
         std::count(outputs.begin() + 1, outputs.end(), ValueId::kNone) == std::ssize(outputs) - 1;
}

kernels::Sweep sweep_of(const WindowAxis& axis) {
  return {axis.input, axis.output, axis.kernel, axis.stride, axis.dilation, axis.pad_begin, axis.pad_end};
}

kernels::ImageSweep sweep_of(Index batch, const Window& window) {
  kernels::ImageSweep sweep{.batch = batch};
  const std::array axes = {&sweep.depth, &sweep.height, &sweep.width};
  for (std::size_t i = 0; i < window.size(); ++i) *axes.at(axes.size() - window.size() + i) = sweep_of(window[i]);
  return sweep;
}

}  // namespace tindra::cpu

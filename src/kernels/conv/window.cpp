#include "kernels/conv/window.hpp"

#include <array>

namespace tindra::kernels {

Range ImageSweep::inputs_of(Range outputs) const {
  const auto bound = [&](Index pixel, bool is_end) {
    const std::array axes = {&depth, &height, &width};
    Index outputs_inside = depth.output * height.output * width.output;
    Index inputs_inside = depth.input * height.input * width.input;
    Index at = pixel / outputs_inside * inputs_inside;
    for (const Sweep* axis : axes) {
      pixel %= outputs_inside;
      outputs_inside /= axis->output;
      const Index source = axis->source(pixel / outputs_inside, is_end ? axis->kernel - 1 : 0);
      // Where the window starts in the padding, its neighbour's starts on the same input, at any place further in.
      if (source < 0) return at;
      if (source >= axis->input) return at + inputs_inside;
      inputs_inside /= axis->input;
      at += source * inputs_inside;
    }
    return at + (is_end ? 1 : 0);
  };
  return {bound(outputs.first, false), bound(outputs.end - 1, true)};
}

}  // namespace tindra::kernels

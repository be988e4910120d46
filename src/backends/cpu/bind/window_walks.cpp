#include "backends/cpu/bind/window_walks.hpp"

#include "base/text.hpp"

namespace tindra::cpu {

Index padding_read_after(const WindowAxis& axis) {
  return std::max<Index>((axis.output - 1) * axis.stride + axis.extent() - axis.pad_begin - axis.input, 0);
}

WindowWalks walks_over(const RowsView& input, const Window& window) {
  WindowWalks walks;
  Index stride = input.pitch;
  for (std::size_t i = window.size(); i-- > 0;) {
    walks.outputs.insert(walks.outputs.begin(), {window[i].output, checked_mul(stride, window[i].stride)});
    walks.taps.insert(walks.taps.begin(), {window[i].kernel, checked_mul(stride, window[i].dilation)});
    stride *= input.shape()[i + 2];
  }
  walks.outputs.insert(walks.outputs.begin(), {input.shape()[0], stride});
  return walks;
}

std::vector<Index> segments_of(Walk taps, Index depth) {
  for (; !taps.empty() && (taps.back().size == 1 || (depth != 0 && taps.back().stride == depth)); taps.pop_back())
    depth *= taps.back().size;
  Index count = 1;
  for (const Run& run : taps) count *= run.size;
  std::vector<Index> segments(count);
  kernels::offsets_from(taps, 0, segments);
  return segments;
}

std::string conv_name(const Window& window, std::string_view method) {
  const auto sizes = [&](std::int64_t WindowAxis::* field) {
    return join(window, "x", [&](const WindowAxis& axis) { return std::to_string(axis.*field); });
  };
  const std::string stride =
      window_size(window, &WindowAxis::stride) > 1 ? " stride " + sizes(&WindowAxis::stride) : "";
  return fmt::format("conv {}{} {}", sizes(&WindowAxis::kernel), stride, method);
}

}  // namespace tindra::cpu

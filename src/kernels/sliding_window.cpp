#include "kernels/sliding_window.hpp"

#include <cstring>

namespace tindra::kernels {

SlidingWindow::SlidingWindow(const ImageSweep& sweep, Index channels, Index group_size)
    : sweep_(sweep),
      channels_(channels),
      group_size_(group_size),
      weight_pitch_(round_up(channels, tile_shape().lanes)) {
  const Index tasks = worthwhile_tasks(demand().flops / static_cast<double>(tile_shape().lanes));
  rows_ = Pieces(sweep.output_rows(), tasks);
  columns_ = Pieces(sweep.width.output, tasks / rows_.count(), kWindowRun);
}

Demand SlidingWindow::demand() const {
  const Index lines =
      std::min(sweep_.depth.kernel, sweep_.depth.input) * std::min(sweep_.height.kernel, sweep_.height.input);
  return {.tasks = rows_.count() * columns_.count(),
          .thread_floats = lines * static_cast<Index>(sizeof(WindowLine) / sizeof(float)),
          .flops = 2.0 * static_cast<double>(sweep_.output_pixels() * channels_) *
                   static_cast<double>(sweep_.taps() * group_size_)};
}

void SlidingWindow::for_each_row(const Workspace& workspace, ConstRows in, const float* weights, Rows out,
                                 RowKernel kernel) const {
  const Sweep& depth = sweep_.depth;
  const Sweep& height = sweep_.height;
  const Sweep& width = sweep_.width;
  const ConstRows line_weights{weights, weights != nullptr ? width.kernel * group_size_ * weight_pitch_ : 0};
  const auto padded_taps = [](const Sweep& axis, Index position) {
    return axis.taps_within(position, 0, axis.input + axis.pad_after).second;
  };
  workspace.threads.run(rows_.count() * columns_.count(), [&](Index task, int thread) {
    auto* lines = reinterpret_cast<WindowLine*>(workspace.scratch(thread));
    const Index row_piece = task / columns_.count();
    const Index column_piece = task % columns_.count();
    for (Index row = rows_.start(row_piece); row < rows_.start(row_piece + 1); ++row) {
      const Index y = row % height.output;
      const Index z = row / height.output % depth.output;
      const Index image = row / height.output / depth.output;
      const auto [first_plane, end_plane] = depth.taps_inside(z);
      const auto [first_line, end_line] = height.taps_inside(y);
      std::size_t count = 0;
      for (Index i = first_plane; i < end_plane; ++i) {
        for (Index j = first_line; j < end_line; ++j) {
          const Index source = (image * depth.input + depth.source(z, i)) * height.input + height.source(y, j);
          lines[count++] = {in.row(source * width.input), line_weights.row(i * height.kernel + j)};
        }
      }
      kernel({{lines, count},
              in.pitch,
              width,
              columns_.start(column_piece),
              columns_.start(column_piece + 1),
              channels_,
              out.from(row * width.output)},
             padded_taps(depth, z) * padded_taps(height, y), row * width.output);
    }
  });
}

void SlidingWindow::max_pool(const Workspace& workspace, ConstRows in, Rows out) const {
  for_each_row(workspace, in, nullptr, out, [](const WindowRow& row, Index, Index) { max_pool_row(row); });
}

void SlidingWindow::average_pool(const Workspace& workspace, ConstRows in, Rows out, bool count_padding) const {
  for_each_row(workspace, in, nullptr, out, [&](const WindowRow& row, Index padded_lines, Index) {
    average_pool_row(row, count_padding ? padded_lines : std::ssize(row.lines), count_padding);
  });
}

void SlidingWindow::convolve(const Workspace& workspace, ConstRows in, const float* weights, Rows out,
                             const Epilogue& epilogue) const {
  for_each_row(workspace, in, weights, out, [&](const WindowRow& row, Index, Index first_pixel) {
    channelwise_conv_row(row, group_size_, weight_pitch_, epilogue.from(first_pixel, 0));
  });
}

Index SlidingWindow::packed_floats(Index channels, Index group_size, Index taps) {
  return checked_mul(checked_mul(taps, group_size), round_up(channels, tile_shape().lanes));
}

void SlidingWindow::pack(const float* weights, Index channels, Index group_size, Index taps, float* packed) {
  const Rows rows{packed, round_up(channels, tile_shape().lanes)};
  std::fill_n(packed, packed_floats(channels, group_size, taps), 0.0F);
  for (Index channel = 0; channel < channels; ++channel) {
    for (Index member = 0; member < group_size; ++member) {
      for (Index tap = 0; tap < taps; ++tap) {
        std::memcpy(rows.row(tap * group_size + member) + channel, static_cast<const void*>(weights++), sizeof(float));
      }
    }
  }
}

}  // namespace tindra::kernels

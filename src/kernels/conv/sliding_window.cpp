#include "kernels/conv/sliding_window.hpp"

#include <bit>
#include <cstring>

#include "kernels/simd/depthwise_rows.hpp"
#include "kernels/simd/group_rows.hpp"
#include "kernels/simd/pool_rows.hpp"

namespace tindra::kernels {

ChannelwiseWeights::ChannelwiseWeights(const ImageSweep& sweep, Index channels, Index group_size)
    : group_size_(group_size),
      pitch_(group_size == 1 ? round_up(channels, tile_shape().lanes) : sweep.taps() * group_size),
      line_floats_(sweep.width.kernel * (group_size == 1 ? pitch_ : group_size * tile_shape().lanes)) {}

void ChannelwiseWeights::convolve(const WindowRow& row, const Epilogue& epilogue) const {
  group_size_ == 1 ? depthwise_conv_row(row, pitch_, epilogue) : grouped_conv_row(row, group_size_, pitch_, epilogue);
}

SlidingWindow::SlidingWindow(const Threads& threads, const ImageSweep& sweep, Index channels, Index group_size)
    : sweep_(sweep), channels_(channels), weights_(sweep, channels, group_size) {
  // A few channels take as long as a whole vector of them, and less than it takes to find each window.
  constexpr double kCyclesForWindow = 24;
  const double vectors = static_cast<double>(ceil_div(channels, tile_shape().lanes));
  const double cycles = demand().flops / static_cast<double>(channels) * vectors +
                        kCyclesForWindow * static_cast<double>(sweep.output_pixels());
  const Index tasks = worthwhile_tasks(cycles, threads);
  rows_ = Pieces(sweep.output_rows(), tasks);
  columns_ = Pieces(sweep.width.output, tasks / rows_.count(), window_run_for(sweep.width.output));
  constexpr Index kBandUnit = 2 * kLargestWindowGroup;
  bands_ = Pieces(channels, tasks / (rows_.count() * columns_.count()), kBandUnit);
}

Demand SlidingWindow::demand() const {
  const Index lines =
      std::min(sweep_.depth.kernel, sweep_.depth.input) * std::min(sweep_.height.kernel, sweep_.height.input);
  return {.tasks = rows_.count() * columns_.count() * bands_.count(),
          .thread_floats = lines * static_cast<Index>(sizeof(WindowLine) / sizeof(float)),
          .flops = 2.0 * static_cast<double>(sweep_.output_pixels() * channels_) *
                   static_cast<double>(sweep_.taps() * weights_.group_size())};
}

void SlidingWindow::for_each_row(const Workspace& workspace, ConstRows in, const float* weights, Rows out,
                                 RowKernel kernel) const {
  const Sweep& width = sweep_.width;
  const Pieces rows = workspace.part_of(rows_);
  workspace.threads.run(rows.count() * columns_.count() * bands_.count(), [&](Index task, int thread) {
    auto* lines = reinterpret_cast<WindowLine*>(workspace.scratch(thread));
    const Index band = task % bands_.count();
    const Index row_piece = task / bands_.count() / columns_.count();
    const Index column_piece = task / bands_.count() % columns_.count();
    const Index channel = bands_.start(band);
    const ConstRows pixels = in.from(0, channel);
    for (Index row = rows.start(row_piece); row < rows.start(row_piece + 1); ++row) {
      std::size_t count = 0;
      sweep_.for_each_line(row, [&](Index source, Index line) {
        lines[count++] = {pixels.row(source * width.input), weights_.of_line(weights, line, channel)};
      });
      kernel({{lines, count},
              in.pitch,
              width,
              columns_.start(column_piece),
              columns_.start(column_piece + 1),
              bands_.size(band),
              out.from(row * width.output, channel)},
             sweep_.padded_lines(row), row * width.output, channel);
    }
  });
}

void SlidingWindow::max_pool(const Workspace& workspace, ConstRows in, Rows out) const {
  for_each_row(workspace, in, nullptr, out, [](const WindowRow& row, Index, Index, Index) { max_pool_row(row); });
}

void SlidingWindow::average_pool(const Workspace& workspace, ConstRows in, Rows out, bool count_padding) const {
  for_each_row(workspace, in, nullptr, out, [&](const WindowRow& row, Index padded_lines, Index, Index) {
    average_pool_row(row, count_padding ? padded_lines : std::ssize(row.lines), count_padding);
  });
}

void SlidingWindow::convolve(const Workspace& workspace, ConstRows in, const float* weights, Rows out,
                             const Epilogue& epilogue) const {
  for_each_row(workspace, in, weights, out, [&](const WindowRow& row, Index, Index pixel, Index channel) {
    weights_.convolve(row, epilogue.from(pixel, channel));
  });
}

// A group that fills a vector suits a matrix product, unless three taps let each input serve three sums.
bool SlidingWindow::takes_groups_of(Index size, Index taps) {
  const Index most = 2 * tile_shape().lanes;
  return std::has_single_bit(static_cast<std::uint64_t>(size)) && size <= (taps == 3 ? most : tile_shape().lanes / 2);
}

Index SlidingWindow::packed_floats(Index channels, Index group_size, Index taps) {
  return checked_mul(checked_mul(taps, group_size), round_up(channels, tile_shape().lanes));
}

void SlidingWindow::pack(const float* weights, Index channels, Index group_size, Index taps, Index line_taps,
                         float* packed) {
  const Index lanes = tile_shape().lanes;
  const Index row_floats = group_size == 1 ? round_up(channels, lanes) : lanes;
  std::fill_n(packed, packed_floats(channels, group_size, taps), 0.0F);
  for (Index channel = 0; channel < channels; ++channel) {
    const Rows rows{packed + channel / row_floats * row_floats * taps * group_size + channel % row_floats, row_floats};
    for (Index member = 0; member < group_size; ++member) {
      for (Index first = 0; first < taps; first += line_taps) {
        for (Index tap = 0; tap < line_taps; ++tap) {
          std::memcpy(rows.row(first * group_size + member * line_taps + tap), static_cast<const void*>(weights++),
                      sizeof(float));
        }
      }
    }
  }
}

}  // namespace tindra::kernels

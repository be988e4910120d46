#include "kernels/conv/byte_window.hpp"

#include "kernels/simd/byte_grids.hpp"
#include "kernels/simd/byte_rows.hpp"
#include "kernels/simd/pool_rows.hpp"

namespace tindra::kernels {
namespace {

// A line that has been widened.
struct HeldLine {
  Index source;
  float* pixels;
};

// The sweep of outputs `first` to `end` - 1 over just the inputs that they read, which start at `first_input`.
Sweep part_of(const Sweep& whole, Index first, Index end, Index& first_input) {
  first_input = std::clamp<Index>(whole.source(first, 0), 0, whole.input);
  const Index end_input = std::clamp(whole.source(end - 1, whole.kernel - 1) + 1, first_input, whole.input);
  Sweep part = whole;
  part.input = end_input - first_input;
  part.output = end - first;
  part.pad_before = first_input - whole.source(first, 0);
  part.pad_after += whole.input - end_input;
  return part;
}

}  // namespace

ByteWindow::ByteWindow(const Threads& threads, const ImageSweep& sweep, Index channels, Index group_size)
    : sweep_(sweep),
      channels_(channels),
      weights_(sweep, channels, group_size),
      lines_(std::min(sweep.depth.kernel, sweep.depth.input) * std::min(sweep.height.kernel, sweep.height.input)) {
  constexpr Index kFloatsInLine = 2048;
  constexpr Index kBandUnit = 64;
  const Sweep& width = sweep.width;
  const Index run = window_run_for(width.output);
  // Neighbouring pieces widen the inputs between them twice, so those must be few beside a piece's own.
  const Index most_columns = std::max({kFloatsInLine / std::min(channels, kBandUnit) / width.stride, run,
                                       4 * (width.kernel - 1) * width.dilation / width.stride});
  columns_ = Pieces(width.output, ceil_div(width.output, most_columns), run);
  const Index band = std::max(kFloatsInLine / widest_input() / kBandUnit, Index{1}) * kBandUnit;
  bands_ = Pieces(channels, ceil_div(channels, band), kBandUnit);
  const Index wanted = worthwhile_tasks(2 * demand().flops / static_cast<double>(tile_shape().lanes), threads);
  // So do the pieces of rows.
  const Index across = columns_.count() * bands_.count();
  const Index most_pieces =
      std::max<Index>(sweep.output_rows() / (3 * sweep.height.kernel), std::max<Index>(threads.count() / across, 2));
  rows_ = Pieces(sweep.output_rows(), std::min(round_up(ceil_div(wanted, across), Index{2}), most_pieces));
  tasks_ = Pieces(blocks(rows_), wanted > 1 ? round_up(wanted, Index{2}) : 1);
}

Index ByteWindow::widest_input() const {
  const Sweep& width = sweep_.width;
  const Index reach = width.source(columns_.largest() - 1, width.kernel - 1) + width.pad_before + 1;
  return std::max<Index>(std::min(reach, width.input), 1);
}

Demand ByteWindow::max_pool_demand() const {
  return {.tasks = tasks_.count(), .thread_floats = lines_ * kFloatsPerPointer, .flops = demand().flops / 2};
}

Demand ByteWindow::demand() const {
  constexpr auto kFloatsForLine = static_cast<Index>((sizeof(HeldLine) + sizeof(WindowLine)) / sizeof(float));
  return {.tasks = tasks_.count(),
          .thread_floats = (lines_ * widest_input() + columns_.largest()) * widened_pitch() +
                           round_up(lines_ * kFloatsForLine, kMaxLanes),
          .flops = 2.0 * static_cast<double>(sweep_.output_pixels() * channels_) *
                   static_cast<double>(sweep_.taps() * weights_.group_size())};
}

void ByteWindow::for_each_block(const Workspace& workspace, FunctionRef<void(const Block&, float*)> visit) const {
  const Pieces rows = workspace.part_of(rows_, 1, columns_.count() * bands_.count() < workspace.threads.count());
  const Pieces tasks = workspace.is_whole() ? tasks_ : Pieces(blocks(rows), tasks_.count());
  workspace.threads.run(tasks.count(), [&](Index task, int thread) {
    for (Index block = tasks.start(task); block < tasks.start(task + 1); ++block) {
      const Index band = block % bands_.count();
      const Index column = block / bands_.count() % columns_.count();
      const Index row = block / bands_.count() / columns_.count();
      visit({rows.start(row), rows.start(row + 1), columns_.start(column), columns_.start(column + 1),
             bands_.start(band), bands_.size(band)},
            workspace.scratch(thread));
    }
  });
}

void ByteWindow::max_pool(const Workspace& workspace, ConstByteRows in, bool is_signed, ByteRows out) const {
  const Sweep& width = sweep_.width;
  for_each_block(workspace, [&](const Block& block, float* scratch) {
    auto** const lines = reinterpret_cast<const std::uint8_t**>(scratch);
    for (Index row = block.first_row; row < block.end_row; ++row) {
      std::size_t count = 0;
      sweep_.for_each_line(
          row, [&](Index source, Index /*line*/) { lines[count++] = in.row(source * width.input) + block.channel; });
      max_pool_byte_row({{lines, count},
                         in.pitch,
                         width,
                         block.first_column,
                         block.end_column,
                         block.channels,
                         is_signed,
                         out.from(row * width.output, block.channel)});
    }
  });
}

void ByteWindow::sum_block(const Block& block, const GridRows& in, const float* weights, const SumsEpilogue& epilogue,
                           float* scratch, RowKernel kernel) const {
  Index first_input = 0;
  const Sweep width = part_of(sweep_.width, block.first_column, block.end_column, first_input);
  const Index pitch = round_up(block.channels, kMaxLanes);
  const Rows sums{scratch, pitch};
  const Rows widened{sums.row(width.output), width.input * pitch};
  auto* const held = reinterpret_cast<HeldLine*>(widened.row(lines_));
  auto* const lines = reinterpret_cast<WindowLine*>(held + lines_);
  for (Index i = 0; i < lines_; ++i) held[i] = {-1, widened.row(i)};
  SumsEpilogue part = epilogue;
  const ByteGrid centred{in.grid.kind, 1, in.grid.zero_point};
  for (Index row = block.first_row; row < block.end_row; ++row) {
    // The lines that are held stay in the order of the window, so those that are left behind are at the front.
    Index count = 0;
    sweep_.for_each_line(row, [&](Index source, Index line) {
      HeldLine* const place = held + count;
      HeldLine* const found = std::ranges::find(place, held + lines_, source, &HeldLine::source);
      if (found != held + lines_) {
        std::rotate(place, found, held + lines_);
      } else {
        place->source = source;
        dequantize_rows(in.bytes().from(source * sweep_.width.input + first_input, block.channel), centred,
                        {place->pixels, pitch}, width.input, block.channels);
      }
      lines[count++] = {place->pixels, weights_.of_line(weights, line, block.channel)};
    });
    kernel({{lines, lines + count}, pitch, width, 0, width.output, block.channels, sums}, sweep_.padded_lines(row));
    finish_sums(part.move_to(epilogue, row * sweep_.width.output + block.first_column, block.channel), sums, true,
                width.output, block.channels);
  }
}

void ByteWindow::average_pool(const Workspace& workspace, const GridRows& in, bool count_padding,
                              const SumsEpilogue& epilogue) const {
  for_each_block(workspace, [&](const Block& block, float* scratch) {
    sum_block(block, in, nullptr, epilogue, scratch, [&](const WindowRow& row, Index padded_lines) {
      average_pool_row(row, count_padding ? padded_lines : std::ssize(row.lines), count_padding);
    });
  });
}

void ByteWindow::convolve(const Workspace& workspace, const GridRows& in, const float* weights,
                          const SumsEpilogue& epilogue) const {
  for_each_block(workspace, [&](const Block& block, float* scratch) {
    sum_block(block, in, weights, epilogue, scratch, [&](const WindowRow& row, Index) { weights_.convolve(row, {}); });
  });
}

}  // namespace tindra::kernels

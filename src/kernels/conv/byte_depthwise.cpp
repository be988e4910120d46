#include "kernels/conv/byte_depthwise.hpp"

#include <cmath>

#include "kernels/conv/sliding_window.hpp"
#include "kernels/product/formats.hpp"
#include "kernels/simd/byte_depthwise.hpp"
#include "kernels/simd/byte_grids.hpp"

namespace tindra::kernels {

ByteDepthwise::ByteDepthwise(const ImageSweep& sweep, Index channels, ByteDot dot)
    : sweep_(sweep),
      channels_(channels),
      dot_(dot),
      lines_(round_up(sweep.depth.kernel * sweep.height.kernel, kWordBytes)) {
  // The words and the sums stay in the first-level cache.
  constexpr Index kMostColumns = 56;
  constexpr Index kMostSums = 4096;
  const Index outputs = sweep.width.output;
  columns_ = Pieces(outputs, ceil_div(outputs, std::max(kMostColumns / sweep.width.stride, kDepthwiseRun)),
                    window_run_for(outputs));
  bands_ = Pieces(channels, ceil_div(channels * columns_.largest(), kMostSums), kDepthwiseBand);
  const Index wanted = worthwhile_tasks(demand().flops / static_cast<double>(2 * tile_shape().lanes));
  tasks_ = Pieces(sweep.output_rows() * columns_.count(), wanted > 1 ? round_up(wanted, Index{2}) : 1);
}

std::optional<ByteDepthwise> ByteDepthwise::of(const ImageSweep& sweep, Index channels, const float* whole_numbers,
                                               std::vector<std::int32_t>& words) {
  const bool has_quads = has_byte_quads();
  // All the pixels between the taps are made into words, and a single line fills only a quarter of each.
  constexpr Index kWidestStep = 16;
  if (!(has_quads || has_byte_pairs()) || channels % kWordBytes != 0 ||
      std::max(sweep.width.dilation, sweep.width.stride) > kWidestStep ||
      (!has_quads && sweep.taps() == sweep.width.kernel))
    return std::nullopt;
  const ByteDepthwise kernel(sweep, channels, has_quads ? ByteDot::kQuads : ByteDot::kPairs);
  const Index taps = sweep.width.kernel;
  const Index pitch = kernel.pitch();
  const Index rows = kernel.lines_ / kWordBytes * taps;
  words.assign((rows + 1) * pitch, 0);
  auto* const bytes = reinterpret_cast<std::int8_t*>(words.data());
  const ConstRows given{whole_numbers, round_up(channels, tile_shape().lanes)};
  for (Index tap = 0; tap < sweep.taps(); ++tap) {
    const Index line = tap / taps;
    std::int8_t* const to = bytes + (line / kWordBytes * taps + tap % taps) * pitch * kWordBytes + line % kWordBytes;
    for (Index channel = 0; channel < channels; ++channel) {
      const float weight = given.row(tap)[channel];
      if (!(weight >= -128 && weight <= 127)) return std::nullopt;
      to[channel * kWordBytes] = static_cast<std::int8_t>(weight);
      words[rows * pitch + channel] += static_cast<std::int32_t>(weight);
    }
  }
  for (Index channel = 0; !has_quads && channel < channels; channel += tile_shape().lanes) {
    if (next_unsafe_step({bytes, pitch, rows}, channel, 0, 1) != rows) return std::nullopt;
  }
  return kernel;
}

Index ByteDepthwise::sums_floats() const {
  return (columns_.largest() + kDepthwiseRun) * round_up(bands_.largest(), kMaxLanes);
}

Demand ByteDepthwise::demand() const {
  return {.tasks = tasks_.count(),
          .thread_floats = sums_floats() + depthwise_scratch_floats(sweep_.width, columns_.largest(), lines_) +
                           round_up(lines_ * kFloatsPerPointer, kMaxLanes),
          .flops = 2.0 * static_cast<double>(sweep_.output_pixels() * channels_) * static_cast<double>(sweep_.taps())};
}

void ByteDepthwise::run(const Workspace& workspace, const GridRows& in, const std::int32_t* words,
                        const SumsEpilogue& epilogue) const {
  const Index word_floats = depthwise_scratch_floats(sweep_.width, columns_.largest(), lines_);
  const Index sums_floats = this->sums_floats();
  const Pieces tasks = workspace.tasks_of(tasks_, columns_.count());
  workspace.threads.run(tasks.count(), [&](Index task, int thread) {
    float* const scratch = workspace.scratch(thread);
    const std::span lines(reinterpret_cast<const std::uint8_t**>(scratch + sums_floats + word_floats), lines_);
    ByteDepthwiseRow row{dot_, lines, in.pitch, in.grid, sweep_.width};
    row.scratch = scratch + sums_floats;
    SumsEpilogue part = epilogue;
    for (Index piece = tasks.start(task), end = tasks.start(task + 1); piece < end; ++piece) {
      const Index y = piece / columns_.count();
      row.first = columns_.start(piece % columns_.count());
      row.end = columns_.start(piece % columns_.count() + 1);
      std::ranges::fill(lines, nullptr);
      sweep_.for_each_line(
          y, [&](Index source, Index line) { lines[line] = in.bytes().row(source * sweep_.width.input); });
      for (Index band = 0, channel = 0; channel < channels_; channel += row.channels) {
        row.channels = bands_.start(++band) - channel;
        row.weights = {words + channel, pitch()};
        row.sums = {scratch, round_up(row.channels, kMaxLanes)};
        byte_depthwise_row(row);
        finish_sums(part.move_to(epilogue, y * sweep_.width.output + row.first, channel), row.sums, false,
                    row.end - row.first, row.channels);
        for (const std::uint8_t*& line : lines) line += line != nullptr ? row.channels : 0;
      }
    }
  });
}

}  // namespace tindra::kernels

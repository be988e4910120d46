#include "kernels/product/byte_matrix.hpp"

#include <algorithm>
#include <array>
#include <cstring>

#include "base/error.hpp"
#include "kernels/simd/transpose.hpp"
#include "kernels/work.hpp"

namespace tindra::kernels {
namespace {

using WritablePanels = BytePanelsOf<std::int8_t, std::int32_t>;

BytePanel panel_in(const ByteShape& shape, std::int8_t* weights, Index panel) {
  return {weights + shape.first_padded_column(panel) * shape.column_bytes(), shape.width(panel), shape.steps()};
}

// The source's bytes in the panel's order, with `filler` for padding.
void gather_panel(const ByteShape& shape, const ByteSource& source, Index panel, std::uint8_t filler, BytePanel out,
                  float* scratch) {
  const Index depth = shape.segments() * shape.depth();
  const std::uint8_t* const matrix = source.data + panel / shape.panels_in_matrix() * depth * shape.columns();
  if (!source.has_columns_outermost) {
    TINDRA_ASSERT(shape.segments() == 1);
    const ConstByteRows rows{matrix + shape.first_column(panel), shape.columns()};
    for (Index step = 0; step < out.steps; ++step) {
      const Index first = std::min(step * kWordBytes, depth);
      interleave_byte_rows(rows.from(first), std::min(depth - first, kWordBytes), shape.columns(panel), filler,
                           out.from(step));
    }
    return;
  }
  const ByteRows columns{reinterpret_cast<std::uint8_t*>(scratch), shape.column_bytes()};
  std::memset(columns.data, filler, out.width * columns.pitch);
  const Index channels = depth / source.taps;
  const Index taps_in_segment = source.taps / shape.segments();
  for (Index column = 0; column < shape.columns(panel); ++column) {
    const std::uint8_t* const from = matrix + (shape.first_column(panel) + column) * depth;
    if (source.taps == 1) std::memcpy(columns.row(column), from, depth);
    for (Index tap = 0, taps = source.taps; taps != 1 && tap < taps; ++tap) {
      std::uint8_t* const to =
          columns.row(column) + tap / taps_in_segment * shape.padded_depth() + tap % taps_in_segment * channels;
      for (Index channel = 0; channel < channels; ++channel) to[channel] = from[channel * taps + tap];
    }
  }
  transpose({scratch, out.steps}, {reinterpret_cast<float*>(out.data), out.width}, out.width, out.steps);
}

// Into `out`, with `sums` and `zero_points` starting at its first column.
void pack_panel(const ByteShape& shape, const ByteSource& source, Index panel, BytePanel out, std::int32_t* sums,
                std::int32_t* zero_points, float* scratch) {
  const std::uint8_t flip = source.is_signed ? 0 : 128;
  gather_panel(shape, source, panel, flip, out, scratch);
  ColumnSurvey survey;
  flip_and_survey(out, flip, survey);

  const auto first = static_cast<std::size_t>(panel / shape.panels_in_matrix() * shape.columns()) +
                     static_cast<std::size_t>(shape.first_column(panel));
  const std::span<const std::uint8_t> given = source.zero_points;
  std::array<std::int32_t, kMaxBytePanelWidth> shifts{};
  for (Index i = 0; i < out.width; ++i) {
    const std::uint8_t stored = given.empty() ? 0 : given[(first + static_cast<std::size_t>(i)) % given.size()];
    const std::int32_t zero_point = i < shape.columns(panel) ? static_cast<std::int8_t>(stored ^ flip) : 0;
    shifts[i] = std::clamp(zero_point, survey.highest[i] - 127, survey.lowest[i] + 128);
    zero_points[i] = zero_point - shifts[i];
    sums[i] = static_cast<std::int32_t>(survey.sums[i] - shifts[i] * shape.segments() * shape.depth());
  }
  if (shifts == decltype(shifts){}) return;
  for (Index segment = 0; segment < shape.segments(); ++segment)
    shift_columns(out.from(segment * out.steps / shape.segments()), shape.depth(), shifts.data());
}

// Leaves in each 16-bit sum of `steps` as much as is safe, and moves the rest to the same places of `rest`.
void move_excess(BytePanel steps, std::int8_t* rest) {
  const Index step_bytes = steps.width * kWordBytes;
  for (Index pair = 0; pair < step_bytes; pair += 2) {
    int positive = kLargestSafeSum;
    int negative = kLargestSafeSum;
    for (Index i = 0; i < 2 * steps.steps; ++i) {
      const Index at = pair + i / 2 * step_bytes + i % 2;
      const int kept = std::clamp<int>(steps.data[at], -negative, positive);
      positive -= std::max(kept, 0);
      negative += std::min(kept, 0);
      rest[at] = static_cast<std::int8_t>(steps.data[at] - kept);
      steps.data[at] = static_cast<std::int8_t>(kept);
    }
  }
}

// The index of the result has just the steps.
UnsafeWeights take_unsafe_weights(const ByteShape& shape, BytePanel panel) {
  UnsafeWeights unsafe;
  if (!sums_in_16_bits(shape.dot())) return unsafe;
  const Index together = steps_at_once(shape.dot());
  const Index step_bytes = panel.width * kWordBytes;
  constexpr Index kMostStepBytes = kMaxBytePanelWidth * kWordBytes;
  std::array<std::int8_t, 2 * kMostStepBytes> rest{};
  std::array<std::int8_t, kMostStepBytes> further{};
  for (Index first = next_unsafe_step(panel, 0, together); first < panel.steps;
       first = next_unsafe_step(panel, first + together, together)) {
    move_excess(panel.from(first, together), rest.data());
    for (Index step = 0; step < together; ++step) {
      // An extra step sums pairs too, so it may need one more.
      const std::span<std::int8_t> left(rest.data() + step * step_bytes, step_bytes);
      while (std::ranges::count(left, 0) != step_bytes) {
        move_excess({left.data(), panel.width, 1}, further.data());
        unsafe.index.push_back(static_cast<std::int32_t>(first + step));
        unsafe.weights.insert(unsafe.weights.end(), left.begin(), left.end());
        unsafe.weights.resize(unsafe.index.size() * shape.extra_step_bytes());
        std::copy_n(further.begin(), step_bytes, left.begin());
      }
    }
  }
  return unsafe;
}

}  // namespace

ByteShape::ByteShape(ByteDot dot, Index matrices, Index columns, Index segments, Index depth)
    : dot_(dot),
      tile_(byte_tile_shape(dot)),
      matrices_(matrices),
      columns_(columns),
      segments_(segments),
      depth_(depth) {
  // With this, none of the sizes overflows.
  checked_mul(checked_mul(matrices, checked_add(columns, tile_.columns)),
              checked_mul(segments, checked_add(depth, 2 * kWordBytes)));
}

void pack_byte_panel(const ByteShape& shape, const ByteSource& source, Index panel, const WritablePanels& packed,
                     float* scratch) {
  const Index column = shape.first_padded_column(panel);
  pack_panel(shape, source, panel, panel_in(shape, packed.weights, panel), packed.column_sums + column,
             packed.zero_points + column, scratch);
}

UnsafeWeights pack_bytes(const ByteShape& shape, const ByteSource& source, const WritablePanels& packed,
                         const Threads& threads) {
  std::vector<UnsafeWeights> by_panel(shape.panels());
  const Pieces pieces(shape.panels(), worthwhile_tasks(static_cast<double>(shape.bytes()) / 4));
  std::vector<std::vector<float>> scratch(threads.count());
  threads.run(pieces.count(), [&](Index piece, int thread) {
    scratch[thread].resize(shape.packing_floats());
    for (Index panel = pieces.start(piece); panel < pieces.start(piece + 1); ++panel) {
      pack_byte_panel(shape, source, panel, packed, scratch[thread].data());
      by_panel[panel] = take_unsafe_weights(shape, panel_in(shape, packed.weights, panel));
    }
  });
  UnsafeWeights all{.index = {0}};
  for (const UnsafeWeights& own : by_panel)
    all.index.push_back(all.index.back() + static_cast<std::int32_t>(own.index.size()));
  if (all.index.back() == 0) return {};
  for (const UnsafeWeights& own : by_panel) {
    all.index.insert(all.index.end(), own.index.begin(), own.index.end());
    all.weights.insert(all.weights.end(), own.weights.begin(), own.weights.end());
  }
  return all;
}

double share_of_extra_steps(const ByteShape& shape, const ByteSource& source) {
  if (!sums_in_16_bits(shape.dot())) return 0;
  const Index panel = (shape.panels() - 1) / 2;
  std::vector<float> memory(2 * shape.packing_floats());
  const BytePanel sample{reinterpret_cast<std::int8_t*>(memory.data()), shape.width(panel), shape.steps()};
  std::array<std::int32_t, kMaxBytePanelWidth> sums{};
  std::array<std::int32_t, kMaxBytePanelWidth> zero_points{};
  pack_panel(shape, source, panel, sample, sums.data(), zero_points.data(), memory.data() + shape.packing_floats());
  return static_cast<double>(take_unsafe_weights(shape, sample).index.size()) / static_cast<double>(shape.steps());
}

void require_valid_index(const ByteShape& shape, std::span<const std::int32_t> index, Index weight_bytes) {
  const Index panels = shape.panels();
  const Index count = std::ssize(index) - panels - 1;
  bool is_valid = count > 0 && index[0] == 0 && index[panels] == count &&
                  std::ranges::is_sorted(index.first(panels + 1)) && weight_bytes == count * shape.extra_step_bytes();
  for (Index panel = 0; is_valid && panel < panels; ++panel) {
    const std::span steps = index.subspan(panels + 1 + index[panel], index[panel + 1] - index[panel]);
    is_valid = steps.empty() || (std::ssize(steps) <= 2 * shape.steps() && std::ranges::is_sorted(steps) &&
                                 steps.front() >= 0 && steps.back() < shape.steps());
  }
  TINDRA_REQUIRE(is_valid, kInvalidModel, "the extra steps do not belong to these packed weights");
}

}  // namespace tindra::kernels

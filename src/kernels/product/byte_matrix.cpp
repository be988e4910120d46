#include "kernels/product/byte_matrix.hpp"

#include <algorithm>
#include <array>
#include <cstring>

#include "base/error.hpp"
#include "kernels/simd/transpose.hpp"
#include "kernels/work.hpp"

namespace tindra::kernels {
namespace {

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

// Leaves as much as is safe in each 16-bit sum of `steps` vectors, and moves the rest to the same places of `rest`.
void move_excess(RowsOf<std::int8_t> vectors, Index steps, RowsOf<std::int8_t> rest) {
  for (Index pair = 0; pair < rest.pitch; pair += 2) {
    int positive = kLargestSafeSum;
    int negative = kLargestSafeSum;
    for (Index i = 0; i < 2 * steps; ++i) {
      std::int8_t& weight = vectors.row(i / 2)[pair + i % 2];
      const int kept = std::clamp<int>(weight, -negative, positive);
      positive -= std::max(kept, 0);
      negative += std::min(kept, 0);
      rest.row(i / 2)[pair + i % 2] = static_cast<std::int8_t>(weight - kept);
      weight = static_cast<std::int8_t>(kept);
    }
  }
}

// Of the vector that begins at `column`. The index of the result has just the steps.
UnsafeWeights take_unsafe_weights(const ByteShape& shape, BytePanel panel, Index column) {
  UnsafeWeights unsafe;
  const Index together = steps_at_once(shape.dot());
  const Index bytes = shape.vector_bytes();
  std::array<std::int8_t, 3 * kMaxLanes * kWordBytes> memory{};
  const RowsOf<std::int8_t> rest{memory.data(), bytes};
  for (Index first = next_unsafe_step(panel, column, 0, together); first < panel.steps;
       first = next_unsafe_step(panel, column, first + together, together)) {
    move_excess({panel.from(first).data + column * kWordBytes, panel.width * kWordBytes}, together, rest);
    for (Index step = 0; step < together; ++step) {
      // An extra step sums pairs too, so it may need one more.
      while (std::count(rest.row(step), rest.row(step + 1), 0) != bytes) {
        move_excess(rest.from(step), 1, rest.from(together));
        unsafe.index.push_back(static_cast<std::int32_t>(first + step));
        unsafe.weights.insert(unsafe.weights.end(), rest.row(step), rest.row(step + 1));
        std::copy_n(rest.row(together), bytes, rest.row(step));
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

void pack_byte_panel(const ByteShape& shape, const ByteSource& source, Index panel, const BytePanels& packed,
                     float* scratch) {
  const Index column = shape.first_padded_column(panel);
  pack_panel(shape, source, panel, panel_in(shape, packed.weights, panel), packed.column_sums + column,
             packed.zero_points + column, scratch);
}

UnsafeWeights pack_bytes(const ByteShape& shape, const ByteSource& source, const BytePanels& packed,
                         const Threads& threads) {
  std::vector<UnsafeWeights> by_vector(sums_in_16_bits(shape.dot()) ? shape.vectors() : 0);
  const Pieces pieces(shape.panels(), worthwhile_tasks(static_cast<double>(shape.bytes()) / 4, threads));
  std::vector<std::vector<float>> scratch(threads.count());
  threads.run(pieces.count(), [&](Index piece, int thread) {
    scratch[thread].resize(shape.packing_floats());
    for (Index panel = pieces.start(piece); panel < pieces.start(piece + 1); ++panel) {
      pack_byte_panel(shape, source, panel, packed, scratch[thread].data());
      for (Index at = 0; !by_vector.empty() && at < shape.width(panel); at += shape.tile().lanes) {
        by_vector[(shape.first_padded_column(panel) + at) / shape.tile().lanes] =
            take_unsafe_weights(shape, panel_in(shape, packed.weights, panel), at);
      }
    }
  });
  UnsafeWeights all{.index = {0}};
  for (const UnsafeWeights& own : by_vector)
    all.index.push_back(all.index.back() + static_cast<std::int32_t>(own.index.size()));
  if (all.index.back() == 0) return {};
  for (const UnsafeWeights& own : by_vector) {
    all.index.insert(all.index.end(), own.index.begin(), own.index.end());
    all.weights.insert(all.weights.end(), own.weights.begin(), own.weights.end());
  }
  return all;
}

std::vector<std::int16_t> unpack_byte_panel(const ByteShape& shape, const PackedBytes& packed, Index panel) {
  const Index first = shape.first_padded_column(panel);
  const Index step_bytes = shape.width(panel) * kWordBytes;
  const std::int8_t* const stored = packed.weights + first * shape.column_bytes();
  std::vector<std::int16_t> weights(stored, stored + shape.steps() * step_bytes);
  const auto add = [&](Index at, int value) { weights[at] = static_cast<std::int16_t>(weights[at] + value); };
  for (Index at = 0; packed.zero_points != nullptr && at < std::ssize(weights); ++at)
    add(at, -packed.zero_points[first + at % step_bytes / kWordBytes]);
  const Index bytes = shape.vector_bytes();
  for (Index at = 0; packed.extra_index != nullptr && at < step_bytes; at += bytes) {
    const std::int32_t* const starts = packed.extra_index + (first * kWordBytes + at) / bytes;
    for (Index extra = starts[0]; extra < starts[1]; ++extra) {
      const Index step = packed.extra_index[shape.vectors() + 1 + extra];
      for (Index i = 0; i < bytes; ++i) add(step * step_bytes + at + i, packed.extra_weights[extra * bytes + i]);
    }
  }
  return weights;
}

double share_of_extra_steps(const ByteShape& shape, const ByteSource& source) {
  if (!sums_in_16_bits(shape.dot())) return 0;
  const Index panel = (shape.panels() - 1) / 2;
  std::vector<float> memory(2 * shape.packing_floats());
  const BytePanel sample{reinterpret_cast<std::int8_t*>(memory.data()), shape.width(panel), shape.steps()};
  std::array<std::int32_t, kMaxBytePanelWidth> sums{};
  std::array<std::int32_t, kMaxBytePanelWidth> zero_points{};
  pack_panel(shape, source, panel, sample, sums.data(), zero_points.data(), memory.data() + shape.packing_floats());
  return static_cast<double>(take_unsafe_weights(shape, sample, 0).index.size()) / static_cast<double>(shape.steps());
}

void require_valid_index(const ByteShape& shape, std::span<const std::int32_t> index, Index weight_bytes) {
  const Index vectors = shape.vectors();
  const Index count = std::ssize(index) - vectors - 1;
  bool is_valid = count > 0 && index[0] == 0 && index[vectors] == count &&
                  std::ranges::is_sorted(index.first(vectors + 1)) && weight_bytes == count * shape.vector_bytes();
  for (Index vector = 0; is_valid && vector < vectors; ++vector) {
    const std::span steps = index.subspan(vectors + 1 + index[vector], index[vector + 1] - index[vector]);
    is_valid = steps.empty() || (std::ssize(steps) <= 2 * shape.steps() && std::ranges::is_sorted(steps) &&
                                 steps.front() >= 0 && steps.back() < shape.steps());
  }
  TINDRA_REQUIRE(is_valid, kInvalidModel, "the extra steps do not belong to these packed weights");
}

}  // namespace tindra::kernels

#include "kernels/rows/strided_copy.hpp"

#include <array>
#include <cstring>

#include "base/memory.hpp"
#include "kernels/simd/transpose.hpp"

namespace tindra::kernels {
namespace {

constexpr Index kCopyBlockElements = 4096;
constexpr Index kShortLoop = 8;

template <std::size_t kBytes>
void copy_elements(const std::byte* source, Rectangle from, std::byte* destination, Rectangle to, Index rows,
                   Index columns) {
  constexpr auto kSize = static_cast<Index>(kBytes);
  const Index from_step = from.step * kSize;
  const Index to_step = to.step * kSize;
  for (Index row = 0; row < rows; ++row) {
    const std::byte* in = source + row * from.pitch * kSize;
    std::byte* out = destination + row * to.pitch * kSize;
#pragma GCC unroll 4
    for (Index column = 0; column < columns; ++column)
      std::memcpy(out + column * to_step, in + column * from_step, kBytes);
  }
}

// Each row is one element over and over.
void fill_rectangle(const std::byte* source, Index from_pitch, std::byte* destination, Index to_pitch, Index rows,
                    Index columns, Index bytes) {
  for (Index row = 0; row < rows; ++row) {
    std::byte* const out = destination + row * to_pitch * bytes;
    std::memcpy(out, source + row * from_pitch * bytes, bytes);
    for (Index done = 1; done < columns; done *= 2)
      std::memcpy(out + done * bytes, out, std::min(done, columns - done) * bytes);
  }
}

}  // namespace

void copy_rectangle(const std::byte* source, Rectangle from, std::byte* destination, Rectangle to, Index rows,
                    Index columns, Index element_bytes) {
  constexpr Index kFloatBytes = sizeof(float);
  constexpr Index kLongRow = 128;
  const auto* in = reinterpret_cast<const float*>(source);
  auto* out = reinterpret_cast<float*>(destination);
  if (to.step == 1 && from.step == 1 && columns >= kShortLoop) {
    if (const Index floats = element_bytes / kFloatBytes; floats > 0)
      return copy_rows({in, from.pitch * floats}, {out, to.pitch * floats}, rows, columns * floats, columns * floats);
    for (Index row = 0; row < rows; ++row) {
      std::memcpy(destination + row * to.pitch * element_bytes, source + row * from.pitch * element_bytes,
                  columns * element_bytes);
    }
    return;
  }
  if (to.step == 1 && from.step == 0 && columns >= kLongRow)
    return fill_rectangle(source, from.pitch, destination, to.pitch, rows, columns, element_bytes);
  if (to.step == 1 && from.pitch == 1 && from.step != 0 && std::min(rows, columns) >= kMaxLanes) {
    if (element_bytes == kFloatBytes) return transpose({in, from.step}, {out, to.pitch}, columns, rows);
    if (element_bytes == 1) {
      return transpose_bytes({reinterpret_cast<const std::uint8_t*>(source), from.step},
                             {reinterpret_cast<std::uint8_t*>(destination), to.pitch}, columns, rows);
    }
  }
  constexpr std::array kBySize = {copy_elements<1>, copy_elements<2>, copy_elements<4>, copy_elements<8>,
                                  copy_elements<16>};
  kBySize.at(__builtin_ctzll(element_bytes))(source, from, destination, to, rows, columns);
}

void copy_in_parallel(std::byte* to, std::span<const std::byte> from, const Threads& threads) {
  const Pieces pieces(std::ssize(from), worthwhile_tasks(static_cast<double>(from.size()) / 8, threads), kAlignment);
  threads.run(pieces.count(), [&](std::int64_t piece, int) {
    std::memcpy(to + pieces.start(piece), from.data() + pieces.start(piece), pieces.size(piece));
  });
}

void touch_pages(std::span<std::byte> memory, const Threads& threads) {
  constexpr Index kPage = 4096;
  constexpr Index kLarge = Index{32} << 20U;
  if (threads.count() == 1 || std::ssize(memory) < kLarge) return;
  const Pieces pieces(std::ssize(memory), threads.count(), kPage);
  threads.run(pieces.count(), [&](Index piece, int) {
    for (Index at = pieces.start(piece); at < pieces.start(piece + 1); at += kPage) memory[at] = {};
  });
}

StridedCopy::StridedCopy(LoopNest nest, std::size_t element_bytes) : element_bytes_(static_cast<Index>(element_bytes)) {
  const std::size_t inner = nest.depth() - 1;
  const std::vector<Index>& source_strides = nest.strides[1];
  const auto along_source = static_cast<std::size_t>(std::ranges::find(source_strides, 1) - source_strides.begin());
  const bool writes_rows = nest.strides[0][inner] == 1;
  double cycles_per_element = 1.5;
  Index most_columns = kCopyBlockElements;

  if (writes_rows && source_strides[inner] == 1 && nest.sizes[inner] >= kShortLoop) {
    cycles_per_element = 0.1 * static_cast<double>(element_bytes);
  } else if (writes_rows && element_bytes == sizeof(float) && along_source < inner &&
             (std::min(nest.sizes[inner], kMaxLanes) * std::min(nest.sizes[along_source], kMaxLanes) >= 4 * kMaxLanes ||
              (nest.strides[0][along_source] == nest.sizes[inner] && nest.sizes[along_source] >= kMaxLanes))) {
    transposes_floats_ = true;
    nest.move_loop(along_source, inner - 1);
    cycles_per_element = 0.5;
    most_columns = 64;
  } else if (writes_rows && along_source < inner && std::abs(source_strides[inner]) > 1 &&
             std::min(nest.sizes[inner], nest.sizes[along_source]) >= kMaxLanes) {
    // A block is a cache line or two wide, so that all of each line that it reads is used before it is evicted.
    nest.move_loop(along_source, inner - 1);
    most_columns = std::max<Index>(64 / element_bytes_, kShortLoop);
  } else if (nest.sizes[inner] < kShortLoop) {
    // A short innermost loop is all overhead, so the nearest long one takes its place.
    for (std::size_t loop = inner; loop-- > 0;) {
      if (nest.sizes[loop] < kShortLoop) continue;
      nest.move_loop(loop, inner);
      most_columns = 512;
      break;
    }
  }
  const Index most_rows = std::max<Index>(kCopyBlockElements / std::min(most_columns, nest.sizes.back()), 1);
  schedule_ = BlockSchedule(nest, transposes_floats_ ? round_up(most_rows, kMaxLanes) : most_rows, most_columns,
                            cycles_per_element * static_cast<double>(nest.elements()));
  to_ = BlockWalk(nest, 0);
  from_ = BlockWalk(nest, 1);
  destination_reach_ = schedule_.reach(nest, 0);
  source_reach_ = schedule_.reach(nest, 1);
}

void StridedCopy::run_task(Index task, const void* source, void* destination) const {
  schedule_.for_each_block(task, [&](const BlockSchedule::Block& block) { copy_block(block, source, destination); });
}

void StridedCopy::run_lines(Range lines, const void* source, void* destination) const {
  schedule_.for_each_block(lines, [&](const BlockSchedule::Block& block) { copy_block(block, source, destination); });
}

void StridedCopy::copy_block(const BlockSchedule::Block& block, const void* all_source, void* all_destination) const {
  const std::byte* const source = static_cast<const std::byte*>(all_source) + from_.offset_of(block) * element_bytes_;
  std::byte* const destination = static_cast<std::byte*>(all_destination) + to_.offset_of(block) * element_bytes_;
  if (transposes_floats_) {
    return transpose({reinterpret_cast<const float*>(source), from_.step},
                     {reinterpret_cast<float*>(destination), to_.pitch}, block.columns, block.rows);
  }
  copy_rectangle(source, {from_.pitch, from_.step}, destination, {to_.pitch, to_.step}, block.rows, block.columns,
                 element_bytes_);
}

}  // namespace tindra::kernels

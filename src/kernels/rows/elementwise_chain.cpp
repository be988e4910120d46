#include "kernels/rows/elementwise_chain.hpp"

#include <algorithm>
#include <array>

#include "kernels/simd/byte_grids.hpp"
#include "kernels/simd/transpose.hpp"

namespace tindra::kernels {
namespace {

constexpr Index kChainBlock = 2048;  // Floats. A few such blocks fit in the first-level cache.

// The block of an input as rows of consecutive floats: where it lies if it is that already, otherwise in `spare`.
ConstRows consecutive_rows(const float* start, const BlockWalk& walk, const BlockSchedule::Block& block, float* spare) {
  if (walk.step == 1) return {start, walk.pitch};
  const Rows rows{spare, walk.pitch == 0 ? 0 : block.columns};
  if (walk.pitch == 1 && walk.step != 0) {
    transpose({start, walk.step}, rows, block.columns, block.rows);
    return rows;
  }
  for (Index row = 0; row < (walk.pitch == 0 ? 1 : block.rows); ++row) {
    const float* from = start + row * walk.pitch;
    if (walk.step == 0) {
      fill(*from, rows.row(row), block.columns);
    } else {
      for (Index column = 0; column < block.columns; ++column) rows.row(row)[column] = from[column * walk.step];
    }
  }
  return rows;
}

ConstRows dequantized_rows(const std::uint8_t* start, const ByteGrid& grid, const BlockWalk& walk,
                           const BlockSchedule::Block& block, Rows rows) {
  const Index count = rows.pitch == 0 ? 1 : block.rows;
  ConstByteRows bytes{start, walk.pitch};
  std::array<std::uint8_t, kChainBlock> gathered;
  if (walk.step != 1) {
    for (Index row = 0; row < count; ++row) {
      for (Index column = 0; column < block.columns; ++column)
        gathered[row * block.columns + column] = bytes.row(row)[column * walk.step];
    }
    bytes = {gathered.data(), block.columns};
  }
  dequantize_rows(bytes, grid, rows, count, block.columns);
  return rows;
}

}  // namespace

std::optional<ScaleAndShift> as_scale_and_shift(std::span<const ChainLink> links, std::size_t input_count) {
  const auto is = [&](std::size_t i, BinaryOp op) {
    return i < links.size() && links[i].kind == ChainLink::Kind::kBinary && links[i].binary == op;
  };
  if (!is(0, BinaryOp::kMul)) return std::nullopt;
  ScaleAndShift parts{links[0].a, links[0].b};
  std::size_t taken = 1;
  const auto last_result = [&] { return input_count + taken - 1; };
  if (is(taken, BinaryOp::kAdd)) {
    const auto [addend, result] = std::minmax(links[taken].a, links[taken].b);
    if (result != last_result() || addend >= input_count) return std::nullopt;
    parts.shift = addend;
    ++taken;
  }
  if (taken < links.size() && links[taken].kind == ChainLink::Kind::kUnary && links[taken].a == last_result())
    parts.activation = links[taken++].unary;
  return taken == links.size() ? std::optional(parts) : std::nullopt;
}

ElementwiseChain::ElementwiseChain(const LoopNest& nest, std::vector<ChainLink> links, std::vector<ByteGrid> grids)
    : links_(std::move(links)), grids_(std::move(grids)), output_(nest, 0) {
  grids_.resize(nest.strides.size());
  TINDRA_ASSERT(output_.step == 1 && nest.strides.size() <= kMaxChainInputs + 1 && links_.size() <= kMaxChainLinks);
  bool transposes = false;
  for (std::size_t operand = 1; operand < nest.strides.size(); ++operand) {
    const BlockWalk& walk = inputs_.emplace_back(nest, operand);
    transposes = transposes || (walk.pitch == 1 && walk.step > 1);
  }
  const auto elements = static_cast<double>(nest.elements());
  double cycles = 0.2 * static_cast<double>(nest.strides.size());
  for (const ChainLink& link : links_) cycles += link.unary.is_cheap() ? 0.1 : 1;
  const Index columns = std::min(nest.sizes.back(), transposes ? kChainBlock / kMaxLanes : kChainBlock);
  schedule_ = BlockSchedule(nest, kChainBlock / columns, columns, cycles * elements);
  demand_ = {.tasks = schedule_.tasks(),
             .thread_floats = std::ssize(inputs_) * kChainBlock + std::ssize(links_) * kChainBlock,
             .flops = elements * static_cast<double>(links_.size())};
  fuse_scale_and_shift();
}

// A batch norm with its activation, x * scale + shift and then f, is common enough to earn a single pass.
void ElementwiseChain::fuse_scale_and_shift() {
  const std::optional<ScaleAndShift> parts = as_scale_and_shift(links_, inputs_.size());
  if (!parts || !parts->shift || inputs_[parts->second_factor].pitch != 0 || inputs_[*parts->shift].pitch != 0) return;
  links_ = {{.kind = ChainLink::Kind::kMultiplyAdd,
             .unary = parts->activation,
             .a = parts->first_factor,
             .b = parts->second_factor,
             .c = *parts->shift}};
}

void ElementwiseChain::run(const Workspace& workspace, std::span<const void* const> inputs, void* output) const {
  const GridRows results{output, output_.pitch, grids_[0]};
  schedule_.run(workspace, [&](auto for_each_block, int thread) {
    const Rows spares{workspace.scratch(thread), kChainBlock};
    std::array<ConstRows, kMaxChainInputs + kMaxChainLinks> values;
    for_each_block([&](const BlockSchedule::Block& block) {
      const GridRows result = results.from(0, output_.offset_of(block));
      Index next = 0;
      for (const BlockWalk& walk : inputs_) {
        const ByteGrid& grid = grids_[next + 1];
        const Index offset = walk.offset_of(block);
        float* const spare = spares.row(next);
        const Rows room =
            links_.empty() && !result.grid ? result.floats() : Rows{spare, walk.pitch == 0 ? 0 : block.columns};
        values[next] =
            grid ? dequantized_rows(static_cast<const std::uint8_t*>(inputs[next]) + offset, grid, walk, block, room)
                 : consecutive_rows(static_cast<const float*>(inputs[next]) + offset, walk, block, spare);
        ++next;
      }
      for (const ChainLink& link : links_) {
        const Rows out =
            &link == &links_.back() && !result.grid ? result.floats() : Rows{spares.row(next), block.columns};
        if (link.kind == ChainLink::Kind::kUnary) {
          apply_unary(link.unary, values[link.a], out, block.rows, block.columns);
        } else if (link.kind == ChainLink::Kind::kBinary) {
          apply_binary(link.binary, values[link.a], values[link.b], out, block.rows, block.columns);
        } else {
          scale_and_shift(values[link.a], values[link.b].data, values[link.c].data, link.unary, out, block.rows,
                          block.columns);
        }
        values[next++] = out;
      }
      if (result.grid) quantize_rows(values[next - 1], result.grid, result.bytes(), block.rows, block.columns);
    });
  });
}

}  // namespace tindra::kernels

#include "kernels/conv/byte_winograd.hpp"

#include <array>
#include <utility>

#include "kernels/conv/dense_conv.hpp"
#include "kernels/product/formats.hpp"
#include "kernels/simd/byte_grids.hpp"
#include "kernels/simd/byte_winograd_tiles.hpp"

namespace tindra::kernels {
namespace {

constexpr Index kMostTilesInBlock = 36;
constexpr Index kTapsOfWindow = 9;

// Twice the usual matrix, which has halves in it.
std::array<int, 4> transformed_taps(int a, int b, int c) { return {2 * a, a + b + c, a - b + c, 2 * c}; }

}  // namespace

ByteWinograd::ByteWinograd(const ByteShape& weights, Index batch, Index height, Index width)
    : weights_(weights),
      height_(height),
      width_(width),
      tiles_down_(ceil_div(height, Index{2})),
      tiles_across_(ceil_div(width, Index{2})) {
  const Index tiles = batch * tiles_down_ * tiles_across_;
  const Index blocks = round_up(ceil_div(tiles, kMostTilesInBlock), Index{2});
  // Whole tiles of the product, unless there are so few that the threads' shares would differ.
  blocks_ = Pieces(tiles, blocks, blocks > 2 ? byte_tile_shape(ByteDot::kHalves).rows : 2);
  // Each group of panels transforms its inputs again.
  constexpr Index kEnoughTasks = 8;
  panel_groups_ =
      Pieces(weights.panels(), ceil_div(kEnoughTasks, blocks_.count()), kMaxBytePanelWidth / weights.tile().columns);
}

std::optional<ByteWinograd> ByteWinograd::if_faster(const ByteShape& weights, double extra_steps, Index batch,
                                                    Index height, Index width) {
  // Four times the sums must fit in an int32.
  constexpr Index kMostChannels = (Index{1} << 29U) / (kTapsOfWindow * 255 * 255);
  constexpr Index kFewestTiles = 24;  // With fewer, the larger weights take longer to fetch than to multiply.
  const Index lanes = weights.tile().lanes;
  if (lanes == 1 || weights.segments() != kTapsOfWindow || weights.depth() % (2 * lanes) != 0 ||
      weights.depth() > kMostChannels)
    return std::nullopt;
  const ByteWinograd kernel(weights, batch, height, width);
  const Index tiles = kernel.blocks_.start(kernel.blocks_.count());
  // The transforms take about as long as so many more channels in, and so many more out.
  const double overhead = 1 + 10 / static_cast<double>(weights.depth()) + 6 / static_cast<double>(weights.columns());
  const double cost = static_cast<double>(tiles * kTilePositions) * 2 * cost_of_step(ByteDot::kHalves) * overhead;
  const double direct =
      static_cast<double>(batch * height * width * kTapsOfWindow) * cost_of_step(weights.dot(), extra_steps);
  const bool is_small = kernel.stored_halves() * Index{sizeof(std::int16_t)} <= kMostStoredWeightBytes;
  return is_small && tiles >= kFewestTiles && cost < direct ? std::optional(kernel) : std::nullopt;
}

void ByteWinograd::split_for(const Threads& threads) {
  const Index most_tasks = worthwhile_tasks(demand().flops / static_cast<double>(8 * weights_.tile().lanes));
  panel_groups_ = panel_groups_.split_for(threads, blocks_.count(), most_tasks, 1);
  blocks_ = blocks_.split_for(threads, panel_groups_.count(), most_tasks, 4);
}

Index ByteWinograd::stored_halves() const { return kTilePositions * channels() * weights_.padded_columns(); }

// They lie as [panel][position][pair of channels][column][channel of the pair].
void ByteWinograd::transform_and_store(const Threads& threads, const PackedBytes& packed, std::int16_t* stored) const {
  threads.run(weights_.panels(), [&](Index panel, int) {
    const std::vector<std::int16_t> given = unpack_byte_panel(weights_, packed, panel);
    const Index width = weights_.width(panel);
    const Index plane = channels() * width;  // Of one tap there, and of one position here.
    std::int16_t* const out = stored + weights_.first_column(panel) * kTilePositions * channels();
    for (Index channel = 0; channel < channels(); ++channel) {
      for (Index column = 0; column < width; ++column) {
        const std::int16_t* const taps =
            &given[(channel / kWordBytes * width + column) * kWordBytes + channel % kWordBytes];
        std::array<std::array<int, 4>, 3> lines{};
        for (Index y = 0; y < 3; ++y)
          lines[y] = transformed_taps(taps[3 * y * plane], taps[(3 * y + 1) * plane], taps[(3 * y + 2) * plane]);
        std::int16_t* const to = out + (channel / 2 * width + column) * 2 + channel % 2;
        for (Index x = 0; x < 4; ++x) {
          const std::array down = transformed_taps(lines[0][x], lines[1][x], lines[2][x]);
          for (Index y = 0; y < 4; ++y) to[(4 * y + x) * plane] = static_cast<std::int16_t>(down[y]);
        }
      }
    }
  });
}

Index ByteWinograd::position_floats() const { return spread_over_sets(kMostTilesInBlock * channels() / 2); }

Demand ByteWinograd::demand() const {
  const Index products = spread_over_sets(kMostTilesInBlock * weights_.tile().columns);
  return {.tasks = blocks_.count() * panel_groups_.count(),
          .thread_floats = kTilePositions * (position_floats() + products) + 4 * kMostTilesInBlock * kMaxBytePanelWidth,
          .flops = 2.0 * static_cast<double>(blocks_.start(blocks_.count()) * kTilePositions) *
                   static_cast<double>(channels() * weights_.columns())};
}

Range ByteWinograd::outputs_of(Range lines) const {
  const auto row = [&](Index line) { return line / tiles_down_ * height_ + 2 * (line % tiles_down_); };
  return Range{row(lines.first), row(lines.end)}.times(width_);
}

Range ByteWinograd::inputs_of(Range lines) const {
  const auto row = [&](Index line) { return line / tiles_down_ * padded_height() + 2 * (line % tiles_down_); };
  return Range{row(lines.first), row(lines.end - 1) + 4}.times(padded_width());
}

void ByteWinograd::transform_inputs(const std::uint8_t* in, std::int32_t zero_point, Range tiles,
                                    Rows transformed) const {
  const Index line_pitch = padded_width() * channels();
  for (Index tile = tiles.first; tile < tiles.end; ++tile) {
    const Index row = tile / tiles_across_;
    const Index line = row / tiles_down_ * padded_height() + 2 * (row % tiles_down_);
    transform_byte_tile({in + line * line_pitch + 2 * (tile % tiles_across_) * channels(), channels()}, line_pitch,
                        zero_point, channels(), transformed);
    transformed.data += channels() / 2;
  }
}

void ByteWinograd::multiply_panel(ConstRows transformed, Index tiles, const std::int16_t* stored, Index panel,
                                  Rows products) const {
  static constexpr std::array<std::int32_t, kMaxBytePanelWidth> kNoSums{};
  static constexpr std::array<Index, 1> kWholeRow{};
  const Index row_bytes = 2 * channels();
  std::array<Index, kMostTilesInBlock> offsets;
  for (Index tile = 0; tile < tiles; ++tile) offsets[tile] = tile * row_bytes;
  BytePanelProduct product{.dot = ByteDot::kHalves,
                           .a = {nullptr, std::span(offsets).first(tiles), kWholeRow, row_bytes},
                           .width = weights_.width(panel),
                           .column_sums = kNoSums.data()};
  const std::int16_t* weights = stored + weights_.first_column(panel) * kTilePositions * channels();
  for (Index position = 0; position < kTilePositions; ++position) {
    product.a.data = reinterpret_cast<const std::uint8_t*>(transformed.row(position));
    product.panel = reinterpret_cast<const std::int8_t*>(weights);
    product.sums = {products.row(position), weights_.tile().columns};
    weights += channels() * product.width;
    product.upcoming = {weights, row_bytes * product.width};
    multiply_byte_panel(product);
  }
}

void ByteWinograd::finish_tiles(const SumsEpilogue& epilogue, Range tiles, Index column, Index columns, Rows upper,
                                Rows lower) const {
  SumsEpilogue part = epilogue;
  const auto [first, end] = tiles;
  for (Index tile = first, count = 0; tile < end; tile += count) {
    const Index row = tile / tiles_across_;
    const Index x = 2 * (tile % tiles_across_);
    const Index y = 2 * (row % tiles_down_);
    count = std::min(end, (row + 1) * tiles_across_) - tile;
    for (Index line = y; line < std::min(y + 2, height_); ++line) {
      part.move_to(epilogue, (row / tiles_down_ * height_ + line) * width_ + x, column);
      finish_sums(part, (line == y ? upper : lower).from(2 * (tile - first)), false, std::min(2 * count, width_ - x),
                  columns);
    }
  }
}

void ByteWinograd::run(const Workspace& workspace, const std::uint8_t* in, std::int32_t zero_point,
                       const std::int16_t* stored, const SumsEpilogue& epilogue) const {
  const Index panel_width = weights_.tile().columns;
  const Pieces blocks = workspace.part_of(blocks_, tiles_across_);
  workspace.threads.run(blocks.count() * panel_groups_.count(), [&](Index task, int thread) {
    const Range block = blocks[task / panel_groups_.count()];
    const Index group = task % panel_groups_.count();
    const Index tiles = block.size();
    const Rows transformed{workspace.scratch(thread), position_floats()};
    const Rows products{transformed.row(kTilePositions), spread_over_sets(kMostTilesInBlock * panel_width)};
    const Rows upper{products.row(kTilePositions), kMaxBytePanelWidth};
    const Rows lower = upper.from(2 * kMostTilesInBlock);
    transform_inputs(in, zero_point, block, transformed);
    Index waiting = 0;  // Columns in `upper` and `lower`.
    for (Index panel = panel_groups_.start(group), end = panel_groups_.start(group + 1); panel < end; ++panel) {
      multiply_panel(transformed, tiles, stored, panel, products);
      transform_tile_sums(products, panel_width, tiles, weights_.columns(panel), upper.from(0, waiting),
                          lower.from(0, waiting));
      const Index column = weights_.first_column(panel) - waiting;
      waiting += weights_.columns(panel);
      if (waiting == kMaxBytePanelWidth || panel + 1 == end)
        finish_tiles(epilogue, block, column, std::exchange(waiting, 0), upper, lower);
    }
  });
}

}  // namespace tindra::kernels

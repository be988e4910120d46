#include "kernels/conv/line_winograd.hpp"

#include <array>

#include "kernels/conv/winograd_guard.hpp"
#include "kernels/simd/elementwise.hpp"
#include "kernels/simd/line_transforms.hpp"
#include "kernels/simd/microkernel.hpp"

namespace tindra::kernels {
namespace {

constexpr Index kFewestPartTaps = 2;
constexpr Index kMostPartTaps = 5;
constexpr Index kMostParts = 32;
constexpr Index kMostBlockTiles = 32;
constexpr Index kLineProductPitch = kLineTile * kMaxPanelWidth + kMaxLanes;
constexpr Index kMostStoredFloats = kMostStoredWeightBytes / Index{sizeof(float)};

}  // namespace

std::optional<LineWinograd> LineWinograd::fastest(const DenseConv& problem) {
  std::optional<LineWinograd> best;
  if (!problem.sweep.depth.is_pointwise() || problem.sweep.depth.input != 1 || problem.has_many_groups() ||
      problem.packed().size() > kMostStoredFloats)
    return best;
  for (const bool is_vertical : {false, true}) {
    const Sweep& along = is_vertical ? problem.sweep.height : problem.sweep.width;
    const Sweep& across = is_vertical ? problem.sweep.width : problem.sweep.height;
    const bool suits_along =
        along.kernel > along.stride && along.dilation <= along.output && (along.stride == 1 || along.dilation == 1);
    const bool suits_across = across.kernel >= across.stride && (across.kernel == 1 || across.dilation == 1);
    // Writing along the rows suits the caches better, so columns serve only where rows cannot.
    if (!suits_along || !suits_across || best) continue;
    for (Index taps = kFewestPartTaps; taps <= std::min(kMostPartTaps, ceil_div(along.kernel, along.stride)); ++taps) {
      const LineWinograd candidate(problem, is_vertical, taps, Threads());
      if (candidate.parts_ > kMostParts || candidate.stored_weight_floats() > kMostStoredFloats) continue;
      if (!best || candidate.estimated_cycles() < best->estimated_cycles()) best = candidate;
    }
  }
  return best;
}

LineWinograd::LineWinograd(const DenseConv& problem, bool is_vertical, Index taps_per_part, const Threads& threads)
    : problem_(problem),
      is_vertical_(is_vertical),
      along_(is_vertical ? problem.sweep.height : problem.sweep.width),
      across_(is_vertical ? problem.sweep.width : problem.sweep.height),
      form_{kLineTile + 1 - taps_per_part, taps_per_part},
      phases_(along_.stride),
      parts_(phases_ * ceil_div(along_.kernel, phases_ * taps_per_part)),
      depth_(across_.kernel * parts_ * problem.in_channels),
      stored_(kLineTile * depth_, problem.out_channels) {
  const TileShape tile = tile_shape();
  const Index tiles = along_.tiles(form_.outputs);
  // A block's transformed inputs take up to half of the cache.
  const Index tile_bytes = kLineTile * across_.stride * parts_ * problem.in_channels * Index{sizeof(float)};
  const Index block_tiles = std::clamp<Index>(cache_bytes() / 2 / tile_bytes / tile.rows, 2, 4) * tile.rows;
  TINDRA_ASSERT(block_tiles <= kMostBlockTiles);
  // Windows that overlap share their transformed lines within a band, so bands are then tall.
  const Index band = across_.kernel > across_.stride ? std::min(across_.output, 2 * tile.rows) : 1;
  strips_ = Pieces(tiles, ceil_div(tiles, block_tiles / band));
  const Index lines = block_tiles / strips_.largest();
  bands_ = Pieces(across_.output, ceil_div(across_.output, lines), lines % tile.rows == 0 ? tile.rows : 1);
  // Each group of panels transforms the inputs again.
  panel_groups_ = Pieces(stored_.panels(), std::min(plenty_of_tasks(Threads()) / blocks(), stored_.panels() / 2));
  const Index most_tasks = worthwhile_tasks(estimated_cycles() / 2);
  panel_groups_ = panel_groups_.split_for(threads, blocks(), most_tasks, 32 / static_cast<double>(tile.columns));
  strips_ = strips_.split_for(threads, blocks() / strips_.count() * panel_groups_.count(), most_tasks,
                              static_cast<double>(tile.rows) / static_cast<double>(bands_.largest()));
  tile_pitch_ = input_lines(bands_.largest()) * parts_ * problem.in_channels;
  if (tile_pitch_ % kMaxLanes == 0) tile_pitch_ = spread_over_sets(tile_pitch_);
  position_pitch_ = spread_over_sets(strips_.largest() * tile_pitch_ + tile.lanes);
}

double LineWinograd::estimated_cycles() const {
  const Index lanes = tile_shape().lanes;
  const Index tiles = problem_.sweep.batch * strips_.start(strips_.count());
  const Index transforms = tiles * bands_.count() * input_lines(bands_.largest()) * parts_ * panel_groups_.count();
  const Index vectors = ceil_div(problem_.out_channels, lanes);
  // The products with their sums' way through memory, the transforms of inputs and outputs, and fetching the weights.
  return static_cast<double>(tiles * across_.output) * static_cast<double>(vectors * (kLineTile * (depth_ + 6) + 70)) +
         static_cast<double>(transforms) * static_cast<double>(10 + 40 * ceil_div(problem_.in_channels, lanes)) +
         static_cast<double>(blocks()) * 0.5 * static_cast<double>(kLineTile * depth_ * vectors);
}

Demand LineWinograd::demand() const {
  const Index tiles = problem_.sweep.batch * across_.output * strips_.start(strips_.count());
  return {.tasks = blocks() * panel_groups_.count(),
          .thread_floats = kLineTile * position_pitch_ + kMostBlockTiles * kLineProductPitch,
          .flops = 2.0 * static_cast<double>(tiles * problem_.groups) *
                   static_cast<double>(stored_.depth() * stored_.columns())};
}

// A part's taps are this one and those `phases_` further on.
Index LineWinograd::first_tap(Index part) const { return part % phases_ + part / phases_ * phases_ * form_.kernel; }

Index LineWinograd::pixel_at(Index image, Index line, Index position, Index Sweep::* size) const {
  const Index start = image * along_.*size * across_.*size;
  return start + (is_vertical_ ? position * across_.*size + line : line * along_.*size + position);
}

// In the order of memory.
LineWinograd::Block LineWinograd::block_at(Index index) const {
  const Index strip = (is_vertical_ ? index / bands_.count() : index) % strips_.count();
  const Index band = (is_vertical_ ? index : index / strips_.count()) % bands_.count();
  return {index / strips_.count() / bands_.count(), bands_.start(band), bands_.size(band), strips_.start(strip),
          strips_.size(strip)};
}

Range LineWinograd::outputs_of(Range lines) const {
  const Block first = block_at(lines.first);
  const Block last = block_at(lines.end - 1);
  const Index farthest = first_output(last.first_tile + last.tiles - 1) + (form_.outputs - 1) * along_.dilation;
  // Dilated columns may end on the same row as those of the strip before, which took all of it.
  const Index last_line = is_vertical_ && along_.dilation > 1 ? across_.output - 1 : last.first_line + last.lines - 1;
  return {pixel_at(first.image, first.first_line, first_output(first.first_tile), &Sweep::output),
          pixel_at(last.image, last_line, std::min(farthest, along_.output - 1), &Sweep::output) + 1};
}

// A part is read as far as its tile goes, even where its last taps are zero or its last outputs do not exist.
Range LineWinograd::inputs_of(Range lines) const {
  ImageSweep sweep = problem_.sweep;
  (is_vertical_ ? sweep.height : sweep.width).kernel = parts_ * form_.kernel + phases_ - 1;
  return sweep.inputs_of(outputs_of(lines));
}

void LineWinograd::transform_and_store(const Threads& threads, const float* packed, float* stored) const {
  const PackedShape plain = problem_.packed();
  threads.run(stored_.panels(), [&](Index panel, int) {
    const Index floats = problem_.in_channels * stored_.width(panel);
    const ConstRows taps{packed + plain.offset(panel), floats};
    float* out = stored + stored_.offset(panel);
    for (Index position = 0; position < kLineTile; ++position) {
      std::array<float, kMostPartTaps> factors{};
      for (Index i = 0; i < form_.kernel; ++i) factors.at(i) = line_weight_factor(position, i, form_.kernel);
      for (Index piece = 0; piece < across_.kernel * parts_; ++piece, out += floats) {
        std::array<const float*, kMostPartTaps> sources{};
        Index count = 0;
        for (Index tap = first_tap(piece % parts_); tap < along_.kernel && count < form_.kernel; tap += phases_)
          sources.at(count++) = taps.row(pixel_at(0, piece / parts_, tap, &Sweep::kernel));
        weighted_sum(std::span(sources).first(count), factors.data(), out, floats);
      }
    }
  });
}

void LineWinograd::run(const Workspace& workspace, const Operands& operands) const {
  for (Index group = 0; group < problem_.groups; ++group)
    run_group(workspace, problem_.of_group(operands, group, stored_weight_floats()));
}

void LineWinograd::run_group(const Workspace& workspace, const Operands& operands) const {
  const Index groups = panel_groups_.count();
  const Range in_hand = workspace.tile.within(blocks());
  workspace.threads.run(in_hand.size() * groups, [&](Index task, int thread) {
    const Block block = block_at(in_hand.first + task / groups);
    float* const inputs = workspace.scratch(thread);
    const Rows products{inputs + kLineTile * position_pitch_, kLineProductPitch};
    transform_inputs(operands, block, inputs);

    std::array<Index, kMostBlockTiles> row_offsets{};
    const Index line_step = across_.stride * parts_ * problem_.in_channels;
    for (Index tile = 0; tile < block.tiles; ++tile) {
      for (Index line = 0; line < block.lines; ++line)
        row_offsets[tile * block.lines + line] = tile * tile_pitch_ + line * line_step;
    }
    FetchQueue ahead = outputs_to_fetch(operands, block, groups == 1 ? stored_.panels() : 0);
    for (Index panel = panel_groups_.start(task % groups); panel < panel_groups_.start(task % groups + 1); ++panel) {
      const ConstRows weights{operands.stored + stored_.offset(panel), depth_ * stored_.width(panel)};
      multiply_panel({.rows = block.lines * block.tiles,
                      .columns = stored_.width(panel),
                      .a = {inputs},
                      .row_offsets = row_offsets.data(),
                      .depth = depth_,
                      .panel = weights.data,
                      .c = products,
                      .series = {kLineTile, position_pitch_, weights.pitch},
                      .upcoming = {weights.row(1), kLineTile * weights.pitch * Index{sizeof(float)}},
                      .later = &ahead});
      transform_outputs(operands, block, panel, products);
    }
  });
}

// One of the block's tiles, in all its lines.
OutputRegion LineWinograd::region_of(const Block& block, Index tile) const {
  const Index first = first_output(block.first_tile + tile);
  const Index end = std::min(first + form_.outputs * along_.dilation, along_.output);
  const Index end_line = block.first_line + block.lines;
  return is_vertical_ ? OutputRegion{block.image, first, end, block.first_line, end_line, along_.dilation, 1}
                      : OutputRegion{block.image, block.first_line, end_line, first, end, 1, along_.dilation};
}

// In the order of memory, as each may overwrite the start of the next.
void LineWinograd::transform_inputs(const Operands& operands, const Block& block, float* inputs) const {
  const ConstRows input = operands.input;
  const Index channels = problem_.in_channels;
  const Index spacing = along_.stride * along_.dilation;
  const Sweep tile_sweep{.input = along_.input, .kernel = kLineTile, .dilation = spacing};
  const Index pixel_pitch = pixel_at(0, 0, 1, &Sweep::input) * input.pitch;
  const Index top = across_.source(block.first_line, 0);
  const Index lines = input_lines(block.lines);
  const Index above = std::clamp<Index>(-top, 0, lines);
  const Index inside = std::clamp<Index>(across_.input - top, above, lines) - above;
  const ConstRows image{inside > 0 ? input.row(pixel_at(block.image, top + above, 0, &Sweep::input)) : nullptr,
                        pixel_at(0, 1, 0, &Sweep::input) * input.pitch};
  for (Index tile = 0; tile < block.tiles; ++tile) {
    std::array<LinePixels, kMostParts> all_parts;
    std::size_t count = 0;
    for (Index part = 0; part < parts_; ++part) {
      const Index start = along_.source(first_output(block.first_tile + tile), first_tap(part));
      const auto [begin, end] = tile_sweep.taps_inside(start);
      // The phases of a stride are neighbours in memory, and together fill more of a vector.
      LinePixels* const last = count > 0 ? &all_parts[count - 1] : nullptr;
      if (last != nullptr && last->first + last->channels == start * pixel_pitch && last->begin == begin &&
          last->end == end) {
        last->channels += channels;
      } else {
        all_parts[count++] = {start * pixel_pitch, spacing * pixel_pitch, channels, begin, end};
      }
    }
    const std::span parts = std::span(all_parts).first(count);
    const auto transform = [&](ConstRows from, Index first_line, Index line_count) {
      const Rows out{inputs + tile * tile_pitch_ + first_line * parts_ * channels, position_pitch_};
      return transform_input_lines(from, line_count, parts, operands.watch.importance, out);
    };
    if (above > 0) transform({}, 0, above);
    const float largest = transform(image, above, inside);
    if (above + inside < lines) transform({}, above + inside, lines - above - inside);
    check_windows(operands, region_of(block, tile), largest);
  }
}

// The block's pixels, to be fetched during this many panels' products.
FetchQueue LineWinograd::outputs_to_fetch(const Operands& operands, const Block& block, Index panels) const {
  FetchQueue ahead;
  if (is_vertical_ || panels == 0) return ahead;
  const Index first = first_output(block.first_tile);
  const Index count = std::min(block.tiles * form_.outputs, along_.output - first);
  for (Index line = block.first_line; line < block.first_line + block.lines; ++line) {
    for (const ConstRows image : {ConstRows(operands.output), operands.epilogue.residual})
      ahead.add_pixels(image, pixel_at(block.image, line, first, &Sweep::output), count, problem_.out_channels);
  }
  ahead.share_between(panels * kLineTile);
  return ahead;
}

void LineWinograd::transform_outputs(const Operands& operands, const Block& block, Index panel,
                                     ConstRows products) const {
  const Index column = stored_.first_column(panel);
  for (Index tile = 0; tile < block.tiles; ++tile) {
    const Index first = first_output(block.first_tile + tile);
    if (first >= along_.output) continue;
    const Index count = std::min(form_.outputs, ceil_div(along_.output - first, along_.dilation));
    const Index pixel = pixel_at(block.image, block.first_line, first, &Sweep::output);
    const bool finite = transform_output_lines({.outputs = form_.outputs,
                                                .count = count,
                                                .channels = stored_.columns(panel),
                                                .lines = block.lines,
                                                .products = products.from(tile * block.lines),
                                                .step = pixel_at(0, 0, along_.dilation, &Sweep::output),
                                                .line_step = pixel_at(0, 1, 0, &Sweep::output),
                                                .pixels = operands.output.from(pixel, column),
                                                .epilogue = operands.epilogue.from(pixel, column)});
    if (!finite) doubt_all(operands, region_of(block, tile));
  }
}

}  // namespace tindra::kernels

#include "kernels/winograd.hpp"

#include "kernels/simd/microkernel.hpp"

namespace tindra::kernels {
namespace {

constexpr Index kBytesPerFloat = sizeof(float);
constexpr Index kFloatsPerLine = 16;

// Stored weights up to this size come from the last-level cache fast enough, and cost little memory.
constexpr Index kMostStoredBytes = Index{5} << 19U;
constexpr Index kMostRoundBytes = Index{8} << 20U;  // Of transformed inputs, which should not leave that cache either.
constexpr Index kPlentyOfTasks = 32;

// The positions of a tile are written together. An odd number of lines between them spreads them over the cache's sets.
Index spread_over_sets(Index floats) { return (ceil_div(floats, kFloatsPerLine) | 1) * kFloatsPerLine; }

}  // namespace

std::optional<WinogradForm> choose_winograd(const WinogradProblem& problem) {
  const ImageSweep& sweep = problem.sweep;
  const PackedShape weights(sweep.taps() * problem.in_channels, problem.out_channels);
  // In the time of one vector multiply-add. Winograd must win clearly, since it also rounds more.
  double best = 0.9 * static_cast<double>(sweep.output_pixels()) * static_cast<double>(weights.size()) /
                static_cast<double>(tile_shape().lanes);
  std::optional<WinogradForm> choice;
  for (const WinogradForm form : {kWinograd2x3, kWinograd4x3, kWinograd2x5}) {
    if (form.kernel != sweep.width.kernel) continue;
    const double cycles = Winograd(problem, form).estimated_cycles();
    if (cycles >= best) continue;
    best = cycles;
    choice = form;
  }
  return choice;
}

Winograd::Winograd(const WinogradProblem& problem, WinogradForm form)
    : problem_(problem),
      form_(form),
      packed_(form.kernel * form.kernel * problem.in_channels, problem.out_channels),
      tile_rows_(ceil_div(problem.sweep.height.output, form.outputs)),
      tile_columns_(ceil_div(problem.sweep.width.output, form.outputs)) {
  const TileShape tile = tile_shape();
  const Index channels = problem.in_channels;
  const Index tiles = problem.sweep.batch * tile_rows_ * tile_columns_;
  const Index weight_bytes = form.positions() * PackedShape(channels, problem.out_channels).size() * kBytesPerFloat;
  // A quarter of the cache for each of a chunk's transformed weights, a block's inputs and its products.
  const Index per_quarter = cache_bytes() / 4 / (form.positions() * kBytesPerFloat);
  stores_weights_ = weight_bytes <= kMostStoredBytes;

  Index block_tiles = 0;
  if (stores_weights_) {
    chunks_ = Pieces(channels, 1);
    block_tiles =
        std::clamp(per_quarter / std::max(channels, tile.columns) / tile.rows, Index{3}, Index{4}) * tile.rows;
    if (weight_bytes <= cache_bytes() * 2 / 3)
      block_tiles = std::clamp(tiles / kPlentyOfTasks / tile.rows, Index{1}, Index{2}) * tile.rows;
  } else {
    chunks_ = Pieces(channels, ceil_div(channels, round_up(per_quarter / tile.columns, tile.lanes)), tile.lanes);
    block_tiles = round_up(per_quarter * 5 / 4 / tile.columns, tile.rows);
  }
  Index blocks = ceil_div(tiles, block_tiles);
  const bool fused = stores_weights_ && (blocks >= kPlentyOfTasks || weight_bytes <= cache_bytes() * 2 / 3);
  if (stores_weights_ && !fused) {
    blocks = std::max(blocks, std::min(ceil_div(kPlentyOfTasks, packed_.panels()), ceil_div(tiles, tile.rows)));
  }
  blocks_ = Pieces(tiles, blocks, tiles >= 8 * tile.rows ? tile.rows : 1);
  chunk_pitch_ = round_up(chunks_.largest(), tile.lanes);
  position_pitch_ = spread_over_sets(blocks_.largest() * chunk_pitch_);
  if (!fused) {
    const Index most = std::max<Index>(kMostRoundBytes / (block_floats() * kBytesPerFloat), 1);
    blocks_per_round_ = ceil_div(blocks_.count(), ceil_div(blocks_.count(), most));
  }
}

double Winograd::estimated_cycles() const {
  const TileShape tile = tile_shape();
  const auto tiles = static_cast<double>(blocks_.start(blocks_.count()));
  const auto in_vectors = static_cast<double>(ceil_div(problem_.in_channels, tile.lanes));
  const auto out_vectors = static_cast<double>(ceil_div(problem_.out_channels, tile.lanes));
  const double weight_vectors = static_cast<double>(problem_.in_channels) * out_vectors;
  // For each position: the products, the transforms of inputs and outputs, and transforming or fetching the weights.
  const double per_block = stores_weights_ ? 0.5 : 3.5;
  return static_cast<double>(form_.positions()) * (tiles * (weight_vectors + 6 * in_vectors + 7 * out_vectors) +
                                                   static_cast<double>(blocks_.count()) * weight_vectors * per_block);
}

Index Winograd::block_floats() const { return chunks_.count() * form_.positions() * position_pitch_; }

Rows Winograd::transformed_inputs(float* block, Index chunk) const {
  return {block + chunk * form_.positions() * position_pitch_, position_pitch_};
}

Demand Winograd::demand() const {
  const Index width = tile_shape().columns;
  const Index products = blocks_.largest() * spread_over_sets(form_.positions() * width);
  const Index weights = stores_weights_ ? 0 : form_.positions() * spread_over_sets(chunk_pitch_ * width);
  const bool fused = blocks_per_round_ == 0;
  return {.tasks = blocks_.count() * (fused ? 1 : packed_.panels()),
          .shared_floats = blocks_per_round_ * block_floats(),
          .thread_floats = products + weights + (fused ? block_floats() : 0),
          .flops = 2.0 * static_cast<double>(blocks_.start(blocks_.count()) * form_.positions()) *
                   static_cast<double>(problem_.in_channels * problem_.out_channels)};
}

Index Winograd::stored_weight_floats() const {
  return stores_weights_ ? form_.positions() * PackedShape(problem_.in_channels, problem_.out_channels).size() : 0;
}

void Winograd::transform_and_store(const Threads& threads, const float* packed, float* stored) const {
  const PackedShape shape(form_.positions() * problem_.in_channels, problem_.out_channels);
  threads.run(shape.panels(), [&](Index panel, int) {
    const Index floats = problem_.in_channels * shape.width(panel);
    transform_weights(form_, {packed + packed_.offset(panel), floats}, floats, {stored + shape.offset(panel), floats});
  });
}

Winograd::Tile Winograd::tile_at(Index index) const {
  const Index row = index / tile_columns_;
  return {row / tile_rows_, row % tile_rows_ * form_.outputs, index % tile_columns_ * form_.outputs};
}

void Winograd::run(const Workspace& workspace, const Operands& operands) const {
  if (blocks_per_round_ == 0) {
    workspace.threads.run(blocks_.count(), [&](Index block, int thread) {
      float* inputs = workspace.scratch(thread);
      transform_inputs(operands, block, 0, blocks_.size(block), inputs);
      for (Index panel = 0; panel < packed_.panels(); ++panel)
        multiply(operands, block, panel, inputs, inputs + block_floats());
    });
    return;
  }
  for (Index first = 0; first < blocks_.count(); first += blocks_per_round_) {
    const Index count = std::min(blocks_per_round_, blocks_.count() - first);
    const auto inputs_of = [&](Index i) { return workspace.shared + i * block_floats(); };
    const Index parts = std::min(ceil_div(kPlentyOfTasks, count), blocks_.largest());
    workspace.threads.run(count * parts, [&](Index task, int) {
      const Index block = first + task / parts;
      const Pieces pieces(blocks_.size(block), parts);
      const Index part = task % parts;
      if (part < pieces.count())
        transform_inputs(operands, block, pieces.start(part), pieces.size(part), inputs_of(task / parts));
    });
    workspace.threads.run(count * packed_.panels(), [&](Index task, int thread) {
      multiply(operands, first + task % count, task / count, inputs_of(task % count), workspace.scratch(thread));
    });
  }
}

void Winograd::transform_inputs(const Operands& operands, Index block, Index first, Index count, float* inputs) const {
  const Sweep& height = problem_.sweep.height;
  const Sweep& width = problem_.sweep.width;
  for (Index i = first; i < first + count; ++i) {
    const Tile tile = tile_at(blocks_.start(block) + i);
    const TilePlace place{tile.top - height.pad_before, tile.left - width.pad_before, height.input, width.input};
    for (Index chunk = 0; chunk < chunks_.count(); ++chunk) {
      transform_input_tile(form_, operands.input.from(tile.image * height.input * width.input, chunks_.start(chunk)),
                           place, chunks_.size(chunk), transformed_inputs(inputs, chunk).from(0, i * chunk_pitch_));
    }
  }
}

void Winograd::multiply(const Operands& operands, Index block, Index panel, float* inputs, float* scratch) const {
  const Index positions = form_.positions();
  const Index width = packed_.width(panel);
  const Index panel_floats = problem_.in_channels * width;  // For one tap or position.
  const Rows products{scratch, spread_over_sets(positions * tile_shape().columns)};
  const Rows fresh_weights{products.row(blocks_.largest()), spread_over_sets(chunk_pitch_ * width)};

  PanelProduct product;
  product.rows = blocks_.size(block);
  product.columns = width;
  for (Index chunk = 0; chunk < chunks_.count(); ++chunk) {
    product.depth = chunks_.size(chunk);
    product.accumulate = chunk > 0;
    const Rows tiles = transformed_inputs(inputs, chunk);
    ConstRows weights = fresh_weights;
    ConstRows next_taps;
    Index next_floats = 0;
    if (stores_weights_) {
      weights = {operands.stored + packed_.first_column(panel) * positions * problem_.in_channels, panel_floats};
    } else {
      const ConstRows taps{operands.packed + packed_.offset(panel), panel_floats};
      transform_weights(form_, taps.from(0, chunks_.start(chunk) * width), product.depth * width, fresh_weights);
      const bool last = chunk + 1 == chunks_.count();
      if (!last || panel + 1 < packed_.panels()) {
        const Index next_width = packed_.width(last ? panel + 1 : panel);
        next_taps = last ? ConstRows{operands.packed + packed_.offset(panel + 1), problem_.in_channels * next_width}
                         : taps.from(0, chunks_.start(chunk + 1) * width);
        next_floats = chunks_.size(last ? 0 : chunk + 1) * next_width;
      }
    }
    const Index parts_per_tap = positions / (form_.kernel * form_.kernel);
    const Index part_floats = next_floats / parts_per_tap;
    for (Index position = 0; position < positions; ++position) {
      product.a = {tiles.row(position), chunk_pitch_};
      product.panel = weights.row(position);
      product.c = products.from(0, position * width);
      const Upcoming next_tiles{tiles.row(position + 1), product.rows * chunk_pitch_ * kBytesPerFloat};
      if (stores_weights_) {
        product.upcoming = {weights.row(position + 1), panel_floats * kBytesPerFloat};
        if (blocks_per_round_ != 0) product.later = next_tiles;
      } else {
        const Index tap = position / parts_per_tap;
        const bool fetches = next_floats != 0 && tap < form_.kernel * form_.kernel;
        product.upcoming = next_tiles;
        product.later = fetches ? Upcoming{next_taps.row(tap) + position % parts_per_tap * part_floats,
                                           part_floats * kBytesPerFloat}
                                : Upcoming{};
      }
      multiply_panel(product);
    }
  }
  transform_outputs(operands, block, panel, products.data);
}

void Winograd::transform_outputs(const Operands& operands, Index block, Index panel, const float* products) const {
  const Index height = problem_.sweep.height.output;
  const Index width = problem_.sweep.width.output;
  const Index column = packed_.first_column(panel);
  const Index tile_pitch = spread_over_sets(form_.positions() * tile_shape().columns);
  for (Index i = 0; i < blocks_.size(block); ++i) {
    const Tile tile = tile_at(blocks_.start(block) + i);
    const Index first_pixel = tile.image * height * width;
    const bool finite = transform_output_tile(
        form_, {products + i * tile_pitch, packed_.width(panel)}, {tile.top, tile.left, height, width},
        packed_.columns(panel), operands.epilogue.from(first_pixel, column), operands.output.from(first_pixel, column));
    if (!finite) convolve_directly(operands, tile, panel);
  }
}

// An infinity or NaN must reach only the outputs whose window covers it, so a tile that holds one is done again.
void Winograd::convolve_directly(const Operands& operands, const Tile& tile, Index panel) const {
  const Sweep& height = problem_.sweep.height;
  const Sweep& width = problem_.sweep.width;
  const Index column = packed_.first_column(panel);
  for (Index y = tile.top; y < std::min(tile.top + form_.outputs, height.output); ++y) {
    for (Index x = tile.left; x < std::min(tile.left + form_.outputs, width.output); ++x) {
      const Index pixel = (tile.image * height.output + y) * width.output + x;
      const Epilogue finish = operands.epilogue.from(pixel, column);
      // Products of no depth start from the bias and, at the end, apply the rest of the epilogue.
      PanelProduct product{.rows = 1,
                           .columns = packed_.columns(panel),
                           .a = operands.input,
                           .panel = operands.packed,
                           .c = operands.output.from(pixel, column),
                           .epilogue = {.bias = finish.bias}};
      multiply_panel(product);
      product.accumulate = true;
      product.depth = problem_.in_channels;
      const auto [first_row, end_row] = height.taps_inside(y);
      const auto [first_column, end_column] = width.taps_inside(x);
      for (Index i = first_row; i < end_row; ++i) {
        for (Index j = first_column; j < end_column; ++j) {
          product.a =
              operands.input.from((tile.image * height.input + height.source(y, i)) * width.input + width.source(x, j));
          product.panel =
              operands.packed + packed_.offset(panel) + (i * form_.kernel + j) * product.depth * packed_.width(panel);
          multiply_panel(product);
        }
      }
      product.depth = 0;
      product.epilogue = finish;
      multiply_panel(product);
    }
  }
}

}  // namespace tindra::kernels

#include "kernels/product/narrow_gemm.hpp"

#include "kernels/simd/elementwise.hpp"
#include "kernels/simd/microkernel.hpp"

namespace tindra::kernels {

NarrowGemm::NarrowGemm(const NarrowShape& shape, const NarrowFormat& format, Index rows, const Threads& threads)
    : shape_(shape),
      products_(format.products),
      rows_(rows),
      method_(products_ != ByteProducts::kNone ? Method::kRounded
              : rows <= kFewRows               ? Method::kFewRows
                                               : Method::kWidened) {
  const TileShape tile = tile_shape();
  const bool is_rounded = method_ == Method::kRounded;
  // A block of rows is read again for every panel, so it should stay in the cache. Widening needs many rows to pay.
  const Index row_bytes = is_rounded ? shape.depth * 3 / 2 : shape.depth * 4;
  const Index block_rows = std::clamp<Index>(cache_bytes() / 2 / row_bytes, is_rounded ? 48 : 132, 264);
  const Index unit = is_rounded ? rows_in_rounded_tile() : tile.rows;
  row_blocks_ = Pieces(rows, ceil_div(rows, block_rows), unit);

  // One row takes as long as its weights take to arrive, at about eight bytes in a cycle.
  const double products = static_cast<double>(rows) * static_cast<double>(shape.depth * shape.columns);
  const Index worthwhile = worthwhile_tasks(
      std::max(static_cast<double>(shape.bytes()) / 8, products / static_cast<double>(4 * tile.lanes)));
  // Small tasks end the step evenly, and each thread streams on from one into the next. But starting one takes as long
  // as reading about 1 KB of weights.
  constexpr Index kBytesInTask = Index{32} << 10U;
  const Index tasks = tasks_for(threads, round_up(ceil_div(shape.bytes(), ceil_div(kBytesInTask, rows)), Index{2}));
  panel_groups_ = Pieces(shape.panels(), worthwhile > 1 ? ceil_div(tasks, row_blocks_.count()) : 1);
  constexpr double kRowsLikeWidening = 16;
  if (method_ != Method::kFewRows)
    row_blocks_ = row_blocks_.split_for(threads, panel_groups_.count(), worthwhile, kRowsLikeWidening);

  const Index deepest = cache_bytes() / 8 / (shape.width * Index{sizeof(float)});
  depth_blocks_ = Pieces(shape.depth, ceil_div(shape.depth, deepest), 2 * NarrowShape::kSmallestBlock);
}

Demand NarrowGemm::demand() const {
  Demand demand{.tasks = row_blocks_.count() * panel_groups_.count(),
                .flops = 2 * static_cast<double>(rows_) * static_cast<double>(shape_.depth * shape_.columns)};
  if (method_ == Method::kRounded) {
    demand.shared_floats = checked_mul(ceil_div(rows_, rows_in_rounded_tile()), floats_in_rounded_tile(shape_));
  } else if (method_ == Method::kWidened) {
    demand.thread_floats = round_up(depth_blocks_.largest(), NarrowShape::kSmallestBlock) * shape_.width;
  } else if (shape_.is_quantized()) {
    demand.shared_floats = floats_for_few_rows(shape_);
  }
  return demand;
}

void NarrowGemm::prepare(const Workspace& workspace, ConstRows a) const {
  if (method_ == Method::kFewRows) return prepare_few_rows(shape_, a, rows_, workspace.shared);
  const Index tile_rows = rows_in_rounded_tile();
  const Pieces pieces(rows_, worthwhile_tasks(static_cast<double>(rows_ * shape_.depth), workspace.threads), tile_rows);
  workspace.threads.run(pieces.count(), [&](Index piece, int) {
    round_rows(shape_, products_, a.from(pieces.start(piece)), pieces.size(piece),
               workspace.shared + pieces.start(piece) / tile_rows * floats_in_rounded_tile(shape_));
  });
}

void NarrowGemm::run(const Workspace& workspace, const Operands& operands) const {
  const bool is_prepared = shape_.is_quantized() && method_ != Method::kWidened;
  if (is_prepared) prepare(workspace, operands.a);
  const Index groups = panel_groups_.count();
  workspace.threads.run(row_blocks_.count() * groups, [&](Index task, int thread) {
    const Index row = row_blocks_.start(task / groups);
    const Index panel = panel_groups_.start(task % groups);
    const Index column = panel * shape_.width;
    NarrowProduct product{&shape_,
                          operands.packed_b + panel * shape_.panel_bytes(),
                          row_blocks_.size(task / groups),
                          std::min(panel_groups_.size(task % groups) * shape_.width, shape_.columns - column),
                          is_prepared ? ConstRows{workspace.shared} : operands.a.from(row),
                          operands.c.from(row, column),
                          operands.epilogue.from(row, column)};
    if (method_ == Method::kWidened) return multiply_widened(product, workspace.scratch(thread));
    if (method_ == Method::kRounded) {
      product.a.data += row / rows_in_rounded_tile() * floats_in_rounded_tile(shape_);
      multiply_rounded_rows(product, products_);
    } else {
      multiply_few_rows(product);
    }
    const Unary& activation = operands.epilogue.activation;
    if (!activation.is_cheap()) apply_unary(activation, product.c, product.c, product.rows, product.columns);
  });
}

void NarrowGemm::multiply_widened(const NarrowProduct& product, float* scratch) const {
  const Index panel_bytes = shape_.panel_bytes();
  const Index share = panel_bytes / depth_blocks_.count();
  const std::byte* panel = product.panels;
  for (Index column = 0; column < product.columns; column += shape_.width, panel += panel_bytes) {
    const Index columns = std::min(shape_.width, product.columns - column);
    const Epilogue epilogue = product.epilogue.from(0, column);
    for (Index block = 0; block < depth_blocks_.count(); ++block) {
      const Index first = depth_blocks_.start(block);
      widen_panel(shape_, panel, first, depth_blocks_.size(block), {scratch, round_up(columns, shape_.width / 2)});
      multiply_panel({.rows = product.rows,
                      .columns = columns,
                      .a = product.a.from(0, first),
                      .depth = depth_blocks_.size(block),
                      .panel = scratch,
                      .c = product.c.from(0, column),
                      .accumulate = block > 0,
                      .writes_cold_memory = block == 0,
                      .epilogue = block + 1 == depth_blocks_.count() ? epilogue : Epilogue{epilogue.bias},
                      .upcoming = {panel + (block + 1) * share, share}});
    }
  }
}

}  // namespace tindra::kernels

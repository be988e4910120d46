#include "kernels/product/gemm.hpp"

#include <array>

#include "kernels/product/scratch_label.hpp"
#include "kernels/simd/elementwise.hpp"
#include "kernels/simd/microkernel.hpp"

namespace tindra::kernels {
namespace {

constexpr Index kMostBlockRows = 384;
constexpr double kRowsLikeFetchingPanel = 6;  // Multiplying that many takes about as long.
constexpr auto kFloatBytes = static_cast<Index>(sizeof(float));

}  // namespace

Gemm::Gemm(GemmProblem problem, const Threads& threads)
    : problem_(std::move(problem)), packed_(problem_.segment_depth * std::ssize(problem_.segments), problem_.columns) {
  split_depth();
  split_into_tasks(threads);
}

void Gemm::split_depth() {
  // The block in use and the one being prefetched take half of the cache between them.
  const Index most = cache_bytes() / 4 / (tile_shape().columns * kFloatBytes);
  const Index depth = problem_.segment_depth;
  const Pieces parts(depth, ceil_div(depth, most), kMaxLanes);
  const std::vector<Index>& all = problem_.segments;
  for (auto first = all.begin(); first != all.end();) {
    const auto end = std::find(first, all.end(), kZeroSegment);
    const Index segments = end - first;
    const Pieces groups(segments, depth > most ? segments : ceil_div(segments, most / std::max<Index>(depth, 1)));
    for (Index group = 0; segments > 0 && group < groups.count(); ++group) {
      for (Index part = 0; part < parts.count(); ++part) {
        depth_blocks_.push_back({static_cast<std::size_t>(first - all.begin() + groups.start(group)),
                                 static_cast<std::size_t>(groups.size(group)), parts.start(part), parts.size(part)});
      }
    }
    first = end == all.end() ? end : end + 1;
  }
  if (depth_blocks_.empty()) depth_blocks_.push_back({});  // For the epilogue.
}

void Gemm::split_into_tasks(const Threads& threads) {
  const TileShape tile = tile_shape();
  const Index rows = problem_.rows;
  const auto instances = std::ssize(problem_.instances);
  const Index weight_bytes = packed_.size() * kFloatBytes;
  // Each thread must wait for such weights once, which takes as long as about 25 rows do. With few rows it is better to
  // fetch them ahead, as large ones are.
  constexpr Index kRowsWorthWaiting = 500;
  constexpr Index kBytesQuicklyFetched = Index{64} << 10U;
  weights_stay_cached_ = weight_bytes <= cache_bytes() * 7 / 8 &&
                         (rows >= kRowsWorthWaiting * threads.count() || weight_bytes <= kBytesQuicklyFetched);
  const Index row_bytes = std::max<Index>(packed_.depth(), 1) * kFloatBytes;
  // A few rows are bound by streaming the weights, at about the pace of a full tile.
  const double cycles = static_cast<double>(std::max(rows, tile.rows)) * static_cast<double>(packed_.size()) /
                        static_cast<double>(2 * tile.lanes);
  const Index most_tasks = worthwhile_tasks(cycles * static_cast<double>(instances));
  const Index wanted = ceil_div(tasks_for(threads, most_tasks), std::max<Index>(instances, 1));

  // Weights that stay in the cache are cheap to read again, so a block of A fits in the first level.
  // Others need enough rows to hide the time it takes to fetch them.
  const Index block_bytes = weights_stay_cached_ ? Index{24} << 10U : cache_bytes() / 3;
  const Index fewest_rows = (weights_stay_cached_ ? 4 : 12) * tile.rows;
  const Index block_rows = std::clamp(block_bytes / row_bytes, fewest_rows, kMostBlockRows - tile.rows);
  Index blocks = std::max<Index>(ceil_div(rows, block_rows), 1);

  // Threads that split the columns must each fetch all rows from the others' caches. That pays if the rows are few, or
  // if the weights are so many that fetching them twice would be worse.
  panels_outermost_ = rows * row_bytes <= std::min(weight_bytes, cache_bytes() * 3 / 4) &&
                      (rows < 7 * tile.rows || weight_bytes > 4 * cache_bytes());
  if (!panels_outermost_) blocks = round_up(blocks, 2);
  if (!panels_outermost_ && weights_stay_cached_) blocks = std::max(blocks, std::min(wanted, rows / (4 * tile.rows)));
  panel_groups_ = Pieces(packed_.panels(), panels_outermost_ ? wanted : ceil_div(wanted, blocks));
  if (packed_.panels() == 1) blocks = std::max(blocks, wanted);
  if (panels_outermost_ && blocks > 1) panel_groups_ = Pieces(packed_.panels(), packed_.panels());
  // Whole tiles, unless the remainder would be a tile too short to run at full speed.
  const Index remainder = rows % tile.rows;
  const bool even_out = remainder != 0 && remainder < tile.rows / 2 && rows < 16 * tile.rows;
  row_blocks_ =
      Pieces(rows, std::min(blocks, std::max<Index>(rows / tile.rows, 1)), even_out ? tile.rows - 1 : tile.rows);
  row_blocks_ = row_blocks_.split_for(threads, instances * panel_groups_.count(), most_tasks, kRowsLikeFetchingPanel);
}

Demand Gemm::demand() const {
  const auto instances = std::ssize(problem_.instances);
  const Index unread = std::ranges::count(problem_.segments, kZeroSegment) * problem_.segment_depth;
  const Index prepared = (panels_outermost_ ? problem_.rows : row_blocks_.largest()) * problem_.segment_depth;
  return {.tasks = tasks(row_blocks_),
          .thread_floats = problem_.rows_per_scale != 0 ? ScratchLabel::kFloats + prepared : 0,
          .flops = 2.0 * static_cast<double>(instances * problem_.rows) *
                   static_cast<double>((packed_.depth() - unread) * problem_.columns)};
}

void Gemm::run(const Workspace& workspace, const Operands& operands) const {
  if (problem_.rows == 0 || problem_.columns == 0) return;
  if (problem_.rows_per_scale != 0) ScratchLabel::clear_all(workspace);
  const Pieces blocks = workspace.part_of(row_blocks_, 1, panel_groups_.count() < workspace.threads.count());
  workspace.threads.run(tasks(blocks), [&](Index task, int thread) {
    run_task(task_at(blocks, task, workspace.threads), operands, workspace.scratch(thread));
  });
}

// A block's rows after the prologue. A thread keeps them for its next task: all blocks', if those come round again.
ConstRows Gemm::prepared_rows(const Operands& operands, const Task& task, float* scratch) const {
  const Prologue& prologue = operands.prologue;
  const Index depth = problem_.segment_depth;
  const Index first = task.blocks.start(panels_outermost_ ? 0 : task.block);
  const Index end = task.blocks.start(panels_outermost_ ? task.blocks.count() : task.block + 1);
  const ConstRows given{operands.a, problem_.row_walk.empty() ? 0 : problem_.row_walk[0].stride};
  const Rows prepared{scratch + ScratchLabel::kFloats, depth};
  const bool is_held = ScratchLabel::exchange(scratch, first) == first;
  for (Index row = first; row < end && !is_held;) {
    const Index sample = row / problem_.rows_per_scale;
    const Index count = std::min(end, (sample + 1) * problem_.rows_per_scale) - row;
    scale_and_shift(given.from(row), prologue.scale.row(sample), prologue.shift, prologue.activation,
                    prepared.from(row - first), count, depth);
    row += count;
  }
  return prepared.from(task.blocks.start(task.block) - first);
}

Gemm::Task Gemm::task_at(const Pieces& row_blocks, Index index, const Threads& threads) const {
  const Index blocks = row_blocks.count();
  const Index groups = panel_groups_.count();
  const Index together = interleaved_instances();
  const Index instance = interleaves_instances() ? index % together : index / (blocks * groups);
  const Index within = interleaves_instances() ? index / together : index % (blocks * groups);
  const Index block = panels_outermost_ ? within % blocks : within / groups;
  const Index group = panels_outermost_ ? within / blocks : within % groups;
  // Fetching another thread's rows would only take them away from it.
  const bool fetches = !panels_outermost_ && block + 1 < blocks &&
                       threads.start_on_one_thread(index, index + groups * together, tasks(row_blocks));
  return {row_blocks, instance, block, panel_groups_.start(group), panel_groups_.start(group + 1), fetches};
}

// The share of the next block's rows that is fetched while these panels are multiplied.
Gemm::RowRange Gemm::next_rows(const Task& task, Index panel, Index end) const {
  const Index rows = task.blocks.size(task.block + 1);
  const Index before = interleaves_instances() ? task.instance * packed_.panels() : 0;
  const Index all = packed_.panels() * interleaved_instances();
  const Index first = rows * (before + panel) / all;
  return {task.blocks.start(task.block + 1) + first, rows * (before + end) / all - first};
}

// Of a window, only its last segment is new.
Upcoming Gemm::next_inputs(const Task& task, const float* a, Index panel, Index end) const {
  if (!task.fetches_next_block || problem_.row_walk.empty() || problem_.segments.back() == kZeroSegment) return {};
  const Index stride = problem_.row_walk.back().stride;
  if (stride <= 0 || stride > 2 * problem_.segment_depth * interleaved_instances()) return {};
  const RowRange rows = next_rows(task, panel, end);
  if (!interleaves_instances()) a += problem_.instances[task.instance].a;
  return {a + offset_at(problem_.row_walk, rows.first) + problem_.segments.back(), rows.count * stride * kFloatBytes};
}

// A large output comes from memory, which delivers whole rows faster than the lines of one tile after another. Only a
// product of some depth has the time to ask for them.
bool Gemm::queue_next_outputs(const Task& task, const Operands& operands, FetchQueue& queue) const {
  constexpr Index kShallowest = 24;
  const Index width = problem_.columns * interleaved_instances();
  if (!task.fetches_next_block || problem_.rows * width * kFloatBytes < 4 * cache_bytes() ||
      operands.c.pitch > 2 * width || packed_.depth() < kShallowest)
    return false;
  const RowRange rows = next_rows(task, task.first_panel, task.end_panel);
  const Index start = interleaves_instances() ? 0 : problem_.instances[task.instance].c;
  queue.add_pixels(operands.c.from(0, start), rows.first, rows.count, width);
  queue.add_pixels(operands.epilogue.residual, rows.first, rows.count, width);
  queue.share_between((task.end_panel - task.first_panel) * std::ssize(depth_blocks_));
  return true;
}

// Weights lie in the order they are read. The tasks that share a panel each fetch their share of the next one.
// After the last come the first again for the next block, or else the next layer's, which were packed right behind.
Upcoming Gemm::next_weights(const Task& task, const float* weights, Index panel, const PanelProduct& product) const {
  const Index floats = product.depth * std::ssize(product.segments) * packed_.width(panel);
  Index ahead = floats;
  Index share = floats;
  if (panels_outermost_ && task.blocks.count() > 1) {
    const Range rows = task.blocks.all();
    ahead =
        packed_.depth() * packed_.width(panel) + floats * (task.blocks.start(task.block) - rows.first) / rows.size();
    share = floats * product.rows / rows.size();
  }
  Index next = product.panel - weights + ahead;
  if (next >= packed_.size() && task.fetches_next_block) next -= packed_.size();
  return {weights + next, share * product.series.count * kFloatBytes};
}

void Gemm::run_task(const Task& task, const Operands& operands, float* scratch) const {
  const GemmProblem::Instance& instance = problem_.instances[task.instance];
  const Index first_row = task.blocks.start(task.block);
  PanelProduct product;
  product.rows = task.blocks.size(task.block);
  std::array<Index, kMostBlockRows + kMaxLanes> row_offsets;
  ConstRows rows{operands.a + instance.a, 0};
  if (problem_.rows_per_scale != 0) {
    rows = prepared_rows(operands, task, scratch);
  } else if (problem_.row_walk.size() == 1) {
    rows = ConstRows{rows.data, problem_.row_walk[0].stride}.from(first_row);
  } else {
    offsets_from(problem_.row_walk, first_row, std::span(row_offsets).first(product.rows));
    product.row_offsets = row_offsets.data();
  }
  FetchQueue outputs;
  if (queue_next_outputs(task, operands, outputs)) product.later = &outputs;
  product.writes_cold_memory = product.later == nullptr;

  const Epilogue& epilogue = operands.epilogue;
  const float* const weights = operands.packed_b + instance.b;
  const Index end = task.end_panel;
  for (Index panel = task.first_panel; panel < end; panel += product.series.count) {
    // A series ends before an activation's own pass would no longer find it in the first-level cache.
    constexpr Index kMostSeriesFloats = 4096;
    const Index most = epilogue.activation.is_cheap() ? end : kMostSeriesFloats / (product.rows * packed_.width(panel));
    const Index panels = depth_blocks_.size() == 1 ? std::min(packed_.alike(panel, end), std::max<Index>(most, 1)) : 1;
    product.series = {.count = panels, .panel_step = packed_.depth() * packed_.width(panel)};
    const Index column = instance.column + packed_.first_column(panel);
    product.columns = packed_.columns(panel);
    product.c = operands.c.from(first_row, instance.c + packed_.first_column(panel));
    product.epilogue.bias = epilogue.from(first_row, column).bias;
    for (const DepthBlock& depth : depth_blocks_) {
      const Index first_step = static_cast<Index>(depth.first_segment) * problem_.segment_depth + depth.start;
      product.panel = weights + packed_.offset(panel) + first_step * packed_.width(panel);
      product.a = rows.from(0, depth.start);
      product.segments = std::span(problem_.segments).subspan(depth.first_segment, depth.segment_count);
      product.depth = depth.depth;
      product.accumulate = &depth != &depth_blocks_.front();
      const bool is_last = &depth == &depth_blocks_.back();
      product.epilogue.residual = is_last ? epilogue.residual.from(first_row, column) : ConstRows();
      product.epilogue.activation = is_last ? epilogue.activation : Unary();
      product.upcoming = weights_stay_cached_ && !panels_outermost_
                             ? next_inputs(task, operands.a, panel, panel + panels)
                             : next_weights(task, weights, panel, product);
      multiply_panel(product);
    }
  }
}

}  // namespace tindra::kernels

#include "kernels/product/byte_gemm.hpp"

#include <array>

#include "kernels/simd/byte_grids.hpp"

namespace tindra::kernels {
namespace {

constexpr Index kMostByteBlockRows = 384;

// The sums of so many rows and columns wait for their epilogue in the first-level cache. Both are whole tiles.
constexpr Index kRowsOfSums = 48;
constexpr Index kColumnsOfSums = kMaxBytePanelWidth;

constexpr Index kWeightsThatStayNear = Index{16} << 10U;  // Bytes, which are not worth fetching ahead.

}  // namespace

ByteGemm::ByteGemm(ByteGemmProblem problem, const Threads& threads)
    : problem_(std::move(problem)),
      segment_depth_(problem_.weights.depth() * problem_.weights.segments() / std::ssize(problem_.segments)),
      panels_at_once_(kColumnsOfSums / problem_.weights.tile().columns) {
  split_into_tasks(threads);
}

void ByteGemm::split_into_tasks(const Threads& threads) {
  const ByteShape& weights = problem_.weights;
  const TileShape& tile = weights.tile();
  const Index rows = problem_.rows;
  const Index instances = std::max<Index>(std::ssize(problem_.instances), 1);
  const Index row_bytes = std::max<Index>(weights.column_bytes(), 1);
  const Index weight_bytes = weights.bytes() / std::max<Index>(weights.matrices(), 1);
  // A few rows are bound by streaming the weights, and a shallow product by its epilogue.
  constexpr Index kDepthOfEpilogue = 32;
  const double cycles = static_cast<double>(std::max(rows, 2 * tile.rows) * instances) *
                        static_cast<double>(weights.columns() * (row_bytes + kDepthOfEpilogue)) /
                        static_cast<double>(6 * tile.lanes);
  const Index wanted = ceil_div(worthwhile_tasks(cycles, threads), instances);

  // Threads that split the rows must each fetch all the weights, and those that split the columns all the rows.
  panels_outermost_ = weights.panels_in_matrix() > 1 && rows * segment_depth_ < weight_bytes;
  const Index most_rows =
      std::clamp(cache_bytes() / 3 / std::max<Index>(segment_depth_, 1), kRowsOfSums, kMostByteBlockRows - tile.rows);
  Index blocks = ceil_div(rows, most_rows);
  const bool weights_stay_cached = weight_bytes <= cache_bytes() / 2;
  if (!panels_outermost_)
    blocks = round_up(weights_stay_cached ? std::max(blocks, std::min(wanted, rows / kRowsOfSums)) : blocks, 2);
  const Index groups = panels_outermost_ ? wanted : ceil_div(wanted, std::max<Index>(blocks, 1));
  panel_groups_ = Pieces(weights.panels_in_matrix(), groups,
                         weights.panels_in_matrix() >= 8 * panels_at_once_ ? panels_at_once_ : 1);
  // Splitting the rows further costs nothing when consecutive tasks share a panel.
  if (panels_outermost_ || panel_groups_.count() == 1)
    blocks = std::max(blocks, std::min(wanted / panel_groups_.count(), rows / (4 * tile.rows)));
  row_blocks_ = Pieces(rows, blocks, tile.rows)
                    .split_for(threads, instances * panel_groups_.count(), worthwhile_tasks(cycles),
                               static_cast<double>(2 * tile.rows));
}

Demand ByteGemm::demand() const {
  const ByteShape& weights = problem_.weights;
  const Index most_extra_steps =
      sums_in_16_bits(weights.dot()) ? 2 * weights.steps() * kColumnsOfSums / weights.tile().lanes : 0;
  return {.tasks = tasks(row_blocks_),
          .thread_floats = kRowsOfSums * kColumnsOfSums + most_extra_steps * kFloatsPerPointer,
          .flops = 2.0 * static_cast<double>(std::ssize(problem_.instances) * problem_.rows) *
                   static_cast<double>(weights.segments() * weights.depth() * weights.columns())};
}

void ByteGemm::run(const Workspace& workspace, const Operands& operands) const {
  if (problem_.rows == 0 || problem_.weights.columns() == 0) return;
  const Pieces blocks = workspace.part_of(row_blocks_, 1, panel_groups_.count() < workspace.threads.count());
  workspace.threads.run(tasks(blocks), [&](Index task, int thread) {
    run_task(task_at(blocks, task), operands, workspace.scratch(thread));
  });
}

ByteGemm::Task ByteGemm::task_at(const Pieces& row_blocks, Index index) const {
  const Index blocks = row_blocks.count();
  const Index groups = panel_groups_.count();
  const auto instances = std::ssize(problem_.instances);
  // Groups share their rows, so taking them in turn leaves each thread with the same pixels as in the steps around.
  const bool interleaves = problem_.instances_share_rows && !panels_outermost_;
  const ByteGemmProblem::Instance& instance =
      problem_.instances[interleaves ? index % instances : index / (blocks * groups)];
  const Index within = interleaves ? index / instances : index % (blocks * groups);
  const Index group = panels_outermost_ ? within / blocks : within % groups;
  const Index first = instance.matrix * problem_.weights.panels_in_matrix();
  return {&instance, row_blocks[panels_outermost_ ? within % blocks : within / groups],
          first + panel_groups_.start(group), first + panel_groups_.start(group + 1)};
}

// Where in a row each extra step of these vectors of columns reads.
void ByteGemm::locate_extra_steps(const std::int32_t* index, Index first_vector, Index vectors, Index* offsets) const {
  const std::int32_t* const steps = index + problem_.weights.vectors() + 1;
  const Index steps_in_segment = problem_.weights.steps() / std::ssize(problem_.segments);
  for (Index vector = first_vector; vector < first_vector + vectors; ++vector) {
    Index segment = 0;
    for (const std::int32_t step : std::span(steps + index[vector], steps + index[vector + 1])) {
      while (step >= (segment + 1) * steps_in_segment) ++segment;
      *offsets++ = problem_.segments[segment] + (step - segment * steps_in_segment) * kWordBytes;
    }
  }
}

// The rows that share some panels each fetch their share of the next ones. This is the share of one row.
float ByteGemm::bytes_to_fetch(Index padded_column, Index width, Index rows) const {
  const ByteShape& shape = problem_.weights;
  if (shape.bytes() <= kWeightsThatStayNear) return 0;
  const Index bytes = std::min(width, shape.padded_columns() - padded_column - width) * shape.column_bytes();
  return static_cast<float>(bytes) / static_cast<float>(panels_outermost_ ? problem_.rows : rows);
}

void ByteGemm::run_task(const Task& task, const Operands& operands, float* scratch) const {
  const ByteShape& shape = problem_.weights;
  const Index lanes = shape.tile().lanes;
  const Index panel_width = shape.tile().columns;
  const Index column_bytes = shape.column_bytes();
  const Index first_row = task.rows.first;
  const Index rows = task.rows.size();
  std::array<Index, kMostByteBlockRows> offset_memory;
  const std::span<Index> offsets = std::span(offset_memory).first(rows);
  offsets_from(problem_.row_walk, first_row, offsets);
  BytePanelProduct product{
      shape.dot(), {operands.a + task.instance->a, offsets, problem_.segments, segment_depth_, operands.zero_point}};
  std::array<std::int32_t, kMostByteBlockRows> row_sums;
  if (operands.packed.zero_points != nullptr) sum_byte_rows(product.a, row_sums.data());

  const Rows sums{scratch, kColumnsOfSums};
  auto* const extra_offsets = reinterpret_cast<Index*>(sums.row(kRowsOfSums));
  const std::int32_t* const extra_index = operands.packed.extra_index;
  SumsEpilogue epilogue = operands.epilogue;
  Index column = shape.first_column(task.first_panel);
  Index padded_column = shape.first_padded_column(task.first_panel);
  for (Index first = task.first_panel; first < task.end_panel; first += panels_at_once_) {
    const Index end = std::min(first + panels_at_once_, task.end_panel);
    const Index columns = std::min((end - first) * panel_width, shape.columns() - column);
    const Index width = round_up(columns, lanes);
    if (extra_index != nullptr) locate_extra_steps(extra_index, padded_column / lanes, width / lanes, extra_offsets);
    const std::int8_t* const weights = operands.packed.weights + padded_column * column_bytes;
    const float fetched = bytes_to_fetch(padded_column, width, rows);
    const std::int8_t* upcoming = weights + width * column_bytes +
                                  (panels_outermost_ ? static_cast<Index>(fetched * static_cast<float>(first_row)) : 0);
    for (Index row = 0; row < rows; row += kRowsOfSums) {
      const Index count = std::min(kRowsOfSums, rows - row);
      const auto share = static_cast<Index>(fetched * static_cast<float>(count) / static_cast<float>(end - first));
      product.a.offsets = offsets.subspan(row, count);
      for (Index panel = first, at = 0; panel < end; ++panel, at += panel_width, upcoming += share) {
        product.panel = weights + at * column_bytes;
        product.width = std::min(panel_width, width - at);
        product.column_sums = operands.packed.column_sums + padded_column + at;
        product.sums = sums.from(0, at);
        product.upcoming = {upcoming, share};
        if (extra_index != nullptr) {
          product.extra_starts = extra_index + (padded_column + at) / lanes;
          product.extra_offsets = extra_offsets + (*product.extra_starts - extra_index[padded_column / lanes]);
          product.extra_weights = operands.packed.extra_weights + *product.extra_starts * shape.vector_bytes();
        }
        multiply_byte_panel(product);
      }
      if (operands.packed.zero_points != nullptr) {
        subtract_zero_points(std::span(row_sums).subspan(row, count), operands.packed.zero_points + padded_column, sums,
                             columns);
      }
      epilogue.move_to(operands.epilogue, task.instance->row + first_row + row, task.instance->column + column);
      finish_sums(epilogue, sums, false, count, columns);
    }
    column += columns;
    padded_column += width;
  }
}

}  // namespace tindra::kernels

#include "kernels/product/plain_gemm.hpp"

#include <cstring>

#include "base/cancellation.hpp"

namespace tindra::kernels {

// A block of B is packed into the second-level cache, and the rows of A pass it where they lie.
PlainGemm::PlainGemm(Problem problem)
    : problem_(std::move(problem)),
      kernel_(plain_tile_kernel(problem_.type)),
      bytes_(static_cast<Index>(size_of(problem_.type))) {
  constexpr Index kBlockRows = 256;  // Enough to pay for packing.
  // One tile of rows reads each element of B once, which is quickest along B's rows and in the first-level cache.
  const bool streams = problem_.rows <= kernel_.rows && problem_.b.steps.step == 1;
  block_depth_ = std::min<Index>(streams ? 16 : 256, problem_.depth);
  rows_ = Pieces(problem_.rows, ceil_div(problem_.rows, kBlockRows), kernel_.rows);
  columns_ = Pieces(problem_.columns, ceil_div(problem_.columns, streams ? 128 : 64), kernel_.columns);
  const double steps = static_cast<double>(problem_.count * (problem_.rows + 2 * kernel_.rows)) *
                       static_cast<double>(ceil_div(problem_.columns, kernel_.columns) * problem_.depth);
  tasks_ = Pieces(problem_.count * rows_.count() * columns_.count(), worthwhile_tasks(steps));
}

Demand PlainGemm::demand() const {
  return {.tasks = tasks_.count(),
          .thread_floats = block_depth_ * round_up(columns_.largest(), kernel_.columns) * bytes_ / Index{sizeof(float)},
          .flops = 2 * static_cast<double>(problem_.count * problem_.rows * problem_.columns) *
                   static_cast<double>(problem_.depth)};
}

void PlainGemm::run(const Workspace& workspace, const void* a, const void* b, void* c) const {
  const Pieces tasks = tasks_.merged_for(workspace.threads);
  workspace.threads.run(tasks.count(), [&](Index task, int thread) {
    for (Index block = tasks.start(task); block < tasks.start(task + 1); ++block) {
      const Index across = block % columns_.count();
      const Index down = block / columns_.count() % rows_.count();
      const Index matrix = block / columns_.count() / rows_.count();
      const Index row = rows_.start(down);
      const Index column = columns_.start(across);
      const Index in_a = offset_at(problem_.a.starts, matrix) + row * problem_.a.steps.pitch;
      const Index in_b = offset_at(problem_.b.starts, matrix) + column * problem_.b.steps.step;
      const Index in_c = (matrix * problem_.rows + row) * problem_.columns + column;
      multiply_block(rows_.size(down), columns_.size(across), static_cast<const std::byte*>(a) + in_a * bytes_,
                     static_cast<const std::byte*>(b) + in_b * bytes_, static_cast<std::byte*>(c) + in_c * bytes_,
                     reinterpret_cast<std::byte*>(workspace.scratch(thread)));
      heed_stop(rows_.size(down) * problem_.depth);
    }
  });
}

void PlainGemm::multiply_block(Index rows, Index columns, const std::byte* a, const std::byte* b, std::byte* c,
                               std::byte* panels) const {
  const Rectangle in_a = problem_.a.steps;
  const Rectangle in_b = problem_.b.steps;
  const Index width = kernel_.columns;
  for (Index first = 0; first < problem_.depth; first += block_depth_) {
    const Index depth = std::min(block_depth_, problem_.depth - first);
    for (Index column = 0; column < columns; column += width) {
      std::byte* const panel = panels + column * depth * bytes_;
      if (columns - column < width) std::memset(panel, 0, depth * width * bytes_);
      const std::byte* const from = b + (first * in_b.pitch + column * in_b.step) * bytes_;
      const Index count = std::min(width, columns - column);
      // Along whichever way B lies.
      in_b.pitch == 1 ? copy_rectangle(from, {in_b.step, 1}, panel, {1, width}, count, depth, bytes_)
                      : copy_rectangle(from, in_b, panel, {width, 1}, depth, count, bytes_);
    }
    for (Index row = 0; row < rows; row += kernel_.rows) {
      for (Index column = 0; column < columns; column += width) {
        kernel_.multiply({.rows = std::min(kernel_.rows, rows - row),
                          .columns = std::min(width, columns - column),
                          .depth = depth,
                          .a = a + (row * in_a.pitch + first * in_a.step) * bytes_,
                          .a_row_step = in_a.pitch,
                          .a_depth_step = in_a.step,
                          .panel = panels + column * depth * bytes_,
                          .c = c + (row * problem_.columns + column) * bytes_,
                          .c_pitch = problem_.columns,
                          .adds = first > 0});
      }
    }
  }
}

}  // namespace tindra::kernels

#include "backends/copy_step.hpp"

namespace tindra {

Range CopyStep::Copy::lines_in(Range tile) const {
  const kernels::WalkReach& written = kernel.destination_reach();
  return {written.lines_before(tile.first - offset), written.lines_before(tile.end - offset)};
}

void CopyStep::add(kernels::StridedCopy copy, Index offset, double bytes) {
  const Index first_piece = tasks_.all().end;
  const Index pieces = first_piece + copy.tasks();
  lines_ = std::max(lines_, offset + copy.destination_reach()({copy.lines() - 1, copy.lines()}).first + 1);
  copies_.push_back({std::move(copy), offset, first_piece});
  bytes_ += bytes;
  // Many small copies share a task.
  tasks_ = kernels::Pieces(pieces, std::max(kernels::worthwhile_tasks(bytes_ / 8), pieces - std::ssize(copies_) + 1));
}

Tiles CopyStep::tiles() const {
  Tiles tiles{lines_};
  for (std::size_t operand = 0; operand < 2 * copies_.size(); ++operand) {
    const bool is_written = operand % 2 == 1;
    const auto reach = [copy = &copies_[operand / 2], is_written](Range tile) {
      const Range lines = copy->lines_in(tile);
      if (lines.empty()) return Range();
      return (is_written ? copy->kernel.destination_reach() : copy->kernel.source_reach())(lines);
    };
    tiles.accesses.push_back({operand, reach, is_written});
  }
  return tiles;
}

void CopyStep::run(const StepCall& call) const {
  if (!call.workspace().is_whole()) {
    const kernels::Pieces parts = call.workspace().part_of({lines_, 1});
    return call.threads().run(parts.count(), [&](Index part, int) {
      for (std::size_t i = 0; i < copies_.size(); ++i)
        copies_[i].kernel.run_lines(copies_[i].lines_in(parts[part]), call.at<void>(2 * i), call.at<void>(2 * i + 1));
    });
  }
  const kernels::Pieces tasks = tasks_.merged_for(call.threads());
  call.threads().run(tasks.count(), [&](Index task, int) {
    for (Index piece = tasks.start(task); piece < tasks.start(task + 1); ++piece) {
      const auto after = std::ranges::upper_bound(copies_, piece, {}, &Copy::first_piece);
      const auto i = static_cast<std::size_t>(after - copies_.begin()) - 1;
      copies_[i].kernel.run_task(piece - copies_[i].first_piece, call.at<void>(2 * i), call.at<void>(2 * i + 1));
    }
  });
}

}  // namespace tindra

#include "kernels/rows/loop_nest.hpp"

#include <algorithm>
#include <cstdlib>

namespace tindra::kernels {
namespace {

struct JointLoop {
  Index size;
  std::vector<Index> strides;
};

// Peels loops off the inner end of every walk, each as long as the shortest that any walk has there.
std::optional<std::vector<JointLoop>> refine_walks(std::span<const std::vector<Run>> walks) {
  std::vector<std::vector<Run>> remaining(walks.begin(), walks.end());
  for (std::vector<Run>& walk : remaining) std::erase_if(walk, [](const Run& run) { return run.size == 1; });
  std::vector<JointLoop> loops;
  while (!remaining[0].empty()) {
    JointLoop& loop = loops.emplace_back(JointLoop{remaining[0].back().size, {}});
    for (const std::vector<Run>& walk : remaining) {
      TINDRA_ASSERT(!walk.empty() && walk.back().size > 0);
      loop.size = std::min(loop.size, walk.back().size);
    }
    for (std::vector<Run>& walk : remaining) {
      Run& run = walk.back();
      if (run.size % loop.size != 0) return std::nullopt;
      loop.strides.push_back(run.stride);
      run = {run.size / loop.size, run.stride * loop.size};
      if (run.size == 1) walk.pop_back();
    }
  }
  return loops;
}

}  // namespace

std::optional<LoopNest> LoopNest::join(std::span<const std::vector<Run>> walks) {
  std::optional<std::vector<JointLoop>> loops = refine_walks(walks);
  if (!loops) return std::nullopt;
  std::ranges::stable_sort(*loops, {}, [](const JointLoop& loop) { return std::abs(loop.strides[0]); });

  std::vector<JointLoop> merged;  // Innermost first.
  for (JointLoop& loop : *loops) {
    const auto continues = [&](Index outer, Index inner) { return outer == inner * merged.back().size; };
    if (!merged.empty() && std::ranges::equal(loop.strides, merged.back().strides, continues)) {
      merged.back().size *= loop.size;
    } else {
      merged.push_back(std::move(loop));
    }
  }
  while (merged.size() < 2) merged.push_back({1, std::vector<Index>(walks.size(), merged.empty() ? 1 : 0)});

  LoopNest nest{{}, std::vector<std::vector<Index>>(walks.size())};
  for (auto loop = merged.rbegin(); loop != merged.rend(); ++loop) {
    nest.sizes.push_back(loop->size);
    for (std::size_t i = 0; i < walks.size(); ++i) nest.strides[i].push_back(loop->strides[i]);
  }
  return nest;
}

Index LoopNest::elements() const {
  Index count = 1;
  for (const Index size : sizes) count *= size;
  return count;
}

void LoopNest::move_loop(std::size_t from, std::size_t to) {
  const auto move_in = [&](std::vector<Index>& list) {
    const Index moved = list[from];
    list.erase(list.begin() + static_cast<std::ptrdiff_t>(from));
    list.insert(list.begin() + static_cast<std::ptrdiff_t>(to), moved);
  };
  move_in(sizes);
  std::ranges::for_each(strides, move_in);
}

std::vector<Run> LoopNest::outer_walk(std::size_t operand) const {
  std::vector<Run> walk;
  for (std::size_t loop = 0; loop + 2 < depth(); ++loop) walk.push_back({sizes[loop], strides[operand][loop]});
  return walk;
}

BlockSchedule::BlockSchedule(const LoopNest& nest, Index most_rows, Index most_columns, double cycles)
    : rows_(nest.sizes[nest.depth() - 2]),
      columns_(nest.sizes.back()),
      most_rows_(most_rows),
      most_columns_(most_columns) {
  const Index outer = nest.elements() / (rows_ * columns_);
  tasks_ = Pieces(outer * ceil_div(rows_, most_rows) * ceil_div(columns_, most_columns), worthwhile_tasks(cycles));
  choose_lines(nest);
}

void BlockSchedule::choose_lines(const LoopNest& nest) {
  // From the loops that start at `first`. Returns whether all large operands have the same outermost one.
  const auto choose_from = [&](std::size_t first) {
    constexpr Index kMostRepeats = 64;
    std::optional<std::size_t> chosen;
    bool agree = true;
    for (const std::vector<Index>& strides : nest.strides) {
      Index repeats = 1;
      std::size_t outermost = nest.depth() - 1;
      for (std::size_t loop = nest.depth(); loop-- > first;) {
        if (strides[loop] == 0) repeats *= nest.sizes[loop];
        if (nest.sizes[loop] > 1 && std::abs(strides[loop]) > std::abs(strides[outermost])) outermost = loop;
      }
      if (repeats > kMostRepeats) continue;
      agree = agree && chosen.value_or(outermost) == outermost;
      if (!chosen || nest.sizes[outermost] > nest.sizes[*chosen]) chosen = outermost;
    }
    line_loop_ = chosen.value_or(first);
    return agree;
  };
  if (choose_from(0) && line_loop_ == 0 && nest.depth() > 2) {
    choose_from(1);
    const auto goes_back = [&](const std::vector<Index>& strides) { return strides[line_loop_] < 0; };
    if (std::ranges::any_of(nest.strides, goes_back)) line_loop_ = 0;
    if (line_loop_ != 0) slabs_ = nest.sizes[0];
  }
  turns_ = nest.sizes[line_loop_];
  outer_ = nest.elements() / (rows_ * columns_ * slabs_);
  const std::size_t row_loop = nest.depth() - 2;
  along_ = line_loop_ < row_loop ? Along::kOuter : line_loop_ == row_loop ? Along::kRows : Along::kColumns;
  for (std::size_t loop = line_loop_ + 1; loop < row_loop; ++loop) inside_turn_ *= nest.sizes[loop];
}

WalkReach BlockSchedule::reach(const LoopNest& nest, std::size_t operand) const {
  const std::vector<Index>& strides = nest.strides[operand];
  Range around{0, 1};
  for (std::size_t loop = slabs_ > 1 ? 1 : 0; loop < nest.depth(); ++loop) {
    if (loop != line_loop_) (strides[loop] < 0 ? around.first : around.end) += (nest.sizes[loop] - 1) * strides[loop];
  }
  return {{{slabs_, strides[0]}, {turns_, strides[line_loop_]}}, around};
}

void BlockSchedule::visit_blocks(Range blocks, Visit visit) const {
  const Index first = blocks.first;
  const Index across = ceil_div(columns_, most_columns_);
  const Index down = ceil_div(rows_, most_rows_);
  Block block{first / across / down, first / across % down * most_rows_, first % across * most_columns_};
  for (Index left = blocks.size(); left > 0; --left) {
    block.rows = std::min(most_rows_, rows_ - block.row);
    block.columns = std::min(most_columns_, columns_ - block.column);
    visit(block);
    block.column += most_columns_;
    if (block.column < columns_) continue;
    block.column = 0;
    block.row += most_rows_;
    if (block.row < rows_) continue;
    block.row = 0;
    ++block.outer;
  }
}

void BlockSchedule::for_each_block(Range lines, Visit visit) const {
  for (Index slab = lines.first / turns_; !lines.empty() && slab * turns_ < lines.end; ++slab) {
    const Range turns = Range{lines.first - slab * turns_, lines.end - slab * turns_}.within(turns_);
    const Range rows = along_ == Along::kRows ? turns : Range{0, rows_};
    const Range columns = along_ == Along::kColumns ? turns : Range{0, columns_};
    const Range outers = along_ == Along::kOuter ? turns.times(inside_turn_) : Range{0, outer_};
    const Index period = along_ == Along::kOuter ? turns_ * inside_turn_ : outer_;
    for (Index start = slab * outer_; start < (slab + 1) * outer_; start += period) {
      for (Index outer = start + outers.first; outer < start + outers.end; ++outer) {
        for (Index row = rows.first; row < rows.end; row += most_rows_) {
          for (Index column = columns.first; column < columns.end; column += most_columns_)
            visit({outer, row, column, std::min(most_rows_, rows.end - row),
                   std::min(most_columns_, columns.end - column)});
        }
      }
    }
  }
}

void BlockSchedule::run(const Workspace& workspace, FunctionRef<void(FunctionRef<void(Visit)>, int)> task) const {
  const bool is_whole = workspace.is_whole();
  const Pieces parts = is_whole ? tasks_.merged_for(workspace.threads) : workspace.part_of(Pieces(lines(), 1));
  workspace.threads.run(parts.count(), [&](Index i, int thread) {
    task([&](Visit visit) { is_whole ? visit_blocks(parts[i], visit) : for_each_block(parts[i], visit); }, thread);
  });
}

}  // namespace tindra::kernels

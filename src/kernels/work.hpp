#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <limits>
#include <span>

#include "base/checked.hpp"
#include "base/thread_pool.hpp"
#include "kernels/isa.hpp"

// A kernel is an object made once for one set of shapes. It states its Demand, and then runs any number of times, on
// any number of threads at once, without allocating. Its results never depend on the number of threads.
//
// Many kernels can also run by tile. They count their work in lines, such as pixels or rows of pixels, and do only
// those that the Workspace names. Their operands are still addressed as a whole, and the results have the same bits.

namespace tindra::kernels {

inline constexpr Index kFloatsPerPointer = 2;  // For scratch memory that holds pointers.

struct Demand {
  Index tasks = 1;
  Index shared_floats = 0;  // Scratch memory for all threads together,
  Index thread_floats = 0;  // and for each one.
  double flops = 0;

  Index scratch_bytes(Index threads) const { return (shared_floats + threads * thread_floats) * Index{sizeof(float)}; }
};

struct Range {
  Index first = 0;
  Index end = 0;

  Index size() const { return end - first; }
  bool empty() const { return end <= first; }
  Range times(Index factor) const { return {first * factor, end * factor}; }
  Range within(Index total) const { return {std::clamp<Index>(first, 0, total), std::clamp<Index>(end, 0, total)}; }
  bool operator==(const Range&) const = default;
};

inline constexpr Range kAllLines{0, std::numeric_limits<Index>::max()};

// The most tasks that are worth making of work that takes one core about this many cycles. Handing one over costs a few
// hundred cycles.
inline Index worthwhile_tasks(double cycles) {
  constexpr double kSmallestTask = 6000;
  constexpr double kCountable = 1 << 20;
  return static_cast<Index>(std::clamp(cycles / kSmallestTask, 1.0, kCountable));
}

// How many of at `most` tasks to make for these threads: enough to keep all busy to the end, and as many for each.
inline Index tasks_for(const Threads& threads, Index most) {
  constexpr Index kTasksForEach = 8;
  constexpr Index kTasksForFew = 64;  // Small tasks also let a run stop soon.
  const Index count = threads.count();
  const Index tasks = std::min(most, std::max(kTasksForEach * count, kTasksForFew));
  return tasks > count ? tasks - tasks % count : tasks;
}

inline Index worthwhile_tasks(double cycles, const Threads& threads) {
  return tasks_for(threads, worthwhile_tasks(cycles));
}

// For parts whose results are added up, so that the bits depend on their number. It follows from the work alone, and
// grows more slowly, since the adding is shared less well.
inline Index worthwhile_parts(double cycles) {
  const Index tasks = worthwhile_tasks(cycles);
  return std::min(tasks, static_cast<Index>(8 * std::sqrt(static_cast<double>(tasks))));
}

// `total` items in `count` consecutive pieces of nearly equal size, each a multiple of `unit` but for the last.
class Pieces {
 public:
  Pieces() = default;
  Pieces(Index total, Index count, Index unit = 1) : Pieces(Range{0, total}, count, unit) {}
  Pieces(Range items, Index count, Index unit = 1)
      : first_(items.first),
        total_(items.size()),
        unit_(unit),
        units_(ceil_div(total_, unit)),
        count_(std::clamp<Index>(count, 1, std::max<Index>(units_, 1))) {}

  Index count() const { return count_; }
  Index start(Index piece) const { return first_ + std::min(units_ * piece / count_ * unit_, total_); }
  Index size(Index piece) const { return start(piece + 1) - start(piece); }
  Range operator[](Index piece) const { return {start(piece), start(piece + 1)}; }
  Index largest() const { return std::min(ceil_div(units_, count_) * unit_, total_); }
  Index unit() const { return unit_; }
  Range all() const { return {first_, first_ + total_}; }

  // The same items in no more pieces than these threads have use for.
  Pieces merged_for(const Threads& threads) const { return {all(), tasks_for(threads, count_), unit_}; }

  // The same items in more pieces, if these threads would then finish sooner. Each piece makes `tasks_each` tasks,
  // there may be `most_tasks`, and starting one takes as long as `start_items` of its items.
  Pieces split_for(const Threads& threads, Index tasks_each, Index most_tasks, double start_items) const;

 private:
  Index first_ = 0;
  Index total_ = 0;
  Index unit_ = 1;
  Index units_ = 0;
  Index count_ = 1;
};

struct Workspace {
  Threads threads;
  float* shared = nullptr;
  float* per_thread = nullptr;
  Index thread_pitch = 0;
  Range tile = kAllLines;

  float* scratch(int thread) const { return per_thread + thread * thread_pitch; }
  bool is_whole() const { return tile == kAllLines; }

  // The tile's part of `whole`, in pieces that are no larger, and enough for all threads if `fills_threads`.
  Pieces part_of(const Pieces& whole, Index items_per_line = 1, bool fills_threads = true) const {
    if (is_whole()) return whole;
    const Range items = tile.times(items_per_line).within(whole.all().end);
    const Index for_threads = fills_threads && threads.count() > 1 ? 4 * Index{threads.count()} : 1;
    return {items, std::max(ceil_div(items.size(), std::max<Index>(whole.largest(), 1)), for_threads), whole.unit()};
  }

  // The same for pieces that are as small as is worthwhile, and may be merged.
  Pieces tasks_of(const Pieces& finest, Index items_per_line = 1) const {
    return part_of(finest.merged_for(threads), items_per_line);
  }
};

// One loop of a walk through memory.
struct Run {
  Index size;
  Index stride;
  bool operator==(const Run&) const = default;
};

// Where step `index` of the nested loops, outermost first, arrives.
inline Index offset_at(std::span<const Run> walk, Index index) {
  Index offset = 0;
  for (std::size_t level = walk.size(); level-- > 0 && index != 0;) {
    offset += index % walk[level].size * walk[level].stride;
    index /= walk[level].size;
  }
  return offset;
}

// The same for consecutive steps from `first`, dividing only where the innermost loop starts over.
inline void offsets_from(std::span<const Run> walk, Index first, std::span<Index> offsets) {
  const Run inner = walk.empty() ? Run{1, 0} : walk.back();
  for (Index done = 0; done < std::ssize(offsets);) {
    const Index start = offset_at(walk, first + done);
    const Index count = std::min(inner.size - (first + done) % inner.size, std::ssize(offsets) - done);
    for (Index i = 0; i < count; ++i) offsets[done + i] = start + i * inner.stride;
    done += count;
  }
}

}  // namespace tindra::kernels

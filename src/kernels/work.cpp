#include "kernels/work.hpp"

namespace tindra::kernels {

Pieces Pieces::split_for(const Threads& threads, Index tasks_each, Index most_tasks, double start_items) const {
  if (threads.count() == 1 || tasks_each == 0) return *this;
  // The threads take the tasks in rounds.
  const auto time_of = [&](const Pieces& pieces) {
    const auto rounds = static_cast<double>(ceil_div(pieces.count() * tasks_each, Index{threads.count()}));
    const double usual = static_cast<double>(total_) / static_cast<double>(pieces.count());
    return rounds * start_items + (rounds - 1) * usual + static_cast<double>(pieces.largest());
  };
  constexpr Index kMostRounds = 4;
  constexpr double kClearlySooner = 0.93;
  const Index most = std::min(std::min(most_tasks, kMostRounds * threads.count()) / tasks_each, units_);
  Pieces best = *this;
  for (Index count = count_ + 1; count <= most; ++count) {
    const Pieces finer(all(), count, unit_);
    if (time_of(finer) < kClearlySooner * time_of(best)) best = finer;
  }
  return best;
}

}  // namespace tindra::kernels

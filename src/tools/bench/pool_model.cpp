#include "tools/bench/pool_model.hpp"

#include <algorithm>
#include <numeric>
#include <queue>

#include "base/task_sharing.hpp"

namespace tindra {
namespace {

constexpr double kInvitationSeconds = 3 * kLineTransferSeconds;  // It is written, read and claimed.
constexpr double kReportSeconds = 2 * kLineTransferSeconds;
constexpr double kLookSeconds = kLineTransferSeconds / 2;  // At another's post. Several of these overlap.
constexpr double kTheftSeconds = kLineTransferSeconds;

int depth_of_place(int place) { return place == 0 ? 0 : 1 + depth_of_place(inviter_of(place)); }

// Whose turn is next, by the time at which it is free.
using TurnQueue = std::priority_queue<std::pair<double, int>, std::vector<std::pair<double, int>>, std::greater<>>;

double simulate_branches(const RecordedCall& fork) {
  const auto count = static_cast<int>(fork.branches.size());
  std::uint64_t unfinished = ~std::uint64_t{0} >> (kMostBranches - fork.branches.size());
  std::vector<std::size_t> next_calls(count);
  TurnQueue turns;
  for (int i = 0; i < count; ++i) turns.emplace(depth_of_place(i) * kInvitationSeconds, i);
  double end = 0;
  while (!turns.empty()) {
    const auto [now, i] = turns.top();
    turns.pop();
    if (next_calls[i] == fork.branches[i].size()) {
      unfinished &= ~(std::uint64_t{1} << static_cast<unsigned>(i));
      end = std::max(end, now + depth_of_place(i) * kReportSeconds);
      continue;
    }
    const RecordedCall& call = fork.branches[i][next_calls[i]++];
    const int threads = helpers_of_branch(fork.weights, unfinished, i, {0, fork.threads - 1}).count + 1;
    turns.emplace(now + call.serial_seconds + simulate_job(call.tasks, std::min(threads, call.threads)), i);
  }
  return end;
}

}  // namespace

double simulate_job(std::span<const double> tasks, int threads) {
  if (threads == 1) return std::accumulate(tasks.begin(), tasks.end(), 0.0);
  struct Place {
    double opened;
    std::int64_t front;
    std::int64_t end;
    HelpingWalk walk;
    bool has_found_work = false;
  };
  std::vector<Place> places;
  TurnQueue turns;
  for (int i = 0; i < threads; ++i) {
    places.push_back({(depth_of_place(i) - 1) * kInvitationSeconds, start_of_share(i, threads, std::ssize(tasks)),
                      start_of_share(i + 1, threads, std::ssize(tasks)), HelpingWalk(i, threads)});
    const int invitees = invitees_of(i, threads);
    turns.emplace(depth_of_place(i) * kInvitationSeconds + invitees * kLookSeconds, i);
  }
  double end = 0;
  while (!turns.empty()) {
    const auto [now, i] = turns.top();
    turns.pop();
    Place& own = places[i];
    if (own.front < own.end) {
      turns.emplace(now + tasks[own.front++], i);
    } else if (own.walk.is_over()) {
      end = std::max(end, now + depth_of_place(i) * kReportSeconds);
    } else if (Place& other = places[own.walk.place()]; other.opened <= now && other.front < other.end) {
      own.has_found_work = true;
      turns.emplace(now + kTheftSeconds + tasks[--other.end], i);
    } else {
      own.walk.advance(std::exchange(own.has_found_work, false));
      turns.emplace(now + kLookSeconds, i);
    }
  }
  return end;
}

double simulate_recording(const Recording& recording) {
  double seconds = 0;
  for (const RecordedCall& call : recording) {
    seconds += call.serial_seconds;
    seconds += call.branches.empty() ? simulate_job(call.tasks, call.threads) : simulate_branches(call);
  }
  return seconds;
}

}  // namespace tindra

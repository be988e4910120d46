#pragma once

#include <algorithm>
#include <cstdint>
#include <span>

// The arithmetic by which the pool shares out tasks and workers. The simulation of more cores follows it too.

namespace tindra {

// The threads of a job have the places 0 to `threads` - 1, and the caller has the first. Each starts on its own share.
inline std::int64_t start_of_share(int place, int threads, std::int64_t tasks) { return tasks * place / threads; }

// The places form a tree, down which a job is handed and up which its end is reported.
inline constexpr int kInvitedByEach = 8;
inline int first_invited_by(int place) { return place * kInvitedByEach + 1; }
inline int invitees_of(int place, int threads) {
  return std::clamp(threads - first_invited_by(place), 0, kInvitedByEach);
}
inline int inviter_of(int place) { return (place - 1) / kInvitedByEach; }

// The places at which a thread that has done its share looks for more: those 1, 2, 3, 5, 8, 12... before its own, going
// round. That is all the others among four threads, and ten among 64. Where it finds work, it starts afresh from there.
class HelpingWalk {
 public:
  HelpingWalk(int start, int threads) : start_(start), threads_(threads) {}

  bool is_over() const { return distance_ >= threads_; }
  int place() const { return start_ - distance_ + (start_ < distance_ ? threads_ : 0); }

  void advance(bool found_work) {
    if (found_work) start_ = place();
    distance_ = found_work ? 1 : distance_ + (distance_ + 1) / 2;
  }

 private:
  int start_;
  int threads_;
  int distance_ = 1;
};

// Consecutive workers of the pool.
struct Helpers {
  int first = 0;
  int count = 0;
  bool operator==(const Helpers&) const = default;
};

// The helpers of one of several callers, given how many threads each can use, itself included. They get equal parts
// of the cores, and what one cannot use goes to the others. A caller that wants more than `cores` raises their number.
Helpers helpers_of_caller(std::span<const int> wanted, std::size_t caller, int cores);

inline constexpr std::size_t kMostBranches = 64;

// The helpers of one of the branches that a caller and `all` its helpers run side by side. The first of those threads
// lead a branch each, and the rest are divided by weight. `unfinished` has a bit for each branch.
Helpers helpers_of_branch(std::span<const double> weights, std::uint64_t unfinished, std::size_t branch, Helpers all);

}  // namespace tindra

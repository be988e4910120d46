#pragma once

#include <ucontext.h>

#include <array>
#include <csetjmp>
#include <vector>

#include "stand_ins/stand_in.hpp"
#include "stand_ins/thread_state.hpp"

namespace stand_in {

// Plays 32 threads on stacks of their own. Each runs until it shuffles or ends, and all must do the same.
// _longjmp switches between them, as swapcontext would make a system call every time.
class Warp {
 public:
  static constexpr unsigned kLanes = 32;

  static Warp& get() {
    static Warp* const warp = new Warp;
    return *warp;
  }

  void run(const Entry& entry, ThreadState& state, void* const* addresses, unsigned block, unsigned first_thread) {
    entry_ = &entry;
    addresses_ = addresses;
    state.shuffle = shuffle;
    state.block.x = block;
    for (bool is_last_round = false; !is_last_round;) {
      shuffles_ = 0;
      for (lane_ = 0; lane_ < kLanes; ++lane_) {
        state.thread.x = first_thread + lane_;
        switch_to_lane();
      }
      is_last_round = shuffles_ == 0;
      if (!is_last_round && (shuffles_ != kLanes || !are_masks_full_)) {
        start_lanes();
        throw Violation{"only some of a warp's threads reach a shuffle"};
      }
      taken_ = offered_;
    }
  }

 private:
  Warp() { start_lanes(); }

  void start_lanes() {
    constexpr std::size_t kStackBytes = std::size_t{128} << 10U;
    are_masks_full_ = true;
    for (lane_ = 0; lane_ < kLanes; ++lane_) {
      stacks_[lane_].resize(kStackBytes);
      start_lane();
    }
  }

  [[gnu::noinline]] void start_lane() {
    ucontext_t context;
    getcontext(&context);
    context.uc_stack = {.ss_sp = stacks_[lane_].data(), .ss_flags = 0, .ss_size = stacks_[lane_].size()};
    current = this;
    makecontext(&context, play_lane, 0);
    if (_setjmp(scheduler_) == 0) setcontext(&context);
  }

  [[gnu::noinline]] void switch_to_lane() {
    if (_setjmp(scheduler_) == 0) _longjmp(lanes_[lane_], 1);
  }

  [[gnu::noinline]] static void yield() {
    if (_setjmp(current->lanes_[current->lane_]) == 0) _longjmp(current->scheduler_, 1);
  }

  static void play_lane() {
    while (true) {
      yield();
      current->entry_->call(current->addresses_);
    }
  }

  static float shuffle(unsigned mask, float value, int distance) {
    Warp& warp = *current;
    warp.offered_[warp.lane_] = value;
    warp.are_masks_full_ = warp.are_masks_full_ && mask == 0xFFFFFFFFU;
    ++warp.shuffles_;
    yield();
    return warp.taken_[warp.lane_ ^ static_cast<unsigned>(distance)];
  }

  static inline Warp* current = nullptr;
  std::array<std::vector<std::byte>, kLanes> stacks_;
  std::jmp_buf lanes_[kLanes] = {};
  std::jmp_buf scheduler_ = {};
  unsigned lane_ = 0;
  unsigned shuffles_ = 0;
  bool are_masks_full_ = true;
  std::array<float, kLanes> offered_{};
  std::array<float, kLanes> taken_{};
  const Entry* entry_ = nullptr;
  void* const* addresses_ = nullptr;
};

}  // namespace stand_in

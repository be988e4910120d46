#include "runtime/run/pipeline_run.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

#include "base/memory.hpp"
#include "kernels/rows/strided_copy.hpp"

namespace tindra {
namespace {

// Where a buffer would start if its byte `base` lay at `window`. That is outside the arena, so it is worked out as a
// number. Steps touch only what the window holds.
std::byte* origin_of(std::byte* window, Index base) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  return reinterpret_cast<std::byte*>(reinterpret_cast<std::uintptr_t>(window) - static_cast<std::uintptr_t>(base));
}

// The byte with which a window is to start: `first`, unless an operand's address would then be null, and so absent.
Index base_for(const Pipeline::Window& window, std::byte* start, Index first) {
  const auto is_null = [&](Index offset) { return origin_of(start, first - offset) == nullptr; };
  while (std::ranges::any_of(window.operand_offsets, is_null)) first -= static_cast<Index>(kAlignment);
  return first;
}

// Moves `bytes` towards the front of a window, in stretches that do not overlap, so that the threads can share each.
void slide(std::byte* window, Index distance, Index bytes, const Threads& threads) {
  constexpr Index kWorthSharing = Index{256} << 10U;
  if (threads.count() == 1 || distance < kWorthSharing) {
    std::memmove(window, window + distance, bytes);
    return;
  }
  for (Index done = 0; done < bytes; done += distance)
    kernels::copy_in_parallel(
        window + done, {window + done + distance, static_cast<std::size_t>(std::min(distance, bytes - done))}, threads);
}

// A lane's state lies in its own memory, so that a run allocates nothing and lanes share no cache line.
class Lane {
 public:
  Lane(const Pipeline& pipeline, std::span<std::byte* const> buffers, int number)
      : pipeline_(pipeline),
        buffers_(buffers),
        memory_(buffers[static_cast<std::size_t>(pipeline.lanes)] + number * pipeline.lane_bytes),
        last_band_(reinterpret_cast<Index*>(memory_)),
        bases_(last_band_ + 1),
        addresses_(reinterpret_cast<std::byte**>(bases_ + pipeline.windows.size()), buffers.size()) {}

  void forget() { *last_band_ = kNoBand; }

  // Returns whether it goes on from the band before.
  bool move_to(Index band, const Threads& threads) {
    const bool goes_on = std::exchange(*last_band_, band) == band - 1;
    if (!goes_on) {
      for (const BufferId id : pipeline_.whole_buffers) address(id) = buffers_[static_cast<std::size_t>(id)];
    }
    Index* base = bases_;
    for (const Pipeline::Window& window : pipeline_.windows) {
      const Pipeline::Held held = window.held[band];
      std::byte* const start = memory_ + window.offset;
      if (!goes_on) {
        *base = base_for(window, start, held.first_if_fresh);
      } else if (held.end - *base > window.bytes) {
        const Index first = base_for(window, start, held.first);
        const Index kept = window.held[band - 1].end - first;
        if (kept > 0) slide(start, first - *base, kept, threads);
        *base = first;
      }
      address(window.buffer) = origin_of(start, *base++);
    }
    return goes_on;
  }

  void run(const Step& step, Range lines, const Threads& threads) {
    if (step.shared_scratch != BufferId::kNone) address(step.shared_scratch) = memory_ + pipeline_.shared_scratch;
    if (step.thread_scratch != BufferId::kNone) address(step.thread_scratch) = memory_ + pipeline_.thread_scratch;
    step.call(addresses_, threads, {}, nullptr, lines);
  }

 private:
  static constexpr Index kNoBand = -2;

  std::byte*& address(BufferId id) { return addresses_[static_cast<std::size_t>(id)]; }

  const Pipeline& pipeline_;
  std::span<std::byte* const> buffers_;
  std::byte* memory_;
  Index* last_band_;
  Index* bases_;  // For each window, which of its buffer's bytes it starts with.
  std::span<std::byte*> addresses_;
};

}  // namespace

void run_pipeline(const Pipeline& pipeline, std::span<const Step> steps, std::span<std::byte* const> buffers,
                  const Threads& threads, TilePerformer perform) {
  const Threads over_bands = pipeline.by_strips ? threads : Threads();
  const Threads over_tiles = pipeline.by_strips ? Threads() : threads;
  for (const auto& [id, bytes] : pipeline.new_results)
    kernels::touch_pages({buffers[static_cast<std::size_t>(id)], bytes}, over_tiles);
  for (int lane = 0; lane < over_bands.count(); ++lane) Lane(pipeline, buffers, lane).forget();
  over_bands.run(pipeline.bands, [&](Index band, int thread) {
    Lane lane(pipeline, buffers, thread);
    const bool goes_on = lane.move_to(band, over_tiles);
    for (std::size_t stage = 0; stage < pipeline.lines.size(); ++stage) {
      const std::vector<Range>& by_band = pipeline.lines[stage];
      const Range lines{goes_on ? by_band[band - 1].end : by_band[band].first, by_band[band].end};
      if (lines.empty()) continue;
      perform(stage, thread, [&] { lane.run(steps[pipeline.first_step + stage], lines, over_tiles); });
    }
  });
}

}  // namespace tindra

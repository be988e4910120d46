#pragma once

#include <utility>
#include <vector>

#include "backends/plan_builder.hpp"
#include "base/memory.hpp"

namespace tindra {

// Consecutive steps of a plan that run depth first. The last one's lines are cut into bands, and for each band in turn
// every step does just the lines that the later ones then need. A buffer that only these steps touch never exists as a
// whole: a window slides over it, and keeps what the next band reads again.
//
// A lane is one set of windows, with scratch memory. There are two ways to use lanes:
// - By strips, to stay in the cache. Each thread has a lane, and works alone through consecutive bands. Where it
//   starts, it computes again what its first band needs of the one before. Only the last step writes a whole buffer.
// - As a team, to bound memory. There is one lane, the threads share each step's tile, and nothing is computed twice.
struct Pipeline {
  // Which of a buffer's bytes a band needs.
  struct Held {
    Index first_if_fresh;  // If the lane has not just done the band before.
    Index first;
    Index end;
  };

  struct Window {
    BufferId buffer;
    Index bytes = 0;
    Index offset = 0;                    // In a lane.
    std::vector<Held> held;              // By band.
    std::vector<Index> operand_offsets;  // Where the steps' views of the buffer start.

    // Room to move the window by a line for each of those, and to read the rest of a vector past the last element.
    Index spare_bytes() const { return static_cast<Index>((operand_offsets.size() + 1) * kAlignment); }
  };

  std::size_t first_step = 0;
  std::size_t end_step = 0;
  bool by_strips = false;
  Index bands = 0;

  // [step][band]: the lines that a lane computes if it starts there. Otherwise it goes on from the band before's end.
  std::vector<std::vector<Range>> lines;
  std::vector<Window> windows;
  std::vector<BufferId> whole_buffers;
  std::vector<std::pair<BufferId, std::size_t>> new_results;  // The outgoing ones that it starts, with their sizes.

  // A lane starts with its state (runtime/run/pipeline_run.cpp), and has these further on.
  Index shared_scratch = 0;
  Index thread_scratch = 0;
  Index lane_bytes = 0;
  BufferId lanes = BufferId::kNone;

  Index window_bytes() const {
    Index sum = 0;
    for (const Window& window : windows) sum += window.bytes;
    return sum;
  }

  // An address for each of the plan's buffers, where each window stands, and the band that the lane has done last.
  Index state_bytes(std::size_t buffers) const {
    return static_cast<Index>((buffers + windows.size() + 1) * sizeof(Index));
  }
};

}  // namespace tindra

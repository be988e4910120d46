#pragma once

#include <cstring>

#include "kernels/work.hpp"

namespace tindra::kernels {

// A number at the start of a thread's scratch memory that says what the rest holds, so that the thread's next task need
// not prepare the same again.
class ScratchLabel {
 public:
  static constexpr Index kFloats = kMaxLanes;

  // Before a run, since other steps use the same memory.
  static void clear_all(const Workspace& workspace) {
    for (int thread = 0; thread < workspace.threads.count(); ++thread) exchange(workspace.scratch(thread), -1);
  }

  // Sets the label, and returns the one before.
  static Index exchange(float* scratch, Index label) {
    Index before = 0;
    std::memcpy(&before, scratch, sizeof before);
    std::memcpy(scratch, &label, sizeof label);
    return before;
  }
};

}  // namespace tindra::kernels

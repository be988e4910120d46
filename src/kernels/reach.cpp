#include "kernels/reach.hpp"

namespace tindra::kernels {

WalkReach::WalkReach(std::vector<Run> walk, Range around) : walk_(std::move(walk)), around_(around) {
  std::erase_if(walk_, [](const Run& run) { return run.size == 1; });
  Range inner;
  bool goes_forward = true;
  Index lines = 1;
  for (auto run = walk_.rbegin(); run != walk_.rend(); ++run) {
    goes_forward = goes_forward && run->stride >= inner.end;
    (run->stride < 0 ? inner.first : inner.end) += (run->size - 1) * run->stride;
    lines *= run->size;
  }
  if (goes_forward) return;
  // Any line may then touch anything.
  around_ = {around.first + inner.first, around.end + inner.end};
  walk_ = {{lines, 0}};
}

Range WalkReach::operator()(Range lines) const {
  return {offset_at(walk_, lines.first) + around_.first, offset_at(walk_, lines.end - 1) + around_.end};
}

Index WalkReach::lines_before(Index element) const {
  Index room = element - 1 - around_.first;
  if (room < 0) return 0;
  Index last = 0;
  for (const Run& run : walk_) {
    const Index step = run.stride == 0 ? run.size - 1 : std::min(room / run.stride, run.size - 1);
    room -= step * run.stride;
    last = last * run.size + step;
  }
  return last + 1;
}

Reach in_elements(Reach pixels, Index pitch, Index channels) {
  return [pixels = std::move(pixels), pitch, channels](Range lines) {
    const Range touched = pixels(lines);
    return touched.empty() ? Range() : Range{touched.first * pitch, (touched.end - 1) * pitch + channels};
  };
}

}  // namespace tindra::kernels

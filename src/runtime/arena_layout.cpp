#include <map>
#include <set>

#include "base/memory.hpp"
#include "runtime/plan.hpp"

namespace tindra {
namespace {

// Best fit, with neighbouring gaps merged. Memory that was just freed is reused while it is still in the cache.
class OffsetAllocator {
 public:
  std::size_t allocate(std::size_t size) {
    const auto fit = by_size_.lower_bound({size, 0});
    if (fit != by_size_.end()) {
      const auto [gap, offset] = *fit;
      remove_gap(by_offset_.find(offset));
      if (gap > size) add_gap(offset + size, gap - size);
      return offset;
    }
    std::size_t offset = end_;
    if (!by_offset_.empty() && by_offset_.rbegin()->first + by_offset_.rbegin()->second == end_) {
      offset = by_offset_.rbegin()->first;
      remove_gap(std::prev(by_offset_.end()));
    }
    end_ = checked_size(checked_add(static_cast<Index>(offset), static_cast<Index>(size)));
    return offset;
  }

  void release(std::size_t offset, std::size_t size) {
    auto after = by_offset_.lower_bound(offset);
    if (after != by_offset_.begin() && std::prev(after)->first + std::prev(after)->second == offset) {
      offset = std::prev(after)->first;
      size += std::prev(after)->second;
      remove_gap(std::prev(after));
    }
    if (after != by_offset_.end() && after->first == offset + size) {
      size += after->second;
      remove_gap(after);
    }
    add_gap(offset, size);
  }

  std::size_t end() const { return end_; }

 private:
  void add_gap(std::size_t offset, std::size_t size) {
    by_offset_.emplace(offset, size);
    by_size_.emplace(size, offset);
  }
  void remove_gap(std::map<std::size_t, std::size_t>::iterator gap) {
    by_size_.erase({gap->second, gap->first});
    by_offset_.erase(gap);
  }

  std::map<std::size_t, std::size_t> by_offset_;
  std::set<std::pair<std::size_t, std::size_t>> by_size_;
  std::size_t end_ = 0;
};

}  // namespace

std::size_t lay_out_arena(std::vector<PlannedBuffer>& buffers, std::size_t step_count, PlannedBuffer::Place place) {
  std::vector<std::vector<PlannedBuffer*>> born(step_count);
  std::vector<std::vector<PlannedBuffer*>> dying(step_count);
  for (PlannedBuffer& buffer : buffers) {
    if (buffer.kind != PlannedBuffer::Kind::kArena || buffer.first_step < 0 || buffer.bytes == 0) continue;
    if (buffer.place != place) continue;
    born[buffer.first_step].push_back(&buffer);
    dying[buffer.last_step].push_back(&buffer);
  }
  const auto size_of = [on_device = place == PlannedBuffer::Place::kDevice](const PlannedBuffer* buffer) {
    const auto unit = static_cast<Index>(on_device ? kDeviceAlignment : kAlignment);
    return checked_size(checked_mul(ceil_div(static_cast<Index>(buffer->bytes), unit), unit));
  };
  OffsetAllocator allocator;
  for (std::size_t step = 0; step < step_count; ++step) {
    for (PlannedBuffer* buffer : born[step]) buffer->arena_offset = allocator.allocate(size_of(buffer));
    for (const PlannedBuffer* buffer : dying[step]) allocator.release(buffer->arena_offset, size_of(buffer));
  }
  return allocator.end();
}

}  // namespace tindra

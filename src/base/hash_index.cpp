#include "base/hash_index.hpp"

#include <algorithm>

#include "base/hash.hpp"

namespace tindra {

std::int32_t HashIndex::find_or_add(std::uint64_t hash, std::int32_t id, FunctionRef<bool(std::int32_t)> is_equal) {
  if (2 * count_ >= slots_.size()) grow();
  const auto short_hash = static_cast<std::uint32_t>(hash_combine(hash, 0) >> 16U);
  for (std::size_t i = short_hash;; ++i) {
    Slot& slot = slots_[i & (slots_.size() - 1)];
    if (slot.id < 0) {
      slot = {short_hash, id};
      ++count_;
      return id;
    }
    if (slot.hash == short_hash && is_equal(slot.id)) return slot.id;
  }
}

void HashIndex::grow() {
  std::vector<Slot> larger(std::max<std::size_t>(64, 4 * slots_.size()));
  for (const Slot& slot : slots_) {
    if (slot.id < 0) continue;
    std::size_t i = slot.hash;
    while (larger[i & (larger.size() - 1)].id >= 0) ++i;
    larger[i & (larger.size() - 1)] = slot;
  }
  slots_ = std::move(larger);
}

}  // namespace tindra

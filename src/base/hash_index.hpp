#pragma once

#include <cstdint>
#include <vector>

#include "base/function_ref.hpp"

namespace tindra {

// Ids by hash, in one flat array.
class HashIndex {
 public:
  // The earlier id with this hash that `is_equal` accepts. If there is none, `id` is remembered and returned.
  std::int32_t find_or_add(std::uint64_t hash, std::int32_t id, FunctionRef<bool(std::int32_t)> is_equal);

 private:
  struct Slot {
    std::uint32_t hash = 0;
    std::int32_t id = -1;
  };
  void grow();

  std::vector<Slot> slots_;
  std::size_t count_ = 0;
};

}  // namespace tindra

#pragma once

#include <bit>
#include <cstddef>
#include <memory>
#include <utility>
#include <vector>

#include "base/memory.hpp"

namespace tindra {

// A list that only grows, and whose items never move. They lie in blocks that double in size, so a short list stays
// small, and a long one takes a few allocations and is read in the order of memory.
template <class T>
class ArenaList {
 public:
  ArenaList() = default;
  ArenaList(const ArenaList& other) : ArenaList() {
    for (std::size_t i = 0; i < other.size_; ++i) emplace_back(other[i]);
  }
  ArenaList(ArenaList&& other) noexcept : blocks_(std::move(other.blocks_)), size_(std::exchange(other.size_, 0)) {}
  ArenaList& operator=(ArenaList other) noexcept {
    std::swap(blocks_, other.blocks_);
    std::swap(size_, other.size_);
    return *this;
  }
  ~ArenaList() {
    for (std::size_t i = 0; i < size_; ++i) std::destroy_at(place_of(i));
  }

  std::size_t size() const { return size_; }
  T& operator[](std::size_t i) { return *place_of(i); }
  const T& operator[](std::size_t i) const { return *place_of(i); }

  template <class... Args>
  T& emplace_back(Args&&... args) {
    if (block_of(size_) == blocks_.size()) blocks_.emplace_back((kFirstBlock << blocks_.size()) * sizeof(T));
    T* const item = std::construct_at(place_of(size_), std::forward<Args>(args)...);
    ++size_;
    return *item;
  }

 private:
  static constexpr std::size_t kFirstBlock = 8;  // Items.

  static std::size_t block_of(std::size_t i) { return std::bit_width(i / kFirstBlock + 1) - 1; }

  T* place_of(std::size_t i) const {
    const std::size_t block = block_of(i);
    return reinterpret_cast<T*>(blocks_[block].data()) + (i + kFirstBlock - (kFirstBlock << block));
  }

  std::vector<Buffer> blocks_;
  std::size_t size_ = 0;
};

}  // namespace tindra

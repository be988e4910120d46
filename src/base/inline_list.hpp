#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <initializer_list>
#include <iterator>
#include <span>
#include <type_traits>
#include <utility>
#include <vector>

namespace tindra {

// A vector of plain items that holds the first 16 bytes of them in itself, and so allocates only for a longer list.
// Moving it invalidates pointers to its items.
template <class T>
class InlineList {
  static_assert(std::is_trivially_copyable_v<T>);

 public:
  using value_type = T;
  using iterator = T*;
  using const_iterator = const T*;

  InlineList() = default;
  InlineList(std::initializer_list<T> items) { copy_from(items.begin(), items.size()); }
  template <class Items>
    requires(!std::is_same_v<std::remove_cvref_t<Items>, InlineList> &&
             std::is_convertible_v<Items&, std::span<const T>>)
  InlineList(Items&& items) {
    copy_from(std::data(items), std::size(items));
  }
  InlineList(const InlineList& other) { copy_from(other.data(), other.size()); }
  InlineList(InlineList&& other) noexcept { swap(other); }
  InlineList& operator=(InlineList other) noexcept {
    swap(other);
    return *this;
  }
  ~InlineList() {
    if (!is_inline()) delete[] place_.outside;
  }

  operator std::vector<T>() const { return {begin(), end()}; }

  std::size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  T* data() { return is_inline() ? place_.inside : place_.outside; }
  const T* data() const { return is_inline() ? place_.inside : place_.outside; }
  T* begin() { return data(); }
  T* end() { return data() + size_; }
  const T* begin() const { return data(); }
  const T* end() const { return data() + size_; }
  T& operator[](std::size_t i) { return data()[i]; }
  const T& operator[](std::size_t i) const { return data()[i]; }
  const T& front() const { return data()[0]; }
  const T& back() const { return data()[size_ - 1]; }

  void push_back(T item) {
    if (size_ == capacity_) grow_to(2 * size());
    data()[size_++] = item;
  }
  void pop_back() { --size_; }

  void resize(std::size_t count, T filler = {}) {
    while (size() < count) push_back(filler);
    size_ = static_cast<std::uint32_t>(count);
  }

  friend bool operator==(const InlineList& a, const InlineList& b) {
    return std::equal(a.begin(), a.end(), b.begin(), b.end());
  }

 private:
  static constexpr std::uint32_t kInlineCount = 16 / sizeof(T);

  union Place {
    T inside[kInlineCount];
    T* outside;
  };

  bool is_inline() const { return capacity_ == kInlineCount; }

  void swap(InlineList& other) noexcept {
    std::swap(place_, other.place_);
    std::swap(size_, other.size_);
    std::swap(capacity_, other.capacity_);
  }

  void copy_from(const T* items, std::size_t count) {
    if (count > capacity_) grow_to(count);
    for (T* const to = data(); size_ < count; ++size_) to[size_] = items[size_];
  }

  void grow_to(std::size_t capacity) {
    T* const larger = new T[capacity];
    std::memcpy(larger, data(), size() * sizeof(T));
    if (!is_inline()) delete[] place_.outside;
    place_.outside = larger;
    capacity_ = static_cast<std::uint32_t>(capacity);
  }

  Place place_{};
  std::uint32_t size_ = 0;
  std::uint32_t capacity_ = kInlineCount;
};

}  // namespace tindra

#include <gtest/gtest.h>

#include <memory>
#include <vector>

#include "base/arena_list.hpp"
#include "base/inline_list.hpp"

namespace tindra::lists_test {
namespace {

TEST(InlineList, CopiesAndMovesAtEveryLengthAroundItsOwnRoom) {
  InlineList<int> list;
  std::vector<int> expected;
  for (int item = 0; item < 20; ++item) {
    InlineList<int> copy = list;
    copy.push_back(-1);
    EXPECT_EQ(std::vector(list.begin(), list.end()), expected);
    InlineList<int> moved = {7, 7, 7, 7, 7, 7};
    moved = std::move(copy);
    EXPECT_EQ(moved.back(), -1);
    moved.pop_back();
    EXPECT_EQ(moved, InlineList<int>(expected));
    list.push_back(item);
    expected.push_back(item);
  }
}

TEST(InlineList, FillsWhatItGainsAfterShrinking) {
  InlineList<int> list = {1, 2, 3, 4, 5};
  list.resize(1);
  list.resize(3, 9);
  const std::vector<int> items = list;
  EXPECT_EQ(items, (std::vector{1, 9, 9}));
}

TEST(ArenaList, NeverMovesAnItem) {
  constexpr int kCount = 1000;
  ArenaList<int> list;
  std::vector<const int*> places(kCount);
  for (int i = 0; i < kCount; ++i) places[i] = &list.emplace_back(i);
  const ArenaList<int> moved = std::move(list);
  ASSERT_EQ(moved.size(), kCount);
  for (int i = 0; i < kCount; ++i) {
    EXPECT_EQ(&moved[i], places[i]);
    EXPECT_EQ(moved[i], i);
  }
}

TEST(ArenaList, DestroysEachItemOnce) {
  const auto shared = std::make_shared<int>();
  {
    ArenaList<std::shared_ptr<int>> list;
    for (int i = 0; i < 30; ++i) list.emplace_back(shared);
    ArenaList<std::shared_ptr<int>> copy = list;
    EXPECT_EQ(shared.use_count(), 61);
    copy = {};
    EXPECT_EQ(shared.use_count(), 31);
  }
  EXPECT_EQ(shared.use_count(), 1);
}

}  // namespace
}  // namespace tindra::lists_test

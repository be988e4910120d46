#pragma once

#include <gtest/gtest.h>

#include <set>
#include <string>

#include "support/graph_builder.hpp"

namespace tindra::testing {

// Runs graphs on the tuned kernels of every instruction set that the machine has, and compares them with the reference
// in float64. Each buffer has a mapping of its own, first flush against an unreadable page after it and then, on three
// threads, against one before it. A third run is split as for 48 threads. All must give the same bits, and no step may
// fall to the reference. The twins of the fused operators are held to the same answers.
class KernelTest : public ::testing::Test {
 protected:
  void check(GraphBuilder& g, ValueId result, double tolerance = 1e-5);
  void check(GraphBuilder& g, const NamedTensors& inputs, double tolerance = 1e-5);

  // Whether a kernel with this in its name has run, so that a test cannot pass by missing its subject.
  ::testing::AssertionResult ran(std::string_view kernel) const;
  void forget_kernels() { kernels_.clear(); }

  std::int64_t between(std::int64_t lowest, std::int64_t highest) {
    return lowest + static_cast<std::int64_t>(random_() % static_cast<std::uint64_t>(highest - lowest + 1));
  }
  template <class T = std::int64_t>
  T one_of(std::initializer_list<std::type_identity_t<T>> choices) {
    return choices.begin()[between(0, std::ssize(choices) - 1)];
  }
  bool maybe() { return between(0, 1) == 1; }

  // Around the edges of every vector and panel width.
  std::int64_t awkward_size() { return one_of({1, 2, 3, 5, 7, 8, 9, 15, 16, 17, 31, 33, 47, 65}); }

  // Perhaps a residual, and perhaps an activation.
  ValueId with_epilogue(GraphBuilder& g, ValueId value);

  // An input of this shape that lies channels-last, as a convolution leaves it.
  static ValueId channels_last_input(GraphBuilder& g, Shape shape);

  std::mt19937 random_{1};

 private:
  std::set<std::string> kernels_;
};

}  // namespace tindra::testing

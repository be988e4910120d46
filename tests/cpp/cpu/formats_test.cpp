#include "kernels/product/formats.hpp"

#include <gtest/gtest.h>

#include <random>

#include "kernels/product/byte_gemm.hpp"
#include "support/assertions.hpp"

namespace tindra::kernels {
namespace {

// Bytes in a matrix of weights, with a row for each column.
struct Weights {
  Index columns;
  Index depth;
  std::vector<std::uint8_t> bytes;
  std::vector<std::uint8_t> zero_points;

  ByteSource source() const { return {bytes.data(), true, true, 1, zero_points}; }
  ByteShape shape(ByteDot dot) const { return {dot, 1, columns, 1, depth}; }
  std::int32_t at(Index column, Index i) const {
    return static_cast<std::int8_t>(bytes[column * depth + i]) -
           (zero_points.empty() ? 0 : static_cast<std::int8_t>(zero_points[column]));
  }
};

// Signed, and from `lowest` to `highest`.
std::vector<std::uint8_t> random_bytes(std::mt19937& random, Index count, int lowest = -128, int highest = 127) {
  std::vector<std::uint8_t> bytes(count);
  for (std::uint8_t& byte : bytes)
    byte = static_cast<std::uint8_t>(std::uniform_int_distribution(lowest, highest)(random));
  return bytes;
}

void expect_exact_sums(const ByteFormat& format, const Weights& weights, std::vector<std::uint8_t> a, Index rows) {
  constexpr std::int32_t kZeroPoint = 37;
  const ByteShape shape = weights.shape(format.dot);
  std::vector<std::int8_t> panels(shape.bytes());
  std::vector<std::int32_t> column_sums(shape.padded_columns());
  std::vector<std::int32_t> zero_points(shape.padded_columns());
  const UnsafeWeights unsafe =
      pack_bytes(shape, weights.source(), {panels.data(), column_sums.data(), zero_points.data()}, Threads());
  if (!unsafe.index.empty()) require_valid_index(shape, unsafe.index, std::ssize(unsafe.weights));

  const ByteGemm gemm({.weights = shape, .rows = rows, .row_walk = {{rows, weights.depth}}}, Threads());
  std::vector<float> scratch(gemm.demand().thread_floats);
  std::vector<std::int32_t> sums(rows * weights.columns);
  a.resize(a.size() + 2 * kWordBytes, 255);
  gemm.run({.per_thread = scratch.data()},
           {a.data(),
            kZeroPoint,
            {panels.data(), column_sums.data(), zero_points.data(),
             unsafe.index.empty() ? nullptr : unsafe.index.data(), unsafe.weights.data()},
            {.result = {sums.data(), weights.columns}}});
  for (Index at = 0; at < std::ssize(sums); ++at) {
    std::int32_t expected = 0;
    for (Index i = 0; i < weights.depth; ++i)
      expected += (a[at / weights.columns * weights.depth + i] - kZeroPoint) * weights.at(at % weights.columns, i);
    ASSERT_EQ(sums[at], expected) << "at " << at;
  }
}

// Not only those that loading would choose.
void for_each_available_format(FunctionRef<void(const ByteFormat&)> visit) {
  for (const Isa isa : available_isas()) {
    set_active_isa(isa);
    for (const ByteFormat& format : all_byte_formats()) {
      SCOPED_TRACE(fmt::format("{}, {}", name_of(isa), format.name));
      // One that failed its own check would be passed over in silence.
      ASSERT_EQ(is_available(format), has_feature(format.needs));
      if (is_available(format)) visit(format);
    }
  }
}

TEST(ByteFormats, EachGivesExactSumsForAnyWeights) {
  for_each_available_format([](const ByteFormat& format) {
    std::mt19937 random(1);
    for (const Index columns : {1, 7, 16, 33, 50, 150}) {
      for (const int largest : {20, 45, 80, 127}) {
        const auto rows = static_cast<Index>(1 + random() % 15);
        Weights weights{columns, static_cast<Index>(1 + random() % 70)};
        weights.bytes = random_bytes(random, columns * weights.depth, -largest - 1, largest);
        if (random() % 2 == 0) weights.zero_points = random_bytes(random, columns);
        expect_exact_sums(format, weights, random_bytes(random, rows * weights.depth), rows);
      }
    }
  });
}

// Around the largest that two and that four products can be without overflowing 16 bits.
TEST(ByteFormats, NoneSaturates) {
  for_each_available_format([](const ByteFormat& format) {
    for (const int weight : {32, 33, 64, 65, 127, -32, -33, -64, -65, -128}) {
      const Weights weights{17, 24, std::vector(17 * 24, static_cast<std::uint8_t>(weight))};
      expect_exact_sums(format, weights, std::vector<std::uint8_t>(7 * weights.depth, 255), 7);
    }
  });
}

TEST(ByteFormats, TheChoiceWeighsTheExtraSteps) {
  if (std::ranges::count(available_isas(), Isa::kSse4) == 0) GTEST_SKIP() << "only x86 has sums of 16 bits";
  set_active_isa(Isa::kSse4);
  const auto chosen = [](int lowest, int highest) {
    std::mt19937 random(1);
    const Weights weights{32, 256, random_bytes(random, Index{32} * 256, lowest, highest)};
    return byte_format_for(weights.source(), [&](ByteDot dot) { return weights.shape(dot); }).name;
  };
  EXPECT_EQ(chosen(-32, 32), "double pairs");
  EXPECT_EQ(chosen(-64, 64), "pairs");
  EXPECT_EQ(chosen(100, 127), "widened");
  set_active_isa(available_isas().back());
}

TEST(ByteFormats, ExtraStepsOutsideThePanelAreRefused) {
  const ByteShape shape(ByteDot::kPairs, 1, 1, 1, 8);
  const Index bytes = shape.vector_bytes();
  require_valid_index(shape, std::vector{0, 1, 1}, bytes);
  for (const std::vector<int>& index : {std::vector{0, 1, 2}, {0, 1, -1}, {0, 2, 1}, {1, 1, 1}, {0, 1}, {}})
    EXPECT_TRUE(testing::fails_with([&] { require_valid_index(shape, index, bytes); }, "extra steps"));
}

TEST(ByteFormats, OneThatTheProcessorLacksIsRefusedByName) {
  const char* foreign = has_feature(CpuFeature::kBytePairs) ? "Arm i8mm" : "AVX-VNNI";
  EXPECT_TRUE(testing::fails_with([&] { byte_format_named(foreign); }, foreign));
}

}  // namespace
}  // namespace tindra::kernels

#include "kernels/simd/cells.hpp"

#include "kernels/simd/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/simd/cells.cpp"
#include <hwy/foreach_target.h>

#include "kernels/simd/math-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tindra::kernels::HWY_NAMESPACE {
namespace {

constexpr int kRegisters = HWY_ARCH_ARM_A64 || (HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3) ? 32 : 16;
constexpr int kCellRows = 4;
constexpr int kMostVectors = 8;
constexpr Index kSumPitch = 4 * kCellBlock;

// Each row takes a register for each vector and one for its state, and the weights take one more.
constexpr int most_vectors(Index rows) { return std::min(static_cast<int>((kRegisters - 1) / rows) - 1, kMostVectors); }

// The state of each row times consecutive vectors of the weights. The more of them, the fewer passes over the weights,
// and the less each sum waits for its own last step.
template <int kRows, int kVectors>
HWY_NOINLINE void multiply_states(const float* const* states, Index depth, ConstRows weights, float* sums) {
  if constexpr (kVectors <= most_vectors(kRows)) {
    Vec totals[kRows * kVectors];
#pragma GCC unroll 32
    for (Vec& total : totals) total = zero();
    for (Index k = 0; k < depth; ++k, weights.data += weights.pitch) {
      Vec factors[kRows];
      TINDRA_UNROLL
      for (int row = 0; row < kRows; ++row) factors[row] = splat(states[row][k]);
      TINDRA_UNROLL
      for (int v = 0; v < kVectors; ++v) {
        const Vec column = held(load(weights.data + v * kLanes));
        TINDRA_UNROLL
        for (int row = 0; row < kRows; ++row)
          totals[v * kRows + row] = hn::MulAdd(factors[row], column, totals[v * kRows + row]);
      }
    }
#pragma GCC unroll 32
    for (int i = 0; i < kRows * kVectors; ++i) store(totals[i], sums + i % kRows * kSumPitch + i / kRows * kLanes);
  }
}

template <int... kIndices>
constexpr auto state_multipliers(std::integer_sequence<int, kIndices...> /*rows and vectors*/) {
  return std::array{multiply_states<kIndices / kMostVectors + 1, kIndices % kMostVectors + 1>...};
}

HWY_INLINE void apply_gates(const CellUpdate& update, const CellRow& row, const float* sums, Index unit) {
  const Index lanes = std::min(kLanes, update.units - unit);
  const auto from_input = [&](Index gate)
                              TINDRA_INLINE_LAMBDA { return load(row.from_input + gate * update.units + unit, lanes); };
  const auto total = [&](Index gate)
                         TINDRA_INLINE_LAMBDA { return hn::Add(from_input(gate), load(sums + gate * kCellBlock)); };
  const auto blend = [&](Vec keep, Vec from_state) TINDRA_INLINE_LAMBDA {
    const Vec candidate = tanh(hn::Add(from_input(2), from_state));
    return hn::MulAdd(keep, load(row.previous + unit), hn::NegMulAdd(keep, candidate, candidate));
  };
  Vec next;
  if (update.cell == Cell::kLstm) {
    const Vec cell = hn::MulAdd(sigmoid(total(2)), load(row.carry + unit), hn::Mul(sigmoid(total(0)), tanh(total(3))));
    store(cell, row.carry + unit);
    next = hn::Mul(sigmoid(total(1)), tanh(cell));
  } else if (update.cell == Cell::kGru) {
    const Vec bias = update.candidate_bias != nullptr ? load(update.candidate_bias + unit, lanes) : zero();
    next = blend(sigmoid(total(0)), hn::Mul(sigmoid(total(1)), hn::Add(load(sums + 2 * kCellBlock), bias)));
  } else if (update.cell != Cell::kGruResetFirst) {
    next = update.cell == Cell::kTanh ? tanh(total(0)) : at_least(total(0), zero());
  } else if (update.second_half) {
    next = blend(load(row.carry + unit), load(sums));
  } else {
    store(sigmoid(total(0)), row.carry + unit);
    store(hn::Mul(sigmoid(total(1)), load(row.previous + unit)), row.gated + unit);
    return;
  }
  store(next, row.next + unit);
  if (row.output != nullptr) store(next, row.output + unit, lanes);
}

}  // namespace

void update_cells(const CellUpdate& update, Index block) {
  static constexpr auto kMultipliers = state_multipliers(std::make_integer_sequence<int, kCellRows * kMostVectors>());
  const Index all_gates = gates_of(update.cell);
  const Index first_gate = update.second_half ? 2 : 0;
  const Index gates = update.cell == Cell::kGruResetFirst && !update.second_half ? 2 : all_gates - first_gate;
  const Index pitch = all_gates * kCellBlock;
  const float* const weights = update.weights + block * update.units * pitch + first_gate * kCellBlock;
  const Index vectors = gates * kCellBlock / kLanes;
  HWY_ALIGN float sums[kCellRows * kSumPitch];
  const float* states[kCellRows];
  for (Index first = 0; first < std::ssize(update.rows); first += kCellRows) {
    const Index count = std::min<Index>(kCellRows, std::ssize(update.rows) - first);
    const CellRow* rows = &update.rows[first];
    for (Index i = 0; i < count; ++i) states[i] = update.second_half ? rows[i].gated : rows[i].previous;
    Index together = std::min<Index>(most_vectors(count), vectors);
    while (vectors % together != 0) --together;
    for (Index at = 0; at < vectors * kLanes; at += together * kLanes)
      kMultipliers[(count - 1) * kMostVectors + together - 1](states, update.units, {weights + at, pitch}, sums + at);
    for (Index i = 0; i < count; ++i) {
      for (Index lane = 0; lane < std::min(kCellBlock, update.units - block * kCellBlock); lane += kLanes)
        apply_gates(update, rows[i], sums + i * kSumPitch + lane, block * kCellBlock + lane);
    }
  }
}

}  // namespace tindra::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tindra::kernels {

void update_cells(const CellUpdate& update, Index block) { TINDRA_DISPATCH(update_cells)(update, block); }

}  // namespace tindra::kernels
#endif

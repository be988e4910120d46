#include "kernels/product/recurrence.hpp"

#include <array>

#include "base/cancellation.hpp"
#include "kernels/simd/transpose.hpp"

namespace tindra::kernels {
namespace {

constexpr Index kTrackSamples = 16;

// The vectors kept for each sample and direction. The state alternates between the first two.
constexpr Index kCarryVector = 2;
constexpr Index kGatedVector = 3;
constexpr Index kStateVectors = 4;

}  // namespace

Recurrence::Recurrence(const RecurrenceProblem& problem)
    : problem_(problem),
      blocks_(ceil_div(problem.units, kCellBlock)),
      turns_per_step_(problem.cell == Cell::kGruResetFirst ? 2 : 1),
      sample_groups_(problem.batch, ceil_div(problem.batch, kTrackSamples)) {
  // With few samples the pace is that of reading the weights.
  const double cycles = static_cast<double>(packed_floats(problem.cell, problem.units)) *
                        static_cast<double>(sample_groups_.largest() + 3) / static_cast<double>(2 * tile_shape().lanes);
  most_parts_ = std::min(worthwhile_tasks(2 * cycles / static_cast<double>(turns_per_step_)), blocks_);
}

Index Recurrence::packed_floats(Cell cell, Index units) {
  return checked_mul(checked_mul(gates_of(cell), units), round_up(units, kCellBlock));
}

void Recurrence::pack(Cell cell, Index units, const float* weights, float* packed) {
  for (Index block = 0; block * kCellBlock < units; ++block) pack_block(cell, units, block, weights, packed);
}

void Recurrence::pack_block(Cell cell, Index units, Index block, const float* weights, float* packed) {
  const Index pitch = gates_of(cell) * kCellBlock;
  const Index first = block * kCellBlock;
  const Index count = std::min(kCellBlock, units - first);
  packed += block * units * pitch;
  if (count < kCellBlock) fill(0, packed, units * pitch);
  for (Index gate = 0; gate < gates_of(cell); ++gate)
    transpose({weights + (gate * units + first) * units, units}, {packed + gate * kCellBlock, pitch}, count, units);
}

Demand Recurrence::demand() const {
  const Index states = checked_mul(problem_.directions, problem_.batch);
  return {.tasks = tracks() * most_parts_,
          .shared_floats = checked_mul(states, kStateVectors * blocks_ * kCellBlock),
          .flops = 2.0 * static_cast<double>(states) * static_cast<double>(problem_.steps) *
                   static_cast<double>(gates_of(problem_.cell) * problem_.units * problem_.units)};
}

Rows Recurrence::state_of(float* states, Index direction, Index sample) const {
  return Rows{states, blocks_ * kCellBlock}.from((direction * problem_.batch + sample) * kStateVectors);
}

Index Recurrence::length_of(const Operands& operands, Index sample) const {
  return operands.lengths != nullptr ? operands.lengths[sample] : problem_.steps;
}

void Recurrence::for_each_state(FunctionRef<void(Index, Index, Index)> visit) const {
  for (Index direction = 0; direction < problem_.directions; ++direction) {
    for (Index sample = 0; sample < problem_.batch; ++sample) {
      const Index row =
          problem_.batch_first ? sample * problem_.directions + direction : direction * problem_.batch + sample;
      visit(direction, sample, row * problem_.units);
    }
  }
}

void Recurrence::run(const Workspace& workspace, const Operands& operands) const {
  const Index units = problem_.units;
  float* const states = workspace.shared;
  fill(0, states, demand().shared_floats);
  if (operands.lengths != nullptr && operands.output != nullptr)
    fill(0, operands.output, problem_.steps * problem_.batch * problem_.directions * units);
  for_each_state([&](Index direction, Index sample, Index offset) {
    if (length_of(operands, sample) == 0) return;  // An empty sequence ends in zeros.
    const Rows state = state_of(states, direction, sample);
    if (operands.first_state != nullptr) std::copy_n(operands.first_state + offset, units, state.row(0));
    if (operands.first_cell != nullptr) std::copy_n(operands.first_cell + offset, units, state.row(kCarryVector));
  });

  // Threads that share a track meet after every turn, and each keeps its part of the weights in its own cache.
  const Pieces parts(blocks_, std::min(most_parts_, workspace.threads.count() / tracks()));
  const Index turns = problem_.steps * turns_per_step_;
  const Index turns_alone = parts.count() == 1 ? turns : 1;
  for (Index first = 0; first < turns; first += turns_alone) {
    workspace.threads.run(tracks() * parts.count(), [&](Index task, int) {
      const Index part = task % parts.count();
      for (Index turn = first; turn < first + turns_alone; ++turn) {
        advance(operands, states, task / parts.count(), turn, parts.start(part), parts.size(part));
        heed_stop(units * units / 16);
      }
    });
  }

  for_each_state([&](Index direction, Index sample, Index offset) {
    const Rows state = state_of(states, direction, sample);
    if (operands.last_state != nullptr)
      std::copy_n(state.row(length_of(operands, sample) % 2), units, operands.last_state + offset);
    if (operands.last_cell != nullptr) std::copy_n(state.row(kCarryVector), units, operands.last_cell + offset);
  });
}

void Recurrence::advance(const Operands& operands, float* states, Index track, Index turn, Index first_block,
                         Index blocks) const {
  const Index units = problem_.units;
  const Index step = turn / turns_per_step_;
  const Index direction = track / sample_groups_.count();
  const Index group = track % sample_groups_.count();
  std::array<CellRow, kTrackSamples> rows;
  std::size_t count = 0;
  for (Index sample = sample_groups_.start(group); sample < sample_groups_.start(group + 1); ++sample) {
    const Index length = length_of(operands, sample);
    if (step >= length) continue;
    const Index time = direction == 1 || problem_.reverse ? length - 1 - step : step;
    const Index token = problem_.batch_first ? sample * problem_.steps + time : time * problem_.batch + sample;
    const Index row = token * problem_.directions + direction;
    const Rows state = state_of(states, direction, sample);
    rows[count++] = {.from_input = operands.from_input + row * gates_of(problem_.cell) * units,
                     .previous = state.row(step % 2),
                     .next = state.row(1 - step % 2),
                     .carry = state.row(kCarryVector),
                     .gated = state.row(kGatedVector),
                     .output = Rows{operands.output, units}.from(row).data};
  }
  const CellUpdate update{.cell = problem_.cell,
                          .second_half = turn % turns_per_step_ == 1,
                          .units = units,
                          .weights = operands.weights + direction * packed_floats(problem_.cell, units),
                          .candidate_bias = ConstRows{operands.candidate_bias, units}.from(direction).data,
                          .rows = std::span(rows).first(count)};
  // Back and forth, so that weights too large for the cache start each step with the part that is still in it.
  for (Index i = 0; i < blocks; ++i) update_cells(update, first_block + (step % 2 == 0 ? i : blocks - 1 - i));
}

}  // namespace tindra::kernels

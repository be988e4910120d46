#pragma once

#include <span>

#include "kernels/epilogue.hpp"

namespace tindra::kernels {

// Prepared models store these numbers.
enum class Cell : std::uint8_t {
  kTanh,
  kRelu,
  kLstm,
  kGru,            // The reset gate scales the candidate's product, as in PyTorch and cuDNN.
  kGruResetFirst,  // It scales the state, so the candidate's product has to wait for all of it.
};

// Blocks of rows in the weights: z, r, h in a GRU and i, o, f, c in an LSTM.
constexpr Index gates_of(Cell cell) { return cell == Cell::kLstm ? 4 : cell >= Cell::kGru ? 3 : 1; }

// The state's weights lie as [block][previous unit][gate][unit in the block], padded with zeros. One pass over a block
// then leaves all the gates of its units in registers. The form is the same for every instruction set.
inline constexpr Index kCellBlock = kMaxLanes;

// One sample at one time step. All but `from_input` and `output` have room for whole blocks.
struct CellRow {
  const float* from_input;  // [gate][unit], with the biases.
  const float* previous;
  float* next;
  float* carry;   // An LSTM's cell, or the update gate of kGruResetFirst.
  float* gated;   // For kGruResetFirst: the previous state times the reset gate.
  float* output;  // May be null.
};

struct CellUpdate {
  Cell cell;
  bool second_half;  // For kGruResetFirst: the candidate rather than the gates.
  Index units;
  const float* weights;
  const float* candidate_bias;  // For kGru: what is added before the reset gate applies. May be null.
  std::span<const CellRow> rows;
};

void update_cells(const CellUpdate& update, Index block);

}  // namespace tindra::kernels

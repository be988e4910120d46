#pragma once

#include "kernels/simd/cells.hpp"
#include "kernels/work.hpp"

namespace tindra::kernels {

// The part of an RNN, GRU or LSTM that has to go step by step. The inputs' share of the gates is one matrix product
// for all steps, which the caller has done.
struct RecurrenceProblem {
  Cell cell = Cell::kTanh;
  Index steps = 0;
  Index batch = 0;
  Index units = 0;
  Index directions = 1;  // A second one runs backwards.
  bool reverse = false;  // So does the first.
  bool batch_first = false;
};

class Recurrence {
 public:
  explicit Recurrence(const RecurrenceProblem& problem);

  // With batch_first, [sample] is the outermost axis of each. All but the first two may be null.
  struct Operands {
    const float* from_input;      // [step][sample][direction][gate][unit]
    const float* weights;         // From pack(), for one direction after the other.
    const float* candidate_bias;  // [direction][unit]
    const std::int32_t* lengths;  // [sample], each from 0 to the number of steps.
    const float* first_state;     // [direction][sample][unit], as are the cells and the last state.
    const float* first_cell;
    float* output;  // [step][sample][direction][unit]
    float* last_state;
    float* last_cell;
  };

  Demand demand() const;
  void run(const Workspace& workspace, const Operands& operands) const;

  // From one direction's [gate][unit][previous unit], which need not be aligned.
  static Index packed_floats(Cell cell, Index units);
  static void pack(Cell cell, Index units, const float* weights, float* packed);
  static void pack_block(Cell cell, Index units, Index block, const float* weights, float* packed);

 private:
  // A track is a few samples in one direction. No track depends on another.
  Index tracks() const { return problem_.directions * sample_groups_.count(); }
  Rows state_of(float* states, Index direction, Index sample) const;
  Index length_of(const Operands& operands, Index sample) const;
  void for_each_state(FunctionRef<void(Index direction, Index sample, Index offset)> visit) const;
  void advance(const Operands& operands, float* states, Index track, Index turn, Index first_block, Index blocks) const;

  RecurrenceProblem problem_;
  Index blocks_;
  Index turns_per_step_;
  Pieces sample_groups_;
  Index most_parts_;  // Into which one step of one track is worth splitting.
};

}  // namespace tindra::kernels

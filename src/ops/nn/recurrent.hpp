#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "graph/graph.hpp"

namespace tindra {

enum class RecurrentCell : std::uint8_t { kRnn, kGru, kLstm };
enum class RecurrentDirection : std::uint8_t { kForward, kReverse, kBidirectional };

struct RecurrentActivation {
  enum class Kind : std::uint8_t {
    kRelu,
    kTanh,
    kSigmoid,
    kAffine,
    kLeakyRelu,
    kThresholdedRelu,
    kScaledTanh,
    kHardSigmoid,
    kElu,
    kSoftsign,
    kSoftplus,
  };
  Kind kind;
  float alpha = 0;
  float beta = 0;

  double operator()(double x) const;
};

// The attributes of RNN, GRU or LSTM, checked.
struct RecurrentSettings {
  explicit RecurrentSettings(const Node& node);

  int direction_count() const { return direction == RecurrentDirection::kBidirectional ? 2 : 1; }
  bool runs_backwards(int index) const { return index == 1 || direction == RecurrentDirection::kReverse; }

  // ONNX's f, g and h for one direction, as far as the cell has them.
  std::span<const RecurrentActivation> activations_of(int index) const {
    const std::size_t count = activations.size() / direction_count();
    return std::span(activations).subspan(index * count, count);
  }

  RecurrentCell cell;
  int gates;  // Blocks of rows in the weights: z, r, h in a GRU and i, o, f, c in an LSTM.
  RecurrentDirection direction;
  bool batch_first;
  bool linear_before_reset;
  bool input_forget;
  float clip;  // Bounds the input of each gate's activation. Infinite if not set.
  std::vector<RecurrentActivation> activations;
};

}  // namespace tindra

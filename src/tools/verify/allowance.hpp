#pragma once

#include <span>
#include <string>
#include <vector>

#include "tools/verify/oracle.hpp"

namespace tindra {

// Whether rounding can put an output as far off as it is, and the figures that say so.
struct Finding {
  bool is_rounding = false;
  std::string reason;  // It continues "Output 'y' ".
  bool tells = true;   // False if rounding can do so much that it could hide any fault.
};

// A model whose rounding counts, and what it gives without noise.
struct NoisyModel {
  const Dataflow* flow;
  NamedTensors inputs;
  std::span<const ValueId> outputs;
  std::vector<Tensor> exact_outputs;  // As an Oracle holds them.
};

// What rounding can do to a model's outputs, found by repeating its float64 run with noise as often as the question
// needs.
class Allowance {
 public:
  Allowance(std::vector<NoisyModel> models, const Noise& noise, int threads);

  // Also counts a run in the first model's own types, which is what a runtime without wider ones gives.
  void include_own_types();

  // `coarseness` is that of the output at this place, in either model.
  Finding weigh(std::size_t place, const Tensor& actual, const Tensor& expected, const Coarseness& coarseness);

 private:
  // Quantisation's noise is large enough to hide a fault from any one figure. A few wrong weights show in the largest
  // error, and a wrong scale in the gain, which noise hardly moves.
  struct Deviation {
    double distance = 0;
    double largest = 0;
    double gain = 0;  // How far from 1 the slope of actual against expected is.
  };

  static Deviation deviation(const Tensor& actual, const Tensor& expected);
  void draw();
  void include(std::size_t place, const Tensor& moved, const Tensor& exact);

  std::vector<NoisyModel> models_;
  Noise noise_;  // Of the next draw.
  int threads_;
  std::vector<Deviation> moved_;  // By output: the most that any draw did,
  std::vector<bool> reshaped_;    // and whether one changed its shape.
};

// The distance() of an output. The integers of a quantised one are amounts, where others are labels.
double output_distance(const Tensor& actual, const Tensor& expected, const Coarseness& coarseness);

}  // namespace tindra

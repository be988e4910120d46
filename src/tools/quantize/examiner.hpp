#pragma once

#include <string>
#include <vector>

#include "tools/quantize/accuracy.hpp"
#include "tools/quantize/progress.hpp"
#include "tools/quantize/samples.hpp"

namespace tindra::quantizing {

// Holds models against the original on the samples that calibration does not see.
class Examiner {
 public:
  // Runs the original once, and throws if the budget means nothing for its outputs. `usual` is the budget if none is
  // given. The model and the samples must outlive it.
  Examiner(const Model& model, Session original, Samples& samples, const Budget& given, const Budget& usual);

  const Budget& budget() const { return budget_; }
  const Session& original() const { return original_; }

  // The outputs that count: all but a decoder's caches, and what is constant.
  const std::vector<GraphPort>& outputs() const { return outputs_; }

  std::vector<OutputAccuracy> examine(const Session& session, std::string_view phase, const Progress& progress);

  // Why those outputs cannot be relied on to meet the budget. Empty if they can.
  std::string shortfall(const std::vector<OutputAccuracy>& outputs) const;

 private:
  std::vector<Tensor> expected_for(std::int64_t sample, const NamedTensors& inputs);

  Session original_;
  Samples& samples_;
  Budget budget_;
  std::vector<GraphPort> outputs_;
  RunOptions run_options_;

  // The original's outputs for the first samples, as many as take no more room than its weights.
  std::vector<std::vector<Tensor>> expected_;
  std::size_t room_ = 0;
};

}  // namespace tindra::quantizing

#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/function_ref.hpp"
#include "graph/model.hpp"
#include "tools/inputs/inputs.hpp"

namespace tindra::quantizing {

// The inputs of one run after another. Each is read when it is asked for, so only one is in memory.
class Samples {
 public:
  // Each of `data` is a stack of samples, or names a folder of those. Without any, the samples are made up.
  // `fitting` has the shapes and the seed for pictures and for inputs that are not given. The model must outlive it.
  Samples(const Model& model, const std::vector<InputOptions>& data, InputOptions fitting);

  std::int64_t count() const { return ends_.empty() ? kMadeUpSamples : ends_.back(); }
  bool are_made_up() const { return ends_.empty(); }

  // Calibration sees the even samples, and the budget is checked on the odd ones.
  std::int64_t calibration_count() const { return count() - check_count(); }
  std::int64_t check_count() const { return count() / 2; }

  // An Error from reading the sample or from `use` names the sample and its file.
  using Use = FunctionRef<void(const NamedTensors&)>;
  void with_calibration_sample(std::int64_t index, Use use) { with_sample(2 * index, use); }
  void with_check_sample(std::int64_t index, Use use) { with_sample(2 * index + 1, use); }

  const std::vector<std::string>& notes() const { return notes_; }
  const std::vector<std::string>& warnings() const { return warnings_; }

 private:
  static constexpr std::int64_t kMadeUpSamples = 16;

  void add_sources(const InputOptions& data);
  void load(std::size_t source);
  std::int64_t count_in_stack() const;
  NamedTensors cut_from_stack(std::int64_t index) const;
  Inputs completed(NamedTensors given);
  void describe_first();
  void with_sample(std::int64_t index, Use use);

  const Model& model_;
  InputOptions fitting_;
  std::vector<GraphPort> ports_;  // With the axes that `fitting_` fixes.
  std::vector<InputOptions> sources_;
  std::vector<std::int64_t> ends_;  // How many samples there are up to the end of each source.
  std::vector<std::string> notes_;
  std::vector<std::string> warnings_;

  Inputs stack_;  // The tensors of one source.
  std::size_t loaded_ = SIZE_MAX;

  // Making up an input infers the whole model's shapes, so it is done again only when the given shapes change.
  NamedTensors made_up_;
  std::map<std::string, Shape> made_up_for_;
};

}  // namespace tindra::quantizing

#pragma once

#include <map>
#include <optional>
#include <set>
#include <vector>

#include "tools/quantize/layers.hpp"
#include "tools/quantize/progress.hpp"
#include "tools/quantize/samples.hpp"

namespace tindra::quantizing {

using Values = std::map<ValueId, Tensor>;

// The float32 model, cut into consecutive sessions. Inner values can then be looked at a few at a time, and trying a
// layer in another form costs one small load and a run from that layer on.
class Stages {
 public:
  // The model must outlive it. The stages compute the `wanted` values, and no others that these do not need.
  Stages(const Model& model, const std::vector<Layer>& layers, const std::set<ValueId>& wanted, int threads);

  std::size_t count() const { return stages_.size(); }
  std::size_t stage_of(NodeId node) const { return stage_of_[index_of(node)]; }

  // The same stage of an edited clone, in which the model's values have kept their ids. Absent if the stage has no
  // work.
  std::optional<Session> open(const Model& edited, std::size_t stage) const;

  Values start(const NamedTensors& inputs) const;

  // Adds the stage's results to `values`. With `other`, that session stands in for the stage's own.
  void run(std::size_t stage, Values& values, const Session* other = nullptr) const;

  // Runs every stage on each calibration sample, and shows each wanted value.
  using Show = FunctionRef<void(ValueId, const Tensor&)>;
  void show_calibration(Samples& samples, std::string_view phase, const Progress& progress, Show show) const;

  // Lets go of what no later stage reads, unless it is one of `kept`.
  void forget(std::size_t stage, Values& values, const std::set<ValueId>& kept) const;

 private:
  struct Stage {
    std::set<ValueId> inputs;
    std::set<ValueId> outputs;
    std::optional<Session> session;
  };

  void show_values(const NamedTensors& inputs, Show show) const;
  void divide(const std::vector<Layer>& layers);
  void connect(std::size_t stage, const std::vector<bool>& is_after_layer);

  const Model& model_;
  std::set<ValueId> wanted_;
  int threads_;
  std::vector<std::size_t> stage_of_;  // By node.
  std::vector<Stage> stages_;
  std::map<ValueId, std::size_t> last_reader_;
};

}  // namespace tindra::quantizing

#pragma once

#include "tools/verify/allowance.hpp"
#include "tools/verify/verify.hpp"

namespace tindra {

// Decides whether the engine's outputs on one set of inputs are right, and says how it knows.
class Judge {
 public:
  // `other` may be `model` itself. All must outlive the judge.
  Judge(const Session& session, const Dataflow& model, const Dataflow& other, const VerifyOptions& options);

  // Whether the other model takes inputs of these shapes.
  bool other_takes(const NamedTensors& inputs) const;

  // Fills in `check`, which has its inputs. `known` is empty, or has an entry for each output.
  void judge(CaseCheck& check, std::span<const Tensor> outputs, std::span<const Tensor> known,
             const std::function<void(double)>& progress) const;

  std::vector<LayerError> rank(const NamedTensors& inputs) const;

 private:
  NamedTensors for_other(const NamedTensors& inputs) const;
  Coarseness coarseness_at(std::size_t place) const;
  Allowance allowance_for(const NamedTensors& inputs, const LockstepResult& lockstep, std::span<const Tensor> own_exact,
                          double rounding) const;

  const Session& session_;
  const Dataflow& model_;
  const Dataflow& other_;
  const VerifyOptions& options_;
  std::vector<ValueId> matches_;
  std::vector<ValueId> own_outputs_;
  std::vector<ValueId> other_outputs_;
};

}  // namespace tindra

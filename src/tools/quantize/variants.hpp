#pragma once

#include <map>
#include <vector>

#include "tools/quantize/editor.hpp"
#include "tools/quantize/stored_weights.hpp"

namespace tindra::quantizing {

// Makes the model with its layers in any mix of forms. A layer's weights are rounded once for each form.
class Variants {
 public:
  // The model and the layers must outlive it.
  Variants(const Model& model, const std::vector<Layer>& layers, Calibration calibration, int threads,
           const Progress& progress);

  Model make(const Forms& forms, Purpose purpose);

  const Model& original() const { return model_; }
  const std::vector<Layer>& layers() const { return layers_; }

 private:
  const StoredWeights& weights_of(std::size_t layer, Form form);

  const Model& model_;
  const std::vector<Layer>& layers_;
  Calibration calibration_;
  Threads threads_;
  std::map<std::pair<std::size_t, Form>, StoredWeights> weights_;
};

}  // namespace tindra::quantizing

#include "tools/quantize/variants.hpp"

#include <algorithm>

#include "tools/quantize/float16_form.hpp"
#include "tools/quantize/integer_forms.hpp"

namespace tindra::quantizing {

Variants::Variants(const Model& model, const std::vector<Layer>& layers, Calibration calibration, int threads,
                   const Progress& progress)
    : model_(model), layers_(layers), calibration_(std::move(calibration)), threads_(threads) {
  for (std::size_t i = 0; i < layers.size(); ++i) {
    tell(progress, "rounding weights", static_cast<std::int64_t>(i), std::ssize(layers));
    if (layers[i].ladder.front() != Form::kFloat32) weights_of(i, layers[i].ladder.front());
  }
}

const StoredWeights& Variants::weights_of(std::size_t layer, Form form) {
  StoredWeights& stored = weights_[{layer, form}];
  if (!stored.values) stored = store_weights(model_.graph, layers_[layer], form, calibration_, threads_);
  return stored;
}

Model Variants::make(const Forms& forms, Purpose purpose) {
  std::vector<const StoredWeights*> weights(forms.size());
  for (std::size_t i = 0; i < forms.size(); ++i) {
    if (forms[i] != Form::kFloat32) weights[i] = &weights_of(i, forms[i]);
  }
  Editor editor(model_, purpose);
  const auto write = std::ranges::count(forms, Form::kFloat16) != 0 ? write_float16_form : write_integer_forms;
  write(editor, layers_, forms, weights, calibration_);
  return editor.finish();
}

}  // namespace tindra::quantizing

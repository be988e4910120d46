#include "tools/quantize/stored_weights.hpp"

#include <algorithm>
#include <cmath>

#include "base/checked.hpp"
#include "tensor/half.hpp"
#include "tools/quantize/rounding.hpp"

namespace tindra::quantizing {
namespace {

// An int32 bias must leave room for the sum that it is added to.
constexpr float kLargestBiasCode = 0x1p30F;

template <class Map>
const typename Map::mapped_type* find_in(const Map& map, ValueId id) {
  const auto found = map.find(id);
  return found != map.end() ? &found->second : nullptr;
}

class WeightStorer {
 public:
  WeightStorer(const Graph& graph, const Layer& layer, Form form, const Calibration& calibration)
      : graph_(graph), layer_(layer), form_(form), calibration_(calibration), matrix_(columns_of(graph, layer)) {
    const auto product = std::ranges::find(layer.uses, Role::kMultiplies, &WeightUse::role);
    // Weights that several products share have no one input to suit.
    if (std::ranges::count(layer.uses, Role::kMultiplies, &WeightUse::role) == 1) input_ = input_of(*product);
    if (const auto* divisors = find_in(calibration.divisors, input_); divisors != nullptr && form == Form::kStatic)
      smooth(*divisors);
  }

  StoredWeights store(const Threads& threads) {
    const std::vector<float> least_scales = scales_that_fit_biases();
    const std::vector<float> importance = importance_of_inputs();
    const std::vector<Feedback> feedback = error_feedback(threads);
    rounded_ = round_weights(matrix_, {codes(), block_of(layer_, form_), least_scales, importance, feedback}, threads);
    StoredWeights stored = block_of(layer_, form_) > 0 ? in_blocks() : in_columns();
    for (const WeightUse& use : layer_.uses) stored.biases.push_back(corrected_bias(use));
    return stored;
  }

 private:
  ValueId input_of(const WeightUse& use) const { return graph_.node(use.node).input(0); }
  bool convolves() const { return layer_.only(Role::kConvolves); }
  std::int64_t channels() const { return convolves() ? graph_.constant(layer_.weights).shape()[1] : layer_.depth; }
  std::int64_t groups_of(const WeightUse& use) const { return graph_.node(use.node).attributes.get_int("group", 1); }

  void smooth(std::span<const float> divisors) {
    divisors_ = divisors;
    matrix_ = matrix_.clone();
    for (std::int64_t column = 0; column < layer_.columns; ++column) {
      float* const weights = matrix_.mutable_data<float>() + column * layer_.depth;
      for (std::int64_t k = 0; k < layer_.depth; ++k) weights[k] *= divisors[k];
    }
  }

  Codes codes() const {
    if (form_ == Form::kWeights4) return Codes::kNibbles;
    // A depthwise convolution has no neighbouring channels to add.
    const auto is_depthwise = [&](const WeightUse& use) {
      return groups_of(use) == layer_.columns && layer_.columns > 1;
    };
    if (!multiplies_bytes(form_) || (channels() == 1 && std::ranges::all_of(layer_.uses, is_depthwise)))
      return Codes::kBytes;
    return convolves() && channels() % 2 != 0 ? Codes::kSafeAlone : Codes::kSafePairs;
  }

  // The use's bias, with zeros for a Conv that has none. Empty if it is anything but a finite number for each column.
  Tensor bias_of(const WeightUse& use) const {
    const Node& node = graph_.node(use.node);
    if (node.is("Conv") && node.input(2) == ValueId::kNone) return Tensor::zeros(DType::kFloat32, {layer_.columns});
    const Tensor& bias = graph_.constant(node.input(2));
    if (bias.rank() == 0 || bias.size() != layer_.columns || bias.shape().back() != layer_.columns) return {};
    const bool is_finite = std::ranges::all_of(bias.values<float>(), [](float b) { return std::isfinite(b); });
    return is_finite ? bias.reshaped({layer_.columns}) : Tensor();
  }

  // A batch norm can leave a channel with a usual bias and almost no weights.
  std::vector<float> scales_that_fit_biases() const {
    if (form_ != Form::kStatic) return {};
    std::vector<float> least(layer_.columns);
    for (const WeightUse& use : layer_.uses) {
      const Tensor bias = bias_of(use);
      const float input_scale = calibration_.grids.at(input_of(use)).scale;
      for (std::int64_t i = 0; i < bias.size(); ++i)
        least[i] = std::max(least[i], std::abs(bias.data<float>()[i]) / kLargestBiasCode / input_scale);
    }
    return least;
  }

  std::vector<float> importance_of_inputs() const {
    const ChannelMoments* const moments = find_in(calibration_.multiplied, input_);
    std::vector<float> importance(moments != nullptr && form_ == Form::kWeights4 ? moments->count() : 0);
    for (std::size_t k = 0; k < importance.size(); ++k)
      importance[k] = static_cast<float>(std::sqrt(moments->mean_square(k)));
    return importance;
  }

  std::vector<Feedback> error_feedback(const Threads& threads) const {
    const Correlations* const correlations = find_in(calibration_.correlations, input_);
    if (correlations == nullptr) return {};
    std::vector<Feedback> feedback(correlations->spans().size());
    threads.run(std::ssize(feedback), [&](std::int64_t i, int) {
      feedback[i] = feedback_of(correlations->spans()[i], correlations->rows(), divisors_);
    });
    return feedback;
  }

  Tensor corrected_bias(const WeightUse& use) const {
    Tensor bias = bias_of(use);
    const ChannelMoments* const moments =
        find_in(convolves() ? calibration_.convolved : calibration_.multiplied, input_of(use));
    if (!bias || moments == nullptr || moments->count() == 0) return bias;
    std::vector<double> means(moments->count());
    for (std::size_t k = 0; k < means.size(); ++k) means[k] = moments->mean(k) / (divisors_.empty() ? 1 : divisors_[k]);
    bias = bias.clone();
    const std::int64_t block = block_of(layer_, form_) > 0 ? block_of(layer_, form_) : layer_.depth;
    const std::int64_t channel_count = channels();
    for (std::int64_t column = 0; column < layer_.columns; ++column) {
      const double* const group_means = &means[column / (layer_.columns / groups_of(use)) * channel_count];
      const float* const weights = matrix_.data<float>() + column * layer_.depth;
      const std::int8_t* const codes = rounded_.codes.data<std::int8_t>() + column * layer_.depth;
      const float* const scales = rounded_.scales.data<float>() + column * rounded_.scales.shape()[1];
      double lost = 0;
      for (std::int64_t k = 0; k < layer_.depth; ++k)
        lost += (weights[k] - static_cast<float>(codes[k]) * scales[k / block]) * group_means[k % channel_count];
      bias.mutable_data<float>()[column] += static_cast<float>(lost);
    }
    return bias;
  }

  StoredWeights in_columns() const {
    const Tensor scales = rounded_.scales.reshaped({layer_.columns});
    if (layer_.only(Role::kLooksUp)) return {rounded_.codes, scales};
    Tensor values(DType::kInt8,
                  convolves() ? graph_.constant(layer_.weights).shape() : Shape{layer_.depth, layer_.columns});
    const std::int64_t channel_count = channels();
    const std::int64_t taps = layer_.depth / channel_count;
    const std::int64_t column_step = convolves() ? layer_.depth : 1;
    const std::int64_t channel_step = convolves() ? taps : layer_.columns;
    const std::int8_t* from = rounded_.codes.data<std::int8_t>();
    std::int8_t* const to = values.mutable_data<std::int8_t>();
    for (std::int64_t column = 0; column < layer_.columns; ++column) {
      for (std::int64_t tap = 0; tap < taps; ++tap) {
        for (std::int64_t channel = 0; channel < channel_count; ++channel)
          to[column * column_step + channel * channel_step + tap] = *from++;
      }
    }
    return {values, scales};
  }

  // Unsigned, around the middle that stands for 0 where there are no zero points. An earlier weight has the lower bits.
  StoredWeights in_blocks() const {
    const std::int64_t block = block_of(layer_, form_);
    const bool are_nibbles = form_ == Form::kWeights4;
    Tensor values(DType::kUInt8, {layer_.columns, ceil_div(layer_.depth, block), are_nibbles ? block / 2 : block});
    std::uint8_t* to = values.mutable_data<std::uint8_t>();
    for (std::int64_t column = 0; column < layer_.columns; ++column) {
      const std::int8_t* const codes = rounded_.codes.data<std::int8_t>() + column * layer_.depth;
      const auto code = [&](std::int64_t k) { return k < layer_.depth ? codes[k] : 0; };
      for (std::int64_t k = 0; k < round_up(layer_.depth, block); k += are_nibbles ? 2 : 1)
        *to++ = static_cast<std::uint8_t>(are_nibbles ? code(k) + 8 + 16 * (code(k + 1) + 8) : code(k) + 128);
    }
    return {values, rounded_.scales_fit_float16 ? to_float16(rounded_.scales) : rounded_.scales};
  }

  const Graph& graph_;
  const Layer& layer_;
  Form form_;
  const Calibration& calibration_;
  Tensor matrix_;  // [columns, depth], after any smoothing.
  ValueId input_ = ValueId::kNone;
  std::span<const float> divisors_;
  RoundedWeights rounded_;
};

}  // namespace

Tensor to_float16(const Tensor& floats) {
  Tensor halves(DType::kFloat16, floats.shape());
  std::ranges::transform(floats.values<float>(), static_cast<std::uint16_t*>(halves.mutable_raw()), float_to_half);
  return halves;
}

StoredWeights store_weights(const Graph& graph, const Layer& layer, Form form, const Calibration& calibration,
                            const Threads& threads) {
  if (form == Form::kFloat16) return {to_float16(graph.constant(layer.weights))};
  return WeightStorer(graph, layer, form, calibration).store(threads);
}

}  // namespace tindra::quantizing

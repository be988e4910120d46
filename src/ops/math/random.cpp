// The operators that draw random numbers. With a seed every run draws the same ones.

#include "ops/math/random.hpp"

#include <atomic>
#include <bit>
#include <cmath>
#include <numeric>
#include <random>
#include <utility>

#include "base/cancellation.hpp"
#include "ops/batch.hpp"
#include "ops/families.hpp"
#include "ops/math/elementwise.hpp"
#include "ops/registry.hpp"
#include "ops/tensor/move.hpp"

namespace tindra {
namespace {

std::atomic<bool> is_process_seeded = false;
std::atomic<std::uint32_t> next_process_seed = 0;

std::uint32_t fresh_seed() {
  constexpr std::uint32_t kStride = 0x9E3779B9;  // So that neighbouring seeds share no draws.
  return is_process_seeded ? next_process_seed.fetch_add(kStride) : std::random_device()();
}

// The standard library's distributions differ between platforms, and its generators are slow, so this is SplitMix64.
class RandomSource {
 public:
  explicit RandomSource(const Attributes& attributes) : state_(seed_of(attributes)) {}

  double uniform() {  // In [0, 1), with 53 random bits.
    std::uint64_t bits = state_ += 0x9E3779B97F4A7C15U;
    bits = (bits ^ bits >> 30U) * 0xBF58476D1CE4E5B9U;
    bits = (bits ^ bits >> 27U) * 0x94D049BB133111EBU;
    return static_cast<double>(static_cast<std::int64_t>((bits ^ bits >> 31U) >> 11U)) * 0x1p-53;
  }

  double normal() {  // By the polar method, which gives two at a time.
    if (std::exchange(has_spare_, !has_spare_)) return spare_;
    while (true) {
      const double x = 2 * uniform() - 1;
      const double y = 2 * uniform() - 1;
      const double square = x * x + y * y;
      if (square >= 1 || square == 0) continue;
      const double factor = std::sqrt(-2 * std::log(square) / square);
      spare_ = y * factor;
      return x * factor;
    }
  }

  static std::uint32_t seed_of(const Attributes& attributes) {
    const AttributeValue* given = attributes.find("seed");
    if (given == nullptr) return fresh_seed();
    if (const auto* whole = std::get_if<std::int64_t>(given)) return static_cast<std::uint32_t>(*whole);
    const float seed = attributes.get_float("seed");
    const bool is_whole = seed >= 0 && seed < 0x1p32F && seed == std::floor(seed);
    return is_whole ? static_cast<std::uint32_t>(seed) : std::bit_cast<std::uint32_t>(seed);
  }

 private:
  std::uint64_t state_;
  double spare_ = 0;
  bool has_spare_ = false;
};

// The sequence of numpy.random.RandomState, by which ONNX's conformance suite defines a Dropout that has a seed.
double numpy_uniform(std::mt19937& generator) {
  const auto high = static_cast<double>(generator() >> 5U);
  const auto low = static_cast<double>(generator() >> 6U);
  return (high * 0x1p26 + low) * 0x1p-53;
}

// The operators that take after their input have no default type.
DType drawn_type(const InferContext& context) {
  const DType like_input = context.has_input(0) ? context.type(0) : DType::kUnknown;
  return dtype_from_onnx(context.attributes().get_int("dtype", static_cast<std::int64_t>(like_input)));
}

void set_drawn_floats(InferContext& context, SymShape shape) {
  const DType type = drawn_type(context);
  TINDRA_REQUIRE(is_float(type), kInvalidModel, "the output must be of a floating-point type, not {}", name_of(type));
  context.set_output(0, type, std::move(shape));
}

void infer_random(InferContext& context) { set_drawn_floats(context, to_syms(context.attributes().get_ints("shape"))); }

void infer_random_like(InferContext& context) {
  require_type(context, 0, Accepts::kTensors);
  set_drawn_floats(context, context.shape(0));
}

template <double (RandomSource::*kDraw)()>
void fill_drawn(ComputeContext& context, double offset, double scale) {
  RandomSource source(context.attributes());
  generate_elements<double>({}, context.output(), [&](std::int64_t) { return offset + scale * (source.*kDraw)(); });
}

void compute_random_uniform(ComputeContext& context) {
  const double low = context.attributes().get_float("low");
  fill_drawn<&RandomSource::uniform>(context, low, context.attributes().get_float("high") - low);
}

void compute_random_normal(ComputeContext& context) {
  const Attributes& attributes = context.attributes();
  fill_drawn<&RandomSource::normal>(context, attributes.get_float("mean"), attributes.get_float("scale"));
}

void infer_bernoulli(InferContext& context) {
  require_type(context, 0, Accepts::kFloats);
  const DType type = drawn_type(context);
  TINDRA_REQUIRE(is_float(type) || is_integer(type) || type == DType::kBool, kInvalidModel, "'dtype' cannot be {}",
                 name_of(type));
  context.set_output(0, type, context.shape(0));
}

void compute_bernoulli(ComputeContext& context) {
  RandomSource source(context.attributes());
  map_elements(context, [&](double probability) { return source.uniform() < probability; }, /*in_order=*/true);
}

void infer_multinomial(InferContext& context) {
  require_type(context, 0, Accepts::kFloats);
  const SymShape& shape = context.shape(0);
  TINDRA_REQUIRE(shape.size() == 2 && shape[1] != 0, kRunFailed, "the input must be [batch, classes], not {}",
                 to_string(shape));
  const DType type = drawn_type(context);
  TINDRA_REQUIRE(type == DType::kInt32 || type == DType::kInt64, kInvalidModel,
                 "'dtype' must be int32 or int64, not {}", name_of(type));
  context.set_output(0, type, SymShape{shape[0], context.attributes().get_int("sample_size")});
}

void compute_multinomial(ComputeContext& context) {
  Tensor& out = context.output();
  if (out.size() == 0) return;
  RandomSource source(context.attributes());
  const std::int64_t classes = context.input(0).shape()[1];
  const std::int64_t samples = out.shape()[1];
  std::vector<double> weights(classes);
  Ints drawn(samples);
  for (std::int64_t batch = 0; batch < out.shape()[0]; ++batch) {
    load_wide(context.input(0), batch * classes, classes, weights.data());
    const double largest = std::accumulate(weights.begin(), weights.end(), weights[0], scalar::Max{});
    TINDRA_REQUIRE(std::isfinite(largest), kRunFailed, "the largest log-probability of row {} is {}", batch, largest);
    double total = 0;
    for (double& weight : weights) weight = total += std::exp(weight - largest);
    for (std::int64_t& index : drawn) {
      heed_stop(1);
      index = std::upper_bound(weights.begin(), weights.end() - 1, source.uniform() * total) - weights.begin();
    }
    store_wide(drawn.data(), batch * samples, samples, out);
  }
}

void infer_dropout(InferContext& context) {
  const DType type = require_type(context, 0, Accepts::kFloats);
  for (const int i : {1, 2}) {
    if (!context.has_input(i)) continue;
    require_type(context, i, i == 1 ? Accepts::kFloats : Accepts::kBools);
    require_one_element(context.input(i), i == 1 ? "ratio" : "training_mode");
  }
  context.set_output(0, type, context.shape(0));
  context.set_output(1, context.opset() < 10 ? type : DType::kBool, context.shape(0));
}

// Only the input `training_mode` of opset 12 makes it drop anything.
void compute_dropout(ComputeContext& context) {
  const Tensor& data = context.input(0);
  if (!context.has_input(2) || to_int64s(context.input(2))[0] == 0) {
    copy_all(data, context.output());
    if (!context.has_output(1)) return;
    return fill_with(context.output(1), convert(Tensor::of<bool>({}, {true}), context.output(1).type()));
  }
  const double ratio = context.has_input(1) ? to_doubles(context.input(1))[0] : 0.5;
  TINDRA_REQUIRE(ratio >= 0 && ratio < 1, kRunFailed, "'ratio' must be at least 0 and below 1, not {}", ratio);
  RandomSource source(context.attributes());
  const bool has_seed = context.attributes().has("seed");
  std::mt19937 seeded(RandomSource::seed_of(context.attributes()));
  bool* mask = context.has_output(1) ? context.output(1).mutable_data<bool>() : nullptr;
  const std::array factors = {0.0, 1 / (1 - ratio)};
  const auto drop = [&](double x) {
    const bool kept = (has_seed ? numpy_uniform(seeded) : source.uniform()) >= ratio;
    if (mask != nullptr) *mask++ = kept;
    return x * factors[kept ? 1 : 0];
  };
  map_elements(context, drop, /*in_order=*/true);
}

}  // namespace

void set_random_seed(std::uint32_t seed) {
  next_process_seed = seed;
  is_process_seeded = true;
}

void register_random(OpRegistry& registry) {
  registry.add({"RandomUniform", 1, "-> output | shape:ints!, dtype:int=1, seed:float, low:float=0, high:float=1",
                infer_random, compute_random_uniform, kRandom});
  registry.add({"RandomNormal", 1, "-> output | shape:ints!, dtype:int=1, seed:float, mean:float=0, scale:float=1",
                infer_random, compute_random_normal, kRandom});
  registry.add({"RandomUniformLike", 1, "input -> output | dtype:int, seed:float, low:float=0, high:float=1",
                infer_random_like, compute_random_uniform, kRandom});
  registry.add({"RandomNormalLike", 1, "input -> output | dtype:int, seed:float, mean:float=0, scale:float=1",
                infer_random_like, compute_random_normal, kRandom});
  registry.add(
      {"Bernoulli", 15, "input -> output | dtype:int, seed:float", infer_bernoulli, compute_bernoulli, kRandom});
  registry.add({"Multinomial", 7, "input -> output | dtype:int=6, seed:float, sample_size:int=1", infer_multinomial,
                compute_multinomial, kRandom});
  registry.add({"Dropout", 1, "data -> output, mask? | ratio:float=0.5, is_test:int=0@-6, consumed_inputs:ints@-5",
                infer_dropout, compute_dropout},
               batch_rule::along_any_axis);
  registry.add({"Dropout", 12, "data, ratio?, training_mode? -> output, mask? | seed:int", infer_dropout,
                compute_dropout, kRandom});
}

}  // namespace tindra

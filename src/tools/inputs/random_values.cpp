#include "tools/inputs/random_values.hpp"

#include <algorithm>
#include <array>
#include <limits>
#include <random>

#include "base/error.hpp"
#include "base/function_ref.hpp"
#include "base/hash.hpp"
#include "base/text.hpp"
#include "tensor/convert.hpp"
#include "tensor/dtype.hpp"
#include "tools/inputs/ports.hpp"
#include "tools/inputs/value_flow.hpp"
#include "tools/inputs/vocabulary.hpp"

namespace tindra {
namespace {

// The standard fixes this engine's numbers but not what its distributions make of them, so none is used.
using RandomBits = std::mt19937_64;

void fill_with(Tensor& tensor, FunctionRef<double(std::int64_t index)> value_at) {
  const DType type = tensor.type();
  const DType part = type == DType::kComplex64 ? DType::kFloat32 : type == DType::kComplex128 ? DType::kFloat64 : type;
  const auto total = static_cast<std::int64_t>(tensor.byte_size() / size_of(part));
  auto* out = static_cast<std::byte*>(tensor.mutable_raw());
  std::array<double, 1024> block{};
  for (std::int64_t start = 0; start < total; start += std::ssize(block)) {
    const std::int64_t count = std::min<std::int64_t>(std::ssize(block), total - start);
    for (std::int64_t i = 0; i < count; ++i) block[i] = value_at(start + i);
    narrow(block.data(), count, part, out + start * size_of(part));
  }
}

std::string fill_constant(Tensor& tensor, std::int64_t value) {
  fill_with(tensor, [&](std::int64_t) { return static_cast<double>(value); });
  if (tensor.type() == DType::kBool) return value != 0 ? "all true" : "all false";
  if (tensor.size() == 1) return std::to_string(value);
  return value == 1 ? "all ones" : fmt::format("all {}", value);
}

std::string fill_random_reals(Tensor& tensor, double lowest, RandomBits& random) {
  constexpr unsigned kUnusedBits = 64 - std::numeric_limits<float>::digits;
  fill_with(tensor, [&](std::int64_t) {
    return lowest + (1 - lowest) * static_cast<double>(random() >> kUnusedBits) * 0x1p-24;
  });
  return fmt::format("random from {:g} to 1", lowest);
}

std::string fill_random_integers(Tensor& tensor, std::int64_t lowest, std::int64_t highest, RandomBits& random) {
  const auto choices = static_cast<std::uint64_t>(highest - lowest) + 1;
  fill_with(tensor,
            [&](std::int64_t) { return static_cast<double>(lowest) + static_cast<double>(random() % choices); });
  return fmt::format("random from {} to {}", lowest, highest);
}

std::string fill_random_words(Tensor& tensor, RandomBits& random) {
  for (std::string& word : std::span(tensor.mutable_data<std::string>(), tensor.size())) {
    word.resize(3 + random() % 6);
    for (char& letter : word) letter = static_cast<char>('a' + random() % 26);
  }
  return "random words";
}

// A length that none of the inputs of rank 2 and more falls short of.
std::int64_t safe_length(const Graph& graph) {
  std::optional<std::int64_t> length;
  for (const GraphPort& port : graph.inputs()) {
    if (!is_required(port) || port.type.shape.size() < 2) continue;
    if (port.type.shape.size() > 2 && names_state(port.name) && !name_mentions(port.name, "hidden_states")) continue;
    // The tokens of [batch, tokens], or the fewer of the frames and features of [batch, frames, features].
    const std::int64_t size = std::min(port.type.shape[1].size, port.type.shape.back().size);
    length = std::min(size, length.value_or(size));
  }
  return length.value_or(1);
}

std::string fill_integers(Tensor& tensor, const Graph& graph, const GraphPort& port, RandomBits& random) {
  const ValueDemands demands = demands_on(graph, port.value);
  const bool is_signed = kind_of(tensor.type()) == TypeKind::kSigned;
  const int value_bits = std::min(bits_of(tensor.type()) - (is_signed ? 1 : 0), std::numeric_limits<double>::digits);
  const std::int64_t largest = (std::int64_t{1} << value_bits) - 1;
  const std::int64_t last_index = std::clamp<std::int64_t>(demands.table_size.value_or(largest + 1) - 1, 0, largest);

  if (name_mentions(port.name, "position") && tensor.rank() > 0) {
    const std::int64_t length = tensor.shape().back();
    fill_with(tensor, [&](std::int64_t i) { return static_cast<double>(std::min(i % length, last_index)); });
    return "counting up from 0";
  }
  if (demands.table_size) return fill_random_integers(tensor, 0, last_index, random);
  if (name_mentions(port.name, "len") && names_state(port.name)) return fill_constant(tensor, 0);
  if (name_mentions(port.name, "len") && tensor.rank() <= 1) return fill_constant(tensor, safe_length(graph));
  // A lone integer is a count, a step or a switch. Narrow ones are pixels or quantised values.
  if (tensor.size() == 1) return fill_constant(tensor, 1);
  if (demands.positive) return fill_random_integers(tensor, 1, std::min<std::int64_t>(largest, 9), random);
  if (bits_of(tensor.type()) <= 8) return fill_random_integers(tensor, is_signed ? -largest - 1 : 0, largest, random);
  return fill_random_integers(tensor, 0, 1, random);
}

std::string fill_suitably(Tensor& tensor, const Graph& graph, const GraphPort& port, RandomBits& random) {
  if (tensor.type() == DType::kString) return fill_random_words(tensor, random);
  if (name_mentions(port.name, "mask")) return fill_constant(tensor, 1);
  if (tensor.type() == DType::kBool) return fill_random_integers(tensor, 0, 1, random);
  if (is_integer(tensor.type())) return fill_integers(tensor, graph, port, random);
  const ValueDemands demands = demands_on(graph, port.value);
  if (demands.table_size)
    return fill_random_integers(tensor, 0, std::max<std::int64_t>(*demands.table_size - 1, 0), random);
  return fill_random_reals(tensor, demands.positive ? 0.1 : -1, random);
}

RandomBits stream_of(const GraphPort& port, std::int64_t seed) {
  return RandomBits(hash_combine(static_cast<std::uint64_t>(seed), hash_text(port.name)));
}

Tensor tensor_for(const GraphPort& port) {
  Shape shape;
  for (const DeclaredType::Axis& axis : port.type.shape) shape.push_back(axis.size);
  return {port.type.element, std::move(shape)};
}

// That of most speech models, unless this one tests for others only.
std::int64_t usual_rate(const Graph& graph, const GraphPort& port) {
  constexpr std::int64_t kSpeechRate = 16000;
  const std::vector<std::int64_t> tested = demands_on(graph, port.value).compared_with;
  const bool takes_it = tested.empty() || std::ranges::count(tested, kSpeechRate) != 0;
  return takes_it ? kSpeechRate : std::ranges::max(tested);
}

std::optional<std::int64_t> usual_setting(const Graph& graph, const GraphPort& port) {
  constexpr double kMostFactors = 4;
  const DType type = port.type.element;
  double count = 1;
  for (const DeclaredType::Axis& axis : port.type.shape)
    count *= static_cast<double>(std::max<std::int64_t>(axis.size, 0));
  if (!port.type.has_shape || !port.type.containers.empty() || count == 0) return std::nullopt;
  if (type == DType::kBool) return count == 1 && !name_mentions(port.name, "mask") ? std::optional(0) : std::nullopt;
  if (is_rate_port(port) && count == 1 && (is_integer(type) || is_float(type))) return usual_rate(graph, port);
  const bool is_factor = name_mentions(port.name, {"scale", "speed", "ratio", "temperature"});
  return is_float(type) && is_factor && count <= kMostFactors ? std::optional(1) : std::nullopt;
}

}  // namespace

std::optional<MadeValues> make_setting(const Graph& graph, const GraphPort& port) {
  const std::optional<std::int64_t> setting = usual_setting(graph, port);
  if (!setting) return std::nullopt;
  MadeValues made{tensor_for(port)};
  made.description = fill_constant(made.tensor, *setting);
  if (!is_float(made.tensor.type())) return made;
  // Without its noise a model gives the same result each time, which can be verified.
  const std::vector<std::int64_t> silenced = elements_that_scale_noise(graph, port.value, made.tensor.size());
  if (silenced.empty()) return made;
  std::vector<double> values = to_doubles(made.tensor);
  for (const std::int64_t position : silenced) values[position] = 0;
  assign(made.tensor, values);
  made.description = join(values) + ", which switches the model's noise off";
  return made;
}

MadeValues make_indices(const GraphPort& port, std::int64_t table_size, std::int64_t seed) {
  RandomBits random = stream_of(port, seed);
  MadeValues made{tensor_for(port)};
  made.description = fill_random_integers(made.tensor, 0, std::max<std::int64_t>(table_size - 1, 0), random);
  return made;
}

MadeValues make_values(const Graph& graph, const GraphPort& port, std::int64_t seed) {
  TINDRA_REQUIRE(port.type.element != DType::kUnknown, kInvalidArgument,
                 "input '{}' has no declared type, so values cannot be made up for it. Give them with -i",
                 printable(port.name));
  const Tensor keys = port.type.has_map() ? keys_for_map(graph, port) : Tensor();
  TINDRA_REQUIRE(port.type.has_shape || keys, kInvalidArgument,
                 "input '{0}' has no declared shape. Give one with --shape {0}=...", printable(port.name));
  if (std::optional<MadeValues> setting = make_setting(graph, port)) return *std::move(setting);
  RandomBits random = stream_of(port, seed);
  MadeValues made{keys ? Tensor(port.type.element, keys.shape()) : tensor_for(port)};
  made.description = fill_suitably(made.tensor, graph, port, random);
  if (port.type.containers.empty() && use_known_categories(graph, port.value, made.tensor, random))
    made.description = "random, from the model's own categories or words where it has some";
  if (keys) made.tensor = Tensor::map(keys, made.tensor);
  for (std::size_t depth = port.type.containers.size() - (keys ? 1 : 0); depth > 0; --depth) {
    Tensor wrapped(port.type.containers[depth - 1], {1});
    *wrapped.mutable_data<Tensor>() = std::move(made.tensor);
    made.tensor = std::move(wrapped);
  }
  return made;
}

}  // namespace tindra

#include <algorithm>
#include <cstring>
#include <numbers>
#include <utility>

#include "ops/families.hpp"
#include "ops/nn/arrays.hpp"
#include "ops/nn/expect.hpp"
#include "ops/registry.hpp"
#include "ops/special/fourier.hpp"
#include "ops/tensor/walk.hpp"
#include "ops/tensor/wide.hpp"
#include "tensor/dtype.hpp"
#include "tensor/shape.hpp"

namespace tindra {
namespace {

Sym size_input(const InferContext& context, int input, std::int64_t lowest) {
  const Sym size = integer_elements(context, input, 1)[0];
  TINDRA_REQUIRE(size.highest() >= lowest, kRunFailed, "input {} must be at least {}, not {}", input, lowest,
                 to_string(size));
  return size;
}

// The last axis holds the real part and, if it has the size 2, the imaginary one.
void expect_signal(const InferContext& context) {
  expect_rank_at_least(context, 0, 2);
  const Sym parts = context.shape(0).back();
  TINDRA_REQUIRE(!differ(parts, 1) || !differ(parts, 2), kRunFailed,
                 "the last axis must have the size 1 (real) or 2 (complex), not {}", to_string(parts));
}

// `count` numbers of a tensor from number `first` on, `step` apart. A real number has one part, and a complex one two.
struct SignalPlace {
  std::int64_t first;
  std::int64_t count;
  std::int64_t step;
  std::int64_t parts;

  std::int64_t run() const { return step == 1 ? count : 1; }  // How many lie together.
};

// The rest of `signal` becomes zeros.
void read_signal(const Tensor& tensor, const SignalPlace& place, Signal& signal) {
  auto* const parts = reinterpret_cast<double*>(signal.data());
  for (std::int64_t i = 0; i < place.count; i += place.run())
    load_wide(tensor, (place.first + i * place.step) * place.parts, place.run() * place.parts, parts + i * place.parts);
  for (std::int64_t i = place.count; place.parts == 1 && i-- > 0;) signal[i] = {parts[i], 0};
  std::fill(signal.begin() + place.count, signal.end(), 0);
}

// It may overwrite `signal`.
void write_signal(Tensor& tensor, const SignalPlace& place, Signal& signal) {
  auto* const parts = reinterpret_cast<double*>(signal.data());
  for (std::int64_t i = 0; place.parts == 1 && i < place.count; ++i) parts[i] = parts[2 * i];
  for (std::int64_t i = 0; i < place.count; i += place.run())
    store_wide(parts + i * place.parts, (place.first + i * place.step) * place.parts, place.run() * place.parts,
               tensor);
}

constexpr std::int64_t kCyclesPerPoint = 40;

int dft_axis(const Node& node, std::optional<std::int64_t> given, int rank) {
  const int axis = normalize_axis(node.op->opset < 20 ? node.attributes.get_int("axis") : given.value_or(-2), rank);
  TINDRA_REQUIRE(axis != rank - 1, kRunFailed, "the last axis holds the parts of a number, and cannot be transformed");
  return axis;
}

void infer_dft(InferContext& context) {
  expect_float(context, {0});
  expect_signal(context);
  const bool inverse = context.attributes().get_flag("inverse");
  const bool one_sided = context.attributes().get_flag("onesided");
  SymShape shape = context.shape(0);
  shape.back() = inverse && one_sided ? 1 : 2;
  const std::optional<std::int64_t> given =
      context.has_input(2) ? integer_elements(context, 2, 1)[0].constant() : std::nullopt;
  if (context.has_input(2) && !given) {
    if (one_sided || context.has_input(1)) std::fill(shape.begin(), shape.end() - 1, Sym::unknown());
  } else {
    Sym& size = shape[dft_axis(context.node(), given, context.rank(0))];
    const Sym natural = inverse && one_sided ? 2 * (size - 1) : size;
    const Sym length = context.has_input(1) ? size_input(context, 1, 1) : natural;
    TINDRA_REQUIRE(length.highest() >= 1, kRunFailed, "a transform needs at least one point");
    size = one_sided && !inverse ? floor_div(length, 2) + 1 : length;
  }
  context.set_output(0, context.type(0), std::move(shape));
}

void compute_dft(ComputeContext& context) {
  const Tensor& input = context.input(0);
  const Shape& shape = context.output().shape();
  const bool inverse = context.attributes().get_flag("inverse");
  const bool mirrors = inverse && context.attributes().get_flag("onesided");
  const int axis = dft_axis(
      context.node(), context.has_input(2) ? std::optional(scalar_int(context.input(2))) : std::nullopt, input.rank());
  const std::int64_t given = input.shape()[axis];
  const std::int64_t length = context.has_input(1) ? scalar_int(context.input(1)) : std::max(given, shape[axis]);
  const std::int64_t inner = size_of_axes(shape, axis + 1, input.rank() - 1);
  const FourierTransform transform(length);
  const std::int64_t read = std::min(given, mirrors ? length / 2 + 1 : length);
  const std::int64_t lines = context.output().size() / shape.back() / shape[axis];
  for_each_range(context.threads(), lines, kCyclesPerPoint * length, [&](std::int64_t line, std::int64_t end) {
    Signal spare;
    for (Signal signal(length); line < end; ++line) {
      read_signal(input, {line / inner * given * inner + line % inner, read, inner, input.shape().back()}, signal);
      for (std::int64_t i = 0; inverse && i < read; ++i) {
        const std::complex<double> value = signal[i];
        if (mirrors && i > 0) signal[length - i] = value;
        signal[i] = std::conj(value);
      }
      transform.apply(signal, spare);
      for (std::int64_t i = 0; inverse && i < length; ++i)
        signal[i] = std::conj(signal[i]) / static_cast<double>(length);
      write_signal(context.output(),
                   {line / inner * shape[axis] * inner + line % inner, shape[axis], inner, shape.back()}, signal);
    }
  });
}

void infer_stft(InferContext& context) {
  const DType type = expect_same_float(context, {0, 2});
  if (context.rank(0) != 2) {  // PyTorch exports a real signal without the last axis.
    expect_rank(context, 0, 3);
    expect_signal(context);
  }
  expect_rank(context, 2, 1);
  const SymShape& signal = context.shape(0);
  const Sym window = context.has_input(2) ? context.shape(2)[0] : signal[1];
  const Sym length = context.has_input(3) ? size_input(context, 3, 1) : window;
  expect_shape(context, 2, {length});
  TINDRA_REQUIRE(length.highest() >= 1 && !provably_less(signal[1], length), kRunFailed,
                 "a frame of {} does not fit a signal of {}", to_string(length), to_string(signal[1]));
  const Sym frames = floor_div(signal[1] - length, size_input(context, 1, 1)) + 1;
  const Sym bins = context.attributes().get_flag("onesided") ? floor_div(length, 2) + 1 : length;
  context.set_output(0, type, SymShape{signal[0], frames, bins, 2});
}

void compute_stft(ComputeContext& context) {
  const Tensor& input = context.input(0);
  const Shape& shape = context.output().shape();
  const std::int64_t samples = input.shape()[1];
  const std::int64_t step = scalar_int(context.input(1));
  const Doubles window = doubles_or(context, 2, context.has_input(3) ? scalar_int(context.input(3)) : samples, 1);
  const FourierTransform transform(window.size());
  const auto length = std::ssize(window);
  const std::int64_t parts = input.rank() == 3 ? input.shape()[2] : 1;
  for_each_range(
      context.threads(), shape[0] * shape[1], kCyclesPerPoint * length, [&](std::int64_t frame, std::int64_t end) {
        Signal spare;
        for (Signal signal(length); frame < end; ++frame) {
          read_signal(input, {frame / shape[1] * samples + frame % shape[1] * step, length, 1, parts}, signal);
          for (std::int64_t i = 0; i < length; ++i) signal[i] *= window[i];
          transform.apply(signal, spare);
          write_signal(context.output(), {frame * shape[2], shape[2], 1, 2}, signal);
        }
      });
}

DType generated_type(const Attributes& attributes) {
  const DType type = dtype_from_onnx(attributes.get_int("output_datatype"));
  TINDRA_REQUIRE(is_float(type) || is_integer(type), kInvalidModel, "'output_datatype' cannot be {}", name_of(type));
  return type;
}

void infer_cosine_window(InferContext& context) {
  context.set_output(0, generated_type(context.attributes()), SymShape{size_input(context, 0, 0)});
}

// a0 - a1 cos x + a2 cos 2x, over one turn.
void write_cosine_window(ComputeContext& context, double a0, double a1, double a2) {
  Doubles window(context.output().size());
  const auto period = static_cast<double>(window.size() - (context.attributes().get_flag("periodic") ? 0 : 1));
  for (std::size_t i = 0; i < window.size(); ++i) {
    const double x = 2 * std::numbers::pi * (period == 0 ? 0.5 : static_cast<double>(i) / period);
    window[i] = a0 - a1 * std::cos(x) + (a2 != 0 ? a2 * std::cos(2 * x) : 0);
  }
  assign(context.output(), window);
}

void compute_hann(ComputeContext& context) { write_cosine_window(context, 0.5, 0.5, 0); }
void compute_hamming(ComputeContext& context) { write_cosine_window(context, 25.0 / 46, 21.0 / 46, 0); }
void compute_blackman(ComputeContext& context) { write_cosine_window(context, 0.42, 0.5, 0.08); }

void infer_mel_matrix(InferContext& context) {
  size_input(context, 2, 1);
  expect_float(context, {3, 4});
  for (const int input : {3, 4}) expect_one_element(context, input);
  context.set_output(0, generated_type(context.attributes()),
                     SymShape{floor_div(size_input(context, 1, 1), 2) + 1, size_input(context, 0, 0)});
}

void compute_mel_matrix(ComputeContext& context) {
  const Shape& shape = context.output().shape();
  const auto mel_of_input = [&](int input) { return std::log1p(scalar_double(context.input(input)) / 700); };
  const double lowest = mel_of_input(3);
  const double step = (mel_of_input(4) - lowest) / static_cast<double>(shape[1] + 2);
  const double bins_per_hertz = (scalar_double(context.input(1)) + 1) / scalar_double(context.input(2));
  const auto edge = [&](std::int64_t i) {
    const double bin = std::floor(700 * std::expm1(lowest + static_cast<double>(i) * step) * bins_per_hertz);
    TINDRA_REQUIRE(bin >= 0 && bin <= static_cast<double>(shape[0]) && step >= 0, kRunFailed,
                   "the edges must rise, from 0 to at most half the sample rate");
    return bin;
  };
  Ints places;  // Most of the matrix is zeros.
  Doubles values;
  double centre = edge(0);
  double right = edge(1);
  for (std::int64_t band = 0; band < shape[1]; ++band) {
    const double left = std::exchange(centre, std::exchange(right, edge(band + 2)));
    const auto first = static_cast<std::int64_t>(left);
    for (std::int64_t row = first; row <= std::min(static_cast<std::int64_t>(right), shape[0] - 1); ++row) {
      const auto bin = static_cast<double>(row);
      places.push_back(row * shape[1] + band);
      values.push_back(bin == centre  ? 1
                       : bin < centre ? (bin - left) / (centre - left)
                                      : (right - bin) / (right - centre));
    }
  }
  Tensor& weights = context.output();
  const Tensor rounded = convert(Tensor::of({std::ssize(values)}, values), weights.type());
  const std::size_t bytes = size_of(weights.type());
  auto* const out = static_cast<std::byte*>(weights.mutable_raw());
  const std::byte* const in = rounded.bytes().data();
  std::memset(out, 0, weights.byte_size());
  for (std::size_t i = 0; i < places.size(); ++i) std::memcpy(out + places[i] * bytes, in + i * bytes, bytes);
}

}  // namespace

void register_signal(OpRegistry& registry) {
  registry.add({"DFT", 17, "input, dft_length?, axis?@20- -> output | axis:int=1@-19, inverse:int=0, onesided:int=0",
                infer_dft, compute_dft});
  registry.add(
      {"STFT", 17, "signal, frame_step, window?, frame_length? -> output | onesided:int=1", infer_stft, compute_stft});
  constexpr std::string_view kWindow = "size -> output | output_datatype:int=1, periodic:int=1";
  registry.add({"HannWindow", 17, kWindow, infer_cosine_window, compute_hann});
  registry.add({"HammingWindow", 17, kWindow, infer_cosine_window, compute_hamming});
  registry.add({"BlackmanWindow", 17, kWindow, infer_cosine_window, compute_blackman});
  registry.add(
      {"MelWeightMatrix", 17,
       "num_mel_bins, dft_length, sample_rate, lower_edge_hertz, upper_edge_hertz -> output | output_datatype:int=1",
       infer_mel_matrix, compute_mel_matrix});
}

}  // namespace tindra

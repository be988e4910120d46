#include "ops/special/fourier.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <numbers>

#include "base/cancellation.hpp"

namespace tindra {
namespace {

using Complex = std::complex<double>;

constexpr std::size_t kLargestFactor = 13;

Complex clockwise_turn(std::uint64_t part, std::uint64_t whole) {
  return std::polar(1.0, -2 * std::numbers::pi * static_cast<double>(part) / static_cast<double>(whole));
}

// The standard product also tries to recover infinities, which takes longer than the arithmetic.
Complex times(Complex a, Complex b) {
  return {a.real() * b.real() - a.imag() * b.imag(), a.real() * b.imag() + a.imag() * b.real()};
}

Complex quarter_turned(Complex a) { return {a.imag(), -a.real()}; }

// Empty if there is a larger one.
std::vector<std::size_t> small_factors(std::size_t length) {
  std::vector<std::size_t> factors;
  for (const std::size_t factor : std::array<std::size_t, 7>{4, 2, 3, 5, 7, 11, kLargestFactor}) {
    for (; length % factor == 0; length /= factor) factors.push_back(factor);
  }
  return length == 1 ? factors : std::vector<std::size_t>();
}

// The transform of `size` points that lie `step` apart. roots[i * root_step] is i steps of a turn in `size`.
void transform_few(const Complex* in, std::size_t step, std::size_t size, const Complex* roots, std::size_t root_step,
                   Complex* out) {
  if (size % 2 == 0) {
    const Complex sum = in[0] + in[size / 2 * step];
    const Complex difference = in[0] - in[size / 2 * step];
    out[0] = sum;
    out[1] = difference;
    if (size == 2) return;
    const Complex odd_sum = in[step] + in[3 * step];
    const Complex odd_difference = quarter_turned(in[step] - in[3 * step]);
    out[0] += odd_sum;
    out[1] += odd_difference;
    out[2] = sum - odd_sum;
    out[3] = difference - odd_difference;
    return;
  }
  // Points i and size - i meet conjugate roots, and so do the results k and size - k.
  out[0] = in[0];
  for (std::size_t k = 1; 2 * k < size; ++k) {
    out[0] += in[k * step] + in[(size - k) * step];
    Complex even = in[0];
    Complex odd = 0;
    for (std::size_t i = 1, turn = k; 2 * i < size; ++i, turn = turn + k < size ? turn + k : turn + k - size) {
      even += (in[i * step] + in[(size - i) * step]) * roots[turn * root_step].real();
      odd += (in[i * step] - in[(size - i) * step]) * roots[turn * root_step].imag();
    }
    out[k] = even - quarter_turned(odd);
    out[size - k] = even + quarter_turned(odd);
  }
}

}  // namespace

FourierTransform::FourierTransform(std::size_t length) : factors_(small_factors(length)) {
  const std::size_t size = length == 1 || !factors_.empty() ? length : std::bit_ceil(2 * length - 1);
  for (std::size_t i = 0; i < size; ++i)
    roots_.push_back(2 * i <= size ? clockwise_turn(i, size) : std::conj(roots_[size - i]));
  if (size == length) return;
  factors_ = small_factors(size);
  chirp_spectrum_.resize(size);
  for (std::size_t i = 0; i < length; ++i) {
    chirp_.push_back(clockwise_turn(std::uint64_t{i} * i % (2 * length), 2 * length));
    chirp_spectrum_[i] = chirp_spectrum_[(size - i) % size] = std::conj(chirp_[i]);
  }
  Signal spare;
  apply_by_factors(chirp_spectrum_, spare);
}

void FourierTransform::apply(Signal& signal, Signal& spare) const {
  const bool is_real = std::ranges::all_of(signal, [](Complex value) { return value.imag() == 0; });
  chirp_.empty() ? apply_by_factors(signal, spare) : apply_chirp(signal, spare);
  if (!is_real) return;
  // These bins are real. Rounding would leave them a tiny imaginary part, whose sign chooses between +pi and -pi.
  signal[0].imag(0);
  if (signal.size() % 2 == 0) signal[signal.size() / 2].imag(0);
}

void FourierTransform::apply_chirp(Signal& signal, Signal& spare) const {
  const std::size_t size = chirp_spectrum_.size();
  for (std::size_t i = 0; i < chirp_.size(); ++i) signal[i] = times(signal[i], chirp_[i]);
  signal.resize(size);
  apply_by_factors(signal, spare);
  // The inverse transform is the forward one between two conjugations.
  for (std::size_t i = 0; i < size; ++i) signal[i] = std::conj(times(signal[i], chirp_spectrum_[i]));
  apply_by_factors(signal, spare);
  signal.resize(chirp_.size());
  for (std::size_t i = 0; i < chirp_.size(); ++i)
    signal[i] = times(std::conj(signal[i]), chirp_[i]) / static_cast<double>(size);
}

// Stockham's order: each factor splits `parts` interleaved transforms into that many times as many shorter ones, and
// the last leaves the results in place.
void FourierTransform::apply_by_factors(Signal& signal, Signal& spare) const {
  const std::size_t size = signal.size();
  spare.resize(size);
  std::size_t parts = 1;
  std::array<Complex, kLargestFactor> few;
  for (const std::size_t factor : factors_) {
    const std::size_t step = size / factor;
    Complex* out = spare.data();
    for (std::size_t start = 0; start < step; start += parts, out += factor * parts) {
      for (std::size_t part = 0; part < parts; ++part) {
        transform_few(&signal[start + part], step, factor, roots_.data(), step, few.data());
        out[part] = few[0];
        for (std::size_t k = 1; k < factor; ++k)
          out[k * parts + part] = start == 0 ? few[k] : times(few[k], roots_[k * start]);
      }
    }
    signal.swap(spare);
    parts *= factor;
    heed_stop(static_cast<std::int64_t>(size));
  }
}

}  // namespace tindra

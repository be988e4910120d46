#pragma once

#include <complex>
#include <cstddef>
#include <vector>

namespace tindra {

using Signal = std::vector<std::complex<double>>;

// The forward discrete Fourier transform of one length, in n log n steps whatever that length is.
class FourierTransform {
 public:
  explicit FourierTransform(std::size_t length);

  // `signal` has that length. `spare` is memory to work in, which later calls can use again.
  void apply(Signal& signal, Signal& spare) const;

 private:
  void apply_by_factors(Signal& signal, Signal& spare) const;
  void apply_chirp(Signal& signal, Signal& spare) const;

  std::vector<std::size_t> factors_;  // Small ones, of the length that is transformed.
  Signal roots_;                      // A whole turn, in as many steps.

  // A length with a large prime factor becomes a convolution with a chirp (Bluestein's algorithm).
  Signal chirp_;
  Signal chirp_spectrum_;
};

}  // namespace tindra

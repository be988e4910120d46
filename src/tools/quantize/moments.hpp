#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "tindra/session.hpp"
#include "tools/quantize/ranges.hpp"

// What calibration learns of the input of a layer.

namespace tindra::quantizing {

class ChannelMoments {
 public:
  // The channels lie along axis 1 for a convolution, and along the last for a product.
  void add(const Tensor& input, int axis);

  std::size_t count() const { return ranges_.size(); }
  Range range(std::size_t channel) const { return ranges_[channel]; }
  double mean(std::size_t channel) const { return sums_[channel] / rows_; }
  double mean_square(std::size_t channel) const { return squares_[channel] / rows_; }

 private:
  std::vector<Range> ranges_;
  std::vector<double> sums_;
  std::vector<double> squares_;
  double rows_ = 0;
};

// Computes the sums of products of a matrix's columns on the engine's own kernels.
Session open_column_products(int threads);

// For each two channels of a product's input, the sum of their products. Channels are paired only within spans of
// neighbours, which bounds the memory and the work.
class Correlations {
 public:
  Correlations(std::int64_t depth, std::int64_t longest_span);

  void add(const Tensor& input, const Session& column_products);
  void finish(const Session& column_products);  // Takes in the rows that still wait.

  struct Span {
    std::int64_t first = 0;
    std::int64_t size = 0;
    std::vector<float> sums;  // [size, size]
    std::vector<float> waiting;
  };
  const std::vector<Span>& spans() const { return spans_; }
  std::int64_t rows() const { return rows_; }

 private:
  std::int64_t depth_;
  std::int64_t rows_ = 0;
  std::vector<Span> spans_;
};

}  // namespace tindra::quantizing

#pragma once

#include <vector>

#include "base/thread_pool.hpp"
#include "tools/quantize/calibration.hpp"

namespace tindra::quantizing {

// A layer's weights in one form, laid out as the file holds them.
struct StoredWeights {
  // Float16 and a convolution's bytes keep the original's shape, and a table's bytes are [columns, depth]. A product
  // of bytes has [depth, columns], and blocks are as MatMulNBits takes them.
  Tensor values;
  Tensor scales;  // One for each column, or [columns, blocks].

  // For each use: its bias, corrected for what rounding adds to the result on average. Empty to leave it as it is.
  std::vector<Tensor> biases;
};

StoredWeights store_weights(const Graph& graph, const Layer& layer, Form form, const Calibration& calibration,
                            const Threads& threads);

Tensor to_float16(const Tensor& floats);

}  // namespace tindra::quantizing

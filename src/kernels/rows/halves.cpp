#include "kernels/rows/halves.hpp"

#include <cstring>

#include "kernels/work.hpp"
#include "tensor/half.hpp"

namespace tindra::kernels {

Tensor widened_halves(const Tensor& halves, const Threads& threads) {
  Tensor floats(DType::kFloat32, halves.shape());
  const std::byte* in = halves.bytes().data();
  auto* out = floats.mutable_data<float>();
  const Pieces pieces(halves.size(), worthwhile_tasks(2 * static_cast<double>(halves.size()), threads));
  threads.run(pieces.count(), [&](Index piece, int) {
    for (Index i = pieces.start(piece), end = pieces.start(piece + 1); i < end; ++i) {
      std::uint16_t half = 0;
      std::memcpy(&half, in + 2 * i, sizeof half);
      out[i] = half_to_float(half);
    }
  });
  return floats;
}

}  // namespace tindra::kernels

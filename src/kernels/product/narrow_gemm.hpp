#pragma once

#include "kernels/product/formats.hpp"
#include "kernels/simd/narrow_products.hpp"

namespace tindra::kernels {

// C = epilogue(A B), where B is narrow. There are three methods. Activations that may be rounded to 8 bits are, if the
// processor multiplies bytes. Otherwise a few rows widen the weights in registers, and many rows widen a piece of a
// panel into the cache for the float32 microkernel.
class NarrowGemm {
 public:
  NarrowGemm(const NarrowShape& shape, const NarrowFormat& format, Index rows, const Threads& threads);

  struct Operands {
    ConstRows a;
    const std::byte* packed_b;
    Rows c;
    Epilogue epilogue;
  };

  Demand demand() const;
  void run(const Workspace& workspace, const Operands& operands) const;

 private:
  enum class Method : std::uint8_t { kRounded, kFewRows, kWidened };

  void prepare(const Workspace& workspace, ConstRows a) const;
  void multiply_widened(const NarrowProduct& product, float* scratch) const;

  NarrowShape shape_;
  ByteProducts products_;
  Index rows_;
  Method method_;
  Pieces row_blocks_;
  Pieces panel_groups_;
  Pieces depth_blocks_;
};

}  // namespace tindra::kernels

#pragma once

#include <vector>

#include "kernels/rows/strided_copy.hpp"
#include "kernels/simd/plain_tiles.hpp"

namespace tindra::kernels {

// Products of matrices that lie in any order, in the types of plain_tile_kernel(). The results are row-major.
class PlainGemm {
 public:
  struct Matrices {
    std::vector<Run> starts;  // A step for each product.
    Rectangle steps;
  };
  struct Problem {
    DType type;
    Index count;
    Index rows;
    Index columns;
    Index depth;  // At least 1.
    Matrices a;
    Matrices b;
  };

  explicit PlainGemm(Problem problem);

  Demand demand() const;
  void run(const Workspace& workspace, const void* a, const void* b, void* c) const;

 private:
  // Each pointer is to the block's first element.
  void multiply_block(Index rows, Index columns, const std::byte* a, const std::byte* b, std::byte* c,
                      std::byte* panels) const;

  Problem problem_;
  PlainTileKernel kernel_;
  Index bytes_;
  Index block_depth_;
  Pieces rows_;
  Pieces columns_;
  Pieces tasks_;
};

}  // namespace tindra::kernels

#pragma once

#include "tindra/tensor.hpp"

namespace tindra {

struct MapEntries {
  const Tensor& keys;
  const Tensor& values;
};

// Throws unless it is a well-formed map, which one that a caller has put together need not be.
MapEntries entries_of(const Tensor& map);

// The same for its parts. `values` has rank 1, or 2 for several maps.
void require_map_parts(const Tensor& keys, const Tensor& values, int rank_of_values);

}  // namespace tindra

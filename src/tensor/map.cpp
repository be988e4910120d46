#include "tensor/map.hpp"

#include "base/error.hpp"
#include "tensor/dtype.hpp"
#include "tensor/shape.hpp"

namespace tindra {

MapEntries entries_of(const Tensor& map) {
  TINDRA_REQUIRE(map.type() == DType::kMap && map.size() == 2, kInvalidArgument,
                 "a map must have two items, its keys and its values");
  const MapEntries entries{map.data<Tensor>()[0], map.data<Tensor>()[1]};
  require_map_parts(entries.keys, entries.values, 1);
  return entries;
}

void require_map_parts(const Tensor& keys, const Tensor& values, int rank_of_values) {
  TINDRA_REQUIRE(is_integer(keys.type()) || keys.type() == DType::kString, kInvalidArgument,
                 "a map's keys must be integers or strings, not {}", name_of(keys.type()));
  TINDRA_REQUIRE(values && !is_container(values.type()), kInvalidArgument,
                 "a map's values must be numbers or strings, not {}", name_of(values.type()));
  TINDRA_REQUIRE(keys.rank() == 1 && values.rank() == rank_of_values && values.shape().back() == keys.size(),
                 kInvalidArgument, "a map needs one value for each key, but their shapes are {} and {}",
                 to_string(values.shape()), to_string(keys.shape()));
}

}  // namespace tindra

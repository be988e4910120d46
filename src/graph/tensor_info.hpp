#pragma once

#include <optional>
#include <string>
#include <vector>

#include "graph/sym.hpp"
#include "tindra/tensor.hpp"

namespace tindra {

// Integer and boolean tensors up to this size have their elements tracked as Syms.
inline constexpr std::int64_t kMaxSymbolicElements = 64;

// What is known about a value before it is computed.
struct TensorInfo {
  DType type = DType::kUnknown;
  std::optional<SymShape> shape;  // Absent if even the rank is unknown.
  Tensor constant;                // Set if the whole value is known.

  // The elements, row-major, of a small integer or boolean tensor that is not constant, such as a dynamic shape.
  // Empty if nothing is known of them.
  std::vector<Sym> symbolic;

  DType map_values = DType::kUnknown;  // Of a graph's input that is a map.

  static TensorInfo of(Tensor tensor);

  int rank() const { return shape ? static_cast<int>(shape->size()) : -1; }
  std::optional<Shape> fixed_shape() const { return shape ? to_constants(*shape) : std::nullopt; }

  // The elements of a small integer or boolean tensor, whether constant or symbolic. Some may be unknown.
  std::optional<std::vector<Sym>> elements() const;
};

std::string to_string(const TensorInfo& info);  // "float32 [batch, 3, 224, 224]"

}  // namespace tindra

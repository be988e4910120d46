#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "tindra/export.hpp"

namespace tindra {

// Element types, numbered as in ONNX. Types narrower than a byte take one byte per element in memory.
enum class DType : std::uint8_t {
  kUnknown = 0,
  kFloat32 = 1,
  kUInt8 = 2,
  kInt8 = 3,
  kUInt16 = 4,
  kInt16 = 5,
  kInt32 = 6,
  kInt64 = 7,
  kString = 8,  // Elements are std::string.
  kBool = 9,
  kFloat16 = 10,
  kFloat64 = 11,
  kUInt32 = 12,
  kUInt64 = 13,
  kComplex64 = 14,
  kComplex128 = 15,
  kBFloat16 = 16,
  kFloat8E4M3FN = 17,
  kFloat8E4M3FNUZ = 18,
  kFloat8E5M2 = 19,
  kFloat8E5M2FNUZ = 20,
  kUInt4 = 21,
  kInt4 = 22,
  kFloat4E2M1 = 23,
  kFloat8E8M0 = 24,
  kUInt2 = 25,
  kInt2 = 26,
  // ONNX's containers are rank-1 tensors whose elements are Tensors. An optional has zero or one. A map has
  // two, each of rank 1: its keys, and as many values.
  kMap = 253,
  kSequence = 254,
  kOptional = 255,
};

TINDRA_API std::string_view name_of(DType type);  // "float32"
TINDRA_API std::size_t size_of(DType type);       // Bytes per element in memory.

using Shape = std::vector<std::int64_t>;

class Tensor;
class Storage;
struct MapTable;

template <class T>
constexpr DType dtype_of() {
  if constexpr (std::is_same_v<T, float>) return DType::kFloat32;
  if constexpr (std::is_same_v<T, double>) return DType::kFloat64;
  if constexpr (std::is_same_v<T, bool>) return DType::kBool;
  if constexpr (std::is_same_v<T, std::int8_t>) return DType::kInt8;
  if constexpr (std::is_same_v<T, std::int16_t>) return DType::kInt16;
  if constexpr (std::is_same_v<T, std::int32_t>) return DType::kInt32;
  if constexpr (std::is_same_v<T, std::int64_t>) return DType::kInt64;
  if constexpr (std::is_same_v<T, std::uint8_t>) return DType::kUInt8;
  if constexpr (std::is_same_v<T, std::uint16_t>) return DType::kUInt16;
  if constexpr (std::is_same_v<T, std::uint32_t>) return DType::kUInt32;
  if constexpr (std::is_same_v<T, std::uint64_t>) return DType::kUInt64;
  if constexpr (std::is_same_v<T, std::string>) return DType::kString;
  if constexpr (std::is_same_v<T, Tensor>) return DType::kSequence;
  return DType::kUnknown;
}

// A dense, row-major array. Copies share their elements; clone() does not.
class TINDRA_API Tensor {
 public:
  // No tensor at all: false in a condition.
  Tensor() = default;

  // Owns new memory. Numbers are left uninitialised.
  Tensor(DType type, Shape shape);
  static Tensor zeros(DType type, Shape shape);

  // Uses the caller's memory, which must outlive every copy unless `owner` keeps it alive.
  static Tensor borrow(DType type, Shape shape, const void* data, std::shared_ptr<const void> owner = {});

  // The same for aligned memory that only the tensor uses, and that `owner` takes back when the last copy dies.
  static Tensor adopt(DType type, Shape shape, void* data, std::shared_ptr<const void> owner);

  // Copies `values`, which must number as many as `shape` holds.
  template <class T>
  static Tensor of(Shape shape, const std::vector<T>& values) {
    Tensor tensor(dtype_of<T>(), std::move(shape));
    tensor.require_size(values.size());
    T* out = tensor.mutable_data<T>();
    for (std::size_t i = 0; i < values.size(); ++i) out[i] = values[i];
    return tensor;
  }

  // A map from each of `keys`, which are distinct integers or strings, to the value at the same place.
  static Tensor map(Tensor keys, Tensor values);

  // A sequence of maps that have the same keys. Its items are made only if someone asks for them.
  static Tensor maps(MapTable table);
  const MapTable* map_table() const;  // Null unless maps() made it, as it does a classifier's probabilities.

  explicit operator bool() const { return storage_ != nullptr; }
  DType type() const { return type_; }
  const Shape& shape() const { return shape_; }
  int rank() const { return static_cast<int>(shape_.size()); }
  std::int64_t size() const { return size_; }  // In elements.
  std::size_t byte_size() const { return static_cast<std::size_t>(size_) * size_of(type_); }

  // Typed access throws unless T is the element type.
  template <class T>
  const T* data() const {
    require_type(dtype_of<T>());
    return static_cast<const T*>(raw());
  }
  template <class T>
  T* mutable_data() {
    require_type(dtype_of<T>());
    return static_cast<T*>(mutable_raw());
  }
  template <class T>
  std::span<const T> values() const {
    return {data<T>(), static_cast<std::size_t>(size_)};
  }

  // The elements, aligned for their type. Borrowed memory that is not aligned is copied on first use.
  const void* raw() const;
  void* mutable_raw();

  // The elements where they lie, aligned or not. Never copies.
  std::span<const std::byte> bytes() const;

  Tensor clone() const;
  Tensor reshaped(Shape shape) const;                  // Shares the elements.
  Tensor part(std::int64_t first, Shape shape) const;  // Shares as many elements as `shape` holds, from `first` on.
  bool owns_memory() const;                            // False if it is borrowed.

 private:
  friend Tensor with_item_appended(const Tensor& sequence, Tensor item);

  void require_type(DType type) const;
  void require_size(std::size_t count) const;

  std::shared_ptr<Storage> storage_;
  Shape shape_;
  std::int64_t size_ = 0;
  DType type_ = DType::kUnknown;
};

struct MapTable {
  Tensor keys;
  Tensor values;  // A row for each map, and a column for each key.
};

}  // namespace tindra

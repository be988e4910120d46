#include "tindra/tensor.hpp"

#include <array>
#include <atomic>
#include <cstring>
#include <mutex>

#include "base/checked.hpp"
#include "base/fork_gate.hpp"
#include "base/memory.hpp"
#include "tensor/dtype.hpp"
#include "tensor/map.hpp"
#include "tensor/sequence.hpp"
#include "tensor/shape.hpp"

namespace tindra {

// The elements behind a Tensor, in one of the forms below.
class Storage {
 public:
  Storage() = default;
  Storage(const Storage&) = delete;
  Storage& operator=(const Storage&) = delete;
  virtual ~Storage() = default;

  void* data() const { return data_; }
  virtual void* aligned_data() { return data_; }
  virtual bool owns_memory() const { return true; }
  virtual const MapTable* map_table() const { return nullptr; }

  // Whether there is room for an item at this position, which no one has claimed before.
  virtual bool claim_item(std::int64_t /*position*/) { return false; }

 protected:
  void point_at(const void* data) { data_ = const_cast<void*>(data); }

 private:
  void* data_ = nullptr;
};

namespace {

// Large graphs hold tens of thousands of scalars and shapes. These take one allocation each.
class SmallStorage final : public Storage {
 public:
  static constexpr std::size_t kCapacity = 48;
  SmallStorage() { point_at(bytes_.data()); }

 private:
  alignas(16) std::array<std::byte, kCapacity> bytes_{};
};

class BufferStorage final : public Storage {
 public:
  explicit BufferStorage(std::size_t size) : buffer_(size) { point_at(buffer_.data()); }

 private:
  Buffer buffer_;
};

template <class Object>
class ObjectStorage final : public Storage {
 public:
  explicit ObjectStorage(std::int64_t count) : objects_(static_cast<std::size_t>(count)) { point_at(objects_.data()); }

 private:
  std::vector<Object> objects_;
};

// Sequences of several lengths may share it, and only the longest can grow into the rest.
class RoomySequenceStorage final : public Storage {
 public:
  RoomySequenceStorage(std::span<const Tensor> items, std::size_t capacity) : claimed_(std::ssize(items)) {
    items_.reserve(capacity);
    items_.assign(items.begin(), items.end());
    items_.resize(capacity);
    point_at(items_.data());
  }

  bool claim_item(std::int64_t position) override {
    return position < std::ssize(items_) && claimed_.compare_exchange_strong(position, position + 1);
  }

 private:
  std::vector<Tensor> items_;
  std::atomic<std::int64_t> claimed_;
};

class BorrowedStorage : public Storage {
 public:
  BorrowedStorage(const void* data, std::shared_ptr<const void> owner) : owner_(std::move(owner)) { point_at(data); }
  bool owns_memory() const override { return false; }

 private:
  std::shared_ptr<const void> owner_;
};

class AdoptedStorage final : public BorrowedStorage {
 public:
  using BorrowedStorage::BorrowedStorage;
  bool owns_memory() const override { return true; }
};

class PartStorage final : public Storage {
 public:
  PartStorage(std::shared_ptr<Storage> whole, std::size_t offset) : whole_(std::move(whole)) {
    point_at(static_cast<std::byte*>(whole_->aligned_data()) + offset);
  }
  bool owns_memory() const override { return whole_->owns_memory(); }

 private:
  std::shared_ptr<Storage> whole_;
};

// An ONNX file puts weights at any offset. Most are only ever read as bytes, so the aligned copy waits until needed.
class MisalignedStorage final : public BorrowedStorage {
 public:
  MisalignedStorage(const void* data, std::size_t size, std::shared_ptr<const void> owner)
      : BorrowedStorage(data, std::move(owner)), size_(size) {}

  void* aligned_data() override {
    const std::scoped_lock lock(mutex_);
    if (copy_.data() == nullptr) {
      copy_ = Buffer(size_);
      std::memcpy(copy_.data(), data(), size_);
    }
    return copy_.data();
  }

 private:
  std::size_t size_;
  Mutex mutex_;
  Buffer copy_;
};

// Making a Tensor of each row would take longer than most classifiers do, and front ends read the table as it is.
class MapTableStorage final : public Storage {
 public:
  explicit MapTableStorage(MapTable table) : table_(std::move(table)) {}

  const MapTable* map_table() const override { return &table_; }

  void* aligned_data() override {
    const std::scoped_lock lock(mutex_);
    const std::int64_t width = table_.keys.size();
    for (std::int64_t row = std::ssize(maps_); row < table_.values.shape()[0]; ++row)
      maps_.push_back(Tensor::map(table_.keys, table_.values.part(row * width, {width})));
    return maps_.data();
  }

 private:
  MapTable table_;
  Mutex mutex_;
  std::vector<Tensor> maps_;
};

std::size_t checked_byte_size(DType type, const Shape& shape, std::int64_t count) {
  TINDRA_REQUIRE(size_of(type) != 0, kInvalidArgument, "a tensor needs an element type");
  TINDRA_REQUIRE(shape.size() <= kMaxRank, kLimitExceeded, "a tensor has rank {}, above the limit of {}", shape.size(),
                 kMaxRank);
  return checked_size(checked_mul(count, static_cast<std::int64_t>(size_of(type))));
}

}  // namespace

Tensor::Tensor(DType type, Shape shape) : shape_(std::move(shape)), size_(element_count(shape_)), type_(type) {
  const std::size_t size = checked_byte_size(type, shape_, size_);
  if (!is_plain(type)) {
    TINDRA_REQUIRE(size <= physical_memory(), kLimitExceeded, "a {} tensor of shape {} does not fit in memory",
                   name_of(type), to_string(shape_));
  }
  if (type == DType::kString) {
    storage_ = std::make_shared<ObjectStorage<std::string>>(size_);
  } else if (is_container(type)) {
    storage_ = std::make_shared<ObjectStorage<Tensor>>(size_);
  } else if (size <= SmallStorage::kCapacity) {
    storage_ = std::make_shared<SmallStorage>();
  } else {
    storage_ = std::make_shared<BufferStorage>(size);
  }
}

Tensor Tensor::zeros(DType type, Shape shape) {
  Tensor tensor(type, std::move(shape));
  if (is_plain(type)) std::memset(tensor.mutable_raw(), 0, tensor.byte_size());
  return tensor;
}

Tensor Tensor::borrow(DType type, Shape shape, const void* data, std::shared_ptr<const void> owner) {
  Tensor tensor;
  tensor.size_ = element_count(shape);
  if (tensor.size_ == 0) return {type, std::move(shape)};
  const std::size_t size = checked_byte_size(type, shape, tensor.size_);
  TINDRA_REQUIRE(data != nullptr, kInvalidArgument, "a tensor cannot borrow a null pointer");
  tensor.type_ = type;
  tensor.shape_ = std::move(shape);
  if (reinterpret_cast<std::uintptr_t>(data) % std::min(size_of(type), alignof(double)) == 0) {
    tensor.storage_ = std::make_shared<BorrowedStorage>(data, std::move(owner));
  } else {
    tensor.storage_ = std::make_shared<MisalignedStorage>(data, size, std::move(owner));
  }
  return tensor;
}

Tensor Tensor::adopt(DType type, Shape shape, void* data, std::shared_ptr<const void> owner) {
  Tensor tensor = borrow(type, std::move(shape), data);
  if (tensor.size_ != 0) tensor.storage_ = std::make_shared<AdoptedStorage>(data, std::move(owner));
  return tensor;
}

Tensor Tensor::map(Tensor keys, Tensor values) {
  require_map_parts(keys, values, 1);
  Tensor tensor(DType::kMap, {2});
  tensor.mutable_data<Tensor>()[0] = std::move(keys);
  tensor.mutable_data<Tensor>()[1] = std::move(values);
  return tensor;
}

Tensor Tensor::maps(MapTable table) {
  require_map_parts(table.keys, table.values, 2);
  Tensor tensor;
  tensor.type_ = DType::kSequence;
  tensor.size_ = table.values.shape()[0];
  tensor.shape_ = {tensor.size_};
  tensor.storage_ = std::make_shared<MapTableStorage>(std::move(table));
  return tensor;
}

const MapTable* Tensor::map_table() const { return storage_ ? storage_->map_table() : nullptr; }

const void* Tensor::raw() const { return storage_ ? storage_->aligned_data() : nullptr; }
void* Tensor::mutable_raw() { return storage_ ? storage_->aligned_data() : nullptr; }

std::span<const std::byte> Tensor::bytes() const {
  return {static_cast<const std::byte*>(storage_ ? storage_->data() : nullptr), byte_size()};
}

bool Tensor::owns_memory() const { return storage_ && storage_->owns_memory(); }

Tensor Tensor::clone() const {
  if (!storage_) return {};
  if (const MapTable* table = map_table()) return maps({table->keys.clone(), table->values.clone()});
  Tensor copy(type_, shape_);
  if (type_ == DType::kString) {
    std::copy_n(data<std::string>(), size_, copy.mutable_data<std::string>());
  } else if (is_container(type_)) {
    for (std::int64_t i = 0; i < size_; ++i) copy.mutable_data<Tensor>()[i] = data<Tensor>()[i].clone();
  } else {
    std::memcpy(copy.mutable_raw(), storage_->data(), byte_size());
  }
  return copy;
}

Tensor Tensor::reshaped(Shape shape) const {
  TINDRA_REQUIRE(element_count(shape) == size_, kInvalidArgument, "cannot reshape {} to {}", to_string(shape_),
                 to_string(shape));
  Tensor view;
  view.storage_ = storage_;
  view.shape_ = std::move(shape);
  view.size_ = size_;
  view.type_ = type_;
  return view;
}

Tensor Tensor::part(std::int64_t first, Shape shape) const {
  Tensor view;
  view.size_ = element_count(shape);
  TINDRA_REQUIRE(storage_ && first >= 0 && view.size_ <= size_ - first, kInvalidArgument,
                 "a tensor of {} elements has no part of shape {} at {}", size_, to_string(shape), first);
  view.storage_ = std::make_shared<PartStorage>(storage_, static_cast<std::size_t>(first) * size_of(type_));
  view.shape_ = std::move(shape);
  view.type_ = type_;
  return view;
}

Tensor with_item_appended(const Tensor& sequence, Tensor item) {
  Tensor longer = sequence;
  const std::int64_t position = sequence.size();
  while (!longer.storage_->claim_item(position))
    longer.storage_ = std::make_shared<RoomySequenceStorage>(sequence.values<Tensor>(), 2 * position + 1);
  longer.shape_ = {++longer.size_};
  longer.mutable_data<Tensor>()[position] = std::move(item);
  return longer;
}

void Tensor::require_type(DType type) const {
  TINDRA_REQUIRE(type == type_ || (is_container(type) && is_container(type_)), kInvalidArgument,
                 "expected a tensor of {}, got {}", name_of(type), name_of(type_));
}

void Tensor::require_size(std::size_t count) const {
  TINDRA_REQUIRE(count == static_cast<std::size_t>(size_), kInvalidArgument, "{} values do not fill the shape {}",
                 count, to_string(shape_));
}

}  // namespace tindra

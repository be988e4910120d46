#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <set>

#include "formats/onnx/read/external_data.hpp"
#include "formats/onnx/read/findings.hpp"
#include "formats/onnx/wire.hpp"
#include "tindra/tensor.hpp"

namespace tindra {

// Where the messages lie. With neither a file nor an owner, every tensor is copied.
struct TensorSource {
  std::shared_ptr<const MappedFile> file;
  std::shared_ptr<const void> owner;
  std::filesystem::path path;                               // External data is looked for beside it.
  std::optional<std::span<const std::byte>> external_data;  // If set, it is all in here instead.
  ExternalDataFinder find_external;                         // Or wherever this says.
};

// Decodes the tensors of one file.
class TensorReader {
 public:
  TensorReader(TensorSource source, Findings& findings)
      : source_(std::move(source)), external_(source_.path), findings_(findings) {}

  Tensor read(Message tensor_proto);
  Tensor read_sparse(Message sparse_tensor_proto);  // As a dense tensor.

  // Throws unless `given` has the tensor's type and shape. The tensor's own data is not looked at.
  static void require_replaceable(Message tensor_proto, bool is_sparse, const Tensor& given);

  // Counts memory that the file's size does not account for against kMaxExpansionBytes. `what` is a plural.
  void charge(std::size_t bytes, std::string_view what);

 private:
  struct Header;

  Tensor read_external(Header header, Message message);
  bool can_borrow(DType type, std::size_t bytes) const;
  Tensor from_raw(Header header, std::string_view raw, const MappedFile* file) const;

  TensorSource source_;
  ExternalFiles external_;
  Findings& findings_;
  std::set<const char*> blocks_in_memory_;  // Of external data, with their size in all.
  std::size_t bytes_in_memory_ = 0;
  std::size_t expansion_bytes_ = 0;
  std::size_t external_bytes_unpacked_ = 0;
};

}  // namespace tindra

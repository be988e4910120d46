#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <vector>

#include "formats/onnx/tensor_proto.hpp"

// Tensors in files: NumPy's .npy and .npz, ONNX's .pb, and ONNX's test_data_set_N folders of input_I.pb and
// output_I.pb. A .safetensors file is only read.

namespace tindra {

enum class TensorFormat : std::uint8_t { kNpy, kNpz, kProto, kFolder };

// Which files of a folder are meant.
enum class TensorRole : std::uint8_t { kInput, kOutput };

// By the extension alone, in any letter case. A folder, or a path that ends in a slash, is kFolder.
std::optional<TensorFormat> tensor_format_by_name(const std::filesystem::path& path);

// The format is told by content, and for .pb, which has no mark of its own, by being none of the others. Tensors come
// in the file's order, or a folder's numeric order, and own their memory. A name is empty where the file gives none.
// `expected` has the outermost type of the first tensors, which tells sequences and optionals apart in .pb files.
std::vector<NamedTensor> read_tensors(const std::filesystem::path& path, TensorRole role = TensorRole::kInput,
                                      std::span<const DType> expected = {});

// The same for inputs that may be larger than memory. Where the file holds numbers as memory does, as .npy,
// .safetensors and uncompressed .npz files do, the tensors borrow the mapped file, and no checksum is verified.
std::vector<NamedTensor> map_tensors(const std::filesystem::path& path, std::span<const DType> expected = {});

// The format is told by tensor_format_by_name(). A .npy or .pb file holds exactly one tensor. A folder is created if
// need be. The float types that NumPy lacks are written to its files as float32, and 2- and 4-bit integers as 8-bit.
void write_tensors(const std::filesystem::path& path, std::span<const NamedTensor> tensors,
                   TensorRole role = TensorRole::kOutput);

// The test_data_set_N folders in `folder`, in numeric order.
std::vector<std::filesystem::path> find_test_data_sets(const std::filesystem::path& folder);

}  // namespace tindra

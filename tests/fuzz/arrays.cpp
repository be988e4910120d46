// A .npy or .npz file. What is read must survive being written and read again.

#include <algorithm>

#include "base/error.hpp"
#include "formats/tensor_files/npy.hpp"
#include "formats/tensor_files/zip.hpp"
#include "harness.hpp"

void tindra::fuzzing::try_input(std::span<const std::byte> input) {
  const auto read = [](std::string_view /*name*/, std::string_view content) {
    const Tensor tensor = parse_npy(content);
    const NpyFile file = encode_npy(tensor);
    const std::span<const std::byte> elements = file.elements.bytes();
    const Tensor again =
        parse_npy(file.header + std::string(reinterpret_cast<const char*>(elements.data()), elements.size()));
    TINDRA_ASSERT(again.type() == tensor.type() && again.shape() == tensor.shape());
    TINDRA_ASSERT(tensor.type() == DType::kString || std::ranges::equal(again.bytes(), tensor.bytes()));
  };
  const std::string_view content(reinterpret_cast<const char*>(input.data()), input.size());
  content.starts_with(kNpyMagic) ? read("", content) : read_zip(content, read);
}

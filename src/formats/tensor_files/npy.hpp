#pragma once

#include <string>
#include <string_view>

#include "tindra/tensor.hpp"

namespace tindra {

inline constexpr std::string_view kNpyMagic = "\x93NUMPY";

// Row-major and little-endian whatever the file's order, in memory of its own.
Tensor parse_npy(std::string_view content);

// An array that borrows `content` and holds on to `owner`. Empty if its elements would have to be converted.
Tensor view_npy(std::string_view content, std::shared_ptr<const void> owner);

// A .npy file in two parts, so that the elements need not be copied.
struct NpyFile {
  std::string header;
  Tensor elements;  // Its bytes() follow the header.
};

NpyFile encode_npy(const Tensor& tensor);

}  // namespace tindra

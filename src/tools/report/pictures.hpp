#pragma once

#include <string>

#include "tindra/tensor.hpp"
#include "tools/json.hpp"

namespace tindra {

inline constexpr std::size_t kMostPictures = 4;

// The first sample of both tensors as 8-bit planes in base64, on one scale, and where they differ. A large picture is
// cut down to its middle. Null unless they are shaped like pictures, with channels first or last.
Json picture_data(const std::string& name, const Tensor& actual, const Tensor& expected);

}  // namespace tindra

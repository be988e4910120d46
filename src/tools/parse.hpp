#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "tindra/tensor.hpp"

// The values of options, as people type them. Each function throws kInvalidArgument, saying what it expected.

namespace tindra {

std::int64_t parse_integer(std::string_view text, std::int64_t lowest, std::int64_t highest);

double parse_amount(std::string_view text);  // Finite and not negative.

std::size_t parse_byte_count(std::string_view text);  // "4096", "512MB", "1.5 GiB". KB and K are 1000, KiB is 1024.

std::vector<std::string> parse_list(std::string_view text);  // "A, B". No item may be empty.

Shape parse_shape(std::string_view text);  // "1x3x64x64", "1,3,64,64", "[1, 3, 64, 64]", "(5,)" or, for a scalar, "[]".

}  // namespace tindra

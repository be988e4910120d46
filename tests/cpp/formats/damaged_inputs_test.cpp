#include <gtest/gtest.h>

#include <functional>
#include <string>
#include <string_view>

#include "formats/image/image.hpp"
#include "formats/tensor_files/little_endian.hpp"
#include "formats/tensor_files/safetensors.hpp"
#include "tindra/error.hpp"

// The parts of the readers that are not a library's, for the sanitizers to watch.

namespace tindra {
namespace {

void expect_only_errors_from_damage(const std::string& file, const std::function<void(const std::string&)>& read) {
  EXPECT_NO_THROW(read(file));
  for (std::size_t at = 0; at < file.size(); ++at) {
    EXPECT_THROW(read(file.substr(0, at)), Error) << at;
    for (const unsigned flip : {0x01U, 0x02U, 0x08U, 0x80U}) {
      std::string damaged = file;
      damaged[at] = static_cast<char>(damaged[at] ^ flip);
      try {
        read(damaged);
      } catch (const Error& error) {
        EXPECT_NE(error.code(), ErrorCode::kInternal) << error.what();
      }
    }
  }
}

TEST(DamagedInputs, Safetensors) {
  constexpr std::string_view kHeader = R"({"a":{"dtype":"BF16","shape":[2,3],"data_offsets":[0,12]},)"
                                       R"("b":{"dtype":"BOOL","shape":[],"data_offsets":[12,13]}})";
  std::string file;
  append_number(file, kHeader.size(), 8);
  file.append(kHeader).append(13, '\x01');
  expect_only_errors_from_damage(file, [](const std::string& bytes) { parse_safetensors(bytes); });
}

TEST(DamagedInputs, RunLengthCodedBmp) {
  std::string file = "BM";
  // The sizes and offsets, 5 x 2 pixels, 8 bits in runs, and a palette of two colours.
  for (const unsigned field : {0U, 0U, 62U, 40U, 5U, 2U, 0x80001U, 1U, 0U, 0U, 0U, 0U, 0U, 0x102030U, 0x405060U}) {
    append_number(file, field, 4);
  }
  for (const unsigned code : {2U, 1U, 0U, 3U, 0U, 1U, 0U, 0U, 0U, 0U, 0U, 2U, 3U, 0U, 2U, 1U, 0U, 1U}) {
    append_number(file, code, 1);
  }
  expect_only_errors_from_damage(file, [](const std::string& bytes) { decode_image(std::as_bytes(std::span(bytes))); });
}

}  // namespace
}  // namespace tindra

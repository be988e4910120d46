#include "formats/tensor_files/tensor_files.hpp"

#include <gtest/gtest.h>

#include <algorithm>

#include "base/error.hpp"
#include "base/files.hpp"
#include "formats/onnx/wire.hpp"
#include "formats/tensor_files/npy.hpp"
#include "formats/tensor_files/zip.hpp"
#include "support/assertions.hpp"
#include "support/scratch_folder.hpp"
#include "tensor/convert.hpp"

namespace tindra::tensor_files_test {
namespace {

using testing::fails_with;
using testing::is_close;
using testing::ScratchFolder;

Tensor sample() { return Tensor::of<float>({2, 3}, {1, -2, 3, -4, 0, 1}); }

std::string content_written(const std::string& name) {
  const ScratchFolder folder;
  write_tensors(folder / name, {{NamedTensor{"x", sample()}}});
  return std::string(as_message(MappedFile::open(folder / name)->bytes()));
}

Tensor container_of(DType type, const std::vector<Tensor>& items) {
  Tensor container(type, {std::ssize(items)});
  std::ranges::copy(items, container.mutable_data<Tensor>());
  return container;
}

NamedTensor parse_proto(std::string_view file, DType expected = DType::kUnknown) {
  return parse_tensor_proto(std::as_bytes(std::span(file)), expected);
}

Tensor parse_archive(std::string_view file) {
  Tensor tensor = Tensor::zeros(DType::kFloat32, {0});
  read_zip(file, [&](std::string_view, std::string_view member) { tensor = parse_npy(member); });
  return tensor;
}

TEST(TensorFiles, RefuseEveryPrefixAndSurviveEveryFlip) {
  const std::vector<std::pair<std::string, std::function<Tensor(std::string_view)>>> readers = {
      {"x.npy", parse_npy}, {"x.npz", parse_archive}, {"x.pb", [](auto file) { return parse_proto(file).tensor; }}};
  for (const auto& [name, parse] : readers) {
    const std::string file = content_written(name);
    EXPECT_TRUE(is_close(parse(file), sample(), 0));
    for (std::size_t at = 0; at < file.size(); ++at) {
      EXPECT_THROW(parse(file.substr(0, at)), Error) << name << at;
      for (const unsigned flip : {0x01U, 0x08U, 0x80U, 0xFFU}) {
        std::string damaged = file;
        damaged[at] = static_cast<char>(damaged[at] ^ flip);
        try {
          const Tensor tensor = parse(damaged);
          // Only an archive has a checksum.
          EXPECT_TRUE(name != "x.npz" || is_close(tensor, sample(), 0)) << at;
        } catch (const Error& error) {
          EXPECT_NE(error.code(), ErrorCode::kInternal) << error.what();
        }
      }
    }
  }
}

TEST(TensorFiles, HoldSequencesAndOptionals) {
  const Tensor sequence = container_of(DType::kSequence, {sample(), sample()});
  const NamedTensor guessed = parse_proto(serialize_tensor_proto(sequence, "list"));
  EXPECT_EQ(guessed.name, "list");
  ASSERT_EQ(guessed.tensor.type(), DType::kSequence);
  EXPECT_TRUE(is_close(guessed.tensor.values<Tensor>()[1], sample(), 0));

  const std::string optional = serialize_tensor_proto(container_of(DType::kOptional, {sequence}));
  EXPECT_EQ(parse_proto(optional, DType::kOptional).tensor.values<Tensor>()[0].size(), 2);
  for (const DType type : {DType::kSequence, DType::kOptional}) {
    const Tensor empty = parse_proto(serialize_tensor_proto(container_of(type, {})), type).tensor;
    EXPECT_EQ(empty.type(), type);
    EXPECT_EQ(empty.size(), 0);
  }
  EXPECT_TRUE(fails_with([&] { encode_npy(sequence); }, ".pb"));
}

TEST(TensorFiles, WidenTheTypesThatNumpyLacks) {
  const ScratchFolder folder;
  for (const auto& [narrow, wide] : {std::pair(DType::kBFloat16, DType::kFloat32), {DType::kInt4, DType::kInt8}}) {
    write_tensors(folder / "x.NPY", {{NamedTensor{"", convert(sample(), narrow)}}});
    EXPECT_TRUE(is_close(read_tensors(folder / "x.NPY")[0].tensor, convert(sample(), wide), 0));
  }
}

TEST(TensorFiles, AreKnownByContentWhateverTheirName) {
  const ScratchFolder folder;
  for (const char* name : {"x.npy", "x.npz", "x.pb"}) {
    write_file(folder / "data.bin", content_written(name));
    EXPECT_TRUE(is_close(read_tensors(folder / "data.bin")[0].tensor, sample(), 0));
  }
  write_file(folder / "x.npy", "<html></html>");
  EXPECT_TRUE(fails_with([&] { read_tensors(folder / "x.npy"); }, "HTML page"));
  EXPECT_TRUE(fails_with([&] { write_tensors(folder / "x.txt", {}); }, ".npy, .npz or .pb"));
}

TEST(TensorFiles, FoldersGoByNumberAndDropTheRestOfAnOlderSet) {
  const ScratchFolder folder;
  std::vector<NamedTensor> tensors(12);
  for (std::int64_t i = 0; i < 12; ++i) tensors[i].tensor = Tensor::of<std::int64_t>({}, {i});
  write_tensors(folder / "test_data_set_10/", tensors, TensorRole::kInput);
  write_tensors(folder / "test_data_set_9/", tensors, TensorRole::kInput);
  const std::vector<std::filesystem::path> sets = find_test_data_sets(folder.path());
  ASSERT_EQ(sets, std::vector({folder / "test_data_set_9", folder / "test_data_set_10"}));
  const std::vector<NamedTensor> read = read_tensors(sets[0]);
  ASSERT_EQ(read.size(), 12);
  for (std::int64_t i = 0; i < 12; ++i) EXPECT_EQ(read[i].tensor.values<std::int64_t>()[0], i);

  write_tensors(sets[0], std::span(tensors).first(2), TensorRole::kInput);
  EXPECT_EQ(read_tensors(sets[0]).size(), 2);
  EXPECT_TRUE(fails_with([&] { read_tensors(sets[0], TensorRole::kOutput); }, "no output_0.pb"));
  EXPECT_TRUE(fails_with([&] { read_tensors(folder.path()); }, "test_data_set_9"));
}

}  // namespace
}  // namespace tindra::tensor_files_test

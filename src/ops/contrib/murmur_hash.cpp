// MurmurHash3, with which scikit-learn's FeatureHasher picks columns.

#include <bit>

#include "ops/contrib/contrib.hpp"
#include "ops/families.hpp"
#include "ops/nn/expect.hpp"
#include "ops/registry.hpp"

namespace tindra {
namespace {

// The 32-bit form of Austin Appleby's hash.
std::uint32_t murmur_hash(std::span<const std::byte> bytes, std::uint32_t hash) {
  for (std::size_t at = 0; at < bytes.size(); at += 4) {
    const std::size_t length = std::min<std::size_t>(4, bytes.size() - at);
    std::uint32_t word = 0;
    for (std::size_t i = 0; i < length; ++i) word |= std::to_integer<std::uint32_t>(bytes[at + i]) << (8 * i);
    hash ^= std::rotl(word * 0xCC9E2D51U, 15) * 0x1B873593U;
    if (length == 4) hash = std::rotl(hash, 13) * 5 + 0xE6546B64U;
  }
  hash ^= static_cast<std::uint32_t>(bytes.size());
  hash = (hash ^ (hash >> 16U)) * 0x85EBCA6BU;
  hash = (hash ^ (hash >> 13U)) * 0xC2B2AE35U;
  return hash ^ (hash >> 16U);
}

void infer_murmur_hash(InferContext& context) {
  using enum DType;
  expect_type(context, 0, {kString, kInt32, kUInt32, kInt64, kUInt64, kFloat32, kFloat64});
  context.set_output(0, context.attributes().get_flag("positive") ? kUInt32 : kInt32, context.shape(0));
}

void compute_murmur_hash(ComputeContext& context) {
  const Tensor& input = context.input(0);
  const auto seed = static_cast<std::uint32_t>(context.attributes().get_int("seed"));
  const std::string* texts = input.type() == DType::kString ? input.data<std::string>() : nullptr;
  const std::span<const std::byte> bytes = input.bytes();
  const std::size_t size = size_of(input.type());
  auto* out = static_cast<std::uint32_t*>(context.output().mutable_raw());
  for (std::int64_t i = 0; i < input.size(); ++i)
    out[i] = murmur_hash(texts != nullptr ? std::as_bytes(std::span(texts[i])) : bytes.subspan(i * size, size), seed);
}

}  // namespace

void register_murmur_hash(OpRegistry& registry) {
  registry.add({.name = "MurmurHash3",
                .signature = "X -> Y | positive:int=1, seed:int=0",
                .infer = infer_murmur_hash,
                .compute = compute_murmur_hash,
                .domain = kContribDomain});
}

}  // namespace tindra

#include "ops/ml/key_index.hpp"

#include <bit>
#include <cmath>
#include <limits>

#include "base/error.hpp"
#include "base/hash.hpp"
#include "tensor/convert.hpp"
#include "tensor/dtype.hpp"

namespace tindra {
namespace {

const std::string* texts_in(const Tensor& tensor) {
  return tensor.type() == DType::kString ? tensor.data<std::string>() : nullptr;
}

}  // namespace

KeyIndex::KeyIndex(Tensor keys, Repeats repeats)
    : keys_(std::move(keys)),
      texts_(texts_in(keys_)),
      slots_(std::bit_ceil(static_cast<std::size_t>(3 * keys_.size() + 64)), {0, keys_.size()}) {
  const Ints codes = codes_of(keys_);
  for (std::int64_t i = 0; i < keys_.size(); ++i) {
    Slot& slot = slots_[slot_of(codes[i], texts_ != nullptr ? texts_ + i : nullptr)];
    if (slot.place == keys_.size() || repeats == Repeats::kLastCounts) slot = {codes[i], i};
  }
}

void KeyIndex::require_comparable(DType type) const {
  TINDRA_REQUIRE(texts_ != nullptr ? type == DType::kString : is_float(type) || is_integer(type), kInvalidModel,
                 "it has keys of type {}, and cannot look up {}", name_of(keys_.type()), name_of(type));
}

Ints KeyIndex::find(const Tensor& elements) const {
  require_comparable(elements.type());
  const std::string* texts = texts_in(elements);
  Ints places = codes_of(elements);
  for (std::size_t i = 0; i < places.size(); ++i)
    places[i] = slots_[slot_of(places[i], texts != nullptr ? texts + i : nullptr)].place;
  return places;
}

Ints KeyIndex::codes_of(const Tensor& elements) const {
  if (is_integer(keys_.type()) && is_integer(elements.type())) return to_int64s(elements);
  Ints codes;
  codes.reserve(elements.size());
  if (texts_ != nullptr) {
    for (const std::string& text : elements.values<std::string>())
      codes.push_back(static_cast<std::int64_t>(hash_text(text)));
    return codes;
  }
  const bool truncates = is_integer(keys_.type());
  for (const double value : to_doubles(elements)) {
    if (truncates) {
      codes.push_back(std::abs(value) < 0x1p63 ? static_cast<std::int64_t>(value)
                                               : std::numeric_limits<std::int64_t>::min());
    } else {
      codes.push_back(std::isnan(value) ? -1 : std::bit_cast<std::int64_t>(value + 0.0));  // -0 equals 0.
    }
  }
  return codes;
}

std::size_t KeyIndex::slot_of(std::int64_t code, const std::string* text) const {
  // A small whole float has bits only at the top.
  const auto bits = static_cast<std::uint64_t>(code);
  for (auto i = static_cast<std::size_t>(hash_combine(bits >> 32U, bits) >> 8U);; ++i) {
    const std::size_t at = i & (slots_.size() - 1);
    const Slot& slot = slots_[at];
    if (slot.place == keys_.size() || (slot.code == code && (text == nullptr || *text == texts_[slot.place])))
      return at;
  }
}

}  // namespace tindra

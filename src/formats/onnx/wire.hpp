#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <protozero/pbf_reader.hpp>
#include <span>
#include <string_view>
#include <type_traits>

namespace tindra {

// The encoded bytes of one protobuf message, in place.
using Message = std::string_view;

inline Message as_message(std::span<const std::byte> bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

// Walks a message's fields. Bytes that are not protobuf, and a field of the wrong wire type (which protozero would only
// assert on), throw protozero::exception. That is no tindra::Error, so it passes every handler that could carry on, up
// to the one that knows which file is damaged.
class Fields {
 public:
  explicit Fields(Message message) : reader_(message.data(), message.size()) {}

  bool next() { return reader_.next(); }
  bool next(std::uint32_t field) { return reader_.next(field); }
  std::uint32_t number() const { return reader_.tag(); }
  void skip() { reader_.skip(); }
  bool is_delimited() const { return reader_.wire_type() == protozero::pbf_wire_type::length_delimited; }

  // A string, bytes or a nested message.
  std::string_view text() {
    expect(protozero::pbf_wire_type::length_delimited);
    const protozero::data_view view = reader_.get_view();
    return {view.data(), view.size()};
  }

  std::int64_t integer() {
    expect(protozero::pbf_wire_type::varint);
    return reader_.get_int64();
  }

  template <class Real>
  Real real() {
    if constexpr (std::is_same_v<Real, float>) {
      expect(protozero::pbf_wire_type::fixed32);
      return reader_.get_float();
    } else {
      expect(protozero::pbf_wire_type::fixed64);
      return reader_.get_double();
    }
  }

  // Each value in this occurrence of a repeated field, which may be packed or not. T is int64, float or double.
  template <class T, class Visit>
  void each(const Visit& visit) {
    if constexpr (std::is_integral_v<T>) {
      if (!is_delimited()) return visit(integer());
      for (const std::int64_t value : reader_.get_packed_int64()) visit(value);
    } else {
      if (!is_delimited()) return visit(real<T>());
      const std::string_view packed = text();
      if (packed.size() % sizeof(T) != 0) throw protozero::invalid_length_exception();
      for (std::size_t at = 0; at < packed.size(); at += sizeof(T)) {
        T value = 0;
        std::memcpy(&value, packed.data() + at, sizeof(T));
        visit(value);
      }
    }
  }

 private:
  void expect(protozero::pbf_wire_type type) const {
    if (reader_.wire_type() != type) throw protozero::unknown_pbf_wire_type_exception();
  }

  protozero::pbf_reader reader_;
};

// The last occurrence of a string or message field, or nothing.
inline std::string_view text_field(Message message, std::uint32_t field) {
  std::string_view text;
  for (Fields fields(message); fields.next(field);) text = fields.text();
  return text;
}

}  // namespace tindra

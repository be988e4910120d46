#include "tools/inputs/typed_values.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <nlohmann/json.hpp>

#include "base/error.hpp"
#include "base/text.hpp"
#include "runtime/run/inputs.hpp"
#include "tensor/convert.hpp"
#include "tensor/dtype.hpp"
#include "tensor/shape.hpp"
#include "tools/inputs/ports.hpp"
#include "tools/json.hpp"
#include "tools/words.hpp"

namespace tindra {
namespace {

bool is_quote(char letter) { return letter == '"' || letter == '\''; }

bool is_list(std::string_view text) {
  return (text.starts_with('[') && text.ends_with(']')) || (text.starts_with('(') && text.ends_with(')'));
}

bool is_quoted(std::string_view text) {
  return text.size() >= 2 && is_quote(text.front()) && text.back() == text.front();
}

std::optional<bool> as_truth(std::string_view text) {
  const std::string word = lowered(text);
  return word == "true" || word == "false" ? std::optional(word == "true") : std::nullopt;
}

struct TypedItems {
  Shape shape;
  std::vector<std::string> items;  // Row-major.
};

// Reads lists as JSON and Python write them, with the quotes optional.
class ListParser {
 public:
  explicit ListParser(std::string_view text) : rest_(text) {}

  TypedItems parse() {
    Shape shape = take_value(0);
    skip_spaces();
    require(rest_.empty(), "the end");
    return {std::move(shape), std::move(items_)};
  }

 private:
  void skip_spaces() { rest_.remove_prefix(std::min(rest_.size(), rest_.find_first_not_of(" \t\r\n"))); }

  bool take(char letter) {
    skip_spaces();
    if (!rest_.starts_with(letter)) return false;
    rest_.remove_prefix(1);
    return true;
  }

  void require(bool holds, std::string_view expected) const {
    TINDRA_REQUIRE(holds, kInvalidArgument, "expected {}, got {}", expected,
                   rest_.empty() ? "the end" : "'" + printable(rest_.substr(0, 20)) + "'");
  }

  Shape take_value(std::size_t depth) {
    TINDRA_REQUIRE(depth <= kMaxRank, kLimitExceeded, "the lists are nested deeper than the limit of {}", kMaxRank);
    if (take('[')) return take_list(']', depth);
    if (take('(')) return take_list(')', depth);
    items_.push_back(!rest_.empty() && is_quote(rest_.front()) ? take_quoted() : take_word());
    return {};
  }

  Shape take_list(char closing, std::size_t depth) {
    Shape shape;
    std::int64_t count = 0;
    for (bool goes_on = true; !take(closing); goes_on = take(',')) {
      require(goes_on, fmt::format("',' or '{}'", closing));
      const Shape item = take_value(depth + 1);
      TINDRA_REQUIRE(count++ == 0 || item == shape, kInvalidArgument,
                     "the items of a list must have one shape, but have {} and {}", to_string(shape), to_string(item));
      shape = item;
    }
    shape.insert(shape.begin(), count);
    return shape;
  }

  std::string take_word() {
    const std::string_view word = rest_.substr(0, rest_.find_first_of(",[]()\r\n"));
    require(!word.empty(), "a value");
    rest_.remove_prefix(word.size());
    return std::string(without_spaces_around(word));
  }

  // Only double quotes have escapes, which are JSON's.
  std::string take_quoted() {
    const char quote = rest_.front();
    std::size_t end = 1;
    while (end < rest_.size() && rest_[end] != quote) end += quote == '"' && rest_[end] == '\\' ? 2 : 1;
    require(end < rest_.size(), "text with a closing quote");
    const Json text = quote == '"' ? Json::parse(rest_.substr(0, end + 1), nullptr, /*allow_exceptions=*/false)
                                   : Json(rest_.substr(1, end - 1));
    require(text.is_string(), "text as JSON writes it");
    rest_.remove_prefix(end + 1);
    return text.get<std::string>();
  }

  std::string_view rest_;
  std::vector<std::string> items_;
};

TypedItems parse_items(std::string_view text, bool takes_text) {
  if (takes_text && !is_list(text) && !is_quoted(text)) return {{}, {std::string(text)}};
  if (takes_text) {
    try {
      return ListParser(text).parse();
    } catch (const Error& error) {
      throw Error(error.code(), error.what(), "If it is one text, put it in double quotes");
    }
  }
  text = without_spaces_around(text);
  const bool lacks_brackets = !text.starts_with('[') && !text.starts_with('(') && text.find(',') != text.npos;
  return ListParser(lacks_brackets ? fmt::format("[{}]", text) : std::string(text)).parse();
}

std::string_view without_plus(std::string_view number) {
  return number.starts_with('+') && !number.starts_with("+-") ? number.substr(1) : number;
}

[[noreturn]] void refuse_item(std::string_view item, DType type) {
  const std::string_view expected = type == DType::kBool ? "true, false, 1 or 0"
                                    : is_float(type)     ? "a number"
                                                         : "a whole number";
  fail(ErrorCode::kInvalidArgument, "expected {} that {} can hold, got '{}'", expected, name_of(type), printable(item));
}

// A uint64 keeps its bit pattern.
std::optional<std::int64_t> as_whole_number(std::string_view item, DType type) {
  if (const std::optional<bool> truth = as_truth(item)) return *truth ? 1 : 0;
  const std::string_view digits = without_plus(item);
  if (const auto large = whole_text_as<std::uint64_t>(digits); large && type == DType::kUInt64)
    return static_cast<std::int64_t>(*large);
  std::optional<std::int64_t> number = whole_text_as<std::int64_t>(digits);
  if (const auto real = whole_text_as<double>(digits); !number && real) {
    if (std::abs(*real) < 0x1p53 && *real == std::trunc(*real)) number = static_cast<std::int64_t>(*real);  // 16e3
  }
  return number && *number < 0 && type == DType::kUInt64 ? std::nullopt : number;
}

void store_whole_number(std::string_view item, DType type, void* out) {
  const std::optional<std::int64_t> number = as_whole_number(item, type);
  if (!number) refuse_item(item, type);
  std::int64_t held = 0;
  narrow(&*number, 1, type, out);
  widen(type, out, 1, &held);
  if (held != *number) refuse_item(item, type);
}

void store_real_number(std::string_view item, DType type, void* out) {
  const std::optional<double> number = whole_text_as<double>(without_plus(item));
  if (!number) refuse_item(item, type);
  double held = 0;
  narrow(&*number, 1, type, out, /*saturate=*/false);
  widen(type, out, 1, &held);
  if (std::isnan(held) != std::isnan(*number) || std::isinf(held) != std::isinf(*number) ||
      (held == 0) != (*number == 0))
    refuse_item(item, type);
  const std::optional<std::int64_t> whole = whole_text_as<std::int64_t>(without_plus(item));
  TINDRA_REQUIRE(!whole || (held < 0x1p63 && static_cast<std::int64_t>(held) == *whole), kInvalidArgument,
                 "{0} cannot hold {1} exactly. Write {2:.0f}, or {1}.0 to have it rounded", name_of(type), item, held);
}

Shape fitted_shape(const Shape& typed, const DeclaredType& type) {
  if (fits(type, typed)) return typed;
  const std::size_t rank = type.shape.size();
  Shape least;  // The port's shape, with 1 for each dynamic axis.
  for (const DeclaredType::Axis& axis : type.shape) least.push_back(axis.size < 0 ? 1 : axis.size);
  if (typed.empty()) return least;

  Shape core = typed;
  while (core.size() > rank && core.front() == 1) core.erase(core.begin());
  Shape row = core;
  Shape column = core;
  if (core.size() < rank) {
    row.insert(row.begin(), rank - core.size(), 1);
    column.resize(rank, 1);
  }
  const bool is_batch_last = rank > 1 && name_mentions(type.shape.back().name, "batch");
  if (fits(type, row) && !(is_batch_last && fits(type, column))) return row;
  if (fits(type, column)) return column;
  TINDRA_REQUIRE(typed.size() == 1 && typed[0] == element_count(least), kInvalidArgument,
                 "the values have shape {}, but the model takes {}", to_string(typed), to_string(type));
  return least;
}

}  // namespace

bool reads_as_values(std::string_view text, bool takes_text) {
  if (is_list(text) || is_quoted(text)) return true;
  if (takes_text) {
    const std::string name = lowered(text);
    const auto has_ending = [&](const char* ending) { return name.ends_with(ending); };
    return std::ranges::none_of(std::array{".npy", ".npz", ".pb", ".safetensors", ".txt", ".json", ".csv"}, has_ending);
  }
  const std::string_view first = without_spaces_around(text.substr(0, text.find(',')));
  const bool has_only_numbers = !first.empty() && text.find_first_not_of("0123456789+-.eE, ") == text.npos;
  return has_only_numbers || text.starts_with('[') || as_truth(first) || whole_text_as<double>(without_plus(first));
}

bool is_lone_value(std::string_view text, const GraphPort& port) {
  return parse_items(text, port.type.element == DType::kString).shape.empty();
}

Tensor parse_values(std::string_view text, const GraphPort& port) {
  const DType type = port.type.element;
  const bool is_plain_port =
      std::ranges::count(port.type.containers, DType::kOptional) == std::ssize(port.type.containers);
  TINDRA_REQUIRE(is_plain_port && type != DType::kUnknown && kind_of(type) != TypeKind::kComplex, kInvalidArgument,
                 "{} cannot be typed. Give it in a file", to_string(port.type));
  const auto [shape, items] = parse_items(text, type == DType::kString);
  Tensor tensor(type, fitted_shape(shape, port.type));
  for (std::int64_t i = 0; i < tensor.size(); ++i) {
    const std::string& item = items[shape.empty() ? 0 : i];
    if (type == DType::kString) {
      tensor.mutable_data<std::string>()[i] = item;
    } else {
      void* out = static_cast<std::byte*>(tensor.mutable_raw()) + i * size_of(type);
      is_float(type) ? store_real_number(item, type, out) : store_whole_number(item, type, out);
    }
  }
  return tensor;
}

}  // namespace tindra

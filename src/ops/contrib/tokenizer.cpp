// Tokenizer, with which scikit-learn's text vectorisers begin.

#include <algorithm>

#include "base/cancellation.hpp"
#include "ops/contrib/contrib.hpp"
#include "ops/families.hpp"
#include "ops/nn/expect.hpp"
#include "ops/registry.hpp"
#include "ops/special/regex.hpp"

namespace tindra {
namespace {

class Tokenizer {
 public:
  using Tokens = std::vector<std::string_view>;

  explicit Tokenizer(const Attributes& attributes) : shortest_(positive_int(attributes, "mincharnum")) {
    if (!attributes.has("separators")) {
      if (const std::string_view pattern = attributes.get_string("tokenexp"); pattern != ".") token_.emplace(pattern);
    } else if (const Strings& patterns = attributes.get_strings("separators"); patterns != Strings{""}) {
      TINDRA_REQUIRE(!patterns.empty(), kInvalidModel, "'separators' is empty");
      for (const std::string& pattern : patterns) separators_.emplace_back(pattern);
    }
  }

  static const Tokenizer& of(const Attributes& attributes) {
    return attributes.derived([&] { return Tokenizer(attributes); });
  }

  Tokens split(std::string_view text) const {
    if (separators_.empty()) return matches_in(text);
    Tokens tokens = {text};
    for (const Regex& separator : separators_) {
      Tokens finer;
      for (const std::string_view token : tokens) add_pieces(token, separator, finer);
      tokens = std::move(finer);
    }
    return tokens;
  }

 private:
  static bool starts_character(char byte) { return (static_cast<unsigned char>(byte) & 0xC0U) != 0x80; }

  static std::size_t after_character(std::string_view text, std::size_t at) {
    for (++at; at < text.size() && !starts_character(text[at]);) ++at;
    return at;
  }

  bool add_if_long_enough(std::string_view token, Tokens& tokens) const {
    if (std::ranges::count_if(token, starts_character) < shortest_) return false;
    tokens.push_back(token);
    return true;
  }

  // Without a pattern each character is a token.
  Tokens matches_in(std::string_view text) const {
    Tokens tokens;
    for (std::size_t at = 0; at < text.size();) {
      heed_stop(1);
      const auto match = token_ ? token_->find(text, at) : text.substr(at, after_character(text, at) - at);
      if (!match) break;
      at = match->data() - text.data();
      at = add_if_long_enough(*match, tokens) ? at + match->size() : after_character(text, at);
    }
    return tokens;
  }

  void add_pieces(std::string_view text, const Regex& separator, Tokens& tokens) const {
    for (std::size_t at = 0; at < text.size();) {
      heed_stop(1);
      const std::string_view match = separator.find(text, at).value_or(text.substr(text.size()));
      const std::size_t end = match.data() - text.data();
      add_if_long_enough(text.substr(at, end - at), tokens);
      at = match.empty() ? after_character(text, end) : end + match.size();
    }
  }

  std::int64_t shortest_;  // In characters.
  std::optional<Regex> token_;
  std::vector<Regex> separators_;
};

void infer_tokenizer(InferContext& context) {
  expect_type(context, 0, {DType::kString});
  Tokenizer::of(context.attributes());
  SymShape shape = context.shape(0);
  shape.push_back(Sym::unknown());
  context.set_output(0, DType::kString, std::move(shape));
}

void compute_tokenizer(ComputeContext& context) {
  const Attributes& attributes = context.attributes();
  const Tokenizer& tokenizer = Tokenizer::of(attributes);
  std::vector<Tokenizer::Tokens> rows;
  std::size_t width = 0;
  for (const std::string& text : context.input(0).values<std::string>())
    width = std::max(width, rows.emplace_back(tokenizer.split(text)).size());
  const bool marks_ends = attributes.get_flag("mark") && width > 0;
  if (marks_ends) width += 2;

  Shape shape = context.input(0).shape();
  shape.push_back(static_cast<std::int64_t>(width));
  Tensor output(DType::kString, std::move(shape));
  const std::string_view padding = attributes.get_string("pad_value");
  auto* out = output.mutable_data<std::string>();
  for (Tokenizer::Tokens& row : rows) {
    if (marks_ends) {
      row.insert(row.begin(), "\x02");  // ASCII's start of text, and its end.
      row.emplace_back("\x03");
    }
    for (std::size_t i = 0; i < width; ++i) *out++ = i < row.size() ? row[i] : padding;
  }
  context.set_output(0, std::move(output));
}

}  // namespace

void register_tokenizer(OpRegistry& registry) {
  registry.add(
      {.name = "Tokenizer",
       .signature = "X -> Y | mark:int!, mincharnum:int!, pad_value:string!, separators:strings, tokenexp:string",
       .infer = infer_tokenizer,
       .compute = compute_tokenizer,
       .traits = kShapeFromData,
       .domain = kContribDomain});
}

}  // namespace tindra

#include <algorithm>
#include <map>

#include "base/cancellation.hpp"
#include "ops/families.hpp"
#include "ops/nn/arrays.hpp"
#include "ops/nn/expect.hpp"
#include "ops/registry.hpp"
#include "tensor/convert.hpp"

namespace tindra {
namespace {

enum class TermWeighting : std::uint8_t { kFrequency, kInverse, kBoth };

TermWeighting term_weighting(const Attributes& attributes) {
  return choice_of<TermWeighting>(attributes, "mode", {"TF", "IDF", "TFIDF"});
}

// Where in the pool the n-grams of each length start, and then where it ends.
Ints ngram_bounds(const Attributes& attributes) {
  Ints bounds = attributes.get_ints("ngram_counts");
  bounds.push_back(attributes.has("pool_strings") ? std::ssize(attributes.get_strings("pool_strings"))
                                                  : std::ssize(attributes.get_ints("pool_int64s")));
  TINDRA_REQUIRE(bounds[0] >= 0 && std::ranges::is_sorted(bounds), kInvalidModel,
                 "'ngram_counts' must rise, and lie within the pool");
  return bounds;
}

void infer_tfidf(InferContext& context) {
  const Attributes& attributes = context.attributes();
  term_weighting(attributes);
  if (attributes.has("pool_strings")) {
    expect_type(context, 0, {DType::kString});
  } else {
    expect_type(context, 0, {DType::kInt32, DType::kInt64});
  }
  TINDRA_REQUIRE(positive_int(attributes, "min_gram_length") <= attributes.get_int("max_gram_length") &&
                     attributes.get_int("max_skip_count") >= 0,
                 kInvalidModel, "the n-gram lengths are out of order, or 'max_skip_count' is negative");
  const Ints bounds = ngram_bounds(attributes);
  Sym ngrams = 0;
  for (std::int64_t n = 1; n < std::ssize(bounds); ++n) {
    ngrams = ngrams + expect_divisible(bounds[n] - bounds[n - 1], n, "items of the pool");
  }
  const Ints& columns = attributes.get_ints("ngram_indexes");
  expect_equal(ngrams, std::ssize(columns), "the number of n-grams in the pool and of 'ngram_indexes'");
  TINDRA_REQUIRE(!columns.empty() && std::ranges::min(columns) >= 0, kInvalidModel,
                 "'ngram_indexes' cannot be empty or negative");
  TINDRA_REQUIRE(!attributes.has("weights") || std::ranges::max(columns) < std::ssize(attributes.get_floats("weights")),
                 kInvalidModel, "'weights' has too few values");
  if (context.rank(0) != 1) expect_rank(context, 0, 2);
  SymShape shape = context.shape(0);
  shape.back() = Sym(std::ranges::max(columns)) + 1;
  context.set_output(0, DType::kFloat32, std::move(shape));
}

// The input and the pool as integers, which stand for strings if need be.
std::pair<Ints, Ints> tokens_and_pool(const ComputeContext& context) {
  const Attributes& attributes = context.attributes();
  if (!attributes.has("pool_strings")) return {to_int64s(context.input(0)), attributes.get_ints("pool_int64s")};
  std::map<std::string_view, std::int64_t> numbers;
  const auto number = [&](std::span<const std::string> words) {
    Ints tokens;
    for (const std::string& word : words) tokens.push_back(numbers.emplace(word, std::ssize(numbers)).first->second);
    return tokens;
  };
  return {number(context.input(0).values<std::string>()), number(attributes.get_strings("pool_strings"))};
}

void compute_tfidf(ComputeContext& context) {
  const Attributes& attributes = context.attributes();
  const auto [tokens, pool] = tokens_and_pool(context);
  const Ints bounds = ngram_bounds(attributes);
  std::map<Ints, std::int64_t> columns;
  auto next_column = attributes.get_ints("ngram_indexes").begin();
  for (std::int64_t n = 1; n < std::ssize(bounds); ++n) {
    for (std::int64_t i = bounds[n - 1]; i < bounds[n]; i += n) {
      columns.emplace(Ints(pool.begin() + i, pool.begin() + i + n), *next_column++);
    }
  }

  const std::int64_t length = context.input(0).shape().back();
  const std::int64_t width = context.output().shape().back();
  const std::int64_t shortest = attributes.get_int("min_gram_length");
  const std::int64_t longest = std::min<std::int64_t>(attributes.get_int("max_gram_length"), std::ssize(bounds) - 1);
  const std::int64_t max_skip = std::min(attributes.get_int("max_skip_count"), length);
  Doubles counts = scratch_doubles(context.output().shape());
  for (std::int64_t start = 0; start < std::ssize(tokens); ++start) {
    const std::int64_t row = start / length;
    for (std::int64_t skip = 0; skip <= max_skip; ++skip) {
      Ints ngram;
      heed_stop(longest);
      for (std::int64_t i = start; i < (row + 1) * length && std::ssize(ngram) < longest; i += skip + 1) {
        ngram.push_back(tokens[i]);
        if (std::ssize(ngram) < shortest || (ngram.size() == 1 && skip > 0)) continue;
        if (const auto found = columns.find(ngram); found != columns.end()) ++counts[row * width + found->second];
      }
    }
  }

  const TermWeighting weighting = term_weighting(attributes);
  const Floats weights = attributes.get_floats("weights", {});
  for (std::int64_t i = 0; weighting != TermWeighting::kFrequency && i < std::ssize(counts); ++i) {
    if (weighting == TermWeighting::kInverse) counts[i] = std::min(counts[i], 1.0);
    if (!weights.empty()) counts[i] *= weights[i % width];
  }
  assign(context.output(), counts);
}

}  // namespace

void register_tfidf(OpRegistry& registry) {
  registry.add({"TfIdfVectorizer", 9,
                "X -> Y | max_gram_length:int!, max_skip_count:int!, min_gram_length:int!, mode:string!, "
                "ngram_counts:ints!, ngram_indexes:ints!, pool_int64s:ints, pool_strings:strings, weights:floats",
                infer_tfidf, compute_tfidf});
}

}  // namespace tindra

#include <algorithm>
#include <bit>
#include <map>
#include <utility>

#include "base/cancellation.hpp"
#include "ops/families.hpp"
#include "ops/nn/arrays.hpp"
#include "ops/nn/expect.hpp"
#include "ops/registry.hpp"
#include "ops/tensor/walk.hpp"
#include "ops/tensor/wide.hpp"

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

// The pool as a tree, in a hash table: each entry is an n-gram that extends another by a token.
class NgramTree {
 public:
  static constexpr std::int64_t kRoot = -1;
  static constexpr std::int64_t kNone = -2;

  struct Entry {
    std::int64_t parent = kNone;  // The place of the shorter n-gram. kNone in an entry that is free.
    std::int64_t token = 0;
    std::int64_t column = kNone;  // If it is in the pool itself.
  };

  explicit NgramTree(std::size_t most_entries) : entries_(std::bit_ceil(2 * most_entries + 1)) {}

  // Where that n-gram is or would be.
  std::int64_t place_of(std::int64_t parent, std::int64_t token) const {
    const auto key = static_cast<std::uint64_t>(token) + (static_cast<std::uint64_t>(parent) << 20U);
    for (std::uint64_t hash = key * 0x9E3779B97F4A7C15U >> 32U;; ++hash) {
      const std::size_t place = hash & (entries_.size() - 1);
      const Entry& entry = entries_[place];
      if (entry.parent == kNone || (entry.parent == parent && entry.token == token))
        return static_cast<std::int64_t>(place);
    }
  }

  const Entry& operator[](std::int64_t place) const { return entries_[place]; }

  void add(std::span<const std::int64_t> ngram, std::int64_t column) {
    std::int64_t place = kRoot;
    for (const std::int64_t token : ngram) {
      const std::int64_t parent = std::exchange(place, place_of(place, token));
      entries_[place] = {parent, token, entries_[place].column};
    }
    if (entries_[place].column == kNone) entries_[place].column = column;
  }

 private:
  std::vector<Entry> entries_;
};

void compute_tfidf(ComputeContext& context) {
  const Attributes& attributes = context.attributes();
  const std::pair<Ints, Ints> numbered = tokens_and_pool(context);
  const Ints& tokens = numbered.first;
  const Ints bounds = ngram_bounds(attributes);
  NgramTree tree(numbered.second.size());
  auto next_column = attributes.get_ints("ngram_indexes").begin();
  for (std::int64_t n = 1; n < std::ssize(bounds); ++n) {
    for (std::int64_t i = bounds[n - 1]; i < bounds[n]; i += n)
      tree.add(std::span(numbered.second).subspan(i, n), *next_column++);
  }

  const std::int64_t length = context.input(0).shape().back();
  const std::int64_t width = context.output().shape().back();
  const std::int64_t shortest = attributes.get_int("min_gram_length");
  const std::int64_t longest = std::min<std::int64_t>(attributes.get_int("max_gram_length"), std::ssize(bounds) - 1);
  const std::int64_t max_skip = std::min(attributes.get_int("max_skip_count"), length);
  const auto count_from = [&](std::int64_t start, std::int64_t end, std::int64_t skip, Doubles& counts) {
    for (std::int64_t n = 1, place = NgramTree::kRoot; n <= longest && start < end; ++n, start += skip + 1) {
      place = tree.place_of(place, tokens[start]);
      if (tree[place].parent == NgramTree::kNone) return;
      if (n >= shortest && (n > 1 || skip == 0) && tree[place].column != NgramTree::kNone) ++counts[tree[place].column];
    }
  };
  const TermWeighting weighting = term_weighting(attributes);
  const Floats weights = attributes.get_floats("weights", {});
  for_each_range(context.threads(), context.output().size() / width, 40 * length + width,
                 [&](std::int64_t row, std::int64_t end) {
                   for (Doubles counts = scratch_doubles({width}); row < end; ++row) {
                     for (std::int64_t skip = 0; skip <= max_skip; ++skip) {
                       for (std::int64_t start = row * length; start < (row + 1) * length; ++start)
                         count_from(start, (row + 1) * length, skip, counts);
                       heed_stop(length * longest);
                     }
                     for (std::int64_t i = 0; weighting != TermWeighting::kFrequency && i < width; ++i) {
                       if (weighting == TermWeighting::kInverse) counts[i] = std::min(counts[i], 1.0);
                       if (!weights.empty()) counts[i] *= weights[i];
                     }
                     store_wide(counts.data(), row * width, width, context.output());
                     std::ranges::fill(counts, 0);
                   }
                 });
}

}  // namespace

void register_tfidf(OpRegistry& registry) {
  registry.add({"TfIdfVectorizer", 9,
                "X -> Y | max_gram_length:int!, max_skip_count:int!, min_gram_length:int!, mode:string!, "
                "ngram_counts:ints!, ngram_indexes:ints!, pool_int64s:ints, pool_strings:strings, weights:floats",
                infer_tfidf, compute_tfidf});
}

}  // namespace tindra

#include <algorithm>
#include <map>
#include <numeric>

#include "base/cancellation.hpp"
#include "base/checked.hpp"
#include "ops/families.hpp"
#include "ops/ml/key_index.hpp"
#include "ops/ml/ml.hpp"
#include "ops/nn/expect.hpp"
#include "ops/registry.hpp"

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

// The n-grams as a tree. A word goes by its place in the pool, which is also the node that it alone leads to.
class NgramPool {
 public:
  static constexpr std::int64_t kNone = -1;

  explicit NgramPool(const Attributes& attributes)
      : words_(only_list(attributes, {"pool_strings", "pool_int64s"})), columns_(words_.keys().size(), kNone) {
    const Ints bounds = ngram_bounds(attributes);
    Sym ngrams = 0;
    for (std::int64_t n = 1; n < std::ssize(bounds); ++n)
      ngrams = ngrams + expect_divisible(bounds[n] - bounds[n - 1], n, "items of the pool");
    const Ints& columns = attributes.get_ints("ngram_indexes");
    expect_equal(ngrams, std::ssize(columns), "the number of n-grams in the pool and of 'ngram_indexes'");
    TINDRA_REQUIRE(!columns.empty() && std::ranges::min(columns) >= 0, kInvalidModel,
                   "'ngram_indexes' cannot be empty or negative");
    width_ = checked_add(std::ranges::max(columns), 1);
    TINDRA_REQUIRE(!attributes.has("weights") || width_ <= std::ssize(attributes.get_floats("weights")), kInvalidModel,
                   "'weights' has too few values");
    const Ints pool = words_.find(words_.keys());
    auto column = columns.begin();
    Edges edges;
    for (std::int64_t n = 1; n < std::ssize(bounds); ++n) {
      for (std::int64_t i = bounds[n - 1]; i < bounds[n]; i += n) add(edges, std::span(pool).subspan(i, n), *column++);
    }
    first_steps_.resize(columns_.size() + 1);
    for (const auto& [from, to] : edges) {
      ++first_steps_[from.first + 1];
      steps_.push_back({from.second, to});
    }
    std::partial_sum(first_steps_.begin(), first_steps_.end(), first_steps_.begin());
  }

  static const NgramPool& of(const Attributes& attributes) {
    return attributes.derived([&] { return NgramPool(attributes); });
  }

  const KeyIndex& words() const { return words_; }
  std::int64_t width() const { return width_; }
  std::int64_t column_of(std::int64_t node) const { return columns_[node]; }

  // Where the word leads from a node, or from the root if that is kNone.
  std::int64_t next(std::int64_t node, std::int64_t word) const {
    if (word == words_.keys().size()) return kNone;
    if (node == kNone) return word;
    const std::span steps(steps_.data() + first_steps_[node], steps_.data() + first_steps_[node + 1]);
    const auto found = std::ranges::lower_bound(steps, word, {}, &Step::word);
    return found != steps.end() && found->word == word ? found->node : kNone;
  }

 private:
  using Edges = std::map<std::pair<std::int64_t, std::int64_t>, std::int64_t>;  // By node and word.
  struct Step {
    std::int64_t word;
    std::int64_t node;
  };

  void add(Edges& edges, std::span<const std::int64_t> ngram, std::int64_t column) {
    std::int64_t node = ngram[0];
    for (const std::int64_t word : ngram.subspan(1)) {
      node = edges.try_emplace({node, word}, std::ssize(columns_)).first->second;
      if (node == std::ssize(columns_)) columns_.push_back(kNone);
    }
    if (columns_[node] == kNone) columns_[node] = column;
  }

  KeyIndex words_;
  Ints columns_;             // By node.
  std::vector<Step> steps_;  // Those from each node in turn, by word.
  Ints first_steps_;
  std::int64_t width_ = 0;
};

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
  if (context.rank(0) != 1) expect_rank(context, 0, 2);
  SymShape shape = context.shape(0);
  shape.back() = NgramPool::of(attributes).width();
  context.set_output(0, DType::kFloat32, std::move(shape));
}

// The column of each n-gram of one row that is in the pool.
Ints find_ngrams(const Attributes& attributes, const Tensor& row) {
  const NgramPool& pool = NgramPool::of(attributes);
  const Ints words = pool.words().find(row);
  const std::int64_t shortest = attributes.get_int("min_gram_length");
  const std::int64_t longest = attributes.get_int("max_gram_length");
  const std::int64_t max_skip = longest > 1 ? std::min(attributes.get_int("max_skip_count"), row.size()) : 0;
  Ints columns;
  for (std::int64_t skip = 0; skip <= max_skip; ++skip) {
    heed_stop(row.size());
    for (std::int64_t start = 0; start < row.size(); ++start) {
      std::int64_t node = NgramPool::kNone;
      for (std::int64_t i = start, n = 1; i < row.size() && n <= longest; i += skip + 1, ++n) {
        node = pool.next(node, words[i]);
        if (node == NgramPool::kNone) break;
        if (n >= shortest && (n > 1 || skip == 0) && pool.column_of(node) != NgramPool::kNone)
          columns.push_back(pool.column_of(node));
      }
    }
  }
  return columns;
}

void compute_tfidf(ComputeContext& context) {
  const Attributes& attributes = context.attributes();
  const Tensor& input = context.input(0);
  const TermWeighting weighting = term_weighting(attributes);
  const std::span<const float> weights =
      weighting != TermWeighting::kFrequency ? floats_or_none(attributes, "weights") : std::span<const float>();
  const std::int64_t length = input.shape().back();
  const std::int64_t width = context.output().shape().back();
  auto* const counts = context.output().mutable_data<float>();
  context.threads().run(row_count(input), [&](std::int64_t row, int) {
    float* const out = counts + row * width;
    std::fill_n(out, width, 0.0F);
    Ints columns = find_ngrams(attributes, input.part(row * length, {length}));
    // A column is kept as it is first met.
    std::erase_if(columns, [&](std::int64_t column) { return out[column]++ != 0; });
    for (const std::int64_t column : columns) {
      if (weighting == TermWeighting::kInverse) out[column] = 1;
      if (!weights.empty()) out[column] *= weights[column];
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

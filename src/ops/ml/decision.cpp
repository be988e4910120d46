#include "ops/ml/decision.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

#include "base/checked.hpp"
#include "ops/nn/expect.hpp"
#include "ops/nn/softmax.hpp"
#include "ops/tensor/move.hpp"
#include "ops/tensor/wide.hpp"

namespace tindra {
namespace {

double logistic(double x) { return 1 / (1 + std::exp(-x)); }

// By Winitzki's approximation of the inverse of erf, as in onnxruntime and ONNX's reference.
double probit(double probability) {
  constexpr double kFit = 0.147;
  const double log = std::log(4 * probability * (1 - probability));
  const double middle = 2 / (std::numbers::pi * kFit) + log / 2;
  return std::copysign(std::sqrt(2 * (std::sqrt(middle * middle - log / kFit) - middle)), probability - 0.5);
}

std::int64_t place_of_largest(std::span<const double> values) {
  std::int64_t best = 0;
  double largest = values[0];
  for (std::int64_t i = 1; i < std::ssize(values); ++i) {
    best += (i - best) * static_cast<std::int64_t>(values[i] > largest);  // A branch would seldom be foreseen.
    largest = std::max(largest, values[i]);
  }
  return best;
}

// Works on one row after another, with the pairs of classes in the order (0, 1), (0, 2), ..., (1, 2), ...
class Tournament {
 public:
  explicit Tournament(const Decision& decision)
      : decision_(decision), classes_(decision.classes), by_class_(classes_) {}

  std::int64_t winner(const double* sums) {
    std::ranges::fill(by_class_, 0);
    for (std::int64_t i = 0; i < classes_; ++i) {
      for (std::int64_t j = i + 1; j < classes_; ++j) ++by_class_[*sums++ > 0 ? i : j];
    }
    return place_of_largest(by_class_);
  }

  // The second method of Wu, Lin and Weng (2004), which minimises p'Qp over probabilities p, one class at a time. It
  // stops as early as libsvm does, since that shows in the third digit.
  void couple(const double* sums, double* p) {
    constexpr int kMostRounds = 100;
    constexpr double kTolerance = 0.005;
    fill_matrix(sums);
    std::fill_n(p, classes_, 1 / static_cast<double>(classes_));
    Doubles& gradient = by_class_;
    for (int round = 0; round < kMostRounds; ++round) {
      for (std::int64_t i = 0; i < classes_; ++i) gradient[i] = std::inner_product(p, p + classes_, &q(i, 0), 0.0);
      const auto objective = [&] { return std::inner_product(p, p + classes_, gradient.begin(), 0.0); };
      const auto is_far = [level = objective(), limit = kTolerance / static_cast<double>(classes_)](double slope) {
        return std::abs(slope - level) >= limit;
      };
      if (std::ranges::none_of(gradient, is_far)) return;
      for (std::int64_t i = 0; i < classes_; ++i) {
        const double step = (objective() - gradient[i]) / q(i, i);
        const double shrink = 1 / (1 + step);
        p[i] += step;
        for (std::int64_t j = 0; j < classes_; ++j) {
          gradient[j] = (gradient[j] + step * q(i, j)) * shrink;
          p[j] *= shrink;
        }
      }
    }
  }

 private:
  double& q(std::int64_t row, std::int64_t column) { return matrix_[row * classes_ + column]; }

  void fill_matrix(const double* sums) {
    constexpr double kLeast = 1e-7;
    matrix_.assign(classes_ * classes_, 0);
    for (std::int64_t i = 0, pair = 0; i < classes_; ++i) {
      for (std::int64_t j = i + 1; j < classes_; ++j, ++pair) {
        const double odds = sums[pair] * decision_.slopes[pair] + decision_.offsets[pair];
        const double earlier = std::clamp(logistic(-odds), kLeast, 1 - kLeast);
        const double later = 1 - earlier;
        q(i, i) += later * later;
        q(j, j) += earlier * earlier;
        q(i, j) = q(j, i) = -earlier * later;
      }
    }
  }

  const Decision& decision_;
  std::int64_t classes_;
  Doubles by_class_;
  Doubles matrix_;
};

bool scores_two_by_one(Decision::Scoring scoring) {
  return scoring == Decision::Scoring::kWithOpposite || scoring == Decision::Scoring::kWithComplement;
}

}  // namespace

ScoreTransform score_transform(const Attributes& attributes) {
  return choice_of<ScoreTransform>(attributes, "post_transform",
                                   {"NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT"});
}

void transform_scores(ScoreTransform transform, std::span<double> scores, std::int64_t width) {
  using enum ScoreTransform;
  if (transform == kNone) return;
  constexpr double kLargestZero = 1e-7;
  for (double& score : scores) {
    if (transform == kLogistic) score = logistic(score);
    if (transform == kProbit) score = probit(score);
    if (transform == kSoftmaxOfNonZero && std::abs(score) <= kLargestZero) score = -HUGE_VAL;
  }
  if (transform != kSoftmax && transform != kSoftmaxOfNonZero) return;
  for (std::int64_t first = 0; first < std::ssize(scores); first += width)
    softmax_in_place(scores.subspan(first, width));
}

// As in onnxruntime, PROBIT is the only transform of a single target.
Decision Decision::regression(std::int64_t targets, ScoreTransform transform) {
  return {.classes = targets,
          .transform = targets > 1 || transform == ScoreTransform::kProbit ? transform : ScoreTransform::kNone};
}

// As in onnxruntime, one sum gets no softmax.
Decision Decision::binary(Winner winner, Scoring scoring, ScoreTransform transform) {
  if (transform == ScoreTransform::kLogistic) return {2, winner, Scoring::kWithOpposite, transform};
  if (transform == ScoreTransform::kProbit) return {2, winner, Scoring::kWithComplement, transform};
  return {2, winner, scoring};
}

std::int64_t Decision::sum_count() const {
  if (winner == Winner::kMostVotes) return checked_mul(classes, classes - 1) / 2;
  return scores_two_by_one(scoring) ? 1 : classes;
}

std::int64_t Decision::score_count() const { return scoring == Scoring::kSums ? sum_count() : classes; }

bool Decision::keeps_sums() const {
  return winner == Winner::kNone && scoring == Scoring::kSums && transform == ScoreTransform::kNone;
}

void Decision::require_consistent() const {
  const bool needs_two = scores_two_by_one(scoring) || winner == Winner::kByFirstSum || winner == Winner::kBySecondSum;
  const bool is_of_pairs = winner == Winner::kMostVotes;
  TINDRA_REQUIRE(classes > 0 && sum_count() > (winner == Winner::kBySecondSum ? 1 : 0) &&
                     (!needs_two || classes == 2) && scoring != (is_of_pairs ? Scoring::kSigns : Scoring::kCoupled),
                 kInvalidModel, "it cannot have {} classes or targets", classes);
  if (scoring != Scoring::kCoupled) return;
  require_list_size("prob_a", std::ssize(slopes), sum_count());
  require_list_size("prob_b", std::ssize(offsets), sum_count());
}

void Decision::decide(std::span<const double> sums, std::int64_t* winners, double* scores) const {
  const std::int64_t width = sum_count();
  const std::int64_t rows = std::ssize(sums) / width;
  if (winner == Winner::kMostVotes) {
    Tournament tournament(*this);
    for (std::int64_t row = 0; row < rows; ++row) {
      winners[row] = tournament.winner(&sums[row * width]);
      if (scoring == Scoring::kCoupled) tournament.couple(&sums[row * width], scores + row * classes);
    }
  } else if (winner == Winner::kLargest) {
    for (std::int64_t row = 0; row < rows; ++row) winners[row] = place_of_largest(sums.subspan(row * width, width));
  } else if (winner != Winner::kNone) {
    const std::int64_t column = winner == Winner::kBySecondSum ? 1 : 0;
    for (std::int64_t row = 0; row < rows; ++row) winners[row] = sums[row * width + column] > threshold ? 1 : 0;
  }

  if (scoring == Scoring::kSums) std::ranges::copy(sums, scores);
  if (scoring == Scoring::kSigns) std::ranges::transform(sums, scores, [](double sum) { return sum > 0 ? 1 : -1; });
  if (!scores_two_by_one(scoring)) return;
  const double total = scoring == Scoring::kWithComplement ? 1 : 0;
  for (const double sum : sums) {
    *scores++ = total - sum;
    *scores++ = sum;
  }
}

void Prediction::infer(InferContext& context, Sym rows, DType score_type) const {
  decision.require_consistent();
  if (labels) context.set_output(0, labels.type(), SymShape{rows});
  context.set_output(labels ? 1 : 0, score_type, SymShape{rows, decision.score_count()});
}

void Prediction::compute(ComputeContext& context, std::int64_t cost,
                         FunctionRef<void(std::span<const double>, std::span<double>)> add_sums) const {
  const Tensor& input = context.input(0);
  Tensor& output = context.output(labels ? 1 : 0);
  const std::int64_t features = input.shape().back();
  const std::int64_t sum_count = decision.sum_count();
  const std::int64_t score_count = decision.score_count();
  Ints winners(row_count(input));
  for_row_ranges(context.threads(), row_count(input), cost + sum_count, [&](std::int64_t first, std::int64_t count) {
    Doubles row(features);
    Doubles sums = scratch_doubles({count, sum_count});
    for (std::int64_t i = 0; i < count; ++i) {
      load_wide(input, (first + i) * features, features, row.data());
      add_sums(row, std::span(sums).subspan(i * sum_count, sum_count));
    }
    // The weights are rounded to float32, and no finer difference may break a tie between classes.
    for (double& sum : sums) sum = labels ? static_cast<float>(sum) : sum;
    Doubles scores(count * score_count);
    decision.decide(sums, &winners[first], scores.data());
    transform_scores(decision.transform, scores, score_count);
    store_wide(scores.data(), first * score_count, count * score_count, output);
  });
  if (labels) take_slices(labels, 0, winners, context.output(0));
}

}  // namespace tindra

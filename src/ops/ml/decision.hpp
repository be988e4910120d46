#pragma once

#include <span>

#include "ops/ml/ml.hpp"

// Trees, linear models and support vector machines each give a row some sums. This is what becomes of those.

namespace tindra {

// Numbered as TreeEnsemble's post_transform.
enum class ScoreTransform : std::uint8_t { kNone, kSoftmax, kLogistic, kSoftmaxOfNonZero, kProbit };

ScoreTransform score_transform(const Attributes& attributes);  // By the name that the older operators give it.
void transform_scores(ScoreTransform transform, std::span<double> scores, std::int64_t width);

struct Decision {
  enum class Winner : std::uint8_t {
    kNone,  // It is a regression.
    kLargest,
    kByFirstSum,  // The second of two classes wins if that sum is above the threshold.
    kBySecondSum,
    kMostVotes,  // There is a sum for each pair of classes, which votes for the earlier one if it is positive.
  };

  // How the sums become scores, before the transform.
  enum class Scoring : std::uint8_t {
    kSums,
    kWithOpposite,    // One sum s scores two classes, as -s and s.
    kWithComplement,  // As 1 - s and s.
    kSigns,           // 1 if it is positive, and otherwise -1.
    kCoupled,         // The probabilities of the classes that best fit those of the pairs.
  };

  std::int64_t classes = 0;  // Or targets.
  Winner winner = Winner::kNone;
  Scoring scoring = Scoring::kSums;
  ScoreTransform transform = ScoreTransform::kNone;
  float threshold = 0;
  Floats slopes;  // Of the sigmoid that makes each pair's sum a probability.
  Floats offsets;

  static Decision regression(std::int64_t targets, ScoreTransform transform);

  // Two classes from one sum. `scoring` holds unless the transform needs another.
  static Decision binary(Winner winner, Scoring scoring, ScoreTransform transform);

  std::int64_t sum_count() const;
  std::int64_t score_count() const;
  bool keeps_sums() const;  // Whether they are the result as they stand.
  void require_consistent() const;

  // For whole rows of sums. The scores are not yet transformed.
  void decide(std::span<const double> sums, std::int64_t* winners, double* scores) const;
};

// The outputs of a classifier are its labels and its scores. A regressor has only scores, and no `labels`.
struct Prediction {
  Decision decision;
  Tensor labels;

  void infer(InferContext& context, Sym rows, DType score_type = DType::kFloat32) const;

  // `add_sums(features, sums)` adds to the zeroed sums of one row, in about `cost` operations.
  void compute(ComputeContext& context, std::int64_t cost,
               FunctionRef<void(std::span<const double>, std::span<double>)> add_sums) const;
};

}  // namespace tindra

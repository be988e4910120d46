#pragma once

#include <cstdint>
#include <string>

#include "tools/budget.hpp"

namespace tindra::quantizing {

struct OutputAccuracy {
  std::string name;
  Closeness measured;     // Over all the samples together.
  Closeness assured;      // Worse by three standard errors: what other samples like these can be expected to reach.
  std::int64_t rows = 0;  // Behind the top-1 agreement.
};

// Adds up how far one output is from the original's, sample by sample.
class AccuracyMeter {
 public:
  AccuracyMeter(std::string name, const Budget& budget) : name_(std::move(name)), budget_(budget) {}

  void add(const Tensor& actual, const Tensor& expected);

  OutputAccuracy result() const;

  // A squared relative error, so that those of several layers roughly add up. For a top-1 budget it leaves out what is
  // common to a row's scores.
  double damage() const;

 private:
  struct Sums {
    double actual = 0;  // Of squares, as the next two are.
    double expected = 0;
    double error = 0;
    double centred_expected = 0;
    double centred_error = 0;
    double rows = 0;
    double agreeing_rows = 0;

    void include(const Sums& other);
    double cosine() const;
    double squared_error() const;
    double top1() const { return rows > 0 ? agreeing_rows / rows : 1; }
  };

  // Of a figure that each sample has.
  struct Spread {
    double count = 0;
    double sum = 0;
    double squares = 0;

    void add(double figure);
    double margin() const;
  };

  static Sums sums_of_row(std::span<const float> actual, std::span<const float> expected);
  Sums sums_of(const Tensor& actual, const Tensor& expected);

  std::string name_;
  Budget budget_;
  bool has_reals_ = false;
  bool has_classes_ = false;
  Sums total_;
  Spread cosines_;
  Spread squared_errors_;
  Spread agreements_;
};

}  // namespace tindra::quantizing

#include "kernels/simd/row_statistics.hpp"

#include <bit>

#include "kernels/simd/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/simd/row_statistics.cpp"
#include <hwy/foreach_target.h>

#include "kernels/simd/math-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tindra::kernels::HWY_NAMESPACE {
namespace {

// Each pass over a short row waits for the one before. Taking several rows through one pass at a time lets them
// overlap.
constexpr Index kRowsInFlight = 8;

// A float sum loses accuracy with its length, so long ones are taken in pieces.
constexpr Index kSumPiece = 256;

// Rows are often only a few vectors long, and the loop would then be half of the work.
template <class Body>
HWY_INLINE void for_each_vector_unrolled(Index count, const Body& body) {
  for_each_bundle(count,
                  [&]<int kCount>(Index at, std::integral_constant<int, kCount>, auto lanes) TINDRA_INLINE_LAMBDA {
                    TINDRA_UNROLL
                    for (int i = 0; i < kCount; ++i) body(at + i * kLanes, lanes);
                  });
}

// The sum of term(at, lanes) over a row; the term must be zero in the lanes past the end.
template <class Term>
HWY_INLINE float sum_over(Index columns, const Term& term) {
  if (columns <= kSumPiece * kLanes) {
    Vec sum = zero();
    for_each_bundle(columns,
                    [&]<int kCount>(Index at, std::integral_constant<int, kCount>, auto lanes) TINDRA_INLINE_LAMBDA {
                      Vec part = term(at, lanes);
                      TINDRA_UNROLL
                      for (int i = 1; i < kCount; ++i) part = hn::Add(part, term(at + i * kLanes, lanes));
                      sum = hn::Add(sum, part);
                    });
    return sum_of(sum);
  }
  double total = 0;
  for (Index start = 0; start < columns; start += kSumPiece * kLanes) {
    Vec sum = zero();
    for_each_vector(std::min(kSumPiece * kLanes, columns - start),
                    [&](Index at, auto lanes) TINDRA_INLINE_LAMBDA { sum = hn::Add(sum, term(start + at, lanes)); });
    total += sum_of(sum);
  }
  return static_cast<float>(total);
}

HWY_INLINE Vec exp_below(Vec x, float largest, float halvings = 0) {
  return exp2_of_negative(hn::Mul(hn::Sub(x, splat(largest)), splat(kLog2E)), halvings);
}

// Stores e^(score - the row's largest) / 2^halvings, and the reciprocal of each row's sum, which a NaN anywhere makes
// NaN. Working each score out twice is cheaper than storing it.
template <class... Bias>
HWY_NOINLINE void exponentiate_rows(ConstRows in, float scale, float halvings, Rows out, float* factors, Index rows,
                                    Index columns, Bias... biases) {
  const auto score_at = [&](Index row, Index at, auto lanes) TINDRA_INLINE_LAMBDA {
    // Both passes must round alike, so the compiler gets no bare product that it could fuse into what follows.
    const Vec terms[] = {load(biases.row(row) + at, lanes)..., zero()};
    Vec score = hn::MulAdd(load(in.row(row) + at, lanes), splat(scale), terms[0]);
    if constexpr (sizeof...(Bias) > 1) score = hn::Add(score, terms[1]);
    if constexpr (sizeof...(Bias) > 2) score = hn::Add(score, terms[2]);
    return score;
  };
  for (Index row = 0; row < rows; ++row) {
    Vec largest = splat(-kInfinity);
    for_each_vector_unrolled(columns, [&](Index at, auto lanes) TINDRA_INLINE_LAMBDA {
      largest = hn::Max(largest, first_or(score_at(row, at, lanes), lanes, largest));
    });
    factors[row] = largest_of(largest);
  }
  Vec totals[kRowsInFlight];
  for (Index row = 0; row < rows; ++row) {
    const float largest = factors[row];
    float* const to = out.row(row);
    Vec total = zero();
    for (Index start = 0; start < columns; start += kSumPiece * kLanes) {
      Vec sum = zero();
      for_each_vector(std::min(kSumPiece * kLanes, columns - start), [&](Index at, auto lanes) TINDRA_INLINE_LAMBDA {
        const Vec weight = exp_below(score_at(row, start + at, lanes), largest, halvings);
        store(weight, to + start + at, lanes);
        sum = hn::Add(sum, first_or(weight, lanes, zero()));
      });
      total = hn::Add(total, sum);
    }
    totals[row] = total;
  }
  for (Index row = 0; row < rows; ++row) factors[row] = 1 / sum_of(totals[row]);
}

template <Reduction kReduction>
struct Reducer {
  static constexpr bool kIsSum = kReduction != Reduction::kMax && kReduction != Reduction::kMin;
  static constexpr float kStart = kIsSum ? 0 : kReduction == Reduction::kMax ? -kInfinity : kInfinity;

  static HWY_INLINE Vec term(Vec x) {
    if (kReduction == Reduction::kSumOfSquares) return hn::Mul(x, x);
    return kReduction == Reduction::kSumOfMagnitudes ? hn::Abs(x) : x;
  }
  static HWY_INLINE Vec combine(Vec a, Vec b) {
    return kIsSum ? hn::Add(a, b) : kReduction == Reduction::kMax ? maximum(a, b) : minimum(a, b);
  }

  static float row(const float* in, Index columns) {
    if (kIsSum)
      return sum_over(columns, [&](Index at, auto lanes) TINDRA_INLINE_LAMBDA { return term(load(in + at, lanes)); });
    Vec extreme = splat(kStart);
    for_each_vector(columns, [&](Index at, auto lanes) TINDRA_INLINE_LAMBDA {
      extreme = combine(extreme, first_or(load(in + at, lanes), lanes, splat(kStart)));
    });
    if (!hn::AllFalse(Tag(), hn::IsNaN(extreme))) return std::numeric_limits<float>::quiet_NaN();
    // Highway's emulated vectors start from the last finite number, and so never give the infinity beyond it.
    const float farthest = kReduction == Reduction::kMax ? -kInfinity : kInfinity;
    if (HWY_TARGET == HWY_EMU128 && hn::AllTrue(Tag(), hn::Eq(extreme, splat(farthest)))) return farthest;
    return hn::GetLane(kReduction == Reduction::kMax ? hn::MaxOfLanes(Tag(), extreme) : hn::MinOfLanes(Tag(), extreme));
  }

  static void columns(ConstRows in, float scale, float* out, Index rows, Index columns) {
    constexpr Index kPiece = 16;  // Few enough rows that the next vector of each is still in the cache.
    for (Index first = 0; first < rows; first += kPiece) {
      const Index end = std::min(first + kPiece, rows);
      for_each_bundle(
          columns, [&]<int kCount>(Index start, std::integral_constant<int, kCount>, auto lanes) TINDRA_INLINE_LAMBDA {
            Vec results[kCount];
            TINDRA_UNROLL
            for (Vec& result : results) result = splat(kStart);
            for (Index row = first; row < end; ++row) {
              TINDRA_UNROLL
              for (int i = 0; i < kCount; ++i)
                results[i] = combine(results[i], term(load(in.row(row) + start + i * kLanes, lanes)));
            }
            TINDRA_UNROLL
            for (int i = 0; i < kCount; ++i) {
              float* const to = out + start + i * kLanes;
              const Vec result = first != 0 ? combine(results[i], load(to, lanes)) : results[i];
              store(end == rows ? hn::Mul(result, splat(scale)) : result, to, lanes);
            }
          });
    }
  }
};

template <class Visit>
void visit_reducer(Reduction reduction, const Visit& visit) {
  switch (reduction) {
    case Reduction::kSum: return visit(Reducer<Reduction::kSum>());
    case Reduction::kSumOfSquares: return visit(Reducer<Reduction::kSumOfSquares>());
    case Reduction::kSumOfMagnitudes: return visit(Reducer<Reduction::kSumOfMagnitudes>());
    case Reduction::kMax: return visit(Reducer<Reduction::kMax>());
    case Reduction::kMin: return visit(Reducer<Reduction::kMin>());
  }
}

}  // namespace

void softmax_numerators(ConstRows in, float scale, std::span<const ConstRows> biases, Rows out, float* factors,
                        Index rows, Index columns) {
  const auto halvings = static_cast<float>(std::bit_width(static_cast<std::uint64_t>(columns)) + 1);
  for (Index first = 0; first < rows; first += kRowsInFlight) {
    const auto with = [&](auto... bias) TINDRA_INLINE_LAMBDA {
      exponentiate_rows(in.from(first), scale, halvings, out.from(first), factors + first,
                        std::min(kRowsInFlight, rows - first), columns, biases[bias].from(first)...);
    };
    const std::size_t many = biases.size();
    many == 0 ? with() : many == 1 ? with(0U) : many == 2 ? with(0U, 1U) : with(0U, 1U, 2U);
  }
}

void softmax_rows(ConstRows in, Rows out, Index rows, Index columns) {
  for (Index first = 0; first < rows; first += kRowsInFlight) {
    const Index count = std::min(kRowsInFlight, rows - first);
    float factors[kRowsInFlight];
    exponentiate_rows(in.from(first), 1, 0, out.from(first), factors, count, columns);
    for (Index i = 0; i < count; ++i) {
      float* const row = out.row(first + i);
      const Vec factor = splat(factors[i]);
      for_each_vector_unrolled(columns, [&](Index at, auto lanes) TINDRA_INLINE_LAMBDA {
        store(hn::Mul(load(row + at, lanes), factor), row + at, lanes);
      });
    }
  }
}

void log_softmax_rows(ConstRows in, Rows out, Index rows, Index columns) {
  for (Index first = 0; first < rows; first += kRowsInFlight) {
    const Index count = std::min(kRowsInFlight, rows - first);
    float largest[kRowsInFlight];
    float sums[kRowsInFlight];
    for (Index i = 0; i < count; ++i) {
      const float* const from = in.row(first + i);
      Vec so_far = splat(-kInfinity);  // It may miss a NaN, which the sum does not.
      for_each_vector(columns, [&](Index at, auto lanes) TINDRA_INLINE_LAMBDA {
        so_far = hn::Max(so_far, first_or(load(from + at, lanes), lanes, so_far));
      });
      largest[i] = largest_of(so_far);
    }
    for (Index i = 0; i < count; ++i) {
      const float* const from = in.row(first + i);
      sums[i] = sum_over(columns, [&](Index at, auto lanes) TINDRA_INLINE_LAMBDA {
        return first_or(exp_below(load(from + at, lanes), largest[i]), lanes, zero());
      });
    }
    for (Index i = 0; i < count; ++i) {
      const float* const from = in.row(first + i);
      float* const to = out.row(first + i);
      const Vec shift = splat(largest[i]);
      const Vec log_sum = splat(std::log(sums[i]));
      for_each_vector(columns, [&](Index at, auto lanes) TINDRA_INLINE_LAMBDA {
        store(hn::Sub(hn::Sub(load(from + at, lanes), shift), log_sum), to + at, lanes);
      });
    }
  }
}

void normalize_rows(const RowNorm& norm, ConstRows in, Rows out, Index rows, Index columns) {
  const auto size = static_cast<float>(columns);
  const float* const scale = norm.scale;
  const float* const shift = norm.shift;
  // The three passes should find their rows in the first-level cache.
  const Index in_flight = std::clamp<Index>(4096 / std::max<Index>(columns, 1), 1, kRowsInFlight);
  for (Index first = 0; first < rows; first += in_flight) {
    const Index count = std::min(in_flight, rows - first);
    float means[kRowsInFlight] = {};
    float factors[kRowsInFlight];
    for (Index i = 0; norm.centre && i < count; ++i)
      means[i] = Reducer<Reduction::kSum>::row(in.row(first + i), columns) / size;
    for (Index i = 0; i < count; ++i) {
      const float squares = sum_over(columns, [&](Index at, auto lanes) TINDRA_INLINE_LAMBDA {
        const Vec centred = first_or(hn::Sub(load(in.row(first + i) + at, lanes), splat(means[i])), lanes, zero());
        return hn::Mul(centred, centred);
      });
      factors[i] = 1 / std::sqrt(squares / size + norm.epsilon);
    }
    for (Index i = 0; i < count; ++i) {
      const Vec mean = splat(means[i]);
      const Vec factor = splat(factors[i]);
      const float* const from = in.row(first + i);
      float* const to = out.row(first + i);
      for_each_vector_unrolled(columns, [&](Index at, auto lanes) TINDRA_INLINE_LAMBDA {
        Vec result = hn::Mul(hn::Sub(load(from + at, lanes), mean), factor);
        if (scale != nullptr) result = hn::Mul(result, load(scale + at, lanes));
        if (shift != nullptr) result = hn::Add(result, load(shift + at, lanes));
        store(result, to + at, lanes);
      });
    }
  }
}

void reduce_rows(Reduction reduction, ConstRows in, float scale, float* out, Index rows, Index columns) {
  visit_reducer(reduction, [&](auto reducer) {
    for (Index row = 0; row < rows; ++row) out[row] = reducer.row(in.row(row), columns) * scale;
  });
}

void reduce_columns(Reduction reduction, ConstRows in, float scale, float* out, Index rows, Index columns) {
  visit_reducer(reduction, [&](auto reducer) { reducer.columns(in, scale, out, rows, columns); });
}

void accumulate_columns(ConstRows in, Rows out, Index rows, Index columns) {
  for (Index at = 0; at < columns; at += kLanes) {
    const Index lanes = std::min(kLanes, columns - at);
    // Emulated vectors narrow an infinity to the largest float.
#if HWY_TARGET == HWY_SCALAR || HWY_TARGET == HWY_EMU128 || !HWY_HAVE_FLOAT64
    double totals[kLanes] = {};
    for (Index row = 0; row < rows; ++row) {
      for (Index i = 0; i < lanes; ++i) out.row(row)[at + i] = static_cast<float>(totals[i] += in.row(row)[at + i]);
    }
#else
    const hn::Half<Tag> half;
    const hn::Rebind<double, decltype(half)> doubles;
    auto lower = hn::Zero(doubles);
    auto upper = lower;
    for (Index row = 0; row < rows; ++row) {
      const Vec terms = load(in.row(row) + at, lanes);
      lower = hn::Add(lower, hn::PromoteTo(doubles, hn::LowerHalf(half, terms)));
      upper = hn::Add(upper, hn::PromoteTo(doubles, hn::UpperHalf(half, terms)));
      store(hn::Combine(Tag(), hn::DemoteTo(half, upper), hn::DemoteTo(half, lower)), out.row(row) + at, lanes);
    }
#endif
  }
}

void dot_rows(ConstRows in, const float* vector, float* out, Index rows, Index columns) {
  for (Index row = 0; row < rows; ++row) {
    out[row] = sum_over(columns, [&](Index at, auto lanes) TINDRA_INLINE_LAMBDA {
      return hn::Mul(load(in.row(row) + at, lanes), load(vector + at, lanes));
    });
  }
}

}  // namespace tindra::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tindra::kernels {

void softmax_numerators(ConstRows in, float scale, std::span<const ConstRows> biases, Rows out, float* factors,
                        Index rows, Index columns) {
  TINDRA_DISPATCH(softmax_numerators)(in, scale, biases, out, factors, rows, columns);
}

void softmax_rows(ConstRows in, Rows out, Index rows, Index columns) {
  TINDRA_DISPATCH(softmax_rows)(in, out, rows, columns);
}

void log_softmax_rows(ConstRows in, Rows out, Index rows, Index columns) {
  TINDRA_DISPATCH(log_softmax_rows)(in, out, rows, columns);
}

void normalize_rows(const RowNorm& norm, ConstRows in, Rows out, Index rows, Index columns) {
  TINDRA_DISPATCH(normalize_rows)(norm, in, out, rows, columns);
}

void reduce_rows(Reduction reduction, ConstRows in, float scale, float* out, Index rows, Index columns) {
  TINDRA_DISPATCH(reduce_rows)(reduction, in, scale, out, rows, columns);
}

void reduce_columns(Reduction reduction, ConstRows in, float scale, float* out, Index rows, Index columns) {
  TINDRA_DISPATCH(reduce_columns)(reduction, in, scale, out, rows, columns);
}

void accumulate_columns(ConstRows in, Rows out, Index rows, Index columns) {
  TINDRA_DISPATCH(accumulate_columns)(in, out, rows, columns);
}

void dot_rows(ConstRows in, const float* vector, float* out, Index rows, Index columns) {
  TINDRA_DISPATCH(dot_rows)(in, vector, out, rows, columns);
}

}  // namespace tindra::kernels
#endif

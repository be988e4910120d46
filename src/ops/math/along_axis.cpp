// The operators that work on each line along one axis: ArgMax, ArgMin, TopK, CumSum and CumProd.

#include <algorithm>
#include <numeric>

#include "base/cancellation.hpp"
#include "ops/batch.hpp"
#include "ops/families.hpp"
#include "ops/math/elementwise.hpp"
#include "ops/registry.hpp"

namespace tindra {
namespace {

template <class T>
struct Line {
  T* first;
  std::int64_t stride;

  T& operator[](std::int64_t i) const { return first[i * stride]; }
};

// Line (outer, inner) of row-major `elements` whose axis has `length` entries.
template <class T>
Line<T> line_of(T* elements, const AroundAxis& around, std::int64_t length, std::int64_t outer, std::int64_t inner) {
  return {elements + outer * length * around.inner + inner, around.inner};
}

// Calls visit(line, outer, inner) for each line of input 0, widened, and returns the elements as it left them.
template <class Wide, class Visit>
std::vector<Wide> for_each_line(const ComputeContext& context, const AroundAxis& around, const Visit& visit) {
  std::vector<Wide> elements = load_wide<Wide>(context.input(0));
  for (std::int64_t outer = 0; outer < around.outer && !elements.empty(); ++outer) {
    for (std::int64_t inner = 0; inner < around.inner; ++inner) {
      visit(line_of(elements.data(), around, around.length, outer, inner), outer, inner);
      heed_stop(around.length);
    }
  }
  return elements;
}

void infer_arg_extreme(InferContext& context) {
  require_type(context, 0, Accepts::kNumbers);
  const int axis = axis_attribute(context);
  SymShape shape = context.shape(0);
  TINDRA_REQUIRE(shape[axis] != 0, kRunFailed, "axis {} is empty, so it has no extreme", axis);
  shape[axis] = 1;
  if (!context.attributes().get_flag("keepdims")) shape.erase(shape.begin() + axis);
  context.set_output(0, DType::kInt64, std::move(shape));
}

// A NaN is both the largest and the smallest, as in numpy.
template <bool kLargest>
void compute_arg_extreme(ComputeContext& context) {
  const AroundAxis around(context.input(0).shape(), axis_attribute(context));
  const bool last = context.attributes().get_flag("select_last_index");
  auto* out = context.output().mutable_data<std::int64_t>();
  visit_wide(context.input(0).type(), [&]<class Wide>() {
    const auto beats = [](Wide a, Wide b) {
      return (kLargest ? a > b : a < b) || (scalar::is_nan(a) && !scalar::is_nan(b));
    };
    for_each_line<Wide>(context, around, [&](Line<Wide> line, std::int64_t, std::int64_t) {
      std::int64_t best = 0;
      for (std::int64_t i = 1; i < around.length; ++i) {
        if (last ? !beats(line[best], line[i]) : beats(line[i], line[best])) best = i;
      }
      *out++ = best;
    });
  });
}

void infer_top_k(InferContext& context) {
  const DType type = require_type(context, 0, Accepts::kNumbers);
  const int axis = axis_attribute(context);
  const Sym k = context.opset() < 10 ? context.attributes().get_int("k") : int_scalar(context.input(1), "K");
  SymShape shape = context.shape(0);
  TINDRA_REQUIRE(k.highest() >= 0 && !provably_less(shape[axis], k), kRunFailed,
                 "cannot take the top {} of {} elements", to_string(k), to_string(shape[axis]));
  shape[axis] = k;
  context.set_output(0, type, shape);
  context.set_output(1, DType::kInt64, std::move(shape));
}

using LeaderOrder = FunctionRef<bool(std::int64_t, std::int64_t)>;

void keep_leaders(Ints& leaders, std::int64_t k, LeaderOrder before) {
  std::partial_sort(leaders.begin(), leaders.begin() + k, leaders.end(), before);
  leaders.resize(k);
}

// The positions of the top k, in order. Of equal elements the earlier comes first, and a NaN is the largest.
template <class Wide>
void choose_leaders(const std::vector<Wide>& line, std::int64_t k, bool largest, Ints& leaders) {
  const auto beats = [largest](Wide a, Wide b) {
    return largest ? scalar::sorts_before(b, a) : scalar::sorts_before(a, b);
  };
  const auto before = [&](std::int64_t a, std::int64_t b) {
    if (a % 256 == 0) heed_stop(512);  // Asking takes as long as comparing.
    return beats(line[a], line[b]) || (!beats(line[b], line[a]) && a < b);
  };
  leaders.resize(k);
  std::iota(leaders.begin(), leaders.end(), 0);
  keep_leaders(leaders, k, before);
  // Only what beats the last of the leaders so far is a candidate.
  const auto next_candidate = [&](std::int64_t from) {
    const Wide last = line[leaders[k - 1]];
    const auto is_above = [last](Wide x) { return scalar::sorts_before(last, x); };
    const auto is_below = [last](Wide x) { return scalar::sorts_before(x, last); };
    const auto first = line.begin() + from;
    return (largest ? std::find_if(first, line.end(), is_above) : std::find_if(first, line.end(), is_below)) -
           line.begin();
  };
  constexpr std::int64_t kMostToInsertAmong = 64;
  for (std::int64_t i = next_candidate(k); i < std::ssize(line); i = next_candidate(i + 1)) {
    leaders.push_back(i);
    if (k <= kMostToInsertAmong) {
      for (std::int64_t at = k; at > 0 && beats(line[i], line[leaders[at - 1]]); --at)
        std::swap(leaders[at], leaders[at - 1]);
      leaders.pop_back();
    } else if (std::ssize(leaders) == 2 * k) {
      keep_leaders(leaders, k, before);
    }
  }
  if (std::ssize(leaders) > k) keep_leaders(leaders, k, before);
  heed_stop(std::ssize(line));
}

// Always sorted.
void compute_top_k(ComputeContext& context) {
  Tensor& values = context.output(0);
  if (values.size() == 0) return;
  const int axis = axis_attribute(context);
  const AroundAxis around(context.input(0).shape(), axis);
  const std::int64_t k = values.shape()[axis];
  const bool largest = context.attributes().get_flag("largest");
  auto* indices = context.output(1).mutable_data<std::int64_t>();
  const Tensor& data = context.input(0);
  visit_wide(values.type(), [&]<class Wide>() {
    const auto find_leaders = [&](std::int64_t first, std::int64_t end) {
      std::vector<Wide> line(around.length);
      Ints leaders;
      for (std::int64_t index = first; index < end; ++index) {
        const std::int64_t outer = index / around.inner;
        const std::int64_t inner = index % around.inner;
        const std::int64_t run = around.inner == 1 ? around.length : 1;
        for (std::int64_t i = 0; i < around.length; i += run)
          load_wide(data, (outer * around.length + i) * around.inner + inner, run, &line[i]);
        choose_leaders(line, k, largest, leaders);
        for (std::int64_t i = 0; i < k; ++i) {
          store_wide(&line[leaders[i]], (outer * k + i) * around.inner + inner, 1, values);
          line_of(indices, around, k, outer, inner)[i] = leaders[i];
        }
      }
    };
    for_each_range(context.threads(), around.outer * around.inner, 4 * around.length, find_leaders);
  });
}

void infer_cumulative(InferContext& context) {
  const Sym axis = int_scalar(context.input(1), "axis");
  if (axis.is_constant()) normalize_axis(axis.value(), context.rank(0));
  infer_like_input<Accepts::kNumbers>(context);
}

template <class Function, int kInitial>
void compute_cumulative(ComputeContext& context) {
  const Tensor& data = context.input(0);
  const AroundAxis around(data.shape(), normalize_axis(to_int64s(context.input(1))[0], data.rank()));
  const bool exclusive = context.attributes().get_flag("exclusive");
  const bool reverse = context.attributes().get_flag("reverse");
  visit_wide(data.type(), [&]<class Wide>() {
    const auto accumulate = [&](Line<Wide> line, std::int64_t, std::int64_t) {
      Wide total = kInitial;
      for (std::int64_t i = 0; i < around.length; ++i) {
        Wide& element = line[reverse ? around.length - 1 - i : i];
        const Wide before = total;
        total = Function{}(total, element);
        element = exclusive ? before : total;
      }
    };
    store_wide(for_each_line<Wide>(context, around, accumulate), context.output());
  });
}

}  // namespace

void register_along_axis(OpRegistry& registry) {
  constexpr std::string_view kArgExtreme = "data -> reduced | axis:int=0, keepdims:int=1, select_last_index:int=0@12-";
  registry.add({"ArgMax", 1, kArgExtreme, infer_arg_extreme, compute_arg_extreme<true>}, batch_rule::beside_named_axis);
  registry.add({"ArgMin", 1, kArgExtreme, infer_arg_extreme, compute_arg_extreme<false>},
               batch_rule::beside_named_axis);
  registry.add({"TopK", 1, "X, K@10- -> Values, Indices | axis:int=-1, k:int!@-9, largest:int=1@11-, sorted:int=1@11-",
                infer_top_k, compute_top_k});
  constexpr std::string_view kCumulative = "x, axis -> y | exclusive:int=0, reverse:int=0";
  registry.add({"CumSum", 11, kCumulative, infer_cumulative, compute_cumulative<scalar::Add, 0>});
  registry.add({"CumProd", 26, kCumulative, infer_cumulative, compute_cumulative<scalar::Mul, 1>});
}

}  // namespace tindra

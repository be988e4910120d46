// TopK, CumSum and CumProd, which go through one axis in order.

#include <array>
#include <limits>

#include "backends/cpu/bind/binders.hpp"
#include "kernels/rows/top_k.hpp"
#include "kernels/simd/row_statistics.hpp"
#include "tensor/convert.hpp"
#include "tensor/dtype.hpp"

namespace tindra::cpu {
namespace {

bool bind_top_k(NodeBinding& binding, SharedByPlans& /*shared*/) {
  if (binding.input_info(0).type != DType::kFloat32 || binding.node().output(0) == ValueId::kNone ||
      binding.node().output(1) == ValueId::kNone)
    return false;
  const int axis = normalize_axis(binding.attributes().get_int("axis"), binding.input_info(0).rank());
  const kernels::TopK top{binding.input(0).shape()[axis], binding.output_shape()[axis],
                          binding.attributes().get_flag("largest", true)};
  if (top.columns > std::numeric_limits<std::uint32_t>::max()) return false;
  const AxisOrder order = with_innermost(binding.input(0).layout.memory_order(), axis);
  const RowsView input = binding.input_rows(0, order);
  const View indices = binding.new_output(1, order);
  const View values = binding.new_output(0, order);
  emit_by_rows(
      binding.plan(), "top k", values.layout.size() / top.k, static_cast<double>(2 * top.columns + 200 * top.k),
      {.thread_floats = top.scratch_keys() * Index{sizeof(std::uint64_t) / sizeof(float)}}, {input, indices, values},
      [top, pitch = input.pitch](const StepCall& call, Index first, Index count, int thread) {
        for (Index row = first; row < first + count; ++row) {
          top.run(call.rows(0, pitch).row(row), call.at(2) + row * top.k, call.at<std::int64_t>(1) + row * top.k,
                  reinterpret_cast<std::uint64_t*>(call.workspace().scratch(thread)));
        }
      });
  return true;
}

struct RunningTotal {
  static constexpr Index kMostColumns = 256;

  // The totals of floats are doubles, since a long sum such as an oscillator's phase would drift in floats.
  void run(const StepCall& call, Index start, Index columns) const {
    const Index step = reverse ? -inner : inner;
    const Index at = start + (reverse ? (length - 1) * inner : 0);
    if (type == DType::kFloat32 && !multiplies && !exclusive && columns > 1 && inner <= 2 * kernels::kMaxLanes)
      return kernels::accumulate_columns({call.at(0) + at, step}, {call.at(1) + at, step}, length, columns);
    if (type == DType::kFloat32) return accumulate<float, double>(call, at, step, columns);
    if (type == DType::kFloat64) return accumulate<double, double>(call, at, step, columns);
    size_of(type) == 4 ? accumulate<std::uint32_t, std::uint32_t>(call, at, step, columns)
                       : accumulate<std::uint64_t, std::uint64_t>(call, at, step, columns);
  }

  template <class T, class Total>
  void accumulate(const StepCall& call, Index at, Index step, Index columns) const {
    const T* const in = call.at<T>(0);
    T* const out = call.at<T>(1);
    const auto take = [skips_term = exclusive, is_product = multiplies](Total& total, T term) {
      const Total before = total;
      total = is_product ? total * term : total + term;
      return static_cast<T>(skips_term ? before : total);
    };
    if (columns == 1) {  // In a register.
      Total total = multiplies ? 1 : 0;
      for (Index left = length; left > 0; --left, at += step) out[at] = take(total, in[at]);
      return;
    }
    std::array<Total, kMostColumns> totals;
    std::fill_n(totals.begin(), columns, multiplies ? 1 : 0);
    for (Index left = length; left > 0; --left, at += step) {
      for (Index column = 0; column < columns; ++column) out[at + column] = take(totals[column], in[at + column]);
    }
  }

  DType type;
  bool multiplies;
  Index length;
  Index inner;
  bool exclusive;
  bool reverse;
};

bool bind_cumulative(NodeBinding& binding, SharedByPlans& /*shared*/) {
  const Tensor& given_axis = binding.input_info(1).constant;
  const DType type = binding.input_info(0).type;
  if (size_of(type) < 4 || !given_axis) return false;
  const View input = binding.plan().row_major(binding.input(0));
  const int axis = normalize_axis(to_int64s(given_axis)[0], input.rank());
  const RunningTotal running{type,
                             binding.node().is("CumProd"),
                             input.shape()[axis],
                             element_count(std::span(input.shape()).subspan(axis + 1)),
                             binding.attributes().get_flag("exclusive"),
                             binding.attributes().get_flag("reverse")};
  const kernels::Pieces bands(running.inner, ceil_div(running.inner, RunningTotal::kMostColumns));
  emit_by_rows(binding.plan(), running.multiplies ? "cumulative product" : "cumulative sum",
               input.layout.size() / (running.length * running.inner) * bands.count(),
               static_cast<double>(running.length * (bands.largest() + 3)),
               {.flops = static_cast<double>(input.layout.size())},
               {input, binding.new_output(0, row_major_order(input.rank()))},
               [running, bands](const StepCall& call, Index first, Index count, int) {
                 for (Index i = first; i < first + count; ++i) {
                   const Index band = i % bands.count();
                   const Index start = i / bands.count() * running.length * running.inner + bands.start(band);
                   running.run(call, start, bands.size(band));
                 }
               });
  return true;
}

}  // namespace

void add_along_axis_binders(BinderTable& table) {
  table["CumSum"] = table["CumProd"] = bind_cumulative;
  table["TopK"] = bind_top_k;
}

}  // namespace tindra::cpu

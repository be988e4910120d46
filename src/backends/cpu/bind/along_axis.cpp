// TopK, CumSum and CumProd, which go through one axis in order.

#include <array>
#include <limits>

#include "backends/cpu/bind/binders.hpp"
#include "kernels/rows/top_k.hpp"
#include "kernels/simd/row_statistics.hpp"
#include "kernels/simd/typed_rows.hpp"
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
  static constexpr Index kFewestColumns = 12;  // That are worth a row function.

  // The totals of floats are doubles, since a long sum such as an oscillator's phase would drift in floats.
  void run(const StepCall& call, Index start, Index columns) const {
    const Index step = reverse ? -inner : inner;
    const Index at = start + (reverse ? (length - 1) * inner : 0);
    if (type == DType::kFloat32 && !multiplies && !exclusive && columns > 1 && inner <= 2 * kernels::kMaxLanes)
      return kernels::accumulate_columns({call.at(0) + at, step}, {call.at(1) + at, step}, length, columns);
    if (columns >= kFewestColumns) return accumulate_rows(call, at, step, columns);
    const auto accumulate = type == DType::kFloat32   ? &RunningTotal::accumulate_line<float, double>
                            : type == DType::kFloat64 ? &RunningTotal::accumulate_line<double, double>
                            : type == DType::kInt32   ? &RunningTotal::accumulate_line<std::uint32_t, std::uint32_t>
                                                      : &RunningTotal::accumulate_line<std::uint64_t, std::uint64_t>;
    for (Index column = 0; column < columns; ++column) (this->*accumulate)(call, at + column, step);
  }

  template <class T, class Total>
  void accumulate_line(const StepCall& call, Index at, Index step) const {
    const T* const in = call.at<T>(0);
    T* const out = call.at<T>(1);
    Total total = multiplies ? 1 : 0;
    for (Index left = length; left > 0; --left, at += step) {
      const Total before = total;
      total = multiplies ? total * in[at] : total + in[at];
      out[at] = static_cast<T>(exclusive ? before : total);
    }
  }

  void accumulate_rows(const StepCall& call, Index at, Index step, Index columns) const {
    const DType wide = is_float(type) ? DType::kFloat64 : DType::kInt64;
    const kernels::RowFunction load = kernels::conversion_function(type, wide);
    const kernels::RowFunction store = kernels::conversion_function(wide, type);
    const kernels::RowFunction combine =
        kernels::row_function(multiplies ? kernels::RowOp::kMul : kernels::RowOp::kAdd, wide);
    alignas(64) std::array<double, kMostColumns> totals;
    alignas(64) std::array<double, kMostColumns> terms;
    terms.fill(multiplies ? 1 : 0);
    narrow(terms.data(), columns, wide, totals.data());
    const auto bytes = static_cast<Index>(size_of(type));
    for (Index left = length; left > 0; --left, at += step) {
      std::byte* const out = call.at<std::byte>(1) + at * bytes;
      if (exclusive) store(out, totals.data(), nullptr, nullptr, columns);
      load(terms.data(), call.at<std::byte>(0) + at * bytes, nullptr, nullptr, columns);
      combine(totals.data(), totals.data(), terms.data(), nullptr, columns);
      if (!exclusive) store(out, totals.data(), nullptr, nullptr, columns);
    }
  }

  DType type;  // Unsigned integers go as the signed ones of the same bits.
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
  const RunningTotal running{is_float(type)       ? type
                             : size_of(type) == 4 ? DType::kInt32
                                                  : DType::kInt64,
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

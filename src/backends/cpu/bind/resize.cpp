// Resize applies its tables one axis at a time, to the input as it lies.

#include "ops/nn/resize.hpp"

#include "backends/cpu/bind/binders.hpp"
#include "kernels/simd/elementwise.hpp"

namespace tindra::cpu {
namespace {

// Nearest-neighbour enlargement by a whole factor is a mere view.
bool repeats_evenly(const ResizeAxis& table) {
  if (table.taps != 1 || table.output % table.input != 0) return false;
  for (Index i = 0; i < table.output; ++i) {
    if (table.sources[i] != i / (table.output / table.input) || table.weights[i] != 1) return false;
  }
  return true;
}

// A table without the taps of weight 0, which must not pass on an infinity.
struct ResizeTaps {
  explicit ResizeTaps(const ResizeAxis& table) {
    for (std::size_t i = 0; i < table.weights.size(); ++i) {
      if (i % table.taps == 0) first.push_back(sources.size());
      if (table.weights[i] == 0) continue;
      sources.push_back(table.sources[i]);
      weights.push_back(static_cast<float>(table.weights[i]));
    }
    first.push_back(sources.size());
  }

  std::vector<std::size_t> first;
  std::vector<Index> sources;
  std::vector<float> weights;
};

View resample_along(PlanBuilder& plan, const View& view, const AxisOrder& order, int axis, const ResizeAxis& table) {
  const View input = plan.rows(view, order, view.rank());
  Shape shape = input.shape();
  shape[axis] = table.output;
  View output = plan.temporary(view.type, shape, order);
  Index inner = 1;
  for (auto later = order.rbegin(); *later != axis; ++later) inner *= shape[*later];
  if (view.type != DType::kFloat32) {
    emit_by_rows(
        plan, "resize bytes", output.layout.size() / inner, static_cast<double>(inner) / 16 + 8, {}, {input, output},
        [sources = table.sources, inner, from = table.input](const StepCall& call, Index first, Index count, int) {
          const auto to = std::ssize(sources);
          for (Index i = first; i < first + count; ++i)
            std::copy_n(call.at<std::byte>(0) + (i / to * from + sources[i % to]) * inner, inner,
                        call.at<std::byte>(1) + i * inner);
        });
    return output;
  }
  const auto kernel = [taps = ResizeTaps(table), inner, from = table.input, to = table.output](
                          const StepCall& call, Index first, Index count, int thread) {
    auto** sources = reinterpret_cast<const float**>(call.workspace().scratch(thread));
    const float* line = call.at(0) + first / to * from * inner;
    float* out = call.at(1) + first * inner;
    for (Index position = first % to; count > 0; --count, out += inner) {
      const std::size_t start = taps.first[position];
      const std::size_t size = taps.first[position + 1] - start;
      if (inner == 1) {
        float sum = 0;
        for (std::size_t i = start; i < start + size; ++i) sum += line[taps.sources[i]] * taps.weights[i];
        *out = sum;
      } else {
        for (std::size_t i = 0; i < size; ++i) sources[i] = line + taps.sources[start + i] * inner;
        kernels::weighted_sum({sources, size}, taps.weights.data() + start, out, inner);
      }
      if (++position < to) continue;
      position = 0;
      line += from * inner;
    }
  };
  emit_by_rows(plan, "resize", output.layout.size() / inner, static_cast<double>(table.taps * (inner + 24)) / 8,
               {.thread_floats = table.taps * kernels::kFloatsPerPointer,
                .flops = 2 * static_cast<double>(table.taps * output.layout.size())},
               {input, output}, kernel);
  return output;
}

bool bind_resize(NodeBinding& binding, SharedByPlans& /*shared*/) {
  const auto is_known = [](const TensorInfo* info) { return info == nullptr || info->constant; };
  const DType type = binding.input_info(0).type;
  const bool has_bytes = type == DType::kUInt8 || type == DType::kInt8;
  if (!is_simple_node(binding, has_bytes ? type : DType::kFloat32) ||
      !std::ranges::all_of(binding.input_infos().subspan(1), is_known))
    return false;
  const std::vector<ResizeAxis> tables = resize_tables(binding.node(), binding.input_infos());
  if (std::ranges::any_of(tables, [](const ResizeAxis& table) { return !table.outside.empty(); })) return false;
  const auto only_selects = [](const ResizeAxis& table) {
    return table.is_identity() || (table.taps == 1 && std::ranges::count(table.weights, 1) == table.output);
  };
  if (has_bytes && !std::ranges::all_of(tables, only_selects)) return false;
  View view = binding.input(0);
  const AxisOrder order = view.layout.memory_order();
  // An inner axis has the shortest rows, so it goes while the data is smallest: after shrinking, before enlarging.
  AxisOrder turns = order;
  const auto enlarging =
      std::ranges::stable_partition(turns, [&](int axis) { return tables[axis].output < tables[axis].input; });
  std::ranges::reverse(enlarging);
  for (const int axis : turns) {
    const ResizeAxis& table = tables[axis];
    if (table.is_identity()) continue;
    view = repeats_evenly(table) ? binding.plan().repeated(view, axis, table.output / table.input)
                                 : resample_along(binding.plan(), view, order, axis, table);
  }
  binding.set_output(0, view);
  return true;
}

}  // namespace

void add_resize_binders(BinderTable& table) { table["Resize"] = table["Upsample"] = bind_resize; }

}  // namespace tindra::cpu

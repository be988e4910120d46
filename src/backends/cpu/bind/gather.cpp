#include <cstring>

#include "backends/cpu/bind/binders.hpp"
#include "ops/tensor/move.hpp"
#include "tensor/convert.hpp"

namespace tindra::cpu {
namespace {

struct GatherShape {
  Index size;  // Of the axis.
  Index count;
  Index slice_bytes;
};

template <class Integer>
void gather_slices(const GatherShape& shape, const StepCall& call, Index first, Index count) {
  const Integer* indices = call.at<Integer>(1);
  const std::byte* plane = call.at<std::byte>(0) + first / shape.count * shape.size * shape.slice_bytes;
  std::byte* out = call.at<std::byte>(2) + first * shape.slice_bytes;
  for (Index i = first % shape.count; count > 0; --count, out += shape.slice_bytes) {
    const std::byte* slice = plane + checked_index(indices[i], shape.size) * shape.slice_bytes;
    if (shape.slice_bytes == sizeof(float)) {
      std::memcpy(out, slice, sizeof(float));
    } else {
      std::memcpy(out, slice, shape.slice_bytes);
    }
    if (++i < shape.count) continue;
    i = 0;
    plane += shape.size * shape.slice_bytes;
  }
}

bool bind_gather(NodeBinding& binding, SharedByPlans& /*shared*/) {
  PlanBuilder& plan = binding.plan();
  const View input = binding.input(0);
  const int axis = normalize_axis(binding.attributes().get_int("axis", 0), input.rank());
  const Index size = input.shape()[axis];
  if (const Tensor& index = binding.input_info(1).constant; index && index.size() == 1) {
    const View slice = plan.sliced(input, axis, checked_index(to_int64s(index)[0], size), 1);
    binding.set_output(0, slice.reshaped(binding.output_shape()));
    return true;
  }
  const View data = plan.row_major(input);
  const View indices = plan.row_major(binding.input(1));
  const View output = binding.new_output(0, row_major_order(binding.output_info(0).rank()));
  const Index inner = element_count(std::span(input.shape()).subspan(axis + 1));
  const GatherShape shape{size, indices.layout.size(), inner * static_cast<Index>(size_of(input.type))};
  const auto gather = indices.type == DType::kInt64 ? gather_slices<std::int64_t> : gather_slices<std::int32_t>;
  emit_by_rows(plan, "gather", output.layout.size() / inner, 4 + static_cast<double>(shape.slice_bytes) / 4, {},
               {data, indices, output}, [shape, gather](const StepCall& call, Index first, Index count, int) {
                 gather(shape, call, first, count);
               });
  plan.steps.back().bytes = 2.0 * static_cast<double>(output.layout.size()) * static_cast<double>(size_of(input.type));
  return true;
}

bool bind_roll(NodeBinding& binding, SharedByPlans& /*shared*/) {
  View input = binding.input(0);
  const int last = input.rank() - 1;
  const Index columns = input.shape()[last];
  if (input.layout.walk(last, last + 1) != Walk{{columns, 1}}) input = binding.plan().row_major(input);
  const View output = binding.new_output(0, row_major_order(input.rank()));
  const Shape sizes(input.shape().begin(), input.shape().end() - 1);
  Ints starts = binding.attributes().get_ints("cuts");
  for (int axis = 0; axis < last; ++axis)
    starts[axis] = std::clamp<Index>(starts[axis] + (starts[axis] < 0 ? sizes[axis] : 0), 0, sizes[axis]);
  emit_by_rows(
      binding.plan(), "roll", element_count(sizes), 40 + static_cast<double>(columns) / 2, {}, {input, output},
      [=, rows = input.layout.walk(0, last).value_or(Walk{})](const StepCall& call, Index first, Index count, int) {
        for (Index row = first; row < first + count; ++row) {
          Index source = 0;
          for (Index axis = last - 1, rest = row, stride = 1; axis >= 0; stride *= sizes[axis--]) {
            const Index at = rest % sizes[axis] + starts[axis];
            source += (at < sizes[axis] ? at : at - sizes[axis]) * stride;
            rest /= sizes[axis];
          }
          std::copy_n(call.at(0) + kernels::offset_at(rows, source), columns, call.at(1) + row * columns);
        }
      });
  return true;
}

}  // namespace

void add_gather_binders(BinderTable& table) {
  table["Gather"] = bind_gather;
  table["tindra.cpu.Roll"] = bind_roll;
}

}  // namespace tindra::cpu

#include <cstring>
#include <utility>

#include "backends/cpu/bind/binders.hpp"
#include "fused/roll.hpp"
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
  const int axis = normalize_axis(binding.attributes().get_int("axis"), input.rank());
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

// Row by row of the indices, which are read as they lie, since they are often an Expand's.
struct ElementGather {
  void operator()(const StepCall& call, Index first, Index count, int /*thread*/) const {
    has_wide_elements ? gather<std::uint64_t>(call, first, count) : gather<std::uint32_t>(call, first, count);
  }

  template <class Bits>
  void gather(const StepCall& call, Index first, Index count) const {
    // Copies, which the stores cannot alias.
    const Run along = axis;
    const Run columns = index_columns;
    const Index step = column_stride;
    for (Index row = first; row < first + count; ++row) {
      const Bits* const data = call.at<Bits>(0) + kernels::offset_at(data_rows, row);
      const std::int64_t* const indices = call.at<std::int64_t>(1) + kernels::offset_at(index_rows, row);
      Bits* const out = call.at<Bits>(2) + row * columns.size;
      if (columns.stride == 0 && step == 1) {
        std::copy_n(data + checked_index(*indices, along.size) * along.stride, columns.size, out);
        continue;
      }
      for (Index i = 0; i < columns.size; ++i) {
        const Index index = indices[i * columns.stride];
        const bool is_plain = static_cast<std::uint64_t>(index) < static_cast<std::uint64_t>(along.size);
        out[i] = data[(is_plain ? index : checked_index(index, along.size)) * along.stride + i * step];
      }
    }
  }

  Walk index_rows;
  Run index_columns;
  Walk data_rows;  // This and the next have a stride of 0 along the axis.
  Index column_stride;
  Run axis;
  bool has_wide_elements;
};

bool bind_gather_elements(NodeBinding& binding, SharedByPlans& shared) {
  const DType type = binding.input_info(0).type;
  const std::size_t bytes = size_of(type);
  if ((bytes != 4 && bytes != 8) || type == DType::kComplex64 || !is_simple_node(binding, type) ||
      binding.input_info(1).type != DType::kInt64)
    return bind_addressed_gather(binding, shared);
  const View data = binding.plan().row_major(binding.input(0));
  const int last = data.rank() - 1;
  const int axis = normalize_axis(binding.attributes().get_int("axis"), data.rank());
  View indices = binding.input(1);
  const std::optional<Walk> given_columns = indices.layout.walk(last, last + 1);
  if (!given_columns || given_columns->size() > 1) indices = binding.plan().row_major(indices);
  const Walk columns = indices.layout.walk(last, last + 1).value_or(Walk{});

  Walk data_walk;
  for (int i = 0; i <= last; ++i)
    data_walk.push_back({indices.shape()[i], element_count(std::span(data.shape()).subspan(i + 1))});
  const Run along{data.shape()[axis], std::exchange(data_walk[axis].stride, 0)};
  const ElementGather gather{indices.layout.walk(0, last).value_or(Walk{}),
                             columns.empty() ? Run{1, 0} : columns[0],
                             Walk(data_walk.begin(), data_walk.end() - 1),
                             data_walk.back().stride,
                             along,
                             bytes == 8};
  emit_by_rows(binding.plan(), "gather elements", indices.layout.size() / gather.index_columns.size,
               60 + 2 * static_cast<double>(gather.index_columns.size), {},
               {data, indices, binding.new_output(0, row_major_order(data.rank()))}, gather);
  return true;
}

bool bind_roll(NodeBinding& binding, SharedByPlans& /*shared*/) {
  const auto roll = fused::read<fused::Roll>(binding.node());
  View input = binding.input(roll.x);
  const int last = input.rank() - 1;
  const Index columns = input.shape()[last];
  if (input.layout.walk(last, last + 1) != Walk{{columns, 1}}) input = binding.plan().row_major(input);
  const View output = binding.new_output(0, row_major_order(input.rank()));
  const Shape sizes(input.shape().begin(), input.shape().end() - 1);
  const Ints starts = roll.starts(input.shape());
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
  table["GatherElements"] = bind_gather_elements;
  table.of<fused::Roll>() = bind_roll;
}

}  // namespace tindra::cpu

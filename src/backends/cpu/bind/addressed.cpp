// The gathers and scatters that have an index for each element, or a list of coordinates for each slice.

#include <array>
#include <cstring>

#include "backends/cpu/bind/binders.hpp"
#include "backends/cpu/bind/formula.hpp"
#include "ops/tensor/move.hpp"
#include "tensor/dtype.hpp"

namespace tindra::cpu {
namespace {

// Where in the data each of a node's slices lies, in bytes. Operand 0 of the step is the indices, as int64.
struct Addresses {
  static constexpr Index kAtOnce = 256;

  explicit Addresses(NodeBinding& binding) {
    const Shape data = binding.input(0).shape();
    const Shape indices = binding.input(1).shape();
    const Strides strides = row_major_strides(data);
    const auto bytes = static_cast<Index>(size_of(binding.input_info(0).type));
    const auto along = [&](Index axis) { return Run{data[axis], strides[axis] * bytes}; };
    if (binding.node().op->name.ends_with("ND")) {
      const Index batch_rank = binding.attributes().get_int("batch_dims", 0);
      for (Index i = 0; i + 1 < std::ssize(indices); ++i)
        starts.push_back({indices[i], i < batch_rank ? along(i).stride : 0});
      for (Index i = 0; i < indices.back(); ++i) indexed.push_back(along(batch_rank + i));
      slice_bytes = indexed.back().stride;
    } else {
      const int axis = normalize_axis(binding.attributes().get_int("axis"), static_cast<int>(data.size()));
      for (Index i = 0; i < std::ssize(indices); ++i) starts.push_back({indices[i], i != axis ? along(i).stride : 0});
      indexed = {along(axis)};
      slice_bytes = bytes;
    }
    count = element_count(indices) / std::ssize(indexed);
    starts = Layout({count}, starts, 0).walk();
  }

  // Calls visit(the number of a first slice, its offset and the next ones').
  void for_each_group(const StepCall& call, Index first, Index end,
                      FunctionRef<void(Index, std::span<const Index>)> visit) const {
    std::array<Index, kAtOnce> room;
    const auto depth = std::ssize(indexed);
    for (; first < end; first += kAtOnce) {
      const std::span offsets = std::span(room).first(std::min(kAtOnce, end - first));
      kernels::offsets_from(starts, first, offsets);
      for (Index axis = 0; axis < depth; ++axis) {
        const auto [size, stride] = indexed[axis];
        const std::int64_t* index = call.at<std::int64_t>(0) + first * depth + axis;
        for (Index& offset : offsets) {
          offset += checked_index(*index, size) * stride;
          index += depth;
        }
      }
      visit(first, offsets);
    }
  }

  Walk starts;  // A step for each slice, to which its coordinates add.
  Walk indexed;
  Index slice_bytes;
  Index count;
};

// Between consecutive slices and those at `offsets`. A size that is known here spares a call for each element.
template <Index kBytes>
void move_slices(std::byte* data, std::span<const Index> offsets, std::byte* slices, Index bytes, bool gathers) {
  if (kBytes != 0) bytes = kBytes;
  for (const Index offset : offsets) {
    std::memcpy(gathers ? slices : data + offset, gathers ? data + offset : slices, bytes);
    slices += bytes;
  }
}

auto slice_mover(Index bytes) {
  return bytes == 1 ? move_slices<1> : bytes == 4 ? move_slices<4> : bytes == 8 ? move_slices<8> : move_slices<0>;
}

bool has_data_and_indices(NodeBinding& binding) {
  return binding.input(0).layout.size() != 0 && binding.input(1).layout.size() != 0;
}

View int64_indices(NodeBinding& binding) {
  return binding.plan().row_major(emit_cast(binding.plan(), binding.input(1), DType::kInt64));
}

// On one thread, since the order matters where indices repeat.
bool bind_scatter(NodeBinding& binding, SharedByPlans& /*shared*/) {
  const std::string_view reduction = binding.attributes().get_string("reduction", "none");
  const RowOp op = reduction == "add"   ? RowOp::kAdd
                   : reduction == "mul" ? RowOp::kMul
                   : reduction == "max" ? RowOp::kMax
                                        : RowOp::kMin;
  const DType type = binding.input_info(0).type;
  const kernels::RowFunction combine = reduction != "none" ? kernels::row_function(op, type) : nullptr;
  if (!has_data_and_indices(binding) || (reduction != "none" && combine == nullptr)) return false;
  PlanBuilder& plan = binding.plan();
  const View indices = int64_indices(binding);
  const View updates = plan.row_major(binding.input(2));
  const View output = binding.new_output(0, row_major_order(binding.input_info(0).rank()));
  plan.copy(binding.input(0), output);
  const Addresses addresses(binding);
  const Index length = addresses.slice_bytes / static_cast<Index>(size_of(type));
  plan.emit("scatter", {}, {indices, updates, output}, [addresses, combine, length](const StepCall& call) {
    const Index bytes = addresses.slice_bytes;
    auto* const data = call.at<std::byte>(2);
    addresses.for_each_group(call, 0, addresses.count, [&](Index first, std::span<const Index> offsets) {
      std::byte* update = call.at<std::byte>(1) + first * bytes;
      if (combine == nullptr) return slice_mover(bytes)(data, offsets, update, bytes, false);
      for (const Index offset : offsets) {
        combine(data + offset, data + offset, update, nullptr, length);
        update += bytes;
      }
    });
  });
  return true;
}

}  // namespace

bool bind_addressed_gather(NodeBinding& binding, SharedByPlans& /*shared*/) {
  if (!has_data_and_indices(binding)) return false;
  const View indices = int64_indices(binding);
  const View data = binding.plan().row_major(binding.input(0));
  const Addresses addresses(binding);
  emit_by_rows(binding.plan(), "gather at indices", addresses.count, 4 + static_cast<double>(addresses.slice_bytes) / 4,
               {}, {indices, data, binding.new_output(0, row_major_order(binding.output_info(0).rank()))},
               [addresses](const StepCall& call, Index start, Index count, int) {
                 const Index bytes = addresses.slice_bytes;
                 addresses.for_each_group(call, start, start + count, [&](Index first, std::span<const Index> offsets) {
                   slice_mover(bytes)(call.at<std::byte>(1), offsets, call.at<std::byte>(2) + first * bytes, bytes,
                                      true);
                 });
               });
  return true;
}

void add_addressed_binders(BinderTable& table) {
  table["GatherND"] = bind_addressed_gather;
  table["Scatter"] = table["ScatterElements"] = table["ScatterND"] = bind_scatter;
}

}  // namespace tindra::cpu

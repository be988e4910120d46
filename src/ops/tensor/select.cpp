// The operators whose output's size depends on the data: NonZero, Compress and Unique.

#include <algorithm>
#include <numeric>

#include "base/cancellation.hpp"
#include "ops/families.hpp"
#include "ops/registry.hpp"
#include "ops/tensor/move.hpp"
#include "ops/tensor/rules.hpp"
#include "ops/tensor/walk.hpp"
#include "ops/tensor/wide.hpp"

namespace tindra {
namespace {

// The row-major positions of the elements that are not zero, false or empty.
Ints non_zero_positions(const Tensor& tensor) {
  const bool has_strings = tensor.type() == DType::kString;
  Tensor truth = has_strings ? Tensor(DType::kBool, tensor.shape()) : convert(tensor, DType::kBool);
  for (std::int64_t i = 0; has_strings && i < tensor.size(); ++i)
    truth.mutable_data<bool>()[i] = !tensor.data<std::string>()[i].empty();
  const std::span<const std::byte> flags = truth.bytes();
  Ints positions(flags.size() - std::ranges::count(flags, std::byte{0}));
  // Each position is written, and kept only if it counts, since a branch on data would be mispredicted.
  for (std::size_t i = 0, found = 0; found < positions.size(); ++i) {
    positions[found] = static_cast<std::int64_t>(i);
    found += flags[i] != std::byte{0} ? 1 : 0;
  }
  return positions;
}

void infer_non_zero(InferContext& context) {
  require_type(context, 0, Accepts::kComparables);
  context.set_output(0, DType::kInt64, SymShape{context.rank(0), Sym::unknown()});
}

void compute_non_zero(ComputeContext& context) {
  const Shape& shape = context.input(0).shape();
  Ints positions = non_zero_positions(context.input(0));
  Tensor coordinates(DType::kInt64, {std::ssize(shape), std::ssize(positions)});
  for (std::size_t axis = shape.size(); axis-- > 0;) {
    std::int64_t* out = coordinates.mutable_data<std::int64_t>() + axis * positions.size();
    const std::int64_t size = shape[axis];
    std::int64_t line = 0;
    for (std::int64_t& position : positions) {
      if (position - line * size >= size) line = position / size;  // They rise, so most share the last one's line.
      *out++ = position - line * size;
      position = line;
    }
  }
  context.set_output(0, std::move(coordinates));
}

// Slices are chosen along the attribute "axis" or, without it, from the flattened input.
SymShape selection_shape(const InferContext& context) {
  if (!context.attributes().has("axis")) return unknown_shape(1);
  SymShape shape = context.shape(0);
  shape[axis_attribute(context)] = Sym::unknown();
  return shape;
}

struct SelectionSource {
  Tensor data;
  int axis;
};

SelectionSource selection_source(const ComputeContext& context) {
  const Tensor& data = context.input(0);
  if (context.attributes().has("axis")) return {data, axis_attribute(context)};
  return {data.reshaped({data.size()}), 0};
}

void infer_compress(InferContext& context) {
  require_type(context, 1, Accepts::kBools);
  expect_rank(context, 1, 1);
  context.set_output(0, require_type(context, 0, Accepts::kTensors), selection_shape(context));
}

void compute_compress(ComputeContext& context) {
  const auto [data, axis] = selection_source(context);
  const Ints chosen = non_zero_positions(context.input(1));
  if (!chosen.empty()) checked_index(chosen.back(), data.shape()[axis]);
  context.set_output(0, take_slices(data, axis, chosen, context.threads()));
}

void infer_unique(InferContext& context) {
  context.set_output(0, require_type(context, 0, Accepts::kComparables), selection_shape(context));
  const SymShape& shape = context.shape(0);
  const Sym slices = context.attributes().has("axis") ? shape[axis_attribute(context)] : product(shape);
  context.set_output(1, DType::kInt64, unknown_shape(1));
  context.set_output(2, DType::kInt64, SymShape{slices});
  context.set_output(3, DType::kInt64, unknown_shape(1));
}

using SliceOrder = FunctionRef<bool(std::int64_t, std::int64_t)>;

void set_unique_outputs(ComputeContext& context, const SelectionSource& source, SliceOrder before) {
  Tensor inverse(DType::kInt64, {source.data.shape()[source.axis]});
  Ints order(inverse.size());
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(), [&](std::int64_t a, std::int64_t b) {
    if (a % 256 == 0) heed_stop(512);  // Asking takes as long as comparing.
    return before(a, b);
  });

  // Each group of equal slices is a run of `order`, led by the first to occur.
  std::vector<std::span<const std::int64_t>> groups;
  for (auto first = order.begin(); first != order.end();) {
    const auto last = std::find_if(first + 1, order.end(), [&](std::int64_t slice) { return before(*first, slice); });
    groups.emplace_back(first, last);
    first = last;
  }
  if (!context.attributes().get_flag("sorted")) {
    std::sort(groups.begin(), groups.end(), [](auto a, auto b) { return a[0] < b[0]; });
  }
  Ints firsts;
  Ints counts;
  auto* group_of = inverse.mutable_data<std::int64_t>();
  for (const std::span<const std::int64_t> group : groups) {
    for (const std::int64_t slice : group) group_of[slice] = std::ssize(firsts);
    firsts.push_back(group[0]);
    counts.push_back(std::ssize(group));
  }
  context.set_output(0, take_slices(source.data, source.axis, firsts));
  context.set_output(1, Tensor::of({std::ssize(firsts)}, firsts));
  context.set_output(2, std::move(inverse));
  context.set_output(3, Tensor::of({std::ssize(counts)}, counts));
}

void compute_unique(ComputeContext& context) {
  const SelectionSource source = selection_source(context);
  const AroundAxis around(source.data.shape(), source.axis);
  const auto compare_as = [&](const auto* elements) {
    set_unique_outputs(context, source, [&](std::int64_t a, std::int64_t b) {
      for (std::int64_t at = 0; at < source.data.size(); at += around.length * around.inner) {
        for (std::int64_t i = at; i < at + around.inner; ++i) {
          if (scalar::sorts_before(elements[i + a * around.inner], elements[i + b * around.inner])) return true;
          if (scalar::sorts_before(elements[i + b * around.inner], elements[i + a * around.inner])) return false;
        }
      }
      return false;
    });
  };
  if (source.data.type() == DType::kString) return compare_as(source.data.data<std::string>());
  visit_wide(source.data.type(), [&]<class Wide>() { compare_as(load_wide<Wide>(source.data).data()); });
}

}  // namespace

void register_select(OpRegistry& registry) {
  registry.add({"NonZero", 9, "X -> Y", infer_non_zero, compute_non_zero, kShapeFromData});
  registry.add(
      {"Compress", 9, "input, condition -> output | axis:int", infer_compress, compute_compress, kShapeFromData});
  registry.add({"Unique", 11, "X -> Y, indices?, inverse_indices?, counts? | axis:int, sorted:int=1", infer_unique,
                compute_unique, kShapeFromData});
}

}  // namespace tindra

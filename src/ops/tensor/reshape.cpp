// The operators that read a shape or change only the shape.

#include <algorithm>

#include "ops/families.hpp"
#include "ops/registry.hpp"
#include "ops/tensor/rules.hpp"

namespace tindra {
namespace {

void infer_shape_of(InferContext& context) {
  require_type(context, 0, Accepts::kTensors);
  if (!context.input(0).shape) return context.set_output(0, DType::kInt64, unknown_shape(1));
  const SymShape& shape = context.shape(0);
  const std::int64_t rank = context.rank(0);
  const auto bound = [&](std::int64_t axis) {
    return std::clamp<std::int64_t>(axis < 0 ? axis + rank : axis, 0, rank);
  };
  const std::int64_t start = bound(context.attributes().get_int("start"));
  const std::int64_t end = std::max(start, bound(context.attributes().get_int("end", rank)));
  context.set_output(0, DType::kInt64, SymShape{end - start});
  context.set_elements(0, {shape.begin() + start, shape.begin() + end});
}

void infer_size_of(InferContext& context) {
  require_type(context, 0, Accepts::kTensors);
  context.set_output(0, DType::kInt64, SymShape{});
  if (context.input(0).shape) context.set_elements(0, {product(context.shape(0))});
}

void infer_identity(InferContext& context) { context.set_output(0, context.input(0)); }

// Output 0 is input 0, with all that is known of its elements, under `shape`.
void set_reshaped(InferContext& context, std::optional<SymShape> shape) {
  const TensorInfo& data = context.input(0);
  TensorInfo info{.type = require_type(context, 0, Accepts::kTensors), .shape = std::move(shape)};
  if (data.constant || !data.symbolic.empty()) {
    if (std::optional<Shape> fixed = info.fixed_shape()) {
      if (data.constant) info.constant = data.constant.reshaped(std::move(*fixed));
      info.symbolic = data.symbolic;
    }
  }
  context.set_output(0, std::move(info));
}

// The size that -1 stands for. Axes that a 0 copied are left out on both sides, so that an empty batch reshapes too.
Sym remaining_size(const SymShape& from, const SymShape& to, std::size_t open, const AxisSet& copied) {
  Sym total = 1;
  Sym others = 1;
  for (std::size_t i = 0; i < from.size(); ++i) total = i < to.size() && copied[i] ? total : total * from[i];
  for (std::size_t i = 0; i < to.size(); ++i) others = copied[i] || i == open ? others : others * to[i];
  TINDRA_REQUIRE(others != 0, kRunFailed, "-1 is ambiguous beside a size of 0 in the shape {}", to_string(to));
  return floor_div(total, others);
}

// Whether copying that axis would give elements to a tensor that has none, so that a 0 in its place can only fail.
bool copy_cannot_fit(const SymShape& from, const SymShape& to, std::size_t axis) {
  for (std::size_t i = 0; i < to.size(); ++i) {
    if (i != axis && (to[i].lowest() < 0 || !zero_implies_zero(to[i], from[axis]))) return false;
  }
  return zero_implies_zero(to[axis], product(from));
}

// A computed size stands for the input's wherever it comes to 0.
Sym computed_size(const std::optional<SymShape>& from, const SymShape& to, std::size_t axis) {
  const Sym size = to[axis];
  if (!from) return or_else(size, Sym::unknown());
  if (axis >= from->size() || zero_implies_zero(size, (*from)[axis]) || copy_cannot_fit(*from, to, axis)) return size;
  return or_else(size, (*from)[axis]);
}

void infer_reshape(InferContext& context) {
  ListArgument argument = list_argument(context.node(), context.inputs(), "shape", 1, 5);
  TINDRA_REQUIRE(argument.given, kInvalidModel, "the new shape is missing");
  if (!argument.entries) return set_reshaped(context, std::nullopt);
  SymShape& to = *argument.entries;
  TINDRA_REQUIRE(to.size() <= kMaxRank, kLimitExceeded, "rank {} is above the limit of {}", to.size(), kMaxRank);

  const std::optional<SymShape>& from = context.input(0).shape;
  const bool zero_copies = !context.attributes().get_flag("allowzero");
  // Past the input's rank, a 0 has no axis to copy.
  if (zero_copies && from && from->size() < to.size()) context.fails_if_zero(std::span(to).subspan(from->size()));
  std::optional<std::size_t> open;
  AxisSet copied;
  for (std::size_t i = 0; i < to.size(); ++i) {
    const bool is_kept = from && i < from->size() && to[i].is_known() && to[i] == (*from)[i];
    if (to[i] == -1) {
      TINDRA_REQUIRE(!open, kInvalidModel, "the shape {} has more than one -1", to_string(to));
      open = i;
    } else if (to[i] == 0 && zero_copies) {
      TINDRA_REQUIRE(!from || i < from->size(), kRunFailed, "the 0 at position {} of the shape has no axis to copy", i);
      copied[i] = true;
      to[i] = from ? (*from)[i] : Sym::unknown();
    } else if (to[i].lowest() < 0 && !is_kept) {
      TINDRA_REQUIRE(to[i].highest() >= -1, kInvalidModel, "the shape {} has a negative size", to_string(to));
      to[i] = Sym::unknown();
    } else if (zero_copies && !to[i].is_constant()) {
      copied[i] = is_kept;
      if (!copied[i]) to[i] = computed_size(from, to, i);
    }
  }
  const Sym remaining = open && from ? remaining_size(*from, to, *open, copied) : Sym::unknown();
  if (open) to[*open] = remaining;
  if (from) {
    const Sym before = product(*from);
    const Sym after = product(to);
    // A product of constants that is unknown has overflowed.
    const bool fits =
        before.is_constant() && std::ranges::all_of(to, &Sym::is_constant) ? before == after : !differ(before, after);
    if (!fits && open) to[*open] = -1;
    TINDRA_REQUIRE(fits, kRunFailed, "cannot reshape {} to {}", to_string(*from), to_string(to));
  }
  set_reshaped(context, std::move(to));
}

void infer_flatten(InferContext& context) {
  const std::span<const Sym> shape = context.shape(0);
  const int rank = context.rank(0);
  const std::int64_t given = context.attributes().get_int("axis");
  const int axis = given == rank ? rank : normalize_axis(given, rank);
  set_reshaped(context, SymShape{product(shape.first(axis)), product(shape.subspan(axis))});
}

void infer_squeeze(InferContext& context) {
  const SymShape& from = context.shape(0);
  const ListArgument argument = list_argument(context.node(), context.inputs(), "axes", 1, 13);
  SymShape to;
  if (!argument.given || (argument.entries && argument.entries->empty())) {
    for (const Sym size : from) {
      if (size == 1) continue;
      if (!differ(size, 1)) return set_reshaped(context, std::nullopt);
      to.push_back(size);
    }
  } else if (const std::optional<Ints> axes = argument.constants()) {
    const AxisSet removed = axis_set(*axes, context.rank(0));
    for (std::size_t i = 0; i < from.size(); ++i) {
      TINDRA_REQUIRE(!removed[i] || !differ(from[i], 1), kRunFailed, "cannot squeeze axis {}, whose size is {}", i,
                     to_string(from[i]));
      if (!removed[i]) to.push_back(from[i]);
    }
  } else if (argument.entries) {
    TINDRA_REQUIRE(argument.entries->size() <= from.size(), kRunFailed, "cannot squeeze {} axes of {}",
                   argument.entries->size(), from.size());
    to = unknown_shape(from.size() - argument.entries->size());
  } else {
    return set_reshaped(context, std::nullopt);
  }
  set_reshaped(context, std::move(to));
}

void infer_unsqueeze(InferContext& context) {
  const SymShape& from = context.shape(0);
  const ListArgument argument = list_argument(context.node(), context.inputs(), "axes", 1, 13);
  TINDRA_REQUIRE(argument.given, kInvalidModel, "'axes' is missing");
  if (!argument.entries) return set_reshaped(context, std::nullopt);
  SymShape to = unknown_shape(from.size() + argument.entries->size());
  if (const std::optional<Ints> axes = argument.constants()) {
    const AxisSet inserted = axis_set(*axes, static_cast<int>(to.size()));
    auto next = from.begin();
    for (std::size_t i = 0; i < to.size(); ++i) to[i] = inserted[i] ? Sym(1) : *next++;
  }
  set_reshaped(context, std::move(to));
}

}  // namespace

void register_reshape(OpRegistry& registry) {
  registry.add({"Shape", 1, "data -> shape | start:int=0@15-, end:int@15-", infer_shape_of, nullptr,
                kReadsOnlyShapes | kAcceptsUnknownRank});
  registry.add({"Size", 1, "data -> size", infer_size_of, nullptr, kReadsOnlyShapes | kAcceptsUnknownRank});
  registry.add({"Identity", 1, "input -> output", infer_identity, nullptr, kReshapes | kAcceptsUnknownRank});
  registry.add({"Reshape", 1,
                "data, shape@5- -> reshaped | shape:ints@-4, consumed_inputs:ints@-4, allowzero:int=0@14-",
                infer_reshape, nullptr, kReshapes | kAcceptsUnknownRank});
  registry.add({"Flatten", 1, "input -> output | axis:int=1", infer_flatten, nullptr, kReshapes});
  registry.add({"Squeeze", 1, "data, axes?@13- -> squeezed | axes:ints@-12", infer_squeeze, nullptr, kReshapes});
  registry.add({"Unsqueeze", 1, "data, axes@13- -> expanded | axes:ints!@-12", infer_unsqueeze, nullptr, kReshapes});
}

}  // namespace tindra

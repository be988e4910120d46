// A roll is exported as two slices that change places, for each of its axes. As one operator it takes one pass.

#include "backends/cpu/fused_ops.hpp"
#include "backends/cpu/lower/lowering.hpp"
#include "ops/evaluate.hpp"
#include "ops/tensor/slice.hpp"
#include "tensor/convert.hpp"

namespace tindra::cpu {
namespace {

using namespace pattern;

// Whether the slice takes all of x but for a part of `axis`.
bool cuts_only(const Match& m, const std::vector<AxisSlice>& slice, int axis) {
  for (int i = 0; i < std::ssize(slice); ++i) {
    if (slice[i].step != 1 || (i != axis && slice[i].length != m.shape("x")[i])) return false;
  }
  return true;
}

void fuse_roll(Rewrite& r) {
  constexpr std::int64_t kShortestRow = 32;  // The roll looks each row up, which shorter ones do not pay for.
  const SymShape& shape = r.shape("x");
  const auto rank = static_cast<int>(shape.size());
  const int axis = normalize_axis(r.root().attributes.get_int("axis", 1), rank);
  if (axis == rank - 1 || !shape.back().is_constant() || shape.back().value() < kShortestRow) return;
  const std::vector<AxisSlice> tail = slice_axes(r.node("tail"), input_infos(r.graph(), r.node("tail")));
  const std::vector<AxisSlice> head = slice_axes(r.node("head"), input_infos(r.graph(), r.node("head")));
  if (r.constant("cut").size() != 1 || !cuts_only(r, tail, axis) || !cuts_only(r, head, axis) ||
      head[axis].start != 0 || head[axis].length != tail[axis].start ||
      tail[axis].start + tail[axis].length != shape[axis] || tail[axis].start == 0)
    return;

  Ints cuts(rank - 1, 0);
  ValueId source = r["x"];
  if (const Node* before = r.graph().producer(source);
      before != nullptr && before->op->domain == kDomain && before->op->name == "Roll") {
    const Ints& earlier = before->attributes.get_ints("cuts");
    if (earlier[axis] == 0 && !r.graph().value(source).is_output() && r.graph().value(source).uses.size() == 2) {
      cuts = earlier;
      r.claim(r.graph().value(source).producer);
      source = before->input(0);
    }
  }
  cuts[axis] = to_int64s(r.constant("cut"))[0];
  r.replace_root(r.add(fused_op("Roll"), {source}, {{"cuts", std::move(cuts)}}));
}

}  // namespace

std::vector<Rule> roll_rules(const Claims& claims) {
  const Pattern x = any("x");
  const Pattern operand = optional(constant());
  const Pattern tail = op("Slice", {x, constant("cut"), any(), operand, operand}).named("tail");
  const Pattern head = op("Slice", {x, constant(), constant(), operand, operand}).named("head");
  const auto at_run_time = [&claims](const Match& m) {
    return claims.may_take_all(m) && !claims.follows_from_shapes(m.result());
  };
  return {{"fuse-roll", op("Concat", {tail, head}), at_run_time, fuse_roll}};
}

}  // namespace tindra::cpu

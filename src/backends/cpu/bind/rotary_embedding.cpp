#include <array>
#include <utility>

#include "backends/cpu/bind/binders.hpp"
#include "fused/rotary.hpp"
#include "kernels/simd/rotation.hpp"

namespace tindra::cpu {
namespace {

constexpr std::array kSwapHeadsAndTokens = {0, 2, 1, 3};

// [batch, heads, tokens, head size], from that or from [batch, tokens, heads * head size].
View input_by_heads(NodeBinding& binding) {
  View view = binding.input(0);
  if (view.rank() == 4) return view;
  const Shape& shape = view.shape();
  const Index heads = binding.attributes().get_int("num_heads");
  return binding.plan().transposed(view.reshaped({shape[0], shape[1], heads, shape[2] / heads}), kSwapHeadsAndTokens);
}

void set_output_by_heads(NodeBinding& binding, const View& view) {
  const Shape shape = binding.output_shape();
  binding.set_output(0,
                     shape.size() == 4 ? view : binding.plan().transposed(view, kSwapHeadsAndTokens).reshaped(shape));
}

bool bind_rotary_embedding(NodeBinding& binding, SharedByPlans& /*shared*/) {
  if (!is_simple_float_node(binding)) return false;
  PlanBuilder& plan = binding.plan();
  // A row is all the heads of a token, unless the input lies head by head.
  const View given = input_by_heads(binding);
  const Shape& shape = given.shape();
  const bool by_head = shape[2] > 1 && given.layout.is_row_major();
  const Index heads = by_head ? 1 : shape[1];
  const AxisOrder order =
      by_head ? row_major_order(4) : AxisOrder(kSwapHeadsAndTokens.begin(), kSwapHeadsAndTokens.end());
  const RowsView input = plan.rows(given, order, by_head ? 1 : 2);
  const Shape cache = binding.input(1).shape();
  const kernels::Rotation rotation{heads, shape[3], cache.back(), binding.attributes().get_flag("interleaved")};
  const bool looks_up = binding.has_input(3);
  const auto table = [&](int i) {
    return plan.row_major(plan.broadcast(binding.input(i), looks_up ? cache : Shape{shape[0], shape[2], cache.back()}));
  };
  const View positions = looks_up ? plan.row_major(plan.broadcast(binding.input(3), {shape[0], shape[2]})) : View{};
  const View output = plan.temporary(DType::kFloat32, shape, order);
  const Index width = heads * shape[3];
  emit_by_rows(plan, "rotary embedding", input.layout.size() / width, static_cast<double>(width),
               {.flops = 3 * static_cast<double>(input.layout.size())}, {input, table(1), table(2), positions, output},
               [=, pitch = input.pitch, known = cache[0], tokens = shape[2], of_sample = shape[1] / heads * shape[2]](
                   const StepCall& call, Index first, Index count, int) {
                 for (Index row = first; row < first + count; ++row) {
                   const Index token = by_head ? row / of_sample * tokens + row % tokens : row;
                   const Index position = looks_up ? call.at<std::int64_t>(3)[token] : token;
                   TINDRA_REQUIRE(!looks_up || (position >= 0 && position < known), kRunFailed,
                                  "the position {} is outside the caches, which hold {}", position, known);
                   kernels::rotate_heads(rotation, call.at(0) + row * pitch, call.at(1) + position * rotation.pairs,
                                         call.at(2) + position * rotation.pairs, call.at(4) + row * width);
                 }
               });
  set_output_by_heads(binding, output);
  return true;
}

// The result lies token by token, as the product that made x left it.
bool bind_rotary(NodeBinding& binding, SharedByPlans& /*shared*/) {
  if (element_count(binding.output_shape()) == 0) return false;
  const auto rotary = fused::read<fused::Rotary>(binding.node());
  PlanBuilder& plan = binding.plan();
  const AxisOrder order =
      rotary.heads_axis == 1 ? AxisOrder(kSwapHeadsAndTokens.begin(), kSwapHeadsAndTokens.end()) : row_major_order(4);
  const RowsView input = plan.rows(plan.broadcast(binding.input(rotary.x), binding.output_shape()), order, 2);
  Shape of_one_head = input.shape();
  const Index heads = std::exchange(of_one_head[rotary.heads_axis], 1);
  const Index size = of_one_head[3];
  const kernels::Rotation rotation{.heads = heads, .size = size, .pairs = size / 2, .second_angles = size / 2};
  const auto table = [&](ValueId id) { return plan.row_major(plan.broadcast(binding.input(id), of_one_head)); };
  const View cosines = table(rotary.cosines);
  const View sines = table(rotary.sines);
  const View output = binding.new_output(0, order);
  emit_by_rows(plan, "rotary", element_count(of_one_head) / size, static_cast<double>(heads * size),
               {.flops = 3 * static_cast<double>(input.layout.size())}, {input, cosines, sines, output},
               [=, pitch = input.pitch](const StepCall& call, Index first, Index count, int) {
                 for (Index token = first; token < first + count; ++token) {
                   kernels::rotate_heads(rotation, call.at(0) + token * pitch, call.at(1) + token * size,
                                         call.at(2) + token * size, call.at(3) + token * heads * size);
                 }
               });
  return true;
}

}  // namespace

void add_rotary_embedding_binders(BinderTable& table) {
  table["RotaryEmbedding"] = bind_rotary_embedding;
  table.of<fused::Rotary>() = bind_rotary;
}

}  // namespace tindra::cpu

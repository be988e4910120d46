#include <cmath>
#include <limits>
#include <utility>

#include "backends/cpu/bind/binders.hpp"
#include "backends/cpu/byte_operators.hpp"
#include "kernels/rows/elementwise_chain.hpp"
#include "tensor/half.hpp"

namespace tindra::cpu {
namespace {

// The inputs, broadcast, then the output, with the loops that step through them all.
struct ElementwiseOperands {
  explicit ElementwiseOperands(NodeBinding& binding) {
    PlanBuilder& plan = binding.plan();
    const Shape shape = binding.output_shape();
    // The output lies as the largest input does, and as a channels-last one if several are as large.
    AxisOrder order = row_major_order(static_cast<int>(shape.size()));
    Index largest = 0;
    for (int i = 0; i < binding.node().input_count(); ++i) {
      const View input = binding.input(i);
      views.push_back(plan.broadcast(input, shape));
      if (input.layout.size() < largest || (input.layout.size() == largest && input.layout.is_row_major())) continue;
      largest = input.layout.size();
      if (largest == views.back().layout.size()) order = views.back().layout.memory_order();
    }
    const RowsView rows = binding.new_output_rows(0, order);
    // Rows of one element in a Concat would leave no consecutive floats to work on.
    const bool is_scattered = !order.empty() && shape[order.back()] == 1 && rows.pitch != 1;
    views.push_back(is_scattered ? binding.new_output(0, order) : View(rows));
    if (join()) return;
    for (int i = 0; i < binding.node().input_count(); ++i)
      views[i] = plan.broadcast(plan.row_major(binding.input(i)), shape);
    TINDRA_ASSERT(join());
  }

  bool join() {
    std::vector<Walk> walks = {views.back().layout.walk()};
    for (std::size_t i = 0; i + 1 < views.size(); ++i) walks.push_back(views[i].layout.walk());
    std::optional<kernels::LoopNest> joined = kernels::LoopNest::join(walks);
    if (joined) nest = std::move(*joined);
    return joined.has_value();
  }

  std::vector<View> views;
  kernels::LoopNest nest;
};

// `grids` are the result's and then the inputs'.
bool emit_chain(NodeBinding& binding, const fused::Elementwise& op, std::string name,
                std::vector<ByteGrid> grids = {}) {
  const std::size_t inputs = op.inputs.size();
  const ElementwiseOperands operands(binding);
  const kernels::ElementwiseChain chain(operands.nest, op.links, std::move(grids));
  binding.plan().emit(std::move(name), chain.demand(), operands.views, [chain, inputs](const StepCall& call) {
    std::array<const void*, kernels::kMaxChainInputs> pointers{};
    for (std::size_t i = 0; i < inputs; ++i) pointers.at(i) = call.at<void>(i);
    chain.run(call.workspace(), pointers, call.at<void>(inputs));
  });
  return true;
}

bool bind_chain(NodeBinding& binding, SharedByPlans& /*shared*/) {
  const auto op = fused::read<fused::Elementwise>(binding.node());
  return emit_chain(binding, op, op.text());
}

bool bind_byte_chain(NodeBinding& binding, SharedByPlans& /*shared*/) {
  const auto op = fused::read<ByteChain>(binding.node());
  std::vector<ByteGrid> grids = op.input_grids;
  grids.insert(grids.begin(), op.result);
  return emit_chain(binding, op.chain, op.text(), std::move(grids));
}

// One operand's part of a row.
template <class T>
struct StridedRun {
  T* first;
  Index step;

  T& operator[](Index i) const { return first[i * step]; }
};

// A step that sets each output element to `function` of the inputs' elements, whatever their types and layouts.
template <class Out, class... In, class Function>
bool emit_scalar_map(NodeBinding& binding, std::string name, Function function) {
  const ElementwiseOperands operands(binding);
  const kernels::LoopNest& nest = operands.nest;
  constexpr Index kBlock = 4096;
  constexpr std::size_t kInputs = sizeof...(In);
  const kernels::BlockSchedule schedule(nest, ceil_div(kBlock, nest.sizes.back()), kBlock,
                                        2 * static_cast<double>(nest.elements()));
  std::array<kernels::BlockWalk, kInputs + 1> walks;
  for (std::size_t i = 0; i <= kInputs; ++i) walks.at(i) = {nest, (i + 1) % (kInputs + 1)};
  const auto map_row = [function](Index columns, Out* __restrict out, StridedRun<const In>... in) {
    if ((std::cmp_equal(in.step, 1) && ...)) {
      for (Index i = 0; i < columns; ++i) out[i] = function(in.first[i]...);
    } else {
      for (Index i = 0; i < columns; ++i) out[i] = function(in[i]...);
    }
  };
  const auto map_block = [walks, map_row]<std::size_t... kSlots>(const StepCall& call,
                                                                 const kernels::BlockSchedule::Block& block,
                                                                 std::index_sequence<kSlots...>) {
    const std::array starts = {walks[kSlots].offset_of(block)..., walks.back().offset_of(block)};
    for (Index row = 0; row < block.rows; ++row) {
      map_row(block.columns, call.at<Out>(kInputs) + starts.back() + row * walks.back().pitch,
              {call.at<const In>(kSlots) + starts[kSlots] + row * walks[kSlots].pitch, walks[kSlots].step}...);
    }
  };
  binding.plan().emit(std::move(name), {.tasks = schedule.tasks()}, operands.views,
                      [schedule, map_block](const StepCall& call) {
                        call.threads().run(schedule.tasks(), [&](Index task, int) {
                          schedule.for_each_block(task, [&](const kernels::BlockSchedule::Block& block) {
                            map_block(call, block, std::index_sequence_for<In...>());
                          });
                        });
                      });
  return true;
}

using Flag = std::uint8_t;  // A boolean, of which any byte but zero is true.

bool bind_where(NodeBinding& binding, SharedByPlans& /*shared*/) {
  return binding.output_info(0).type == DType::kFloat32 &&
         emit_scalar_map<float, Flag, float, float>(binding, "where", [](Flag condition, float a, float b) {
           // By index, since a branch on data would be mispredicted.
           return std::array{b, a}[condition != 0 ? 1 : 0];
         });
}

template <class Compare>
bool bind_comparison(NodeBinding& binding, SharedByPlans& /*shared*/) {
  // Before opset 7 they broadcast in another way.
  return binding.input_info(0).type == DType::kFloat32 && binding.node().op->def->has(kElementwise) &&
         emit_scalar_map<Flag, float, float>(binding, "compare", Compare());
}

template <class Connective>
bool bind_logic(NodeBinding& binding, SharedByPlans& /*shared*/) {
  return binding.node().op->def->has(kElementwise) &&
         emit_scalar_map<Flag, Flag, Flag>(binding, "logic",
                                           [](Flag a, Flag b) { return Connective()(a != 0, b != 0); });
}

bool bind_not(NodeBinding& binding, SharedByPlans& /*shared*/) {
  return emit_scalar_map<Flag, Flag>(binding, "logic", [](Flag flag) { return flag == 0; });
}

bool bind_is_nan(NodeBinding& binding, SharedByPlans& /*shared*/) {
  return binding.input_info(0).type == DType::kFloat32 &&
         emit_scalar_map<Flag, float>(binding, "compare", [](float value) { return std::isnan(value); });
}

bool bind_cast(NodeBinding& binding, SharedByPlans& /*shared*/) {
  const DType from = binding.input_info(0).type;
  const DType to = binding.output_info(0).type;
  const auto to_float = [](auto value) { return static_cast<float>(value); };
  if (from == DType::kFloat32 && to == DType::kBool)
    return emit_scalar_map<Flag, float>(binding, "cast", [](float value) { return value != 0; });
  if (from == DType::kFloat32 && to == DType::kFloat16)
    return emit_scalar_map<std::uint16_t, float>(binding, "cast", [](float value) { return float_to_half(value); });
  if (to != DType::kFloat32) return false;
  if (from == DType::kFloat16)
    return emit_scalar_map<float, std::uint16_t>(binding, "cast",
                                                 [](std::uint16_t bits) { return half_to_float(bits); });
  if (from == DType::kInt32) return emit_scalar_map<float, std::int32_t>(binding, "cast", to_float);
  if (from == DType::kBool) return emit_scalar_map<float, Flag>(binding, "cast", [](Flag flag) { return flag != 0; });
  if (from == DType::kUInt8) return emit_scalar_map<float, std::uint8_t>(binding, "cast", to_float);
  return from == DType::kInt64 && emit_scalar_map<float, std::int64_t>(binding, "cast", to_float);
}

// Whether a QuantizeLinear or DequantizeLinear has one float32 scale and one zero point. Where those are constant,
// it has become a ByteChain.
bool is_per_tensor(const NodeBinding& binding) {
  const auto is_single = [&](int i) {
    const TensorInfo& info = binding.input_info(i);
    return info.rank() <= binding.input_info(0).rank() && product(info.shape.value_or(SymShape{})) == 1;
  };
  return binding.has_input(2) && binding.input_info(1).type == DType::kFloat32 && is_single(1) && is_single(2);
}

template <class Byte>
bool emit_quantize(NodeBinding& binding) {
  return emit_scalar_map<Byte, float, float, Byte>(binding, "quantise", [](float x, float scale, Byte zero_point) {
    constexpr float kRounder = 0x1.8p23F;  // Adding it leaves no bits for a fraction.
    const float steps = x / scale;
    const float bounded = std::isnan(steps) ? 0 : std::clamp(steps, -256.0F, 256.0F);
    return static_cast<Byte>(std::clamp<int>(static_cast<int>(bounded + kRounder - kRounder) + zero_point,
                                             std::numeric_limits<Byte>::min(), std::numeric_limits<Byte>::max()));
  });
}

bool bind_quantize(NodeBinding& binding, SharedByPlans& /*shared*/) {
  if (!is_per_tensor(binding) || binding.input_info(0).type != DType::kFloat32 || binding.attributes().has("precision"))
    return false;
  const DType type = binding.output_info(0).type;
  return type == DType::kUInt8 ? emit_quantize<std::uint8_t>(binding)
                               : type == DType::kInt8 && emit_quantize<std::int8_t>(binding);
}

bool bind_dequantize(NodeBinding& binding, SharedByPlans& /*shared*/) {
  if (!is_per_tensor(binding) || binding.output_info(0).type != DType::kFloat32) return false;
  const auto dequantize = [](auto x, float scale, auto zero_point) {
    return static_cast<float>(x - zero_point) * scale;
  };
  const DType type = binding.input_info(0).type;
  if (type == DType::kUInt8)
    return emit_scalar_map<float, std::uint8_t, float, std::uint8_t>(binding, "dequantise", dequantize);
  return type == DType::kInt8 &&
         emit_scalar_map<float, std::int8_t, float, std::int8_t>(binding, "dequantise", dequantize);
}

}  // namespace

void add_elementwise_binders(BinderTable& table) {
  table.of<fused::Elementwise>() = bind_chain;
  table.of<ByteChain>() = bind_byte_chain;
  table["Where"] = bind_where;
  table["Cast"] = bind_cast;
  table["QuantizeLinear"] = bind_quantize;
  table["DequantizeLinear"] = bind_dequantize;
  table["And"] = bind_logic<std::bit_and<Flag>>;
  table["Or"] = bind_logic<std::bit_or<Flag>>;
  table["Xor"] = bind_logic<std::bit_xor<Flag>>;
  table["Not"] = bind_not;
  table["IsNaN"] = bind_is_nan;
  table["Equal"] = bind_comparison<std::equal_to<>>;
  table["Greater"] = bind_comparison<std::greater<>>;
  table["GreaterOrEqual"] = bind_comparison<std::greater_equal<>>;
  table["Less"] = bind_comparison<std::less<>>;
  table["LessOrEqual"] = bind_comparison<std::less_equal<>>;
}

}  // namespace tindra::cpu

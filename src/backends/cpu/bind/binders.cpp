#include "backends/cpu/bind/binders.hpp"

#include "backends/cpu/fused_ops.hpp"

namespace tindra::cpu {

bool is_simple_float_node(const NodeBinding& binding) {
  const TensorInfo& input = binding.input_info(0);
  const std::vector<ValueId>& outputs = binding.node().outputs;
  return input.type == DType::kFloat32 && binding.output_info(0).type == DType::kFloat32 &&
         product(input.shape.value_or(SymShape{})) != 0 &&
         std::count(outputs.begin() + 1, outputs.end(), ValueId::kNone) == std::ssize(outputs) - 1;
}

View packed_weights(NodeBinding& binding, const WeightPacking& packing) {
  View weights = binding.plan().row_major(binding.input(kWeightsSlot));
  if (!has_packed_weights(binding.node())) return emit_packing(binding.plan(), weights, packing);
  TINDRA_REQUIRE(weights.layout.size() == packing.floats(), kInvalidModel, "the packed weights have the wrong size");
  return weights;
}

View emit_packing(PlanBuilder& plan, const View& weights, const WeightPacking& packing) {
  View packed = plan.temporary(DType::kFloat32, {packing.floats()});
  if (packing.floats() == 0) return packed;
  const double cycles = 0.5 * static_cast<double>(packing.floats()) / static_cast<double>(packing.tasks());
  emit_by_rows(plan, "pack", packing.tasks(), cycles, {}, {weights, packed},
               [packing](const StepCall& call, Index first, Index count, int) {
                 for (Index task = first; task < first + count; ++task) packing.pack(task, call.at(0), call.at(1));
               });
  return packed;
}

EpilogueViews::EpilogueViews(NodeBinding& binding, const AxisOrder& order)
    : bias(binding.plan().row_major(binding.input(kBiasSlot))) {
  if (const View addend = binding.input(kResidualSlot)) {
    const Shape shape = binding.output_shape();
    residual = addend.shape() == shape ? binding.input_rows(kResidualSlot, order)
                                       : binding.plan().rows(binding.plan().broadcast(addend, shape), order);
  }
  output = binding.new_output_rows(0, order);
  bound = {residual.pitch, output.pitch, activation_of(binding.attributes())};
}

IntegerViews::IntegerViews(NodeBinding& binding, Index columns)
    : arithmetic(arithmetic_of(binding.attributes())),
      column_sums(binding.plan().row_major(binding.input(kColumnSumsSlot))),
      zero_word(binding.input(kZeroWordSlot)) {
  if (const View given = binding.input(kScaleSlot))
    scale = binding.plan().row_major(binding.plan().broadcast(given.reshaped({given.layout.size()}), {columns}));
}

void emit_product(PlanBuilder& plan, const std::string& name, kernels::GemmProblem problem, const View& a,
                  const View& weights, const IntegerViews& integers, const EpilogueViews& tail,
                  const PrologueViews& head) {
  kernels::Gemm gemm(std::move(problem));
  const kernels::Arithmetic arithmetic = integers.arithmetic;
  kernels::Demand demand = gemm.demand();
  demand.flops *= static_cast<double>(kernels::elements_per_word(arithmetic));
  plan.emit(arithmetic == kernels::Arithmetic::kFloat ? name : "integer " + name, demand,
            {a, weights, integers.column_sums, integers.scale, integers.zero_word, head.scale, head.shift, tail.bias,
             tail.residual, tail.output},
            [gemm = std::move(gemm), arithmetic, tail = tail.bound, scale_pitch = head.scale.pitch,
             activation = head.activation](const StepCall& call) {
              const std::uint8_t* zero = call.at<std::uint8_t>(4);
              gemm.run(call.workspace(),
                       {call.at(0),
                        call.at(1),
                        tail.output(call, 7),
                        tail.epilogue(call, 7),
                        {arithmetic, call.at<std::int32_t>(2), zero != nullptr ? *zero : 0, call.at(3)},
                        {call.rows(5, scale_pitch), call.at(6), activation}});
            });
}

kernels::Sweep sweep_of(const WindowAxis& axis) {
  return {axis.input, axis.output, axis.kernel, axis.stride, axis.dilation, axis.pad_begin, axis.pad_end};
}

kernels::ImageSweep sweep_of(Index batch, const Window& window) {
  kernels::ImageSweep sweep{.batch = batch};
  const std::array axes = {&sweep.depth, &sweep.height, &sweep.width};
  for (std::size_t i = 0; i < window.size(); ++i) *axes.at(axes.size() - window.size() + i) = sweep_of(window[i]);
  return sweep;
}

}  // namespace tindra::cpu

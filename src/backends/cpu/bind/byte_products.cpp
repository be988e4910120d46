#include "backends/cpu/bind/byte_products.hpp"

namespace tindra::cpu {
namespace {

ByteGrid grid_with_zero_at(const std::uint8_t* zero_point, bool is_signed) {
  ByteGrid grid{is_signed ? ByteGrid::Kind::kSigned : ByteGrid::Kind::kUnsigned};
  if (zero_point != nullptr) grid.zero_point = (*zero_point ^ grid.flip()) - grid.flip();
  return grid;
}

}  // namespace

ByteProductBinder::ByteProductBinder(NodeBinding& binding)
    : binding_(binding),
      plan_(binding.plan()),
      op_(fused::read<ByteProduct>(binding.node())),
      is_signed_(binding.input_info(op_.x).type == DType::kInt8),
      order_((op_.convolves() ? channels_last_order : row_major_order)(binding.output_info(0).rank())) {
  for (const auto& [slot, id] : {std::pair(kXZero, op_.x_zero),
                                 {kColumnSums, op_.column_sums},
                                 {kWeightsZero, op_.weights_zero},
                                 {kExtraIndex, op_.extra_index},
                                 {kExtraWeights, op_.extra_weights},
                                 {kScale, op_.epilogue.scale},
                                 {kXScale, op_.epilogue.x_scale},
                                 {kTable, op_.epilogue.table}})
    views_[slot] = plan_.row_major(binding.input(id));
  if (op_.method != ByteProduct::Method::kOfActivations) views_[kWeights] = plan_.row_major(binding.input(op_.weights));
}

kernels::SumsEpilogue ByteProductBinder::Bound::epilogue(const StepCall& call) const {
  kernels::SumsEpilogue epilogue = settings_;
  epilogue.scale = call.at(kScale);
  if (call.at(kXScale) != nullptr) epilogue.input_scale = *call.at(kXScale);
  epilogue.bias = call.at(kBias);
  epilogue.residual.data = call.at<void>(kResidual);
  epilogue.result.data = call.at<void>(kResult);
  epilogue.table = call.at<std::uint8_t>(kTable);
  return epilogue;
}

ByteGrid ByteProductBinder::Bound::x_grid(const StepCall& call) const {
  return grid_with_zero_at(call.at<std::uint8_t>(kXZero), is_signed_);
}

ByteProductBinder::Bound ByteProductBinder::bind_epilogue() {
  const ByteEpilogue& given = op_.epilogue;
  const EpilogueViews tail(binding_, given.floats, order_);
  views_[kBias] = tail.bias;
  views_[kResidual] = tail.residual;
  views_[kResult] = result_ = tail.output;
  residual_pitch_ = tail.residual.pitch;
  return {{.has_one_scale = views_[kScale].layout.size() == 1,
           .before_residual = given.before_residual,
           .residual = {nullptr, tail.residual.pitch, given.residual_grid},
           .activation = given.floats.activation,
           .result = {nullptr, tail.output.pitch, given.result}},
          is_signed_};
}

kernels::ByteShape ByteProductBinder::checked_panels() const {
  const kernels::ByteShape shape = op_.panels(op_.format->dot);
  if (op_.extra_index == ValueId::kNone) return shape;
  const Tensor& index = binding_.input_info(op_.extra_index).constant;
  kernels::require_valid_index(shape, index ? index.values<std::int32_t>() : std::span<const std::int32_t>(),
                               views_[kExtraWeights].layout.size());
  return shape;
}

RowsView ByteProductBinder::padded_copy(const RowsView& input, const AxisOrder& order,
                                        std::vector<kernels::PaddedBytes::Axis> axes) {
  Shape shape = input.shape();
  for (std::size_t i = 0; i < axes.size(); ++i) shape[order[i]] = axes[i].padded;
  const Index channels = shape[order.back()];
  const kernels::PaddedBytes padding(std::move(axes), channels);
  const View copy = plan_.temporary(DType::kUInt8, {padding.bytes()}).with(Layout::dense(shape, order));
  plan_.emit("pad bytes", padding.demand(), {input, views_[kXZero], copy},
             [padding, pitch = input.pitch, is_signed = is_signed_](const StepCall& call) {
               padding.run(call.workspace(), {call.at<std::uint8_t>(0), pitch},
                           grid_with_zero_at(call.at<std::uint8_t>(1), is_signed), call.at<std::uint8_t>(2));
             });
  if (input.pitch >= 0) {
    plan_.allow_tiles(
        padding.lines(),
        {{0, kernels::in_elements([padding](Range lines) { return padding.inputs_of(lines); }, input.pitch, channels)}},
        [padding](Range lines) { return padding.bytes_of(lines); });
  }
  return {copy, channels};
}

Step& ByteProductBinder::emit(const std::string& name, const kernels::Demand& demand, const View& x, StepFunction run) {
  views_[kX] = x;
  return plan_.emit("integer " + name + op_.epilogue.text(), demand, views_, std::move(run));
}

void ByteProductBinder::emit_gemm(const std::string& name, const kernels::ByteGemmProblem& problem, const View& x) {
  kernels::ByteGemm gemm(problem, plan_.threads());
  const kernels::Demand demand = gemm.demand();
  emit(name, demand, x, [gemm = std::move(gemm), bound = bind_epilogue()](const StepCall& call) {
    const kernels::PackedBytes packed{call.at<std::int8_t>(kWeights), call.at<std::int32_t>(kColumnSums),
                                      call.at<std::int32_t>(kWeightsZero), call.at<std::int32_t>(kExtraIndex),
                                      call.at<std::int8_t>(kExtraWeights)};
    gemm.run(call.workspace(),
             {call.at<std::uint8_t>(kX), bound.x_grid(call).unsigned_zero(), packed, bound.epilogue(call)});
  });
  if (problem.instances.empty() || (!problem.instances_share_rows && problem.instances.size() > 1)) return;
  const kernels::ByteShape& weights = problem.weights;
  const Index depth = weights.depth() * weights.segments() / std::ssize(problem.segments);
  tile_by_product_rows(plan_, {problem.rows,
                               problem.row_walk,
                               around_row(problem, depth),
                               {result_.pitch, std::ssize(problem.instances) * weights.columns()},
                               residual_pitch_,
                               kResidual});
}

void add_byte_product_binders(BinderTable& table) {
  table.of<ByteProduct>() = [](NodeBinding& binding, SharedByPlans& shared) {
    fused::read<ByteProduct>(binding.node()).convolves() ? bind_byte_conv(binding, shared) : bind_byte_matmul(binding);
    return true;
  };
}

}  // namespace tindra::cpu

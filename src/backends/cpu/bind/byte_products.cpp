// Convolutions and matrix products of 8-bit integers.

#include <cstring>

#include "backends/cpu/bind/products.hpp"
#include "backends/cpu/byte_operators.hpp"
#include "kernels/conv/byte_depthwise.hpp"
#include "kernels/conv/byte_window.hpp"
#include "kernels/conv/byte_winograd.hpp"
#include "kernels/conv/padded_bytes.hpp"
#include "kernels/product/byte_gemm.hpp"

namespace tindra::cpu {
namespace {

using Method = ByteProduct::Method;

// The operands of a product's step.
enum ByteSlot : std::uint8_t {
  kX,
  kXZero,
  kWeights,
  kColumnSums,
  kWeightsZero,
  kExtraIndex,
  kExtraWeights,
  kScale,
  kXScale,
  kBias,
  kResidual,
  kTable,
  kResult,
  kByteSlots,
};

// The zero point in the operand at `slot`, as the bytes have it that the kernels read.
std::int32_t unsigned_zero_at(const StepCall& call, std::size_t slot, bool is_signed) {
  const std::uint8_t* const given = call.at<std::uint8_t>(slot);
  return (given != nullptr ? *given : 0) ^ (is_signed ? 128 : 0);
}

class ByteProductBinder {
 public:
  ByteProductBinder(NodeBinding& binding, SharedByPlans& shared)
      : binding_(binding),
        shared_(shared),
        plan_(binding.plan()),
        op_(fused::read<ByteProduct>(binding.node())),
        x_shape_(binding.input_shape(op_.x)),
        is_signed_(binding.input_info(op_.x).type == DType::kInt8),
        order_((op_.convolves() ? channels_last_order : row_major_order)(binding.output_info(0).rank())) {
    if (op_.convolves()) window_ = op_.window.resolved(x_shape_, op_.weight_shape);
    for (const auto& [slot, id] : {std::pair(kXZero, op_.x_zero),
                                   {kColumnSums, op_.column_sums},
                                   {kWeightsZero, op_.weights_zero},
                                   {kExtraIndex, op_.extra_index},
                                   {kExtraWeights, op_.extra_weights},
                                   {kScale, op_.epilogue.scale},
                                   {kXScale, op_.epilogue.x_scale},
                                   {kTable, op_.epilogue.table}})
      views_[slot] = plan_.row_major(binding.input(id));
    if (op_.method != Method::kOfActivations) views_[kWeights] = plan_.row_major(binding.input(op_.weights));
  }

  void bind() {
    switch (op_.method) {
      case Method::kConv: return bind_conv();
      case Method::kMatMul: return bind_matmul(checked_panels(), {});
      case Method::kChannelwise: return bind_channelwise();
      case Method::kOfActivations: return bind_of_activations();
    }
  }

 private:
  // What a step keeps of its epilogue: all but the addresses.
  struct BoundEpilogue {
    kernels::SumsEpilogue settings;

    kernels::SumsEpilogue in(const StepCall& call) const {
      kernels::SumsEpilogue epilogue = settings;
      epilogue.scale = call.at(kScale);
      if (call.at(kXScale) != nullptr) epilogue.input_scale = *call.at(kXScale);
      epilogue.bias = call.at(kBias);
      epilogue.residual.data = call.at<void>(kResidual);
      epilogue.result.data = call.at<void>(kResult);
      epilogue.table = call.at<std::uint8_t>(kTable);
      return epilogue;
    }
  };

  BoundEpilogue bind_epilogue() {
    const ByteEpilogue& given = op_.epilogue;
    const EpilogueViews tail(binding_, given.floats, order_);
    views_[kBias] = tail.bias;
    views_[kResidual] = tail.residual;
    views_[kResult] = tail.output;
    return {{.has_one_scale = views_[kScale].layout.size() == 1,
             .before_residual = given.before_residual,
             .residual = {nullptr, tail.residual.pitch, given.residual_grid},
             .activation = given.floats.activation,
             .result = {nullptr, tail.output.pitch, given.result}}};
  }

  kernels::ByteShape checked_panels() const {
    const kernels::ByteShape shape = op_.panels(op_.format->dot);
    if (op_.extra_index == ValueId::kNone) return shape;
    const Tensor& index = binding_.input_info(op_.extra_index).constant;
    kernels::require_valid_index(shape, index ? index.values<std::int32_t>() : std::span<const std::int32_t>(),
                                 views_[kExtraWeights].layout.size());
    return shape;
  }

  // A copy that a product can read, whose axes but the innermost of `order` are `axes`.
  RowsView padded_copy(const RowsView& input, const AxisOrder& order, std::vector<kernels::PaddedBytes::Axis> axes) {
    Shape shape = input.shape();
    for (std::size_t i = 0; i < axes.size(); ++i) shape[order[i]] = axes[i].padded;
    const Index channels = shape[order.back()];
    const kernels::PaddedBytes padding(std::move(axes), channels);
    const View copy = plan_.temporary(DType::kUInt8, {padding.bytes()}).with(Layout::dense(shape, order));
    plan_.emit("pad bytes", padding.demand(), {input, views_[kXZero], copy},
               [padding, pitch = input.pitch, is_signed = is_signed_](const StepCall& call) {
                 padding.run(call.workspace(), {call.at<std::uint8_t>(0), pitch}, is_signed,
                             static_cast<std::uint8_t>(unsigned_zero_at(call, 1, is_signed)), call.at<std::uint8_t>(2));
               });
    return {copy, channels};
  }

  void emit_gemm(const std::string& name, kernels::ByteGemmProblem problem, const View& x) {
    const BoundEpilogue epilogue = bind_epilogue();
    views_[kX] = x;
    kernels::ByteGemm gemm(std::move(problem));
    const kernels::Demand demand = gemm.demand();
    plan_.emit("integer " + name + op_.epilogue.text(), demand, views_,
               [gemm = std::move(gemm), epilogue, is_signed = is_signed_](const StepCall& call) {
                 gemm.run(call.workspace(), {call.at<std::uint8_t>(kX),
                                             unsigned_zero_at(call, kXZero, is_signed),
                                             {call.at<std::int8_t>(kWeights), call.at<std::int32_t>(kColumnSums),
                                              call.at<std::int32_t>(kWeightsZero),
                                             call.at<std::int32_t>(kExtraIndex),
                                             call.at<std::int8_t>(kExtraWeights)},
                                             epilogue.in(call)});
               });
  }

  std::optional<kernels::ByteWinograd> winograd_for(const kernels::ByteShape& panels) const {
    const auto suits = [](const WindowAxis& axis) { return axis.kernel == 3 && axis.stride == 1 && axis.dilation == 1; };
    const auto is_constant = [&](ValueId id) { return id == ValueId::kNone || binding_.input_info(id).constant; };
    if (!shared_.uses_winograd || op_.window.groups != 1 || window_.size() != 2 || !std::ranges::all_of(window_, suits) ||
        !std::ranges::all_of(std::array{op_.weights, op_.weights_zero, op_.extra_weights}, is_constant))
      return std::nullopt;
    const Index extra_bytes = views_[kExtraWeights] ? views_[kExtraWeights].layout.size() : 0;
    return kernels::ByteWinograd::if_faster(panels, static_cast<double>(extra_bytes) / static_cast<double>(panels.bytes()),
                                            x_shape_[0], window_[0].output, window_[1].output);
  }

  template <class Element>
  const Element* constant_data(ValueId id) const {
    return id != ValueId::kNone ? binding_.input_info(id).constant.data<Element>() : nullptr;
  }

  Tensor transformed_weights(const kernels::ByteWinograd& kernel) {
    const kernels::PackedBytes packed{constant_data<std::int8_t>(op_.weights), nullptr, constant_data<std::int32_t>(op_.weights_zero),
                                      constant_data<std::int32_t>(op_.extra_index), constant_data<std::int8_t>(op_.extra_weights)};
    const std::scoped_lock lock(shared_.mutex);
    Tensor& stored = shared_.winograd_weights[{{packed.weights, op_.weight_shape, 1}, WinogradKey::Tiles::kIntegers}];
    if (stored.size() != kernel.stored_halves()) {
      Tensor fresh(DType::kInt16, {kernel.stored_halves()});
      kernel.transform_and_store(plan_.threads(), packed, fresh.mutable_data<std::int16_t>());
      stored = std::move(fresh);  // Only now, since the work may be cancelled.
    }
    return stored;
  }

  void bind_winograd(const kernels::ByteWinograd& kernel) {
    views_[kWeights] = plan_.constant(transformed_weights(kernel));
    views_[kX] = padded_copy(binding_.input_rows(op_.x, order_), order_,
                             {{x_shape_[0], 0, x_shape_[0]},
                              {window_[0].input, window_[0].pad_begin, kernel.padded_height()},
                              {window_[1].input, window_[1].pad_begin, kernel.padded_width()}});
    const BoundEpilogue epilogue = bind_epilogue();
    Step& step = plan_.emit("integer " + conv_name(window_, "winograd F(2,3)") + op_.epilogue.text(), kernel.demand(), views_,
                            [kernel, epilogue, is_signed = is_signed_](const StepCall& call) {
                              kernel.run(call.workspace(), call.at<std::uint8_t>(kX), unsigned_zero_at(call, kXZero, is_signed),
                                         call.at<std::int16_t>(kWeights), epilogue.in(call));
                            });
    step.nominal_flops = 2.0 * static_cast<double>(x_shape_[0] * window_size(window_, &WindowAxis::output)) *
                         static_cast<double>(element_count(op_.weight_shape));
  }

  void bind_conv() {
    const kernels::ByteShape panels = checked_panels();
    if (const std::optional<kernels::ByteWinograd> kernel = winograd_for(panels)) return bind_winograd(*kernel);
    const Index groups = op_.window.groups;
    const Index channels = op_.weight_shape[1];
    RowsView input = binding_.input_rows(op_.x, order_);
    std::vector<kernels::PaddedBytes::Axis> axes = {{x_shape_[0], 0, x_shape_[0]}};
    bool needs_copy = is_signed_ || panels.padded_depth() != panels.depth() ||
                      (panels.depth() != channels && input.pitch != channels);
    for (const WindowAxis& axis : window_) {
      axes.push_back(
          {axis.input, axis.pad_begin, checked_add(checked_add(axis.pad_begin, axis.input), padding_read_after(axis))});
      needs_copy = needs_copy || axes.back().padded != axis.input;
    }
    if (needs_copy) input = padded_copy(input, order_, std::move(axes));

    auto [outputs, taps] = walks_over(input, window_);
    const Index rows = x_shape_[0] * window_size(window_, &WindowAxis::output);
    kernels::ByteGemmProblem problem{.weights = panels, .rows = rows, .row_walk = Layout({rows}, outputs, 0).walk()};
    if (panels.depth() != channels) taps.pop_back();
    problem.segments = segments_of(std::move(taps), panels.padded_depth() == panels.depth() ? panels.depth() : 0);
    problem.instances.resize(groups);
    for (Index g = 0; g < groups; ++g) problem.instances[g] = {g * channels, g, 0, g * panels.columns()};
    emit_gemm(conv_name(window_, groups > 1 ? "grouped" : "direct"), std::move(problem), input);
  }

  void bind_channelwise() {
    const Index group_size = op_.weight_shape[1];
    const Index channels = op_.weight_shape[0];
    RowsView input = binding_.input_rows(op_.x, order_);
    // With a channel multiplier, repeating each input channel leaves a plain depthwise convolution.
    if (channels != x_shape_[1]) input = plan_.rows(plan_.repeated(input, 1, channels / x_shape_[1]), order_);
    const kernels::ImageSweep sweep = sweep_of(x_shape_[0], window_);
    const Tensor& weights = binding_.input_info(op_.weights).constant;
    std::vector<std::int32_t> words;
    const auto by_words = group_size == 1 && weights
                              ? kernels::ByteDepthwise::of(sweep, channels, weights.data<float>(), words)
                              : std::nullopt;
    if (by_words) views_[kWeights] = plan_.constant(Tensor::of({std::ssize(words)}, words));
    const kernels::ByteWindow by_floats(sweep, channels, group_size);
    const BoundEpilogue epilogue = bind_epilogue();
    views_[kX] = input;
    const char* const method = by_words ? "depthwise" : group_size == 1 ? "widened depthwise" : "small groups";
    plan_.emit("integer " + conv_name(window_, method) + op_.epilogue.text(),
               by_words ? by_words->demand() : by_floats.demand(), views_,
               [=, pitch = input.pitch, is_signed = is_signed_](const StepCall& call) {
                 kernels::GridRows x{
                     call.at<void>(kX), pitch, {is_signed ? ByteGrid::Kind::kSigned : ByteGrid::Kind::kUnsigned}};
                 x.grid.zero_point = unsigned_zero_at(call, kXZero, is_signed) - x.grid.flip();
                 by_words ? by_words->run(call.workspace(), x, call.at<std::int32_t>(kWeights), epilogue.in(call))
                          : by_floats.convolve(call.workspace(), x, call.at(kWeights), epilogue.in(call));
               });
  }

  // `b_batch` is the leading axes of the second factor.
  void bind_matmul(const kernels::ByteShape& panels, const Shape& b_batch) {
    View a = binding_.input(op_.x);
    if (a.rank() == 1) a = a.reshaped({1, a.shape()[0]});
    if (is_signed_ || panels.padded_depth() != panels.depth()) {
      const Index rows = element_count(std::span(a.shape()).first(a.rank() - 1));
      const RowsView flat = plan_.rows(a.reshaped({rows, 1, panels.depth()}), row_major_order(3));
      a = padded_copy(flat, row_major_order(3), {{rows, 0, rows}, {1, 0, 1}}).reshaped(a.shape());
    }
    const MatrixBatch batch(plan_, a, b_batch);
    kernels::ByteGemmProblem problem{.weights = panels, .rows = batch.rows, .row_walk = batch.row_walk};
    problem.instances.resize(batch.matrices);
    problem.instances_share_rows = false;
    for (Index i = 0; i < batch.matrices; ++i)
      problem.instances[i] = {kernels::offset_at(batch.a_matrices, i), kernels::offset_at(batch.b_matrices, i),
                              i * batch.rows};
    emit_gemm(op_.method == Method::kMatMul ? "matmul" : "matmul of activations", std::move(problem), batch.a);
  }

  void bind_of_activations() {
    View b = binding_.input(op_.weights);
    const Shape b_batch(b.shape().begin(), b.shape().end() - 2);
    const kernels::ByteShape panels(kernels::byte_format_for_any_weights().dot, element_count(b_batch),
                                    b.shape().back(), 1, b.shape()[b.rank() - 2]);
    // They are packed from rows or from columns, whichever lie ready.
    const bool by_columns = b.layout.memory_order().back() == b.rank() - 2;
    AxisOrder order = row_major_order(b.rank());
    if (by_columns) std::swap(order[b.rank() - 2], order.back());
    b = plan_.rows(b, order, b.rank());
    const View given_zero =
        std::exchange(views_[kWeightsZero], plan_.temporary(DType::kInt32, {panels.padded_columns()}));
    views_[kColumnSums] = plan_.temporary(DType::kInt32, {panels.padded_columns()});
    views_[kWeights] = plan_.temporary(DType::kInt8, {panels.bytes()});
    const auto pack = [panels, by_columns, is_signed = b.type == DType::kInt8,
                       zero_points = given_zero ? given_zero.layout.size() : 0](const StepCall& call, Index first,
                                                                                Index count, int thread) {
      const kernels::ByteSource source{call.at<std::uint8_t>(0),
                                       is_signed,
                                       by_columns,
                                       1,
                                       {call.at<std::uint8_t>(1), static_cast<std::size_t>(zero_points)}};
      for (Index panel = first; panel < first + count; ++panel) {
        pack_byte_panel(panels, source, panel,
                        {call.at<std::int8_t>(4), call.at<std::int32_t>(2), call.at<std::int32_t>(3)},
                        call.workspace().scratch(thread));
      }
    };
    emit_by_rows(plan_, "pack bytes", panels.panels(), static_cast<double>(panels.packing_floats()) + 500,
                 {.thread_floats = panels.packing_floats()},
                 {b, given_zero, views_[kColumnSums], views_[kWeightsZero], views_[kWeights]}, pack);
    bind_matmul(panels, b_batch);
  }

  NodeBinding& binding_;
  SharedByPlans& shared_;
  PlanBuilder& plan_;
  ByteProduct op_;
  Shape x_shape_;
  bool is_signed_;
  AxisOrder order_;  // Of the result.
  Window window_;
  std::array<View, kByteSlots> views_;
};

}  // namespace

void add_byte_product_binders(BinderTable& table) {
  table.of<ByteProduct>() = [](NodeBinding& binding, SharedByPlans& shared) {
    ByteProductBinder(binding, shared).bind();
    return true;
  };
}

}  // namespace tindra::cpu

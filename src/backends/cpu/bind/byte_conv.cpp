// Convolution of 8-bit integers, by whichever method suits its shape.

#include "backends/cpu/bind/byte_products.hpp"
#include "kernels/conv/byte_depthwise.hpp"
#include "kernels/conv/byte_window.hpp"
#include "kernels/conv/byte_winograd.hpp"

namespace tindra::cpu {
namespace {

class ByteConvBinder : ByteProductBinder {
 public:
  ByteConvBinder(NodeBinding& binding, SharedByPlans& shared)
      : ByteProductBinder(binding),
        shared_(shared),
        x_shape_(binding.input_shape(op_.x)),
        window_(op_.window.resolved(x_shape_, op_.weight_shape)) {}

  void bind() {
    if (op_.method == ByteProduct::Method::kChannelwise) return bind_channelwise();
    const kernels::ByteShape panels = checked_panels();
    const std::optional<kernels::ByteWinograd> winograd = winograd_for(panels);
    winograd ? bind_winograd(*winograd) : bind_direct(panels);
  }

 private:
  std::optional<kernels::ByteWinograd> winograd_for(const kernels::ByteShape& panels) const {
    const auto suits = [](const WindowAxis& axis) {
      return axis.kernel == 3 && axis.stride == 1 && axis.dilation == 1;
    };
    const auto is_constant = [&](ValueId id) { return id == ValueId::kNone || binding_.input_info(id).constant; };
    if (!shared_.uses_winograd || op_.window.groups != 1 || window_.size() != 2 ||
        !std::ranges::all_of(window_, suits) ||
        !std::ranges::all_of(std::array{op_.weights, op_.weights_zero, op_.extra_weights}, is_constant))
      return std::nullopt;
    const Index extra_bytes = views_[kExtraWeights] ? views_[kExtraWeights].layout.size() : 0;
    return kernels::ByteWinograd::if_faster(panels,
                                            static_cast<double>(extra_bytes) / static_cast<double>(panels.bytes()),
                                            x_shape_[0], window_[0].output, window_[1].output);
  }

  template <class Element>
  const Element* constant_data(ValueId id) const {
    return id != ValueId::kNone ? binding_.input_info(id).constant.data<Element>() : nullptr;
  }

  Tensor transformed_weights(const kernels::ByteWinograd& kernel) {
    const kernels::PackedBytes packed{
        constant_data<std::int8_t>(op_.weights), nullptr, constant_data<std::int32_t>(op_.weights_zero),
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

  void bind_winograd(kernels::ByteWinograd kernel) {
    kernel.split_for(plan_.threads());
    views_[kWeights] = plan_.constant(transformed_weights(kernel));
    const RowsView input = padded_copy(binding_.input_rows(op_.x, order_), order_,
                                       {{x_shape_[0], 0, x_shape_[0]},
                                        {window_[0].input, window_[0].pad_begin, kernel.padded_height()},
                                        {window_[1].input, window_[1].pad_begin, kernel.padded_width()}});
    Step& step = emit(conv_name(window_, "winograd F(2,3)"), kernel.demand(), input,
                      [kernel, bound = bind_epilogue()](const StepCall& call) {
                        kernel.run(call.workspace(), call.at<std::uint8_t>(kX), bound.x_grid(call).unsigned_zero(),
                                   call.at<std::int16_t>(kWeights), bound.epilogue(call));
                      });
    step.nominal_flops = 2.0 * static_cast<double>(x_shape_[0] * window_size(window_, &WindowAxis::output)) *
                         static_cast<double>(element_count(op_.weight_shape));
    tile_by_kernel(plan_, kernel, images(input));
  }

  void bind_direct(const kernels::ByteShape& panels) {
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
    emit_gemm(conv_name(window_, groups > 1 ? "grouped" : "direct"), problem, input);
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
    const kernels::ByteWindow by_floats(plan_.threads(), sweep, channels, group_size);
    const char* const method = by_words ? "depthwise" : group_size == 1 ? "widened depthwise" : "small groups";
    emit(conv_name(window_, method), by_words ? by_words->demand() : by_floats.demand(), input,
         [by_words, by_floats, bound = bind_epilogue(), pitch = input.pitch](const StepCall& call) {
           const kernels::GridRows x{call.at<void>(kX), pitch, bound.x_grid(call)};
           by_words ? by_words->run(call.workspace(), x, call.at<std::int32_t>(kWeights), bound.epilogue(call))
                    : by_floats.convolve(call.workspace(), x, call.at(kWeights), bound.epilogue(call));
         });
    tile_by_window_rows(plan_, sweep, images(input));
  }

  SharedByPlans& shared_;
  Shape x_shape_;
  Window window_;
};

}  // namespace

void bind_byte_conv(NodeBinding& binding, SharedByPlans& shared) { ByteConvBinder(binding, shared).bind(); }

}  // namespace tindra::cpu

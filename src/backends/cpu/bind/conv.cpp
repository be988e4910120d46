// Convolution on channels-last images, by whichever of five methods suits its shape.

#include "backends/cpu/bind/binders.hpp"
#include "backends/cpu/fused_ops.hpp"
#include "base/text.hpp"
#include "kernels/gemm.hpp"
#include "kernels/line_winograd.hpp"
#include "kernels/sliding_window.hpp"
#include "kernels/spread.hpp"
#include "kernels/winograd.hpp"

namespace tindra::cpu {
namespace {

class ConvBinder {
 public:
  ConvBinder(NodeBinding& binding, WindowKind kind)
      : binding_(binding),
        plan_(binding.plan()),
        input_shape_(binding.input_info(0).fixed_shape().value_or(Shape{})),
        weight_shape_(
            to_constants(weight_shape_of(binding.node(), binding.input_info(kWeightsSlot))).value_or(Shape{})),
        window_(fixed_window(kind, binding.attributes(), input_shape_, std::span(weight_shape_).subspan(2))),
        order_(channels_last_order(static_cast<int>(input_shape_.size()))),
        groups_(binding.attributes().get_int("group", 1)),
        in_channels_(input_shape_[1] / groups_),
        out_channels_(binding.output_shape()[1] / groups_),
        packing_(WeightPacking::of_conv(binding.node(), weight_shape_)),
        weights_(packed_weights(binding, packing_)) {}

  void bind(SharedByPlans& shared) {
    if (binding_.has_input(kInputScaleSlot)) return bind_with_prologue();
    if (packing_.source() == WeightPacking::Source::kChannelwise) return bind_channelwise();
    if (shared.uses_winograd && suits_winograd()) {
      const kernels::DenseConv problem{sweep_of(input_shape_[0], window_), in_channels_, out_channels_};
      const std::optional<kernels::Winograd> square = kernels::Winograd::fastest(problem);
      const std::optional<kernels::LineWinograd> line = kernels::LineWinograd::fastest(problem);
      // Winograd must win clearly, since it also rounds more.
      const double direct = 0.9 * problem.direct_cycles();
      const double by_squares = square ? std::min(square->estimated_cycles(), direct) : direct;
      if (line && line->estimated_cycles() < by_squares)
        return bind_winograd(*line, line->is_vertical() ? "column winograd" : "row winograd", shared);
      if (square && by_squares < direct) return bind_winograd(*square, "winograd", shared);
    }
    bind_direct();
  }

  // One product gives what each input pixel adds to each tap's output pixel, and a second pass collects those.
  void bind_transposed() {
    const RowsView input = binding_.input_rows(0, order_);
    const Index pixels = input_shape_[0] * window_size(window_, &WindowAxis::input);
    const Index columns = window_size(window_, &WindowAxis::kernel) * out_channels_;
    const View shares = plan_.temporary(DType::kFloat32, {pixels, groups_ * columns});
    const kernels::Gemm gemm({.rows = pixels,
                              .columns = columns,
                              .row_walk = {{pixels, input.pitch}},
                              .segment_depth = in_channels_,
                              .instances = group_instances(columns)});
    plan_.emit(name("transposed"), gemm.demand(), {input, weights_, shares},
               [gemm, pitch = groups_ * columns](const StepCall& call) {
                 gemm.run(call.workspace(), {call.at(0), call.at(1), call.rows(2, pitch)});
               });

    std::vector<kernels::Sweep> axes;
    for (const WindowAxis& axis : window_)
      axes.push_back({axis.input, axis.output, axis.kernel, axis.stride, axis.dilation, axis.pad_begin});
    const kernels::Spread spread(input_shape_[0], axes, groups_, out_channels_);
    const EpilogueViews tail(binding_, order_);
    plan_.emit("collect taps", spread.demand(), {shares, tail.bias, tail.residual, tail.output},
               [spread, tail = tail.bound](const StepCall& call) {
                 spread.run(call.workspace(), call.at(0), tail.output(call, 1), tail.epilogue(call, 1));
               });
  }

 private:
  std::string name(std::string_view method) const {
    const auto sizes = [&](std::int64_t WindowAxis::* field) {
      return join(window_, "x", [&](const WindowAxis& axis) { return std::to_string(axis.*field); });
    };
    const std::string stride =
        window_size(window_, &WindowAxis::stride) > 1 ? " stride " + sizes(&WindowAxis::stride) : "";
    return fmt::format("conv {}{} {}{}", sizes(&WindowAxis::kernel), stride, method, epilogue_text(binding_.node()));
  }

  std::vector<kernels::GemmProblem::Instance> group_instances(Index columns) const {
    std::vector<kernels::GemmProblem::Instance> instances(groups_);
    for (Index g = 0; g < groups_; ++g)
      instances[g] = {g * in_channels_, g * packing_.group_floats(), g * columns, g * columns};
    return instances;
  }

  void bind_channelwise() {
    RowsView input = binding_.input_rows(0, order_);
    // With a channel multiplier, repeating each input channel leaves a plain depthwise convolution.
    if (out_channels_ != in_channels_) input = plan_.rows(plan_.repeated(input, 1, out_channels_), order_);
    const kernels::SlidingWindow kernel(sweep_of(input_shape_[0], window_), groups_ * out_channels_, in_channels_);
    const EpilogueViews tail(binding_, order_);
    plan_.emit(name(in_channels_ == 1 ? "depthwise" : "small groups"), kernel.demand(),
               {input, weights_, tail.bias, tail.residual, tail.output},
               [kernel, pitch = input.pitch, tail = tail.bound](const StepCall& call) {
                 kernel.convolve(call.workspace(), call.rows(0, pitch), call.at(1), tail.output(call, 2),
                                 tail.epilogue(call, 2));
               });
  }

  void bind_with_prologue() {
    const RowsView input = binding_.input_rows(0, order_);
    const View scale = binding_.input(kInputScaleSlot);
    const Index samples = scale.layout.size() / in_channels_;
    const PrologueViews head{{plan_.row_major(scale), in_channels_},
                             plan_.row_major(binding_.input(kInputShiftSlot)),
                             activation_of(binding_.attributes(), kInputActivation)};
    const Index pixels = input.layout.size() / in_channels_;
    const std::string operations = fmt::format("mul{}{}", head.shift ? " + add" : "", activation_text(head.activation));
    emit_product(plan_, operations + " + " + name("direct"),
                 {.rows = pixels,
                  .columns = out_channels_,
                  .row_walk = {{pixels, input.pitch}},
                  .segment_depth = in_channels_,
                  .rows_per_scale = pixels / samples},
                 input, weights_, IntegerViews(binding_, out_channels_), EpilogueViews(binding_, order_), head);
  }

  bool suits_winograd() const {
    constexpr Index kMostGroups = 4;  // They run one after another.
    return window_.size() <= 2 && groups_ <= kMostGroups && in_channels_ > 0 &&
           !binding_.attributes().has("arithmetic") && has_packed_weights(binding_.node()) &&
           binding_.input_info(kWeightsSlot).constant;
  }

  template <class Kernel>
  View stored_weights(const Kernel& kernel, const std::string& method, SharedByPlans& shared) {
    const Index floats = kernel.stored_weight_floats();
    if (floats == 0) return {};
    const auto* packed = binding_.input_info(kWeightsSlot).constant.data<float>();
    const std::scoped_lock lock(shared.mutex);
    Tensor& stored = shared.winograd_weights[{packed, method}];
    if (stored.size() != groups_ * floats) {
      Tensor fresh(DType::kFloat32, {groups_ * floats});
      for (Index g = 0; g < groups_; ++g) {
        kernel.transform_and_store(plan_.threads(), packed + g * packing_.group_floats(),
                                   fresh.mutable_data<float>() + g * floats);
      }
      stored = std::move(fresh);  // Only now, since the work may be cancelled.
    }
    return plan_.constant(stored);
  }

  template <class Kernel>
  void bind_winograd(const Kernel& kernel, std::string_view family, SharedByPlans& shared) {
    const std::string method = fmt::format("{} F({},{})", family, kernel.form().outputs, kernel.form().kernel);
    const RowsView input = binding_.input_rows(0, order_);
    const View stored = stored_weights(kernel, method, shared);
    const EpilogueViews tail(binding_, order_);
    kernels::Demand demand = kernel.demand();
    demand.flops *= static_cast<double>(groups_);
    Step& step =
        plan_.emit(name(method), demand, {input, weights_, stored, tail.bias, tail.residual, tail.output},
                   [kernel, pitch = input.pitch, tail = tail.bound, groups = group_instances(out_channels_),
                    floats = kernel.stored_weight_floats()](const StepCall& call) {
                     for (Index g = 0; g < std::ssize(groups); ++g) {
                       kernel.run(call.workspace(), {call.rows(0, pitch).from(0, groups[g].a), call.at(1) + groups[g].b,
                                                     call.at(2) + g * floats, tail.output(call, 3).from(0, groups[g].c),
                                                     tail.epilogue(call, 3).from(0, groups[g].c)});
                     }
                   });
    step.nominal_flops = 2.0 * static_cast<double>(input_shape_[0] * window_size(window_, &WindowAxis::output)) *
                         static_cast<double>(element_count(weight_shape_));
  }

  // The window without the taps that only ever see padding, as the outer ones of a wide dilation on a small map do.
  // Returns how many it lost at the start of each axis. Integer products need every tap, for their column sums.
  Shape drop_idle_taps(Window& window) const {
    Shape dropped(window.size(), 0);
    for (std::size_t i = 0; i < window.size() && !binding_.attributes().has("arithmetic"); ++i) {
      WindowAxis& axis = window[i];
      const Index last_start = (axis.output - 1) * axis.stride;
      for (; axis.kernel > 1 && axis.dilation > 1 && axis.pad_begin >= std::max(last_start + 1, axis.dilation);
           ++dropped[i]) {
        axis.pad_begin -= axis.dilation;
        --axis.kernel;
      }
      while (axis.kernel > 1 && axis.dilation > 1 && axis.extent() > axis.pad_begin + axis.input) --axis.kernel;
    }
    return dropped;
  }

  // `segments` has one for each tap of `window`, and the result one for each of the whole window's.
  std::vector<Index> with_idle_taps(const std::vector<Index>& segments, const Window& window,
                                    const Shape& dropped) const {
    Walk kept;
    Index first = 0;
    Index stride = 1;
    for (std::size_t i = window.size(); i-- > 0; stride *= window_[i].kernel) {
      kept.insert(kept.begin(), {window[i].kernel, stride});
      first += dropped[i] * stride;
    }
    std::vector<Index> all(stride, kernels::kZeroSegment);
    for (Index tap = 0; tap < std::ssize(segments); ++tap) all[first + kernels::offset_at(kept, tap)] = segments[tap];
    return all;
  }

  // With the padding written out, every window is the same few runs of memory, and no table of pointers is needed.
  RowsView padded_input(const Window& window) {
    Shape before(input_shape_.size(), 0);
    Shape after = before;
    for (std::size_t i = 0; i < window.size(); ++i) {
      const WindowAxis& axis = window[i];
      before[i + 2] = axis.pad_begin;
      after[i + 2] = std::max<Index>((axis.output - 1) * axis.stride + axis.extent() - axis.pad_begin - axis.input, 0);
    }
    if (before == after && std::ranges::max(before) == 0) return binding_.input_rows(0, order_);
    const View zero = binding_.has_input(kZeroWordSlot) ? binding_.input(kZeroWordSlot)
                                                        : plan_.constant(Tensor::zeros(DType::kFloat32, {}));
    return plan_.rows(emit_padded(plan_, binding_.input(0), order_, before, after, zero), order_);
  }

  void bind_direct() {
    Window window = window_;
    const Shape dropped = drop_idle_taps(window);
    Index segments = window_size(window, &WindowAxis::kernel);
    const bool has_idle_taps = segments != window_size(window_, &WindowAxis::kernel);
    const RowsView input = padded_input(window);
    kernels::GemmProblem problem{
        .columns = out_channels_, .segment_depth = in_channels_, .instances = group_instances(out_channels_)};
    Walk outputs;
    Walk taps;
    Index stride = input.pitch;
    for (std::size_t i = window_.size(); i-- > 0;) {
      outputs.insert(outputs.begin(), {window_[i].output, stride * window_[i].stride});
      taps.insert(taps.begin(), {window[i].kernel, stride * window[i].dilation});
      stride *= input.shape()[i + 2];
    }
    outputs.insert(outputs.begin(), {input_shape_[0], stride});
    problem.rows = input_shape_[0] * window_size(window_, &WindowAxis::output);
    problem.row_walk = Layout({problem.rows}, outputs, 0).walk();
    // Neighbouring taps that follow one another in memory make one longer run, which matters with few channels.
    for (; !has_idle_taps && !taps.empty(); taps.pop_back()) {
      if (taps.back().size != 1 && taps.back().stride != problem.segment_depth) break;
      problem.segment_depth *= taps.back().size;
      segments /= taps.back().size;
    }
    problem.segments.resize(segments);
    kernels::offsets_from(taps, 0, problem.segments);
    if (has_idle_taps) problem.segments = with_idle_taps(problem.segments, window, dropped);

    const IntegerViews integers(binding_, groups_ * out_channels_);
    emit_product(plan_, name(groups_ > 1 ? "grouped" : "direct"), std::move(problem), input, weights_, integers,
                 EpilogueViews(binding_, order_));
  }

  NodeBinding& binding_;
  PlanBuilder& plan_;
  Shape input_shape_;
  Shape weight_shape_;
  Window window_;
  AxisOrder order_;
  Index groups_;
  Index in_channels_;  // Of one group.
  Index out_channels_;
  WeightPacking packing_;
  View weights_;
};

}  // namespace

void add_conv_binders(BinderTable& table) {
  table["tindra.cpu.Conv"] = [](NodeBinding& binding, SharedByPlans& shared) {
    ConvBinder(binding, WindowKind::kConv).bind(shared);
    return true;
  };
  table["tindra.cpu.ConvTranspose"] = [](NodeBinding& binding, SharedByPlans&) {
    ConvBinder(binding, WindowKind::kConvTranspose).bind_transposed();
    return true;
  };
}

}  // namespace tindra::cpu

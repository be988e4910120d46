// Convolution on channels-last images, by whichever method suits its shape.

#include "backends/common/movement.hpp"
#include "backends/cpu/bind/products.hpp"
#include "backends/cpu/bind/window_regions.hpp"
#include "base/text.hpp"
#include "fused/functions.hpp"
#include "kernels/conv/line_winograd.hpp"
#include "kernels/conv/sliding_window.hpp"
#include "kernels/conv/spread.hpp"
#include "kernels/conv/winograd.hpp"
#include "kernels/conv/winograd_guard.hpp"
#include "kernels/product/gemm.hpp"

namespace tindra::cpu {
namespace {

class ConvBinder {
 public:
  // Unless `is_packed`, the weights are float32 as the model has them.
  ConvBinder(NodeBinding& binding, PackedConv conv, bool is_packed)
      : binding_(binding),
        plan_(binding.plan()),
        conv_(std::move(conv)),
        input_shape_(binding.input_shape(conv_.factors.x)),
        weight_shape_(conv_.factors.weight_shape),
        window_(conv_.window.resolved(input_shape_, weight_shape_)),
        order_(channels_last_order(static_cast<int>(input_shape_.size()))),
        groups_(conv_.window.groups),
        in_channels_(input_shape_[1] / groups_),
        out_channels_(binding.output_shape()[1] / groups_),
        packing_(WeightPacking::of_conv(conv_.window, weight_shape_)),
        weights_(is_packed ? packed_weights(binding, conv_.factors, packing_)
                           : emit_packing(plan_, plan_.row_major(binding.input(conv_.factors.weights)), packing_)),
        constant_weights_(is_packed ? binding.input_info(conv_.factors.weights).constant : Tensor()) {}

  void bind(SharedByPlans& shared) {
    if (conv_.window.is_transposed()) return bind_transposed();
    if (conv_.prologue) return bind_with_prologue();
    if (packing_.source() == WeightPacking::Source::kChannelwise) return bind_channelwise();
    const RegionPlan regions = plan_regions(window_, input_shape_[0], input_shape_[1], input_shape_[1] * out_channels_);
    if (shared.uses_winograd && suits_winograd()) {
      const kernels::DenseConv problem{kernels::flattened(sweep_of(input_shape_[0], window_)), in_channels_,
                                       out_channels_, groups_};
      const std::optional<kernels::Winograd> square = kernels::Winograd::fastest(problem);
      const std::optional<kernels::LineWinograd> line = kernels::LineWinograd::fastest(problem);
      // Winograd must win clearly, since it also rounds more.
      const double direct = 0.9 * regions.share_of_work * problem.direct_cycles();
      const double by_squares = square ? std::min(square->estimated_cycles(), direct) : direct;
      const bool by_lines = line && line->estimated_cycles() < by_squares;
      if (const auto guard = by_lines || by_squares < direct ? guard_for(problem, shared) : std::nullopt) {
        return by_lines ? bind_winograd(line->for_threads(plan_.threads()), *guard,
                                        line->is_vertical() ? TileForm::kColumns : TileForm::kRows, shared)
                        : bind_winograd(square->for_threads(plan_.threads()), *guard, TileForm::kSquares, shared);
      }
    }
    regions.regions.empty() ? bind_direct() : bind_by_regions(regions.regions);
  }

 private:
  using TileForm = WinogradKey::Tiles;

  RowsView input_rows() { return binding_.input_rows(conv_.factors.x, order_); }
  EpilogueViews epilogue_views() { return {binding_, conv_.epilogue, order_}; }

  // One product gives what each input pixel adds to each tap's output pixel, and a second pass collects those.
  void bind_transposed() {
    const RowsView input = input_rows();
    const Index pixels = input_shape_[0] * window_size(window_, &WindowAxis::input);
    const Index columns = window_size(window_, &WindowAxis::kernel) * out_channels_;
    const View shares = plan_.temporary(DType::kFloat32, {pixels, groups_ * columns});
    const kernels::GemmProblem problem{.rows = pixels,
                                       .columns = columns,
                                       .row_walk = {{pixels, input.pitch}},
                                       .segment_depth = in_channels_,
                                       .instances = group_instances(columns)};
    const kernels::Gemm gemm(problem, plan_.threads());
    plan_.emit(name("transposed"), gemm.demand(), {input, weights_, shares},
               [gemm, pitch = groups_ * columns](const StepCall& call) {
                 gemm.run(call.workspace(), {call.at(0), call.at(1), call.rows(2, pitch)});
               });
    tile_product(plan_, problem, groups_ * columns);

    std::vector<kernels::Sweep> axes;
    for (const WindowAxis& axis : window_) axes.push_back(sweep_of(axis));
    const kernels::Spread spread(input_shape_[0], axes, groups_, out_channels_);
    const EpilogueViews tail = epilogue_views();
    plan_.emit("collect taps", spread.demand(), {shares, tail.bias, tail.residual, tail.output},
               [spread, tail = tail.bound](const StepCall& call) {
                 spread.run(call.workspace(), call.at(0), tail.output(call, 1), tail.epilogue(call, 1));
               });
    const Index channels = groups_ * out_channels_;
    const Index outputs = tail.output.layout.size() / channels;
    plan_.allow_tiles(outputs,
                      {{0, [spread](Range lines) { return spread.shares_of(lines); }},
                       {2, kernels::WalkReach::of_rows(outputs, tail.residual.pitch, channels)}},
                      kernels::WalkReach::of_rows(outputs, tail.output.pitch, channels));
  }

  std::string name(std::string_view method) const { return conv_name(window_, method) + conv_.epilogue.text(); }

  std::vector<kernels::GemmProblem::Instance> group_instances(Index columns) const {
    std::vector<kernels::GemmProblem::Instance> instances(groups_);
    for (Index g = 0; g < groups_; ++g)
      instances[g] = {g * in_channels_, g * packing_.group_floats(), g * columns, g * columns};
    return instances;
  }

  void bind_channelwise() {
    RowsView input = input_rows();
    // With a channel multiplier, repeating each input channel leaves a plain depthwise convolution.
    if (out_channels_ != in_channels_) input = plan_.rows(plan_.repeated(input, 1, out_channels_), order_);
    const kernels::ImageSweep sweep = sweep_of(input_shape_[0], window_);
    const kernels::SlidingWindow kernel(plan_.threads(), sweep, groups_ * out_channels_, in_channels_);
    const EpilogueViews tail = epilogue_views();
    plan_.emit(name(in_channels_ == 1 ? "depthwise" : "small groups"), kernel.demand(),
               {input, weights_, tail.bias, tail.residual, tail.output},
               [kernel, pitch = input.pitch, tail = tail.bound](const StepCall& call) {
                 kernel.convolve(call.workspace(), call.rows(0, pitch), call.at(1), tail.output(call, 2),
                                 tail.epilogue(call, 2));
               });
    tile_by_window_rows(plan_, sweep, {input, tail.output, tail.residual.pitch, 3});
  }

  void bind_with_prologue() {
    const RowsView input = input_rows();
    const View scale = binding_.input(conv_.prologue.scale);
    const Index samples = scale.layout.size() / in_channels_;
    const PrologueViews head{{plan_.row_major(scale), in_channels_},
                             plan_.row_major(binding_.input(conv_.prologue.shift)),
                             conv_.prologue.activation};
    const Index pixels = input.layout.size() / in_channels_;
    const std::string operations =
        fmt::format("mul{}{}", head.shift ? " + add" : "", fused::activation_text(head.activation));
    emit_product(plan_, operations + " + " + name("direct"),
                 {.rows = pixels,
                  .columns = out_channels_,
                  .row_walk = {{pixels, input.pitch}},
                  .segment_depth = in_channels_,
                  .rows_per_scale = pixels / samples},
                 input, weights_, epilogue_views(), head);
  }

  bool suits_winograd() const { return window_.size() <= 3 && in_channels_ > 0 && constant_weights_; }

  WeightsKey weights_key() const { return {constant_weights_.raw(), weight_shape_, groups_}; }

  std::optional<kernels::WinogradGuard> guard_for(const kernels::DenseConv& problem, SharedByPlans& shared) const {
    const auto* packed = constant_weights_.data<float>();
    const std::scoped_lock lock(shared.mutex);
    const auto survey = shared.weight_surveys.try_emplace(weights_key(), plan_.threads(), problem, packed).first;
    return kernels::WinogradGuard::of(problem, survey->second);
  }

  template <class Kernel>
  View stored_weights(const Kernel& kernel, TileForm tiles, SharedByPlans& shared) {
    const Index floats = kernel.stored_weight_floats();
    if (floats == 0) return {};
    const auto* packed = constant_weights_.data<float>();
    const std::scoped_lock lock(shared.mutex);
    Ints strides;
    for (const WindowAxis& axis : window_) strides.push_back(axis.stride);
    Tensor& stored =
        shared.winograd_weights[{weights_key(), tiles, kernel.form().outputs, kernel.form().kernel, strides}];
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
  void bind_winograd(const Kernel& kernel, const kernels::WinogradGuard& guard, TileForm tiles, SharedByPlans& shared) {
    const char* axis = tiles == TileForm::kRows ? "row " : tiles == TileForm::kColumns ? "column " : "";
    const std::string method = fmt::format("{}winograd F({},{})", axis, kernel.form().outputs, kernel.form().kernel);
    const RowsView input = input_rows();
    const View stored = stored_weights(kernel, tiles, shared);
    const EpilogueViews tail = epilogue_views();
    Step& step = plan_.emit(
        name(method), guard.demand_with(kernel.demand()),
        {input, weights_, stored, tail.bias, tail.residual, tail.output},
        [kernel, guard, pitch = input.pitch, tail = tail.bound](const StepCall& call) {
          guard.run(call.workspace(),
                    {call.rows(0, pitch), call.at(1), call.at(2), tail.output(call, 3), tail.epilogue(call, 3)},
                    kernel.outputs_of(call.workspace().tile.within(kernel.lines())),
                    [&](const auto& workspace, const auto& operands) { kernel.run(workspace, operands); });
        });
    step.nominal_flops = 2.0 * static_cast<double>(input_shape_[0] * window_size(window_, &WindowAxis::output)) *
                         static_cast<double>(element_count(weight_shape_));
    tile_by_kernel(plan_, kernel, {input, tail.output, tail.residual.pitch, 4});
  }

  RowsView padded_input() {
    Shape before(input_shape_.size(), 0);
    Shape after = before;
    for (std::size_t i = 0; i < window_.size(); ++i) {
      before[i + 2] = window_[i].pad_begin;
      after[i + 2] = padding_read_after(window_[i]);
    }
    if (before == after && std::ranges::max(before) == 0) return input_rows();
    const View zero = plan_.constant(Tensor::zeros(DType::kFloat32, {}));
    return plan_.rows(emit_padded(plan_, binding_.input(conv_.factors.x), order_, before, after, zero), order_);
  }

  kernels::GemmProblem product_over(const Walk& outputs) const {
    Index rows = 1;
    for (const Run& run : outputs) rows *= run.size;
    return {.rows = rows,
            .columns = out_channels_,
            .row_walk = Layout({rows}, outputs, 0).walk(),
            .segment_depth = in_channels_,
            .instances = group_instances(out_channels_)};
  }

  void bind_direct() {
    const RowsView input = padded_input();
    auto [outputs, taps] = walks_over(input, window_);
    kernels::GemmProblem problem = product_over(outputs);
    problem.segments = segments_of(std::move(taps), in_channels_);
    problem.segment_depth *= window_size(window_, &WindowAxis::kernel) / std::ssize(problem.segments);
    emit_product(plan_, name(groups_ > 1 ? "grouped" : "direct"), problem, input, weights_, epilogue_views());
  }

  // A region's product, which passes over the weights of the taps that it lacks.
  kernels::GemmProblem region_product(const RowsView& input, const WindowRegion& region) const {
    auto [outputs, taps] = walks_over(input, window_);
    Walk in_weights = taps;
    Index first_tap = 0;
    Index first_source = 0;
    Index all_taps = 1;
    for (std::size_t i = window_.size(); i-- > 0; all_taps *= window_[i].kernel) {
      const WindowRegion::Axis& axis = region.axes[i];
      const Index pixel_stride = taps[i].stride / window_[i].dilation;
      const WindowAxis& along = window_[i];
      if (axis.taps != 0)
        first_source +=
            (axis.first_output * along.stride + axis.first_tap * along.dilation - along.pad_begin) * pixel_stride;
      first_tap += axis.first_tap * all_taps;
      outputs[i + 1].size = axis.outputs;
      taps[i].size = axis.taps;
      in_weights[i] = {axis.taps, all_taps};
    }
    kernels::GemmProblem problem = product_over(outputs);
    problem.segments.assign(all_taps, kernels::kZeroSegment);
    for (Index tap = 0; tap < region.count(&WindowRegion::Axis::taps); ++tap)
      problem.segments[first_tap + kernels::offset_at(in_weights, tap)] = first_source + kernels::offset_at(taps, tap);
    return problem;
  }

  void bind_by_regions(const std::vector<WindowRegion>& regions) {
    const RowsView input = input_rows();
    const EpilogueViews whole = epilogue_views();
    std::vector<PlanBuilder::Move> moves;
    for (const WindowRegion& region : regions) {
      const auto part_of = [&](View view) {
        for (int i = 0; i < std::ssize(region.axes); ++i)
          view = plan_.sliced(view, i + 2, region.axes[i].first_output, region.axes[i].outputs);
        return view;
      };
      EpilogueViews tail = whole;
      if (whole.residual) tail.residual = plan_.rows(part_of(whole.residual), order_);
      const View place = part_of(whole.output);
      const std::optional<RowsView> in_place = as_rows(place, order_);
      tail.output = in_place ? *in_place : plan_.rows(plan_.temporary(DType::kFloat32, place.shape(), order_), order_);
      if (!in_place) moves.push_back({tail.output, place});
      tail.bound = {tail.residual.pitch, tail.output.pitch, whole.bound.activation};
      emit_product(plan_, name("by regions"), region_product(input, region), input, weights_, tail);
    }
    plan_.copy(moves, "join regions", whole.output.shape());
  }

  NodeBinding& binding_;
  PlanBuilder& plan_;
  PackedConv conv_;
  Shape input_shape_;
  Shape weight_shape_;
  Window window_;
  AxisOrder order_;
  Index groups_;
  Index in_channels_;  // Of one group.
  Index out_channels_;
  WeightPacking packing_;
  View weights_;
  Tensor constant_weights_;  // Empty unless they were packed at load.
};

}  // namespace

void add_conv_binders(BinderTable& table) {
  table.of<PackedConv>() = [](NodeBinding& binding, SharedByPlans& shared) {
    ConvBinder(binding, fused::read<PackedConv>(binding.node()), true).bind(shared);
    return true;
  };
  table.of<fused::Conv>() = [](NodeBinding& binding, SharedByPlans& shared) {
    const auto conv = fused::read<fused::Conv>(binding.node());
    if (conv.quantization.is_present) return false;
    const PackedFactors factors{
        .x = conv.x, .weights = conv.weights, .weight_shape = binding.input_shape(conv.weights)};
    ConvBinder(binding, {factors, conv.window, conv.epilogue}, false).bind(shared);
    return true;
  };
}

}  // namespace tindra::cpu

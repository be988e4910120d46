// What prepares the activations of an integer product.

#include <cmath>
#include <cstring>

#include "backends/cpu/bind/binders.hpp"
#include "backends/cpu/fused_ops.hpp"
#include "kernels/simd/row_statistics.hpp"
#include "kernels/simd/words.hpp"

namespace tindra::cpu {
namespace {

bool bind_words(NodeBinding& binding, SharedByPlans& /*shared*/) {
  PlanBuilder& plan = binding.plan();
  const Attributes& attributes = binding.attributes();
  const int rank = binding.input_info(0).rank();
  const AxisOrder order = with_innermost(row_major_order(rank), normalize_axis(attributes.get_int("axis"), rank));
  const RowsView input = binding.input_rows(0, order);
  const RowsView output = plan.rows(binding.new_output(0, order), order);
  const kernels::WordFormat shape{.arithmetic = arithmetic_of(attributes),
                                  .groups = attributes.get_int("groups"),
                                  .channels = attributes.get_int("channels"),
                                  .is_signed = binding.input_info(1).type == DType::kInt8};
  const Index columns = shape.groups * shape.channels;
  const auto kernel = [shape, in = input.pitch, out = output.pitch](const StepCall& call, Index first, Index count,
                                                                    int) {
    kernels::WordFormat format = shape;
    format.zero_point = format.is_signed ? *call.at<std::int8_t>(1) : *call.at<std::uint8_t>(1);
    if (first == 0) std::memset(call.at(3), format.zero_point_in_words(), sizeof(float));
    if (count == 0) return;
    const kernels::Rows words = call.rows(4, out).from(first);
    if (call.at(2) != nullptr)
      return quantize_to_words(format, *call.at(2), call.rows(0, in).from(first), words, count);
    bytes_to_words(format, {call.at<std::uint8_t>(0) + first * in, in}, words, count);
  };
  emit_by_rows(plan, binding.has_input(2) ? "quantise" : "regroup bytes", input.layout.size() / columns,
               static_cast<double>(columns) / 2 + 20, {},
               {input, binding.input(1), binding.input(2), binding.new_output(1, {}), output}, kernel);
  return true;
}

// Of the numbers among `values`, and zero.
void find_extremes(const float* values, Index count, float* lowest_and_highest) {
  using enum kernels::Reduction;
  float lowest = 0;
  float highest = 0;
  if (count > 0) {
    kernels::reduce_rows(kMin, {values}, 1, &lowest, 1, count);
    kernels::reduce_rows(kMax, {values}, 1, &highest, 1, count);
  }
  if (std::isnan(lowest)) {
    lowest = highest = 0;
    for (const float value : std::span(values, count)) {
      lowest = std::min(lowest, value);
      highest = std::max(highest, value);
    }
  }
  lowest_and_highest[0] = std::min(lowest, 0.0F);
  lowest_and_highest[1] = std::max(highest, 0.0F);
}

bool bind_quantization_range(NodeBinding& binding, SharedByPlans& /*shared*/) {
  const View given = binding.input(0);
  const View input = binding.plan().rows(given, given.layout.memory_order(), given.rank());
  const Index size = input.layout.size();
  const kernels::Pieces pieces(size, kernels::worthwhile_tasks(static_cast<double>(size) / 4), kernels::kMaxLanes);
  binding.plan().emit("quantisation range", {.tasks = pieces.count(), .shared_floats = 2 * pieces.count()},
                      {input, binding.new_output(1, {}), binding.new_output(0, {})}, [pieces](const StepCall& call) {
                        float* extremes = call.workspace().shared;
                        call.threads().run(pieces.count(), [&](Index piece, int) {
                          find_extremes(call.at(0) + pieces.start(piece), pieces.size(piece), extremes + 2 * piece);
                        });
                        find_extremes(extremes, 2 * pieces.count(), extremes);
                        const float scale = (extremes[0] == extremes[1] ? 1 : extremes[1] - extremes[0]) / 255;
                        *call.at(2) = scale;
                        *call.at<std::uint8_t>(1) = static_cast<std::uint8_t>(
                            std::nearbyint(std::fmin(std::fmax(-extremes[0] / scale, 0.0F), 255.0F)));
                      });
  return true;
}

}  // namespace

void add_quantization_binders(BinderTable& table) {
  table["tindra.cpu.Words"] = bind_words;
  table["tindra.cpu.QuantizationRange"] = bind_quantization_range;
}

}  // namespace tindra::cpu

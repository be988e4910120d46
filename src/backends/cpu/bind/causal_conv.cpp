// CausalConvWithState: each channel's line is a weighted sum of its own history, shifted by each tap.

#include <algorithm>
#include <array>

#include "backends/cpu/bind/binders.hpp"
#include "kernels/simd/elementwise.hpp"

namespace tindra::cpu {
namespace {

struct CausalConv {
  enum Operand : std::uint8_t { kInput, kWeights, kBias, kPast, kPresent, kOutput };

  void operator()(const StepCall& call, Index first, Index count, int thread) const {
    const Index kept = taps - 1;
    auto** const shifted = reinterpret_cast<const float**>(call.workspace().scratch(thread));
    float* const history = call.workspace().scratch(thread) + taps * kernels::kFloatsPerPointer;
    for (Index tap = 0; tap < taps; ++tap) shifted[tap] = history + tap;
    const kernels::Rows past = call.rows(kPast, kept);
    const kernels::Rows present = call.rows(kPresent, kept);
    const kernels::Rows out = call.rows(kOutput, length);
    const float* const bias = call.at(kBias);
    for (Index row = first; row < first + count; ++row) {
      const Index channel = row % channels;
      past.data != nullptr ? std::copy_n(past.row(row), kept, history) : std::fill_n(history, kept, 0);
      std::copy_n(call.rows(kInput, length).row(row), length, history + kept);
      if (present.data != nullptr) std::copy_n(history + length, kept, present.row(row));
      kernels::weighted_sum({shifted, static_cast<std::size_t>(taps)}, call.rows(kWeights, taps).row(channel),
                            out.row(row), length);
      if (bias != nullptr)
        kernels::apply_unary({kernels::UnaryOp::kAffine, 1, bias[channel]}, out.from(row), out.from(row), 1, length);
    }
    if (applies_silu)
      kernels::apply_unary({kernels::UnaryOp::kSwish, 1}, out.from(first), out.from(first), 1, count * length);
  }

  Index channels;
  Index length;
  Index taps;
  bool applies_silu;
};

bool bind_causal_conv(NodeBinding& binding, SharedByPlans& /*shared*/) {
  const Shape shape = binding.output_shape();
  if (binding.output_info(0).type != DType::kFloat32 || element_count(shape) == 0) return false;
  std::array<View, 4> given;
  for (int i = 0; i < std::ssize(given); ++i) given.at(i) = binding.plan().row_major(binding.input(i));
  const CausalConv conv{shape[1], shape[2], given[1].shape()[2],
                        binding.attributes().get_string("activation") != "none"};
  const View present = binding.node().output(1) != ValueId::kNone ? binding.new_output(1, row_major_order(3)) : View{};
  emit_by_rows(binding.plan(), "causal conv", shape[0] * shape[1],
               60 + static_cast<double>(conv.length * conv.taps) / 4,
               {.thread_floats = conv.length + conv.taps * (kernels::kFloatsPerPointer + 1),
                .flops = 2 * static_cast<double>(element_count(shape) * conv.taps)},
               {given[0], given[1], given[2], given[3], present, binding.new_output(0, row_major_order(3))}, conv);
  return true;
}

}  // namespace

void add_causal_conv_binders(BinderTable& table) { table["CausalConvWithState"] = bind_causal_conv; }

}  // namespace tindra::cpu

// An RNN, GRU or LSTM becomes one matrix product for the inputs of all its steps, and then the recurrence proper.

#include "ops/nn/recurrent.hpp"

#include <cmath>

#include "backends/cpu/operators.hpp"
#include "backends/cpu/specialize/stages.hpp"
#include "kernels/product/recurrence.hpp"
#include "ops/evaluate.hpp"

namespace tindra::cpu {
namespace {

using namespace pattern;
using kernels::Cell;

// Absent for the rare settings that the kernel lacks.
std::optional<Cell> cell_for(const RecurrentSettings& settings) {
  using enum RecurrentActivation::Kind;
  const auto all_use = [&](const std::vector<RecurrentActivation::Kind>& kinds) {
    const auto uses = [&](int i) {
      return std::ranges::equal(settings.activations_of(i), kinds, {}, &RecurrentActivation::kind);
    };
    return uses(0) && uses(settings.direction_count() - 1);
  };
  if (settings.input_forget || !std::isinf(settings.clip)) return std::nullopt;
  if (all_use({kSigmoid, kTanh, kTanh})) return Cell::kLstm;
  if (all_use({kSigmoid, kTanh})) return settings.linear_before_reset ? Cell::kGru : Cell::kGruResetFirst;
  if (all_use({kTanh})) return Cell::kTanh;
  return all_use({kRelu}) ? std::optional(Cell::kRelu) : std::nullopt;
}

Tensor pack_state_weights(Cell cell, const Tensor& weights, const Threads& threads) {
  const std::int64_t directions = weights.shape()[0];
  const std::int64_t units = weights.shape()[2];
  const std::int64_t floats = kernels::Recurrence::packed_floats(cell, units);
  Tensor packed(DType::kFloat32, {directions, floats});
  const auto* source = reinterpret_cast<const float*>(weights.bytes().data());
  auto* out = packed.mutable_data<float>();
  threads.run(directions, [&](std::int64_t i, int) {
    kernels::Recurrence::pack(cell, units, source + i * weights.size() / directions, out + i * floats);
  });
  return packed;
}

// The state's biases join the inputs', but for a GRU candidate's, which the reset gate scales.
std::pair<ValueId, ValueId> split_biases(Rewrite& r, Cell cell, std::int64_t directions, std::int64_t units) {
  if (!r.has("bias")) return {ValueId::kNone, ValueId::kNone};
  const std::int64_t rows = kernels::gates_of(cell) * units;
  const std::int64_t zero = 2 * directions * rows;  // Its place, after all the biases.
  Ints of_input;
  Ints of_state;
  Ints of_candidate;
  for (std::int64_t first = 0; first < zero; first += 2 * rows) {
    for (std::int64_t i = 0; i < rows; ++i) {
      const bool stays_apart = cell == Cell::kGru && i >= 2 * units;
      of_input.push_back(first + i);
      of_state.push_back(stays_apart ? zero : first + rows + i);
      if (stays_apart) of_candidate.push_back(first + rows + i);
    }
  }
  const auto apply = [&](std::string_view op, const std::vector<ValueId>& inputs, const Attributes& attributes = {}) {
    const ValueId result = r.add(onnx_operators().type("", op, kNewestOpset), inputs, attributes);
    if (!r.constant("bias")) return result;
    std::vector<Tensor> arguments(inputs.size());
    std::ranges::transform(inputs, arguments.begin(), [&](ValueId id) { return r.graph().constant(id); });
    return r.add_constant(evaluate_node(*r.graph().producer(result), arguments).front());
  };
  const ValueId all =
      apply("Concat", {apply("Reshape", {r["bias"], r.add_ints({zero})}), r.add_constant(Tensor::of<float>({1}, {0}))},
            {{"axis", std::int64_t{0}}});
  const auto pick = [&](const Ints& places) { return apply("Gather", {all, r.add_ints(places)}); };
  return {apply("Add", {pick(of_input), pick(of_state)}), of_candidate.empty() ? ValueId::kNone : pick(of_candidate)};
}

void lower_recurrent(Rewrite& r) {
  constexpr std::int64_t kMostUnits = 1 << 16;
  const RecurrentSettings settings(r.root());
  const std::optional<Cell> cell = cell_for(settings);
  const std::int64_t units = r.root().attributes.get_int("hidden_size", r.shape("r")[2].constant().value_or(0));
  if (!cell || r.info("w").type != DType::kFloat32 || units <= 0 || units > kMostUnits || r.shape("w")[2] == 0) return;
  const auto [bias, candidate_bias] = split_biases(r, *cell, settings.direction_count(), units);
  const Tensor input_weights = r.constant("w");
  const std::int64_t rows = settings.direction_count() * kernels::gates_of(*cell) * units;
  const ValueId matrix = input_weights ? r.add_constant(input_weights.reshaped({rows, input_weights.shape()[2]}))
                                       : r.add("Flatten", {r["w"]}, {{"axis", std::int64_t{2}}});
  const ValueId from_input = fused::add(r, fused::MatMul{r["x"], r.add("Transpose", {matrix}), {bias}});
  const ValueId weights =
      r.constant("r") ? r.add_constant(pack_state_weights(*cell, r.constant("r"), r.options().threads)) : r["r"];
  const Recurrence recurrence{.from_input = from_input,
                              .weights = weights,
                              .candidate_bias = candidate_bias,
                              .lengths = r["lengths"],
                              .first_state = r["first_state"],
                              .first_cell = r["first_cell"],
                              .cell = *cell,
                              .units = units,
                              .reverse = settings.runs_backwards(0),
                              .batch_first = settings.batch_first};
  const std::vector<ValueId> outputs =
      fused::add_with_outputs(r, static_cast<int>(r.root().outputs.size()), recurrence);
  for (int i = 0; i < std::ssize(outputs); ++i) {
    if (r.root().output(i) != ValueId::kNone) r.replace(r.root().output(i), outputs[i]);
  }
}

}  // namespace

std::vector<Rule> recurrent_rules(const Condition& is_own) {
  const std::vector<Pattern> inputs = {any("x"),
                                       any("w"),
                                       any("r"),
                                       optional(any("bias")),
                                       optional(any("lengths")),
                                       optional(any("first_state")),
                                       optional(any("first_cell"))};
  return {{"cpu-recurrent", op("RNN", inputs) | op("GRU", inputs) | op("LSTM", inputs), is_own, lower_recurrent}};
}

}  // namespace tindra::cpu

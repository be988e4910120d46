#include "backends/cpu/operators.hpp"

#include <algorithm>
#include <limits>

#include "backends/cpu/byte_operators.hpp"
#include "backends/cpu/classical_operators.hpp"
#include "base/text.hpp"
#include "fused/block_weights.hpp"
#include "kernels/product/recurrence.hpp"
#include "ops/nn/matmul.hpp"
#include "tensor/shape.hpp"

namespace tindra::cpu {
namespace {

bool all_equal(const Ints& list, std::int64_t value) { return std::ranges::count(list, value) == std::ssize(list); }

void require_packable(const Shape& weights) {
  TINDRA_REQUIRE(weights.size() >= 2 && std::ranges::min(weights) > 0, kInvalidModel,
                 "weights of the shape {} cannot be packed", to_string(weights));
}

}  // namespace

const OpRegistry& operators() {
  return fused::registry_of<ByteAverage, ByteChain, ByteProduct, ByteTable, Interleave, MendWidened, NarrowGather,
                            NarrowMatMul, PackedConv, PackedMatMul, Recurrence, Decide, PairSums, TreeSums,
                            VectorDistances>();
}

Results PackedFactors::result(const Operands& operands, const fused::Epilogue& epilogue, SymShape shape,
                              int channel_axis) const {
  operands.require_type("x", x);
  operands.require_type("weights", weights);
  epilogue.check(operands, shape, shape[channel_axis]);
  return {{DType::kFloat32, std::move(shape)}};
}

bool PackedConv::can_have_prologue() const {
  const Shape& weights = factors.weight_shape;
  return !window.is_transposed() && window.groups == 1 && all_equal({weights.begin() + 2, weights.end()}, 1) &&
         all_equal(window.strides, 1) && all_equal(window.pads, 0);
}

Results PackedConv::infer(const Operands& operands) const {
  require_packable(factors.weight_shape);
  const SymShape& x = operands.shape(factors.x);
  SymShape shape = window.result_shape(x, to_syms(factors.weight_shape));
  TINDRA_REQUIRE(!prologue || can_have_prologue(), kInvalidModel, "only a pointwise convolution has a prologue");
  operands.require_elements("the prologue's scale", prologue.scale, DType::kFloat32, {x[1], x[0] * x[1]});
  operands.require_elements("the prologue's shift", prologue.shift, DType::kFloat32, {x[1]});
  return factors.result(operands, epilogue, std::move(shape), 1);
}

Results PackedMatMul::infer(const Operands& operands) const {
  require_packable(factors.weight_shape);
  TINDRA_REQUIRE(factors.weight_shape.size() == 2, kInvalidModel, "packed weights must be one matrix, not {}",
                 to_string(factors.weight_shape));
  SymShape shape = matmul_shape(operands.shape(factors.x), to_syms(factors.weight_shape));
  const int columns = static_cast<int>(shape.size()) - 1;
  return factors.result(operands, epilogue, std::move(shape), columns);
}

void NarrowWeights::check(const Operands& operands) const {
  shape.require_valid();
  operands.require_elements("weights", packed, DType::kUInt8, {shape.bytes()});
}

Results NarrowMatMul::infer(const Operands& operands) const {
  weights.check(operands);
  operands.require_type("x", x);
  SymShape shape = matmul_shape(operands.shape(x), {weights.shape.depth, weights.shape.columns});
  epilogue.check(operands, shape, weights.shape.columns);
  return {{DType::kFloat32, std::move(shape)}};
}

Results NarrowGather::infer(const Operands& operands) const {
  weights.check(operands);
  return fused::looked_up_rows(operands, indices, weights.shape.depth);
}

Results Recurrence::infer(const Operands& operands) const {
  TINDRA_REQUIRE(units > 0 && units <= std::numeric_limits<std::int32_t>::max(), kInvalidModel,
                 "it cannot have {} units", units);
  operands.require_rank("from_input", from_input, 3, 3);
  operands.require_rank("weights", weights, 2, 3);
  const SymShape& x = operands.shape(from_input);
  const Sym directions = operands.shape(weights)[0];
  TINDRA_REQUIRE(!differ(directions, 1) || !differ(directions, 2), kInvalidModel, "it has weights for {} directions",
                 to_string(directions));
  const Sym batch = x[batch_first ? 0 : 1];
  const SymShape state = batch_first ? SymShape{batch, directions, units} : SymShape{directions, batch, units};
  const auto require = [&](std::string_view name, ValueId id, const SymShape& shape, DType type = DType::kFloat32) {
    operands.require_type(name, id, type);
    operands.require_shape(name, id, shape);
  };
  require("from_input", from_input, {x[0], x[1], directions * kernels::gates_of(cell) * units});
  require("weights", weights,
          operands.shape(weights).size() == 2 ? SymShape{directions, kernels::Recurrence::packed_floats(cell, units)}
                                              : SymShape{directions, kernels::gates_of(cell) * units, units});
  require("candidate_bias", candidate_bias, {directions * units});
  require("sequence_lens", lengths, {batch}, DType::kInt32);
  require("initial_h", first_state, state);
  require("initial_c", first_cell, state);
  const SymShape steps =
      batch_first ? SymShape{batch, x[1], directions, units} : SymShape{x[0], directions, batch, units};
  return {{DType::kFloat32, steps}, {DType::kFloat32, state}, {DType::kFloat32, state}};
}

Results Interleave::infer(const Operands& operands) const {
  const SymShape& from = operands.shape(x);
  SymShape to = operands.sizes("sizes", sizes);
  bool fits = from.size() == phases.size() + 2 && to.size() == from.size() && skipped.size() == phases.size() &&
              !differ(to[0], from[0]) && !differ(to[1] * product(to_syms(phases)), from[1]);
  for (std::size_t i = 0; fits && i < phases.size(); ++i) {
    fits = phases[i] > 0 && skipped[i] >= 0 && !provably_less(to[i + 2], 0) &&
           !provably_less(from[i + 2] * phases[i] - skipped[i], to[i + 2]);
  }
  TINDRA_REQUIRE(fits, kInvalidModel, "{} in the phases [{}], less [{}] pixels, does not make {}", to_string(from),
                 join(phases), join(skipped), to_string(to));
  return {{operands.info(x).type, std::move(to)}};
}

SymShape MendWidened::widened(SymShape weight_shape) const {
  weight_shape.front() = weight_shape.front() * window.strides.back();
  weight_shape.back() = weight_shape.back() + window.strides.back() - 1;
  return weight_shape;
}

Results MendWidened::infer(const Operands& operands) const {
  TINDRA_REQUIRE(!window.strides.empty() && window.groups == 1 && !window.is_transposed(), kInvalidModel,
                 "only a plain convolution with strides can have been widened");
  operands.require_type("result", result);
  operands.require_type("x", x);
  operands.require_type("weights", weights);
  operands.require_rank("weights", weights, 3);
  operands.require_elements("bias", bias, DType::kFloat32, {operands.shape(weights)[0]});
  operands.require_shape("result", result, window.result_shape(operands.shape(x), widened(operands.shape(weights))));
  return {{DType::kFloat32, operands.shape(result)}};
}

}  // namespace tindra::cpu

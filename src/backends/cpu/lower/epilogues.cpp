// What follows a convolution or a matrix product moves into its epilogue: activation(product + bias + residual).

#include "backends/cpu/fused_ops.hpp"
#include "backends/cpu/lower/lowering.hpp"

namespace tindra::cpu {
namespace {

using namespace pattern;

// The node that alone reads the root's result and whose own result has the same shape.
const Node* follower_of(const Match& m, const Claims& claims) {
  const NodeId id = m.sole_reader(m.result());
  if (id == NodeId::kNone || m.root().attributes.has("activation")) return nullptr;
  const Node& follower = m.graph().node(id);
  return claims.may_take(m.graph(), follower) && m.shape(follower.output()) == m.shape(m.result()) ? &follower
                                                                                                   : nullptr;
}

// What the follower adds to the root's result, or kNone.
ValueId addend_of(const Match& m, const Node* follower) {
  if (follower == nullptr || follower->input_count() != 2 || as_binary(m.graph(), *follower) != kernels::BinaryOp::kAdd)
    return ValueId::kNone;
  // Batched products have no one bias or pitch for all their matrices.
  if (m.root().op->name == "MatMul" && m.shape(m.root().input(kWeightsSlot)).size() != 2) return ValueId::kNone;
  return follower->input(follower->input(0) == m.result() ? 1 : 0);
}

void take_in(Rewrite& r, const Node& follower, std::vector<ValueId> inputs, Attributes attributes) {
  r.claim(r.sole_reader(r.result()));
  r.replace(follower.output(), r.add(r.root().op, std::move(inputs), std::move(attributes)));
}

void take_in_operand(Rewrite& r, const Node& follower, int slot, ValueId operand) {
  std::vector<ValueId> inputs = r.root().inputs;
  inputs.resize(std::max<std::size_t>(inputs.size(), slot + 1), ValueId::kNone);
  inputs[slot] = operand;
  take_in(r, follower, std::move(inputs), r.root().attributes);
}

void fuse_bias(Rewrite& r, const Claims& claims) {
  const Node* follower = follower_of(r, claims);
  const ValueId bias = addend_of(r, follower);
  if (bias == ValueId::kNone || r.root().input(kBiasSlot) != ValueId::kNone) return;
  const SymShape& result = r.shape(r.result());
  const SymShape& shape = r.shape(bias);
  const std::size_t from_end = r.root().op->name == "MatMul" ? 1 : result.size() - 1;
  const Sym channels = result[result.size() - from_end];
  if (shape.size() < from_end || shape[shape.size() - from_end] != channels || product(shape) != channels) return;
  take_in_operand(r, *follower, kBiasSlot, bias);
}

void fuse_residual(Rewrite& r, const Claims& claims) {
  const Node* follower = follower_of(r, claims);
  const ValueId residual = addend_of(r, follower);
  if (residual == ValueId::kNone || r.root().input(kResidualSlot) != ValueId::kNone) return;
  // Whatever surely repeats would have to be written out in full first.
  const auto surely_repeats = [](Sym own, Sym full) { return own == 1 && full != 1; };
  const SymShape& result = r.shape(r.result());
  SymShape shape = r.shape(residual);
  shape.insert(shape.begin(), result.size() - shape.size(), 1);
  if (!std::ranges::equal(shape, result, std::not_fn(surely_repeats))) return;
  take_in_operand(r, *follower, kResidualSlot, residual);
}

void fuse_activation(Rewrite& r, const Claims& claims) {
  const Node* follower = follower_of(r, claims);
  const std::optional<UnaryCall> call = follower != nullptr ? as_unary(r.graph(), *follower) : std::nullopt;
  if (!call || call->argument != r.result()) return;
  Attributes attributes = r.root().attributes;
  set_activation(attributes, call->function);
  take_in(r, *follower, r.root().inputs, std::move(attributes));
}

}  // namespace

std::vector<Rule> epilogue_rules(const Claims& claims) {
  const Pattern any_product = op(kDomain, "Conv", {}) | op(kDomain, "ConvTranspose", {}) | op(kDomain, "MatMul", {});
  const Pattern with_epilogue = any_product | op(kDomain, "GroupNorm", {});
  return {
      {"fuse-bias", any_product, nullptr, [&claims](Rewrite& r) { fuse_bias(r, claims); }},
      {"fuse-residual", with_epilogue, nullptr, [&claims](Rewrite& r) { fuse_residual(r, claims); }},
      {"fuse-activation", with_epilogue, nullptr, [&claims](Rewrite& r) { fuse_activation(r, claims); }},
  };
}

}  // namespace tindra::cpu

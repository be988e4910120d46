// What follows a convolution or a matrix product moves into its epilogue: activation(product + bias + residual).

#include "fused/block_weights.hpp"
#include "fused/functions.hpp"
#include "fused/norms.hpp"
#include "fused/products.hpp"
#include "fused/rules/claims.hpp"

namespace tindra::fused {
namespace {

// The node that alone reads the root's result and whose own result has the same shape. Nothing follows an activation.
const Node* follower_of(const Match& m, const Claims& claims, const Epilogue& epilogue) {
  const NodeId id = m.sole_reader(m.result());
  if (id == NodeId::kNone || epilogue.has_activation()) return nullptr;
  const Node& follower = m.graph().node(id);
  return claims.may_take(m.graph(), follower) && m.shape(follower.output()) == m.shape(m.result()) ? &follower
                                                                                                   : nullptr;
}

// What the follower adds to the root's result, or kNone.
template <class Op>
ValueId addend_of(const Match& m, const Op& op, const Node& follower) {
  if (follower.input_count() != 2 || as_binary(m.graph(), follower) != kernels::BinaryOp::kAdd) return ValueId::kNone;
  // Batched products have no one bias or pitch for all their matrices.
  if constexpr (std::is_same_v<Op, MatMul>) {
    if (m.shape(op.weights).size() != 2) return ValueId::kNone;
  }
  return follower.input(follower.input(0) == m.result() ? 1 : 0);
}

// Each of these three moves the follower into the operator's epilogue, and returns whether it could.

template <class Op>
bool take_bias(const Match& m, Op& op, const Node& follower) {
  const ValueId bias = addend_of(m, op, follower);
  if (bias == ValueId::kNone || op.epilogue.bias != ValueId::kNone) return false;
  op.epilogue.bias = bias;
  return is_per_channel(m.shape(bias), m.shape(m.result()), std::is_same_v<Op, Conv>);
}

template <class Op>
bool take_residual(const Match& m, Op& op, const Node& follower) {
  const ValueId residual = addend_of(m, op, follower);
  if (residual == ValueId::kNone || op.epilogue.residual != ValueId::kNone) return false;
  // Whatever surely repeats would have to be written out in full first.
  const auto surely_repeats = [](Sym own, Sym full) { return own == 1 && full != 1; };
  const SymShape& result = m.shape(m.result());
  SymShape shape = m.shape(residual);
  shape.insert(shape.begin(), result.size() - shape.size(), 1);
  op.epilogue.residual = residual;
  return std::ranges::equal(shape, result, std::not_fn(surely_repeats));
}

template <class Op>
bool take_activation(const Match& m, Op& op, const Node& follower) {
  const std::optional<UnaryCall> call = as_unary(m.graph(), follower);
  if (!call || call->argument != m.result()) return false;
  op.epilogue.activation = call->function;
  return true;
}

template <class Op>
Rule epilogue_rule(std::string_view name, const Claims& claims, bool (*take)(const Match&, Op&, const Node&)) {
  return {name, pattern_of<Op>(), nullptr, [&claims, take](Rewrite& r) {
            Op op = read<Op>(r.root());
            const Node* follower = follower_of(r, claims, op.epilogue);
            if (follower == nullptr || !take(r, op, *follower)) return;
            r.claim(r.sole_reader(r.result()));
            r.replace(follower->output(), add(r, std::move(op)));
          }};
}

}  // namespace

std::vector<Rule> epilogue_rules(const Claims& claims) {
  return {
      epilogue_rule("fuse-bias", claims, take_bias<Conv>),
      epilogue_rule("fuse-bias", claims, take_bias<MatMul>),
      epilogue_rule("fuse-bias", claims, take_bias<BlockMatMul>),
      epilogue_rule("fuse-residual", claims, take_residual<Conv>),
      epilogue_rule("fuse-residual", claims, take_residual<MatMul>),
      epilogue_rule("fuse-residual", claims, take_residual<BlockMatMul>),
      epilogue_rule("fuse-residual", claims, take_residual<GroupNorm>),
      epilogue_rule("fuse-activation", claims, take_activation<Conv>),
      epilogue_rule("fuse-activation", claims, take_activation<MatMul>),
      epilogue_rule("fuse-activation", claims, take_activation<BlockMatMul>),
      epilogue_rule("fuse-activation", claims, take_activation<GroupNorm>),
  };
}

}  // namespace tindra::fused

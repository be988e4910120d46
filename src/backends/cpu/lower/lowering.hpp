#pragma once

#include <optional>
#include <span>
#include <vector>

#include "kernels/epilogue.hpp"
#include "kernels/simd/elementwise.hpp"
#include "passes/rewriter.hpp"

// The stages of lowering, in the order they run.

namespace tindra::cpu {

// Which nodes the back end may take into its fused operators.
class Claims {
 public:
  Claims(const Graph& graph, std::span<const std::string> excluded_ops);

  bool is_excluded(const Node& node) const;

  // It makes float32 and the user has not excluded it.
  bool may_take(const Graph& graph, const Node& node) const;
  bool may_take_all(const Match& match) const;

  // Bind computes such a value once, on the reference, so fusing its node would only add work to every run.
  bool follows_from_shapes(ValueId value) const {
    return index_of(value) < from_shapes_.size() && from_shapes_[index_of(value)];
  }

 private:
  std::span<const std::string> excluded_ops_;
  std::vector<bool> from_shapes_;
};

// Rules match a node by its first output, which an RNN, GRU or LSTM may omit.
void give_recurrent_nodes_first_outputs(Graph& graph);

inline constexpr std::string_view kWidenRule = "widen-float16";
void widen_float16(Graph& graph, std::span<const std::string> excluded_ops, const Threads& threads);

std::vector<Rule> quantized_operator_rules(const Claims& claims);
std::vector<Rule> integer_product_rules(const Claims& claims);
std::vector<Rule> dequantization_rules(const Claims& claims);
std::vector<Rule> einsum_rules(const Claims& claims);
std::vector<Rule> attention_rules(const Claims& claims);
std::vector<Rule> reshaped_norm_rules(const Claims& claims);
std::vector<Rule> group_norm_rules(const Claims& claims);
std::vector<Rule> recurrent_rules(const Claims& claims);
std::vector<Rule> roll_rules(const Claims& claims);
std::vector<Rule> phase_rules(const Claims& claims);
std::vector<Rule> product_rules(const Claims& claims);
std::vector<Rule> epilogue_rules(const Claims& claims);

// Turns elementwise nodes into Elementwise ones and, with `merge`, as many as possible into each.
inline constexpr std::string_view kChainRule = "fuse-elementwise";
void chain_elementwise(Graph& graph, const Claims& claims, bool merge);

// The rest is for the CPU's kernels alone, not for the back ends that share its fused operators.

std::vector<Rule> prologue_rules();

void pack_weights(Graph& graph, const Threads& threads);

// What the kernels call an elementwise node, if they have it. A constant scalar operand makes a node unary.
struct UnaryCall {
  kernels::Unary function;
  ValueId argument;
};
std::optional<UnaryCall> as_unary(const Graph& graph, const Node& node);
std::optional<kernels::BinaryOp> as_binary(const Graph& graph, const Node& node);

}  // namespace tindra::cpu

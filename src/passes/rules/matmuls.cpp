// Products of two matrices become Gemm, which takes in a bias and transposed operands.

#include "passes/operands.hpp"
#include "passes/rules/rules.hpp"
#include "tensor/dtype.hpp"

namespace tindra {
namespace {

constexpr int kGemmWithoutBiasSince = 11;

Pattern matrix(std::string_view name) {
  return pattern::any(name).where(
      [](const Graph& graph, ValueId id) { return graph.info(id).rank() == 2 && is_float(graph.info(id).type); });
}

Rule bias_rule() {
  using namespace pattern;
  const Pattern product = matmul(matrix("a"), matrix("b")) | op("Gemm", {matrix("a"), matrix("b")});
  return {"matmul-add-to-gemm", product.named("product") + constant("bias"),
          [](const Match& m) {
            // Add may broadcast the product to the bias; Gemm only does the reverse.
            return m.shape(m.result()) == m.shape("product");
          },
          [](Rewrite& r) {
            Attributes attributes = r.node("product").attributes;
            attributes.erase("beta");
            r.replace_root(r.add("Gemm", {r["a"], r["b"], r["bias"]}, std::move(attributes)));
          }};
}

Rule transposed_operand_rule(int slot) {
  using namespace pattern;
  std::vector<Pattern> operands = {matrix("a"), matrix("b")};
  operands[slot] = op("Transpose", {operands[slot]}).named("transposed").shared();
  const Pattern product = matmul(operands[0], operands[1]) | op("Gemm", {operands[0], operands[1], optional(any("c"))});
  return {"transpose-into-gemm", product,
          [](const Match& m) {
            return permutation_of(m.graph(), m.node("transposed")) == Ints{1, 0} &&
                   (m.has("c") || m.options().opset >= kGemmWithoutBiasSince);
          },
          [flag = slot == 0 ? "transA" : "transB"](Rewrite& r) {
            Attributes attributes = r.root().attributes;
            attributes.set(flag, std::int64_t{attributes.get_flag(flag) ? 0 : 1});
            r.replace_root(r.add("Gemm", {r["a"], r["b"], r["c"]}, std::move(attributes)));
          }};
}

}  // namespace

std::vector<Rule> matmul_rules() { return {bias_rule(), transposed_operand_rule(0), transposed_operand_rule(1)}; }

}  // namespace tindra

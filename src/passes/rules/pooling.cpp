// An average and a pointwise convolution commute, so a pool that shrinks the map goes first and saves that much
// arithmetic.

#include <algorithm>

#include "passes/rules/rules.hpp"

namespace tindra {
namespace {

bool are_all(const Attributes& attributes, std::string_view name, std::int64_t value) {
  return std::ranges::all_of(attributes.get_ints(name, {}), [&](std::int64_t given) { return given == value; });
}

bool commutes(const Match& m) {
  const Attributes& conv = m.node("conv").attributes;
  const Attributes& pool = m.root().attributes;
  const SymShape& weight = m.shape("weight");
  const bool is_pointwise = std::all_of(weight.begin() + 2, weight.end(), [](Sym size) { return size == 1; }) &&
                            are_all(conv, "strides", 1) && are_all(conv, "pads", 0);
  // Padding that counts as zeros would thin the bias out.
  const bool is_padded = !are_all(pool, "pads", 0) || pool.get_string("auto_pad", "NOTSET").starts_with("SAME");
  return is_pointwise && !is_padded && (m.root().is("GlobalAveragePool") || !are_all(pool, "strides", 1));
}

void pool_first(Rewrite& r) {
  const Node& conv = r.node("conv");
  const ValueId pooled = r.add(r.root().op, {r["x"]}, r.root().attributes);
  r.replace_root(r.add(conv.op, {pooled, r["weight"], r["bias"]}, conv.attributes));
}

}  // namespace

std::vector<Rule> pooling_rules() {
  using namespace pattern;
  const Pattern conv = op("Conv", {any("x"), any("weight"), optional(any("bias"))}).named("conv");
  return {{"pool-before-conv", op("AveragePool", {conv}) | op("GlobalAveragePool", {conv}), commutes, pool_first}};
}

}  // namespace tindra

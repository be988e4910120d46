#include "backends/cpu/specialize/stages.hpp"
#include "fused/elementwise.hpp"

namespace tindra::cpu {

ValueId add_epilogue(Rewrite& r, ValueId image, const fused::Epilogue& epilogue) {
  using kernels::BinaryOp;
  using kernels::ChainLink;
  Ints per_channel(r.shape(image).size() - 1, 1);
  per_channel.front() = -1;
  fused::Elementwise chain{{image}};
  const auto combine = [&](BinaryOp op, ValueId operand, bool is_per_channel) {
    if (operand == ValueId::kNone) return;
    chain.links.push_back({.kind = ChainLink::Kind::kBinary, .binary = op, .b = chain.inputs.size()});
    chain.inputs.push_back(is_per_channel ? r.add("Reshape", {operand, r.add_ints(per_channel)}) : operand);
  };
  combine(BinaryOp::kAdd, epilogue.bias, true);
  combine(BinaryOp::kAdd, epilogue.residual, false);
  if (epilogue.has_activation()) chain.links.push_back({.unary = epilogue.activation});
  for (std::size_t i = 1; i < chain.links.size(); ++i) chain.links[i].a = chain.inputs.size() + i - 1;
  return chain.links.empty() ? image : fused::add(r, std::move(chain));
}

}  // namespace tindra::cpu

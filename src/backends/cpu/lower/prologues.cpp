// A pointwise convolution takes in a chain that scales its input's channels: a batch norm with its activation, as in
// DenseNet, or a squeeze-and-excitation gate.

#include "backends/cpu/fused_ops.hpp"
#include "backends/cpu/lower/lowering.hpp"

namespace tindra::cpu {
namespace {

using namespace pattern;

// Whether `operand` has one value for each channel of `image` or, with `per_sample`, for each sample and channel.
bool is_per_channel(SymShape operand, const SymShape& image, bool per_sample) {
  if (operand.size() > image.size()) return false;
  operand.insert(operand.begin(), image.size() - operand.size(), 1);
  return (operand[0] == 1 || (per_sample && operand[0] == image[0])) && operand[1] == image[1] &&
         std::all_of(operand.begin() + 2, operand.end(), [](Sym size) { return size == 1; });
}

void fuse_prologue(Rewrite& r) {
  using kernels::ChainLink;
  const Node& conv = r.root();
  const Node* chain = r.graph().producer(conv.input(0));
  if (chain == nullptr || !chain->is(kDomain, "Elementwise") || r.sole_reader(conv.input(0)) == NodeId::kNone ||
      conv.input(kInputScaleSlot) != ValueId::kNone || !takes_prologue(conv, r.shape(conv.input(kWeightsSlot))))
    return;
  const SymShape& image = r.shape(conv.input(0));
  const std::vector<ChainLink> links = links_of(chain->attributes, chain->inputs.size());
  const auto is = [&](std::size_t i, kernels::BinaryOp op) {
    return i < links.size() && links[i].kind == ChainLink::Kind::kBinary && links[i].binary == op;
  };
  if (!is(0, kernels::BinaryOp::kMul)) return;
  ValueId x = chain->inputs[links[0].a];
  ValueId scale = chain->inputs[links[0].b];
  if (r.shape(x) != image) std::swap(x, scale);
  if (r.shape(x) != image || !is_per_channel(r.shape(scale), image, true)) return;

  std::size_t taken = 1;
  const auto last_result = [&] { return chain->inputs.size() + taken - 1; };
  ValueId shift = ValueId::kNone;
  if (is(taken, kernels::BinaryOp::kAdd)) {
    const auto [addend, result] = std::minmax(links[taken].a, links[taken].b);
    if (result != last_result() || addend >= chain->inputs.size()) return;
    shift = chain->inputs[addend];
    if (!is_per_channel(r.shape(shift), image, false)) return;
    ++taken;
  }
  Attributes attributes = conv.attributes;
  if (taken < links.size() && links[taken].kind == ChainLink::Kind::kUnary && links[taken].a == last_result())
    set_activation(attributes, links[taken++].unary, kInputActivation);
  if (taken != links.size()) return;

  std::vector<ValueId> inputs = conv.inputs;
  inputs[0] = x;
  inputs.resize(kInputScaleSlot, ValueId::kNone);
  inputs.insert(inputs.end(), {scale, shift});
  r.claim(r.graph().value(conv.input(0)).producer);
  r.replace_root(r.add(conv.op, std::move(inputs), std::move(attributes)));
}

}  // namespace

std::vector<Rule> prologue_rules() { return {{"fuse-prologue", op(kDomain, "Conv", {}), nullptr, fuse_prologue}}; }

}  // namespace tindra::cpu

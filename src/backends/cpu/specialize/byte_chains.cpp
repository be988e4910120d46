// The conversions that no product, pool or table has taken in become part of the chain beside them, or a chain alone.

#include "backends/cpu/byte_operators.hpp"
#include "backends/cpu/specialize/quantized_values.hpp"

namespace tindra::cpu {
namespace {

// Returns whether any input could be read as bytes.
bool read_bytes(ByteChain& chain, const QuantizedValues& values) {
  bool has_bytes = false;
  for (ValueId& input : chain.chain.inputs) {
    const auto source = values.dequantized_from(input);
    chain.input_grids.push_back(source ? source->grid : ByteGrid());
    if (source) input = source->bytes;
    has_bytes = has_bytes || source;
  }
  return has_bytes;
}

void dequantize_in_chain(Rewrite& r, const QuantizedValues& values) {
  if (values.producer(r.result()) == nullptr) return;
  ByteChain chain{fused::read<fused::Elementwise>(r.root())};
  if (read_bytes(chain, values)) r.replace_root(fused::add(r, std::move(chain)));
}

void quantize_in_chain(Rewrite& r, const QuantizedValues& values) {
  const ByteGrid grid = values.quantized_to(r.result());
  const Node* node = grid ? claim_producer(r, values, r.root().input(0)) : nullptr;
  if (node == nullptr || !(fused::is<ByteChain>(*node) || fused::is<fused::Elementwise>(*node))) return;
  ByteChain chain =
      fused::is<ByteChain>(*node) ? fused::read<ByteChain>(*node) : ByteChain{fused::read<fused::Elementwise>(*node)};
  chain.result = grid;
  r.replace_root(fused::add(r, std::move(chain)));
}

void convert_alone(Rewrite& r, const QuantizedValues& values) {
  ByteChain chain{.chain = {{r.root().input(0)}}, .result = values.quantized_to(r.result())};
  if (const auto source = values.dequantized_from(r.result())) chain.input_grids = {source->grid};
  if (chain.result || !chain.input_grids.empty()) r.replace_root(fused::add(r, std::move(chain)));
}

}  // namespace

std::vector<Rule> byte_chain_rules(const QuantizedValues& values) {
  return {{kByteRule, fused::pattern_of<fused::Elementwise>(), nullptr,
           [&values](Rewrite& r) { dequantize_in_chain(r, values); }},
          {kByteRule, pattern::op("QuantizeLinear"), nullptr, [&values](Rewrite& r) { quantize_in_chain(r, values); }}};
}

std::vector<Rule> lone_conversion_rules(const QuantizedValues& values) {
  return {{kByteRule, pattern::op("QuantizeLinear") | pattern::op("DequantizeLinear"), nullptr,
           [&values](Rewrite& r) { convert_alone(r, values); }}};
}

}  // namespace tindra::cpu

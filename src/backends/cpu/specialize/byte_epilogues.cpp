// A product of bytes takes in the QuantizeLinear after it, a residual that is added between two of those, and a table.
// Any function of one byte becomes such a table.

#include <algorithm>
#include <cmath>
#include <numeric>

#include "backends/cpu/byte_operators.hpp"
#include "backends/cpu/specialize/quantized_values.hpp"
#include "fused/rules/quantized_operand.hpp"
#include "kernels/simd/byte_grids.hpp"
#include "ops/evaluate.hpp"
#include "passes/operands.hpp"

namespace tindra::cpu {
namespace {

using kernels::ChainLink;
using kernels::kByteValues;

// The product that makes `value` for its one reader, which the rewrite then takes in.
std::optional<ByteProduct> claim_product(Rewrite& r, const QuantizedValues& values, ValueId value) {
  const Node* node = values.producer(value);
  if (node == nullptr || !fused::is<ByteProduct>(*node) || claim_producer(r, values, value) == nullptr)
    return std::nullopt;
  return fused::read<ByteProduct>(*node);
}

// The kernel that requantises does not look for infinities and NaNs, so none may arise.
bool has_modest_constants(const Graph& graph, const ByteEpilogue& epilogue) {
  constexpr float kLargest = 1e12F;
  const auto is_modest = [&](ValueId id) {
    return id == ValueId::kNone ||
           (graph.constant(id) && std::ranges::all_of(graph.constant(id).values<float>(),
                                                      [](float value) { return std::abs(value) < kLargest; }));
  };
  return epilogue.x_scale == ValueId::kNone && is_modest(epilogue.scale) && is_modest(epilogue.floats.bias);
}

void requantize_product(Rewrite& r, const QuantizedValues& values) {
  std::optional<ByteProduct> product = claim_product(r, values, r.root().input(0));
  if (!product || !has_modest_constants(r.graph(), product->epilogue)) return;
  product->epilogue.result = values.quantized_to(r.result());
  r.replace_root(fused::add(r, std::move(*product)));
}

// The activation after a sum of two inputs, if that is all that the chain does.
std::optional<kernels::Unary> activation_of_sum(const fused::Elementwise& chain) {
  const std::vector<ChainLink>& links = chain.links;
  if (chain.inputs.size() != 2 || links.size() > 2 || links[0].kind != ChainLink::Kind::kBinary ||
      links[0].binary != kernels::BinaryOp::kAdd || links[0].a == links[0].b)
    return std::nullopt;
  if (links.size() == 1) return kernels::Unary();
  return links[1].kind == ChainLink::Kind::kUnary && links[1].a == 2 ? std::optional(links[1].unary) : std::nullopt;
}

// Quantize(activation(Dequantize(product) + residual)), with the product as input `side` of the sum.
void add_residual(Rewrite& r, const QuantizedValues& values, std::size_t side) {
  const Node* sum = claim_producer(r, values, r.root().input(0));
  if (sum == nullptr || !fused::is<fused::Elementwise>(*sum)) return;
  const auto chain = fused::read<fused::Elementwise>(*sum);
  const std::optional<kernels::Unary> activation = activation_of_sum(chain);
  if (!activation) return;
  const auto own = values.dequantized_from(chain.inputs[side]);
  if (!own || claim_producer(r, values, chain.inputs[side]) == nullptr || r.shape(own->bytes) != r.shape(r.result()))
    return;
  std::optional<ByteProduct> product = claim_product(r, values, own->bytes);
  const ValueId residual = chain.inputs[1 - side];
  // The residual is whole or, like a bias that was quantised on its own, one row for all.
  const SymShape& result = r.shape(r.result());
  if (!product ||
      (r.shape(residual) != result && !fused::is_per_channel(r.shape(residual), result, product->convolves())))
    return;
  ByteEpilogue& epilogue = product->epilogue;
  if (epilogue.result != own->grid || epilogue.floats.residual != ValueId::kNone || epilogue.floats.has_activation() ||
      epilogue.table != ValueId::kNone)
    return;
  epilogue.before_residual = own->grid;
  epilogue.floats.residual = residual;
  epilogue.floats.activation = *activation;
  epilogue.result = values.quantized_to(r.result());
  r.replace_root(fused::add(r, std::move(*product)));
}

void read_residual_as_bytes(Rewrite& r, const QuantizedValues& values) {
  auto product = fused::read<ByteProduct>(r.root());
  const auto residual = values.dequantized_from(product.epilogue.floats.residual);
  if (!residual) return;
  product.epilogue.floats.residual = residual->bytes;
  product.epilogue.residual_grid = residual->grid;
  r.replace_root(fused::add(r, std::move(product)));
}

using Table = std::array<std::uint8_t, kByteValues>;

Table identity_table() {
  Table table{};
  std::iota(table.begin(), table.end(), 0);
  return table;
}

// What `floats` is for each value of some bytes, if it is dequantised from them or from a table of them. `bytes` is set
// to those, or must be them already.
Tensor values_by_byte(const Graph& graph, const QuantizedValues& values, ValueId floats, ValueId& bytes) {
  auto source = values.dequantized_from(floats);
  if (!source) return {};
  Table table = identity_table();
  if (const Node* node = values.producer(source->bytes); node != nullptr && fused::is<ByteTable>(*node)) {
    const auto look_up = fused::read<ByteTable>(*node);
    std::copy_n(static_cast<const std::uint8_t*>(graph.constant(look_up.table).raw()), kByteValues, table.begin());
    source->bytes = look_up.x;
  }
  if (bytes != ValueId::kNone && bytes != source->bytes) return {};
  bytes = source->bytes;
  Tensor result(DType::kFloat32, {kByteValues});
  kernels::dequantize_rows({table.data()}, source->grid, {result.mutable_data<float>()}, 1, kByteValues);
  return result;
}

void make_table(Rewrite& r, const QuantizedValues& values) {
  const Graph& graph = r.graph();
  ValueId bytes = ValueId::kNone;
  Tensor results = values_by_byte(graph, values, r.root().input(0), bytes);
  if (!results) {
    const Node* chain = claim_producer(r, values, r.root().input(0));
    if (chain == nullptr || !fused::is<fused::Elementwise>(*chain)) return;
    std::vector<Tensor> inputs;
    for (const ValueId input : chain->inputs) {
      inputs.push_back(scalar_of(graph, input) ? graph.constant(input).reshaped({})
                                               : values_by_byte(graph, values, input, bytes));
      if (!inputs.back()) return;
    }
    if (bytes == ValueId::kNone) return;
    results = evaluate_node(*chain, inputs)[0];
  }
  const ByteGrid grid = values.quantized_to(r.result());
  Tensor table(type_on(grid), {kByteValues});
  auto* const entries = static_cast<std::uint8_t*>(table.mutable_raw());
  kernels::quantize_rows({results.data<float>()}, grid, {entries}, 1, kByteValues);
  const bool changes_nothing =
      table.type() == graph.info(bytes).type && std::ranges::equal(std::span(entries, kByteValues), identity_table());
  r.replace_root(changes_nothing ? bytes : fused::add(r, ByteTable{bytes, r.add_constant(table)}));
}

// Each part then meets its own DequantizeLinear, and becomes a table or nothing.
void quantize_parts(Rewrite& r, const QuantizedValues& values) {
  const Node* concat = claim_producer(r, values, r.root().input(0));
  const auto is_dequantized = [&](ValueId part) { return values.dequantized_from(part).has_value(); };
  if (concat == nullptr || !concat->is("Concat") || std::ranges::none_of(concat->inputs, is_dequantized)) return;
  std::vector<ValueId> parts = concat->inputs;
  for (ValueId& part : parts) part = fused::add_like(r, r.root(), part);
  r.replace_root(r.add(concat->op, std::move(parts), concat->attributes));
}

// A product can then requantise. It must give no NaN, which a max pool passes on and a byte cannot hold.
void quantize_before_movement(Rewrite& r, const QuantizedValues& values) {
  const Node* movement = claim_producer(r, values, r.root().input(0));
  if (movement == nullptr || !selects_from_first_input(r.graph(), *movement) || movement->is("Pad")) return;
  const ValueId floats = movement->input(0);
  const Node* product = r.sole_reader(floats) != NodeId::kNone ? values.producer(floats) : nullptr;
  if (movement->outputs.size() != 1 || product == nullptr || !fused::is<ByteProduct>(*product)) return;
  const ByteEpilogue epilogue = fused::read<ByteProduct>(*product).epilogue;
  if (!has_modest_constants(r.graph(), epilogue) || epilogue.floats.residual != ValueId::kNone ||
      epilogue.floats.activation.op > kernels::UnaryOp::kClip)
    return;
  r.replace_root(fused::add_like(r, *movement, fused::add_like(r, r.root(), floats)));
}

void take_in_table(Rewrite& r, const QuantizedValues& values) {
  const auto look_up = fused::read<ByteTable>(r.root());
  std::optional<ByteProduct> product = claim_product(r, values, look_up.x);
  if (!product || product->epilogue.table != ValueId::kNone) return;
  product->epilogue.table = look_up.table;
  r.replace_root(fused::add(r, std::move(*product)));
}

void average_bytes(Rewrite& r, const QuantizedValues& values) {
  const Node& pool = r.root();
  const auto source = values.producer(r.result()) != nullptr ? values.dequantized_from(pool.input(0)) : std::nullopt;
  const std::size_t rank = r.shape(r.result()).size();
  if (!source || rank < 3 || rank > 5) return;
  ByteAverage average{source->bytes, source->grid};
  if (pool.is("AveragePool")) {
    // The lines of a larger window would not fit in the cache once widened.
    constexpr std::int64_t kMostTaps = 256;
    if (!has_plain_windows(pool) || element_count(pool.attributes.get_ints("kernel_shape")) > kMostTaps) return;
    average.window = fused::ConvWindow::of(pool);
    average.rounds_up = pool.attributes.get_int("ceil_mode", 0) != 0;
    average.counts_padding = pool.attributes.get_int("count_include_pad", 0) != 0;
  }
  r.replace_root(fused::add(r, std::move(average)));
}

void requantize_average(Rewrite& r, const QuantizedValues& values) {
  const Node* node = claim_producer(r, values, r.root().input(0));
  if (node == nullptr || !fused::is<ByteAverage>(*node)) return;
  auto average = fused::read<ByteAverage>(*node);
  average.result = values.quantized_to(r.result());
  if (!average.is_global()) r.replace_root(fused::add(r, std::move(average)));
}

}  // namespace

std::vector<Rule> byte_epilogue_rules(const QuantizedValues& values) {
  const auto with_values = [&values](auto replace) { return [&values, replace](Rewrite& r) { replace(r, values); }; };
  const auto on_quantize = [&](void (*replace)(Rewrite&, const QuantizedValues&)) {
    return Rule{kByteRule, pattern::op("QuantizeLinear"),
                [&values](const Match& m) { return static_cast<bool>(values.quantized_to(m.result())); },
                with_values(replace)};
  };
  return {
      on_quantize(requantize_product),
      on_quantize(make_table),
      on_quantize(quantize_parts),
      on_quantize(quantize_before_movement),
      on_quantize([](Rewrite& r, const QuantizedValues& all) { add_residual(r, all, 0); }),
      on_quantize([](Rewrite& r, const QuantizedValues& all) { add_residual(r, all, 1); }),
      on_quantize(requantize_average),
      {kByteRule, fused::pattern_of<ByteTable>(), nullptr, with_values(take_in_table)},
      {kByteRule, fused::pattern_of<ByteProduct>(), nullptr, with_values(read_residual_as_bytes)},
      {kByteRule, pattern::op("AveragePool") | pattern::op("GlobalAveragePool"), nullptr, with_values(average_bytes)},
  };
}

}  // namespace tindra::cpu

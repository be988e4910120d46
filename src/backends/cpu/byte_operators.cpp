#include "backends/cpu/byte_operators.hpp"

#include <algorithm>
#include <cmath>

#include "backends/cpu/weight_packing.hpp"
#include "base/text.hpp"
#include "kernels/conv/sliding_window.hpp"
#include "ops/nn/matmul.hpp"
#include "tensor/shape.hpp"

namespace tindra::cpu {
namespace {

// Either type of byte, and a zero point of the same.
void require_bytes(const Operands& operands, std::string_view name, ValueId bytes, ValueId zero_point = ValueId::kNone,
                   Sym zero_points = 1) {
  const DType type = operands.info(bytes).type == DType::kInt8 ? DType::kInt8 : DType::kUInt8;
  operands.require_type(name, bytes, type);
  operands.require_elements("zero point", zero_point, type, {1, zero_points});
}

DType checked_table_type(const Operands& operands, ValueId table) {
  require_bytes(operands, "table", table);
  operands.require_shape("table", table, {kernels::kByteValues});
  return operands.info(table).type;
}

}  // namespace

DType type_on(const ByteGrid& grid) {
  return !grid ? DType::kFloat32 : grid.kind == ByteGrid::Kind::kSigned ? DType::kInt8 : DType::kUInt8;
}

void grid_field(fused::FieldWriter& f, std::string_view name, const ByteGrid& grid) {
  if (grid) f.setting(name, Floats{static_cast<float>(grid.flip()), grid.scale, static_cast<float>(grid.zero_point)});
}

void grid_field(fused::FieldReader& f, std::string_view name, ByteGrid& grid) {
  if (!f.has(name)) return;
  Floats stored;
  f.setting(name, stored);
  TINDRA_REQUIRE(stored.size() == 3 && (stored[0] == 0 || stored[0] == 128) && std::isnormal(stored[1]) &&
                     stored[0] + stored[2] >= 0 && stored[0] + stored[2] <= 255,
                 kInvalidModel, "'{}' must be a type of byte with a scale and a zero point", name);
  grid = {stored[0] == 0 ? ByteGrid::Kind::kUnsigned : ByteGrid::Kind::kSigned, stored[1],
          static_cast<std::int32_t>(stored[2])};
}

void format_field(fused::FieldWriter& f, const kernels::ByteFormat* format) {
  f.setting("format", std::string(format->name));
}

void format_field(fused::FieldReader& f, const kernels::ByteFormat*& format) {
  std::string name;
  f.setting("format", name);
  format = &kernels::byte_format_named(name);
}

DType ByteEpilogue::checked_type(const Operands& operands, const SymShape& shape, Sym channels) const {
  fused::Epilogue but_for_bytes = floats;
  if (residual_grid) {
    operands.require_type("residual", floats.residual, type_on(residual_grid));
    operands.require_broadcasts_to("residual", floats.residual, shape);
    but_for_bytes.residual = ValueId::kNone;
  }
  const DType type = fused::product_type(operands, {.is_present = true, .scale = scale, .x_scale = x_scale},
                                         but_for_bytes, shape, channels);
  TINDRA_REQUIRE((type == DType::kFloat32 || !(result || residual_grid)) &&
                     (floats.residual != ValueId::kNone || !(residual_grid || before_residual)) &&
                     (result || table == ValueId::kNone),
                 kInvalidModel, "its epilogue has a grid or a table with nothing to apply it to");
  return table != ValueId::kNone ? checked_table_type(operands, table) : result ? type_on(result) : type;
}

std::string ByteEpilogue::text() const {
  return floats.text() + (result ? " + quantise" : "") + (table != ValueId::kNone ? " + table" : "");
}

kernels::ByteShape ByteProduct::panels(kernels::ByteDot dot) const {
  if (!convolves()) return {dot, 1, weight_shape[1], 1, weight_shape[0]};
  const Index groups = window.groups;
  const Index taps = element_count(std::span(weight_shape).subspan(2));
  const kernels::ByteShape by_taps(dot, groups, weight_shape[0] / groups, taps, weight_shape[1]);
  // A line of the window is one run of memory, which then needs padding only once.
  const bool has_lines = groups == 1 && (window.dilations.empty() || window.dilations.back() == 1);
  if (!has_lines || by_taps.padded_depth() == by_taps.depth()) return by_taps;
  return {dot, 1, weight_shape[0], taps / weight_shape.back(), checked_mul(weight_shape[1], weight_shape.back())};
}

void ByteProduct::check_packed_weights(const Operands& operands, Sym channels) const {
  if (method == Method::kChannelwise) {
    TINDRA_REQUIRE(runs_channelwise(weight_shape, window.groups), kInvalidModel,
                   "its groups are too large for a window");
    const Index taps = element_count(std::span(weight_shape).subspan(2));
    return operands.require_elements("weights", weights, DType::kFloat32,
                                     {kernels::SlidingWindow::packed_floats(channels.value(), weight_shape[1], taps)});
  }
  const kernels::ByteShape shape = panels(format->dot);
  TINDRA_REQUIRE(column_sums != ValueId::kNone &&
                     (extra_index == ValueId::kNone) == (extra_weights == ValueId::kNone) &&
                     (extra_index == ValueId::kNone || kernels::sums_in_16_bits(format->dot)),
                 kInvalidModel, "its packed weights do not have the parts of the format '{}'", format->name);
  operands.require_elements("weights", weights, DType::kInt8, {shape.bytes()});
  operands.require_elements("column_sums", column_sums, DType::kInt32, {shape.padded_columns()});
  operands.require_elements("weights_zero", weights_zero, DType::kInt32, {shape.padded_columns()});
  operands.require_type("extra_index", extra_index, DType::kInt32);
  operands.require_type("extra_weights", extra_weights, DType::kInt8);
}

Results ByteProduct::infer(const Operands& operands) const {
  require_bytes(operands, "x", x, x_zero);
  const bool is_packed = method != Method::kOfActivations;
  if (is_packed) {
    TINDRA_REQUIRE((convolves() ? weight_shape.size() > 2 && !window.is_transposed() : weight_shape.size() == 2) &&
                       std::ranges::min(weight_shape) > 0,
                   kInvalidModel, "weights of the shape {} cannot have been packed for it", to_string(weight_shape));
  } else {
    operands.require_rank("weights", weights, 2);
  }
  const SymShape given = is_packed ? to_syms(weight_shape) : operands.shape(weights);
  SymShape shape = convolves() ? window.result_shape(operands.shape(x), given) : matmul_shape(operands.shape(x), given);
  const Sym channels = convolves() ? given[0] : given.back();
  is_packed ? check_packed_weights(operands, channels)
            : require_bytes(operands, "weights", weights, weights_zero, channels);
  const DType type = epilogue.checked_type(operands, shape, channels);
  return {{type, std::move(shape)}};
}

Results ByteChain::infer(const Operands& operands) const {
  TINDRA_REQUIRE(chain.links.size() <= kernels::kMaxChainLinks && chain.inputs.size() <= kernels::kMaxChainInputs &&
                     (!chain.links.empty() || (chain.inputs.size() == 1 && (result || input_grids[0]))),
                 kInvalidModel, "a chain cannot have {} links and {} inputs", chain.links.size(), chain.inputs.size());
  SymShape shape;
  for (std::size_t i = 0; i < chain.inputs.size(); ++i) {
    operands.require_type("operand", chain.inputs[i], type_on(input_grids[i]));
    shape = broadcast(shape, operands.shape(chain.inputs[i]));
  }
  return {{type_on(result), std::move(shape)}};
}

std::string ByteChain::text() const {
  std::vector<std::string> parts;
  if (std::ranges::count(input_grids, ByteGrid()) != std::ssize(input_grids)) parts.emplace_back("dequantise");
  if (!chain.links.empty()) parts.push_back(chain.text());
  if (result) parts.emplace_back("quantise");
  return join(parts, " + ");
}

Results ByteTable::infer(const Operands& operands) const {
  require_bytes(operands, "x", x);
  return {{checked_table_type(operands, table), operands.shape(x)}};
}

Attributes ByteAverage::pool_attributes() const {
  Attributes attributes = window.as_attributes();
  attributes.set("ceil_mode", std::int64_t{rounds_up ? 1 : 0});
  return attributes;
}

Results ByteAverage::infer(const Operands& operands) const {
  TINDRA_REQUIRE(grid && !(result && is_global()), kInvalidModel, "its grids do not suit its window");
  operands.require_type("x", x, type_on(grid));
  operands.require_rank("x", x, 3, 5);
  SymShape shape = operands.shape(x);
  if (is_global()) {
    std::fill(shape.begin() + 2, shape.end(), 1);
  } else {
    shape = window_output_shape(shape[0], shape[1], sym_window(WindowKind::kPool, pool_attributes(), shape));
  }
  return {{type_on(result), std::move(shape)}};
}

}  // namespace tindra::cpu

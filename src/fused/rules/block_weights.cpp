// Products and look-ups whose weights are a few bits each stay so, however the model spells them.

#include "fused/block_weights.hpp"

#include <bit>
#include <map>

#include "base/files.hpp"
#include "fused/products.hpp"
#include "fused/rules/claims.hpp"
#include "kernels/work.hpp"
#include "ops/contrib/contrib.hpp"
#include "passes/operands.hpp"
#include "tensor/convert.hpp"
#include "tensor/dtype.hpp"

namespace tindra::fused {
namespace {

using namespace pattern;

// The float16 constant that a value was widened from, or else the value.
ValueId before_widening(const Graph& graph, ValueId value) {
  const Node* cast = value != ValueId::kNone ? graph.producer(value) : nullptr;
  const bool is_widened =
      cast != nullptr && cast->is("Cast") && graph.constant(cast->input(0)).type() == DType::kFloat16;
  return is_widened ? cast->input(0) : value;
}

bool are_constant(const Graph& graph, std::initializer_list<ValueId> values) {
  return std::ranges::all_of(values, [&](ValueId id) { return id == ValueId::kNone || graph.constant(id); });
}

void replace_matmul_nbits(Rewrite& r) {
  const Node& node = r.root();
  const Attributes& attributes = node.attributes;
  const BlockWeights weights{.values = node.input(1),
                             .scales = before_widening(r.graph(), node.input(2)),
                             .zero_points = before_widening(r.graph(), node.input(3)),
                             .bits = attributes.get_int("bits"),
                             .block = attributes.get_int("block_size"),
                             .depth = attributes.get_int("K"),
                             .columns = attributes.get_int("N")};
  if (node.input(4) != ValueId::kNone ||
      !are_constant(r.graph(), {weights.values, weights.scales, weights.zero_points}))
    return;
  r.replace_root(add(r, BlockMatMul{node.input(0),
                                    weights,
                                    {.bias = node.input(5)},
                                    attributes.get_int("accuracy_level") == kAccuracyLevelOfBytes}));
}

// A matrix with one integer in each element, as DequantizeLinear reads it.
struct LooseWeights {
  ValueId values;
  ValueId scales;
  ValueId zero_points;
  int depth_axis;
  int scale_axis;      // Unless there is just one scale.
  std::int64_t block;  // Along that axis, or 0 for a scale for each index of it.

  auto operator<=>(const LooseWeights&) const = default;
};

// Puts such matrices in the form of BlockWeights, once for all their readers.
class BlockMaker {
 public:
  std::optional<BlockWeights> blocks_of(Rewrite& r, const LooseWeights& loose) {
    const Graph& graph = r.graph();
    const Tensor values = graph.constant(loose.values);
    const Tensor scales = graph.constant(loose.scales);
    const bool has_small_integers = is_integer(values.type()) && bits_of(values.type()) <= 8;
    if (!are_constant(graph, {loose.values, loose.scales, loose.zero_points}) || !has_small_integers ||
        values.rank() != 2 || values.size() == 0 ||
        (scales.type() != DType::kFloat32 && scales.type() != DType::kFloat16))
      return std::nullopt;
    // A scale for a whole column is repeated for each of its blocks.
    constexpr std::int64_t kLongestBlock = 128;
    const bool is_blocked = scales.size() != 1 && loose.block != 0;
    const std::int64_t block = is_blocked ? std::min(loose.block & -loose.block, kLongestBlock) : kLongestBlock;
    if (block < 16 || (scales.size() != 1 && (loose.scale_axis == loose.depth_axis) != is_blocked)) return std::nullopt;

    BlockWeights weights{.bits = bits_of(values.type()),
                         .block = block,
                         .depth = values.shape()[loose.depth_axis],
                         .columns = values.shape()[1 - loose.depth_axis]};
    std::array<Tensor, 3>& made = made_[loose];
    if (!made[0]) made = make(r, loose, weights);
    weights.values = r.add_constant(made[0], loose.values);
    weights.scales = r.add_constant(made[1], loose.scales);
    if (made[2]) weights.zero_points = r.add_constant(made[2]);
    return weights;
  }

 private:
  static std::array<Tensor, 3> make(const Rewrite& r, const LooseWeights& loose, const BlockWeights& weights) {
    const Tensor& values = r.graph().constant(loose.values);
    const Tensor& scales = r.graph().constant(loose.scales);
    const Tensor& zeros = r.graph().constant(loose.zero_points);
    const std::int64_t blocks = weights.blocks();
    const auto bits = static_cast<unsigned>(weights.bits);
    // Flipping the top bit makes a signed number an unsigned one, whose zero is in the middle of its range.
    const unsigned middle = 1U << (bits - 1);
    const unsigned flip = kind_of(values.type()) == TypeKind::kSigned ? middle : 0;
    const auto put = [&](std::uint8_t* row, std::int64_t i, std::byte number) {
      row[i * bits / 8] |= ((static_cast<unsigned>(number) ^ flip) & (2 * middle - 1)) << (i * bits % 8);
    };
    const auto scale_at = [&](std::int64_t column, std::int64_t block) {
      if (scales.size() == 1) return std::int64_t{0};
      if (loose.block == 0) return column;
      const std::int64_t own = block * weights.block / loose.block;
      return loose.depth_axis == 0 ? own * weights.columns + column : column * scales.shape()[1] + own;
    };
    Tensor packed = Tensor::zeros(DType::kUInt8, {weights.columns, blocks * weights.block_bytes()});
    Tensor packed_scales(scales.type(), {weights.columns, blocks});
    Tensor packed_zeros = Tensor::zeros(DType::kUInt8, {weights.columns, ceil_div(blocks * bits, std::int64_t{8})});
    const std::size_t scale_bytes = size_of(scales.type());
    const std::int64_t column_step = loose.depth_axis == 0 ? 1 : weights.depth;
    const std::int64_t depth_step = loose.depth_axis == 0 ? weights.columns : 1;
    const kernels::Pieces pieces(weights.columns,
                                 kernels::worthwhile_tasks(static_cast<double>(values.size()), r.options().threads));
    r.options().threads.run(pieces.count(), [&](std::int64_t piece, int) {
      for (std::int64_t column = pieces.start(piece); column < pieces.start(piece + 1); ++column) {
        const std::byte* const from = values.bytes().data() + column * column_step;
        std::uint8_t* const row = packed.mutable_data<std::uint8_t>() + column * packed.shape()[1];
        for (std::int64_t k = 0; k < weights.depth; ++k) put(row, k, from[k * depth_step]);
        for (std::int64_t block = 0; block < blocks; ++block) {
          const std::int64_t at = scale_at(column, block);
          std::copy_n(scales.bytes().data() + at * scale_bytes, scale_bytes,
                      static_cast<std::byte*>(packed_scales.mutable_raw()) + (column * blocks + block) * scale_bytes);
          put(packed_zeros.mutable_data<std::uint8_t>() + column * packed_zeros.shape()[1], block,
              zeros ? zeros.bytes()[at] : std::byte{0});
        }
      }
    });
    release_mapped_pages(values.bytes());
    const bool is_symmetric =
        flip != 0 && std::ranges::all_of(zeros.bytes(), [](std::byte zero) { return zero == std::byte{0}; });
    return {packed, packed_scales, is_symmetric ? Tensor() : packed_zeros};
  }

  std::map<LooseWeights, std::array<Tensor, 3>> made_;
};

LooseWeights dequantized_matrix(const Match& m, int depth_axis) {
  const Node& node = m.node("dequantized");
  const std::int64_t axis = node.attributes.get_int("axis");
  return {node.input(0), before_widening(m.graph(), node.input(1)),    node.input(2),
          depth_axis,    static_cast<int>(axis < 0 ? axis + 2 : axis), node.attributes.get_int("block_size")};
}

void replace_dequantized_matmul(Rewrite& r, BlockMaker& maker) {
  const auto product = read<MatMul>(r.root());
  const bool is_transposed = r.has("transposed");
  if (is_transposed && permutation_of(r.graph(), r.node("transposed")) != Ints{1, 0}) return;
  if (const auto weights = maker.blocks_of(r, dequantized_matrix(r, is_transposed ? 1 : 0)))
    r.replace_root(add(r, BlockMatMul{product.x, *weights, product.epilogue}));
}

void replace_dequantized_gather(Rewrite& r, BlockMaker& maker) {
  if (normalize_axis(r.root().attributes.get_int("axis"), r.info("dequantized").rank()) != 0) return;
  if (const auto weights = maker.blocks_of(r, dequantized_matrix(r, 1)))
    r.replace_root(add(r, BlockGather{r["indices"], *weights}));
}

void replace_block_gather(Rewrite& r, BlockMaker& maker) {
  const Node& node = r.root();
  const Attributes& attributes = node.attributes;
  const Tensor& table = r.graph().constant(node.input(0));
  const ValueId scales = before_widening(r.graph(), node.input(2));
  if (table.rank() != 2 || table.size() == 0 || normalize_axis(attributes.get_int("gather_axis"), 2) != 0 ||
      normalize_axis(attributes.get_int("quantize_axis"), 2) != 1 || !are_constant(r.graph(), {scales, node.input(3)}))
    return;
  const std::int64_t bits = attributes.get_int("bits");
  const std::int64_t block = attributes.get_int("block_size");
  std::optional<BlockWeights> weights;
  if (table.type() != DType::kUInt8) {
    weights = maker.blocks_of(r, {node.input(0), scales, node.input(3), 1, 1, block});
  } else if (const std::int64_t depth = table.shape()[1] * 8 / bits; depth % block == 0) {
    weights = {node.input(0), scales, node.input(3), bits, block, depth, table.shape()[0]};
  }
  if (weights) r.replace_root(add(r, BlockGather{node.input(1), *weights, true}));
}

}  // namespace

std::vector<Rule> block_weight_rules(const Claims& claims) {
  const auto maker = std::make_shared<BlockMaker>();
  const auto with_maker = [maker](void (*replace)(Rewrite&, BlockMaker&)) {
    return [maker, replace](Rewrite& r) { replace(r, *maker); };
  };
  // A back end without such kernels is better served by floats, where the model leaves the choice.
  const auto is_wanted = [&claims](const Match& m) {
    return claims.options().has_decoder_kernels && claims.may_take_all(m);
  };
  const Pattern dequantized = op("DequantizeLinear").shared().named("dequantized");
  const Pattern weights = dequantized | op("Transpose", {dequantized}).shared().named("transposed");
  return {
      {"block-weights", op(kContribDomain, "MatMulNBits", {}), claims.on_floats(), replace_matmul_nbits},
      {"block-weights", op(kContribDomain, "GatherBlockQuantized", {}), claims.on_floats(),
       with_maker(replace_block_gather)},
      {"block-weights", op(kDomain, MatMul::kName.name, {any(), weights}), is_wanted,
       with_maker(replace_dequantized_matmul)},
      {"block-weights", op("Gather", {dequantized, any("indices")}), is_wanted, with_maker(replace_dequantized_gather)},
  };
}

}  // namespace tindra::fused

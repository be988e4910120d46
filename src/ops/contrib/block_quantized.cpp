// A product and a table look-up whose weights have a few bits each, and a scale for each block of them.

#include <algorithm>
#include <bit>

#include "base/cancellation.hpp"
#include "ops/batch.hpp"
#include "ops/contrib/contrib.hpp"
#include "ops/families.hpp"
#include "ops/nn/arrays.hpp"
#include "ops/nn/expect.hpp"
#include "ops/nn/matrix_product.hpp"
#include "ops/registry.hpp"
#include "tensor/convert.hpp"
#include "tensor/dtype.hpp"
#include "tensor/shape.hpp"

namespace tindra {
namespace {

namespace nbits {
enum Input : std::uint8_t { kA, kB, kScales, kZeroPoints, kGroups, kBias };
constexpr std::int64_t kLargestSize = std::int64_t{1} << 30;
}  // namespace nbits

namespace block_gather {
enum Input : std::uint8_t { kData, kIndices, kScales, kZeroPoints };
}  // namespace block_gather

int checked_bits(const Attributes& attributes) {
  const std::int64_t bits = attributes.get_int("bits");
  TINDRA_REQUIRE(bits == 2 || bits == 4 || bits == 8, kInvalidModel, "'bits' must be 2, 4 or 8, not {}", bits);
  return static_cast<int>(bits);
}

std::int64_t checked_block_size(const Attributes& attributes) {
  const std::int64_t size = attributes.get_int("block_size");
  TINDRA_REQUIRE(size >= 16 && size <= nbits::kLargestSize && std::has_single_bit(static_cast<std::uint64_t>(size)),
                 kInvalidModel, "'block_size' must be a power of 2 from 16 to 2^30, not {}", size);
  return size;
}

// The first number of a byte is in its lowest bits.
int packed_number(const std::uint8_t* bytes, std::int64_t index, int bits) {
  const auto bit = static_cast<std::uint64_t>(index) * bits;
  return static_cast<int>((bytes[bit / 8] >> (bit % 8)) & ((1U << bits) - 1));
}

double element_as_double(const Tensor& tensor, std::int64_t index) {
  double value = 0;
  widen(tensor.type(), tensor.bytes().data() + index * size_of(tensor.type()), 1, &value);
  return value;
}

// The sizes of MatMulNBits's weights, which have one row of blocks for each column of the result.
struct BlockedWeights {
  explicit BlockedWeights(const Attributes& attributes)
      : depth(positive_int(attributes, "K")),
        columns(positive_int(attributes, "N")),
        block_size(checked_block_size(attributes)),
        bits(checked_bits(attributes)) {
    TINDRA_REQUIRE(std::max(depth, columns) <= nbits::kLargestSize, kLimitExceeded,
                   "'K' and 'N' must be at most 2^30, but are {} and {}", depth, columns);
  }

  std::int64_t blocks() const { return (depth + block_size - 1) / block_size; }
  std::int64_t block_bytes() const { return block_size * bits / 8; }
  std::int64_t zero_point_bytes() const { return (blocks() * bits + 7) / 8; }

  std::int64_t depth;
  std::int64_t columns;
  std::int64_t block_size;
  int bits;
};

// Quantisers have written these flat, with a row for each column, and with a last axis of 1.
void expect_for_each_column(const InferContext& context, int input, std::string_view what,
                            const BlockedWeights& weights, std::int64_t count) {
  const SymShape& shape = context.shape(input);
  const bool has_rows = shape.size() < 2 || !differ(shape[0], weights.columns);
  TINDRA_REQUIRE(has_rows && !differ(product(shape), weights.columns * count), kInvalidModel,
                 "the {} have the shape {}, but N = {}, K = {} and blocks of {} with {} bits need [{}, {}]", what,
                 to_string(shape), weights.columns, weights.depth, weights.block_size, weights.bits, weights.columns,
                 count);
}

void expect_packed_weights(const InferContext& context, const BlockedWeights& weights) {
  TINDRA_REQUIRE(context.type(nbits::kB) == DType::kUInt8, kInvalidModel, "the quantised weights must be uint8, not {}",
                 name_of(context.type(nbits::kB)));
  const SymShape& shape = context.shape(nbits::kB);
  const SymShape wanted = shape.size() == 2 ? SymShape{weights.columns, weights.blocks() * weights.block_bytes()}
                                            : SymShape{weights.columns, weights.blocks(), weights.block_bytes()};
  TINDRA_REQUIRE(std::ranges::equal(shape, wanted, [](Sym a, Sym b) { return !differ(a, b); }), kInvalidModel,
                 "the quantised weights have the shape {}, but N = {}, K = {} and blocks of {} with {} bits need {}",
                 to_string(shape), weights.columns, weights.depth, weights.block_size, weights.bits, to_string(wanted));
}

// g_idx names the block whose scale and zero point apply to each position along K.
void expect_groups(const InferContext& context, const BlockedWeights& weights) {
  if (!context.has_input(nbits::kGroups)) return;
  expect_type(context, nbits::kGroups, {DType::kInt32});
  expect_rank(context, nbits::kGroups, 1);
  const Sym count = context.shape(nbits::kGroups)[0];
  TINDRA_REQUIRE(!differ(count, weights.depth) || !differ(count, weights.blocks() * weights.block_size), kInvalidModel,
                 "g_idx has {} elements, but K is {}", to_string(count), weights.depth);
  for (const std::int64_t group : context.constant_ints(nbits::kGroups).value_or(Ints())) {
    TINDRA_REQUIRE(group >= 0 && group < weights.blocks(), kInvalidModel, "g_idx names block {}, but there are {}",
                   group, weights.blocks());
  }
}

void infer_matmul_nbits(InferContext& context) {
  const BlockedWeights weights(context.attributes());
  TINDRA_REQUIRE(!context.attributes().get_flag("weight_prepacked"), kUnsupported,
                 "weights in the layout of onnxruntime's CUDA kernels ('weight_prepacked') are not supported. Download "
                 "the model's variant for the CPU");
  expect_float(context, {nbits::kA});
  const DType type = context.type(nbits::kA);
  expect_rank_at_least(context, nbits::kA, 1);
  SymShape shape = context.shape(nbits::kA);
  expect_equal(shape.back(), weights.depth, "the last size of A and 'K'");
  expect_packed_weights(context, weights);
  TINDRA_REQUIRE(context.type(nbits::kScales) == type, kInvalidModel, "the scales must be {} like A, not {}",
                 name_of(type), name_of(context.type(nbits::kScales)));
  expect_for_each_column(context, nbits::kScales, "scales", weights, weights.blocks());
  if (context.has_input(nbits::kZeroPoints)) {
    const DType given = context.type(nbits::kZeroPoints);
    TINDRA_REQUIRE(given == DType::kUInt8 || given == type, kInvalidModel,
                   "the zero points must be uint8, or {} like A, not {}", name_of(type), name_of(given));
    expect_for_each_column(context, nbits::kZeroPoints, "zero points", weights,
                           given == type ? weights.blocks() : weights.zero_point_bytes());
  }
  expect_groups(context, weights);
  expect_same_type(context, {nbits::kA, nbits::kBias});
  expect_shape(context, nbits::kBias, {weights.columns});
  shape.back() = weights.columns;
  context.set_output(0, type, std::move(shape));
}

// Gives the weights of MatMulNBits as doubles, a piece at a time.
class WeightReader {
 public:
  explicit WeightReader(const ComputeContext& context)
      : sizes_(context.attributes()),
        numbers_(context.input(nbits::kB).data<std::uint8_t>()),
        scales_(context.input(nbits::kScales)),
        groups_(sizes_.depth) {
    if (context.has_input(nbits::kZeroPoints)) zero_points_ = context.input(nbits::kZeroPoints);
    if (zero_points_.type() == DType::kUInt8) packed_zero_points_ = zero_points_.data<std::uint8_t>();
    if (context.has_input(nbits::kGroups)) {
      groups_ = to_int64s(context.input(nbits::kGroups));
    } else {
      for (std::int64_t k = 0; k < sizes_.depth; ++k) groups_[k] = k / sizes_.block_size;
    }
  }

  // Writes `count` weights of a column, from position `first` on, `step` apart.
  void read(std::int64_t column, std::int64_t first, std::int64_t count, double* out, std::int64_t step) const {
    const std::uint8_t* row = numbers_ + column * sizes_.blocks() * sizes_.block_bytes();
    std::int64_t block = -1;
    double scale = 0;
    double zero = 0;
    for (std::int64_t k = first; k < first + count; ++k) {
      if (groups_[k] != block) {
        block = groups_[k];
        scale = element_as_double(scales_, column * sizes_.blocks() + block);
        zero = zero_point(column, block);
      }
      out[(k - first) * step] = (packed_number(row, k, sizes_.bits) - zero) * scale;
    }
  }

 private:
  double zero_point(std::int64_t column, std::int64_t block) const {
    if (packed_zero_points_ != nullptr)
      return packed_number(packed_zero_points_ + column * sizes_.zero_point_bytes(), block, sizes_.bits);
    return zero_points_ ? element_as_double(zero_points_, column * sizes_.blocks() + block) : 1 << (sizes_.bits - 1);
  }

  BlockedWeights sizes_;
  const std::uint8_t* numbers_;
  const std::uint8_t* packed_zero_points_ = nullptr;
  Tensor scales_;
  Tensor zero_points_;
  Ints groups_;
};

// The activations are never rounded: accuracy_level allows that, and does not ask for it.
void compute_matmul_nbits(ComputeContext& context) {
  constexpr std::int64_t kTileColumns = 56;
  constexpr std::int64_t kTileDepth = 64;
  const BlockedWeights sizes(context.attributes());
  const WeightReader reader(context);
  const Doubles a = to_doubles(context.input(nbits::kA));
  const std::int64_t rows = std::ssize(a) / sizes.depth;
  const Doubles bias = doubles_or(context, nbits::kBias, sizes.columns);
  Doubles y = scratch_doubles({rows, sizes.columns});
  for (std::int64_t row = 0; row < rows; ++row) std::ranges::copy(bias, &y[row * sizes.columns]);

  context.threads().run((sizes.columns + kTileColumns - 1) / kTileColumns, [&](std::int64_t task, int) {
    const std::int64_t left = task * kTileColumns;
    const std::int64_t width = std::min(kTileColumns, sizes.columns - left);
    Doubles tile(kTileDepth * width);
    for (std::int64_t top = 0; top < sizes.depth; top += kTileDepth) {
      const std::int64_t depth = std::min(kTileDepth, sizes.depth - top);
      for (std::int64_t j = 0; j < width; ++j) reader.read(left + j, top, depth, &tile[j], width);
      add_product({&a[top], sizes.depth}, {tile.data(), width}, {&y[left], sizes.columns}, {rows, width, depth});
    }
  });
  assign(context.output(), y);
}

Sym matmul_nbits_flops(const Node& node, std::span<const TensorInfo* const> /*inputs*/,
                       std::span<const TensorInfo> outputs) {
  return 2 * product(outputs[0].shape.value_or(SymShape())) * node.attributes.get_int("K");
}

bool matmul_nbits_in_batch(const BatchContext& context) {
  const std::optional<int> axis = context.axis_of_data();
  return axis && *axis != context.rank(nbits::kA) - 1;
}

// Tools ask this of nodes that no shape rule has checked, so it must not count on valid attributes.
int stated_bits(const Node& node) {
  return static_cast<int>(std::clamp<std::int64_t>(node.attributes.get_int("bits"), 1, 8));
}

Quantization as_matmul_nbits(const Node& node) {
  const bool may_round = node.attributes.get_int("accuracy_level") == kAccuracyLevelOfBytes;
  return {.numbers = {nbits::kB},
          .scales = {nbits::kScales},
          .weight_bits = stated_bits(node),
          .activation_block = may_round ? std::max<std::int64_t>(node.attributes.get_int("block_size", 1), 1) : 0};
}

// How GatherBlockQuantized's table is laid out.
struct BlockedTable {
  BlockedTable(const Attributes& attributes, DType type, int rank)
      : gather_axis(normalize_axis(attributes.get_int("gather_axis"), rank)),
        block_axis(normalize_axis(attributes.get_int("quantize_axis"), rank)),
        bits(is_float(type) ? bits_of(type) : checked_bits(attributes)),
        per_byte(type == DType::kUInt8 ? 8 / bits : 1),
        block_size(is_float(type) && attributes.get_int("block_size") == 0 ? 0 : checked_block_size(attributes)) {}

  int gather_axis;
  int block_axis;
  int bits;
  int per_byte;             // How many numbers one element of the last axis holds.
  std::int64_t block_size;  // 0 if the whole axis is one block.
};

void expect_table_type(const InferContext& context) {
  const DType type = context.type(block_gather::kData);
  const bool is_small_float = is_float(type) && bits_of(type) <= 8 && type != DType::kFloat8E8M0;
  TINDRA_REQUIRE(type == DType::kUInt8 || type == DType::kInt4 || type == DType::kUInt4 || is_small_float,
                 kInvalidModel, "the quantised table must be uint8, int4, uint4 or a float of 4 or 8 bits, not {}",
                 name_of(type));
  if (!context.has_input(block_gather::kZeroPoints)) return;
  TINDRA_REQUIRE(!is_small_float, kInvalidModel, "a table of {} cannot have zero points", name_of(type));
  TINDRA_REQUIRE(context.type(block_gather::kZeroPoints) == type, kInvalidModel,
                 "the zero points must be {} like the table, not {}", name_of(type),
                 name_of(context.type(block_gather::kZeroPoints)));
}

// `sizes` counts the table's numbers, however they are packed.
void expect_table_parameters(const InferContext& context, const BlockedTable& table, const SymShape& sizes) {
  const auto expect = [&](int input, std::string_view what, const SymShape& wanted) {
    const bool may_repeat = is_float(context.type(block_gather::kData));
    const SymShape& shape = context.shape(input);
    bool fits = shape.size() == wanted.size();
    for (int axis = 0; fits && axis < std::ssize(shape); ++axis) {
      fits = !differ(shape[axis], wanted[axis]) || (may_repeat && axis != table.block_axis && !differ(shape[axis], 1));
    }
    TINDRA_REQUIRE(fits, kInvalidModel, "the {} have the shape {}, but a table of {} in blocks of {} needs {}", what,
                   to_string(shape), to_string(sizes), table.block_size, to_string(wanted));
  };
  SymShape blocks = sizes;
  Sym& count = blocks[table.block_axis];
  count = table.block_size == 0 ? min(count, 1) : ceil_div(count, table.block_size);
  expect(block_gather::kScales, "scales", blocks);
  count = ceil_div(count, table.per_byte);
  if (context.has_input(block_gather::kZeroPoints)) expect(block_gather::kZeroPoints, "zero points", blocks);
}

void infer_block_gather(InferContext& context) {
  expect_table_type(context);
  expect_type(context, block_gather::kIndices, {DType::kInt32, DType::kInt64});
  expect_float(context, {block_gather::kScales});
  expect_rank_at_least(context, block_gather::kData, 1);
  const DType type = context.type(block_gather::kData);
  const int rank = context.rank(block_gather::kData);
  const BlockedTable table(context.attributes(), type, rank);
  if (type == DType::kUInt8) {
    TINDRA_REQUIRE(rank > 1 && table.gather_axis == 0 && table.block_axis == rank - 1, kInvalidModel,
                   "a uint8 table must be gathered along its first axis and quantised along another, its last");
  } else {
    TINDRA_REQUIRE(table.bits == bits_of(type), kInvalidModel, "'bits' is {}, but the table holds {}", table.bits,
                   name_of(type));
  }
  SymShape shape = context.shape(block_gather::kData);
  shape.back() = shape.back() * table.per_byte;
  expect_table_parameters(context, table, shape);
  const SymShape& indices = context.shape(block_gather::kIndices);
  shape.insert(shape.erase(shape.begin() + table.gather_axis), indices.begin(), indices.end());
  context.set_output(0, context.type(block_gather::kScales), std::move(shape));
}

// Gives single elements of GatherBlockQuantized's table.
class TableReader {
 public:
  TableReader(const ComputeContext& context, const BlockedTable& table)
      : table_(table),
        data_(context.input(block_gather::kData)),
        scales_(context.input(block_gather::kScales)),
        sizes_(data_.shape()),
        scale_strides_(row_major_strides(scales_.shape())) {
    sizes_.back() *= table.per_byte;
    if (context.has_input(block_gather::kZeroPoints)) zero_points_ = context.input(block_gather::kZeroPoints);
  }

  const Shape& sizes() const { return sizes_; }

  double at(std::int64_t index) const {
    const std::int64_t block = block_of(index);
    return (number(data_, index) - zero_point(block)) * element_as_double(scales_, block);
  }

 private:
  bool is_packed() const { return data_.type() == DType::kUInt8; }

  double number(const Tensor& tensor, std::int64_t index) const {
    return is_packed() ? packed_number(tensor.data<std::uint8_t>(), index, table_.bits)
                       : element_as_double(tensor, index);
  }

  std::int64_t block_of(std::int64_t index) const {
    std::int64_t block = 0;
    for (int axis = data_.rank() - 1; axis >= 0; index /= sizes_[axis--]) {
      if (scales_.shape()[axis] == 1) continue;
      const std::int64_t position = index % sizes_[axis];
      block += (axis == table_.block_axis ? position / table_.block_size : position) * scale_strides_[axis];
    }
    return block;
  }

  double zero_point(std::int64_t block) const {
    if (!zero_points_) return is_packed() ? 1 << (table_.bits - 1) : 0;
    // Each row of packed zero points starts a new byte.
    const std::int64_t blocks = scales_.shape().back();
    return number(zero_points_, block / blocks * zero_points_.shape().back() * table_.per_byte + block % blocks);
  }

  BlockedTable table_;
  Tensor data_;
  Tensor scales_;
  Tensor zero_points_;
  Shape sizes_;
  Strides scale_strides_;
};

// Unlike Gather, it gives zeros for an index outside the table.
void compute_block_gather(ComputeContext& context) {
  const Tensor& data = context.input(block_gather::kData);
  const BlockedTable table(context.attributes(), data.type(), data.rank());
  const TableReader reader(context, table);
  const Ints indices = to_int64s(context.input(block_gather::kIndices));
  const std::int64_t entries = reader.sizes()[table.gather_axis];
  const std::int64_t inner = size_from_axis(reader.sizes(), table.gather_axis + 1);
  Doubles y = scratch_doubles(context.output().shape());
  for (std::int64_t slice = 0; slice < std::ssize(y) / inner; ++slice) {
    const std::int64_t index = indices[slice % std::ssize(indices)];
    if (index < -entries || index >= entries) continue;
    const std::int64_t first = (slice / std::ssize(indices) * entries + (index < 0 ? index + entries : index)) * inner;
    for (std::int64_t i = 0; i < inner; ++i) y[slice * inner + i] = reader.at(first + i);
    heed_stop(inner);
  }
  assign(context.output(), y);
}

Sym block_gather_flops(const Node& /*node*/, std::span<const TensorInfo* const> /*inputs*/,
                       std::span<const TensorInfo> outputs) {
  return 2 * product(outputs[0].shape.value_or(SymShape()));
}

bool block_gather_in_batch(const BatchContext& context) {
  return context.is_as_long(block_gather::kIndices) && context.is_free(block_gather::kData) &&
         context.is_free(block_gather::kScales) && context.is_free(block_gather::kZeroPoints);
}

Quantization as_block_gather(const Node& node) {
  return {.numbers = {block_gather::kData}, .scales = {block_gather::kScales}, .weight_bits = stated_bits(node)};
}

}  // namespace

void register_block_quantized(OpRegistry& registry) {
  registry.add({.name = "MatMulNBits",
                .signature = "A, B, scales, zero_points?, g_idx?, bias? -> Y | K:int!, N:int!, accuracy_level:int=0, "
                             "bits:int=4, block_size:int!, weight_prepacked:int=0",
                .infer = infer_matmul_nbits,
                .compute = compute_matmul_nbits,
                .flops = matmul_nbits_flops,
                .domain = kContribDomain,
                .keeps_samples_apart = matmul_nbits_in_batch,
                .quantization = as_matmul_nbits});
  registry.add({.name = "GatherBlockQuantized",
                .signature = "data, indices, scales, zero_points? -> output | bits:int=4, block_size:int=128, "
                             "gather_axis:int=0, quantize_axis:int=1",
                .infer = infer_block_gather,
                .compute = compute_block_gather,
                .flops = block_gather_flops,
                .domain = kContribDomain,
                .keeps_samples_apart = block_gather_in_batch,
                .quantization = as_block_gather});
}

}  // namespace tindra

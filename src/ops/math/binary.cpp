// The elementwise operators with several inputs, which broadcast.

#include <functional>

#include "ops/families.hpp"
#include "ops/math/binary_functions.hpp"
#include "ops/math/elementwise.hpp"
#include "ops/registry.hpp"
#include "ops/tensor/move.hpp"

namespace tindra {
namespace {

constexpr int kNumpyBroadcastOpset = 7;

bool has_legacy_broadcast(const Node& node) {
  return !node.op->def->has(kElementwise) && (node.is("PRelu") || node.attributes.get_flag("broadcast"));
}

// Before opset 7 the second input lines up with the first at an axis. This many 1s after its shape do the same.
std::size_t legacy_trailing_ones(const Node& node, std::int64_t first_rank, std::int64_t second_rank) {
  const std::int64_t spare = first_rank - second_rank;
  TINDRA_REQUIRE(spare >= 0, kRunFailed, "the second input cannot have more axes than the first");
  // PRelu had one slope for each channel.
  const std::int64_t fallback = node.is("PRelu") && second_rank == 1 ? std::min<std::int64_t>(spare, 1) : spare;
  std::int64_t axis = node.attributes.get_int("axis", fallback);
  if (axis < 0) axis += first_rank;
  TINDRA_REQUIRE(axis >= 0 && axis <= spare, kInvalidModel, "rank {} does not fit into rank {} at axis {}", second_rank,
                 first_rank, axis);
  return static_cast<std::size_t>(spare - axis);
}

// The first input's shape, given that the second broadcasts to it.
SymShape one_way_shape(const InferContext& context) {
  const SymShape& first = context.shape(0);
  SymShape second = context.shape(1);
  if (has_legacy_broadcast(context.node())) {
    second.resize(second.size() + legacy_trailing_ones(context.node(), context.rank(0), context.rank(1)), 1);
  }
  const auto fits = [](Sym size, Sym target) { return !differ(size, 1) || !differ(size, target); };
  TINDRA_REQUIRE(second.size() <= first.size() && std::equal(second.rbegin(), second.rend(), first.rbegin(), fits),
                 kRunFailed, "{} does not broadcast to {}", to_string(context.shape(1)), to_string(first));
  return first;
}

SymShape binary_shape(const InferContext& context) {
  TINDRA_REQUIRE(context.input_count() == 2, kInvalidModel, "expected 2 inputs, got {}", context.input_count());
  if (context.opset() >= kNumpyBroadcastOpset) return broadcast(context.shape(0), context.shape(1));
  if (context.attributes().get_flag("broadcast")) return one_way_shape(context);
  return same_shape(context.shape(0), context.shape(1), "without the attribute 'broadcast', the inputs' shapes");
}

SymShape variadic_shape(const InferContext& context) {
  SymShape shape = context.shape(0);
  for (int i = 1; i < context.input_count(); ++i) {
    shape = context.opset() >= 8 ? broadcast(shape, context.shape(i))
                                 : same_shape(shape, context.shape(i), "before opset 8, the inputs' shapes");
  }
  return shape;
}

DType common_type(const InferContext& context, Accepts accepted) {
  for (int i = 1; i < context.input_count(); ++i) expect_same_type(context, {0, i});
  return require_type(context, 0, accepted);
}

// The inputs, shaped so that numpy's broadcasting applies.
std::vector<Tensor> operands_of(const ComputeContext& context) {
  std::vector<Tensor> operands(context.input_count());
  for (int i = 0; i < context.input_count(); ++i) operands[i] = context.input(i);
  if (has_legacy_broadcast(context.node())) {
    Shape shape = operands[1].shape();
    shape.resize(shape.size() + legacy_trailing_ones(context.node(), operands[0].rank(), operands[1].rank()), 1);
    operands[1] = operands[1].reshaped(std::move(shape));
  }
  return operands;
}

std::optional<std::vector<Sym>> broadcast_elements(const TensorInfo& info, const Shape& shape) {
  std::optional<std::vector<Sym>> elements = info.elements();
  const std::int64_t count = element_count(shape);
  if (!elements || std::ssize(*elements) == count) return elements;
  if (elements->size() == 1) return std::vector<Sym>(count, elements->front());
  const std::optional<Shape> own = info.fixed_shape();
  return own ? std::optional(copy_view(*elements, broadcast_view(*own, shape))) : std::nullopt;
}

// Sets the output, with its elements if they are few and those of the inputs are known.
void set_folded(InferContext& context, DType type, SymShape shape, Sym (*function)(Sym, Sym)) {
  const std::optional<Shape> tracked = trackable_shape(context.type(0), shape);
  context.set_output(0, type, std::move(shape));
  if (!tracked || context.attributes().has("axis")) return;
  std::optional<std::vector<Sym>> values = broadcast_elements(context.input(0), *tracked);
  if (!values) return;
  for (int i = 1; i < context.input_count(); ++i) {
    const std::optional<std::vector<Sym>> operands = broadcast_elements(context.input(i), *tracked);
    if (!operands) return;
    std::ranges::transform(*values, *operands, values->begin(), function);
  }
  context.set_elements(0, std::move(*values));
}

template <class Function>
Sym on_syms(Sym a, Sym b) {
  return Function{}(a, b);
}

template <class Function, Accepts kAccepted = Accepts::kNumbers>
void infer_arithmetic(InferContext& context) {
  set_folded(context, common_type(context, kAccepted), binary_shape(context), on_syms<Function>);
}

template <class Function, Accepts kAccepted = Accepts::kNumbers>
void infer_comparison(InferContext& context) {
  common_type(context, kAccepted);
  set_folded(context, DType::kBool, binary_shape(context), on_syms<Function>);
}

template <class Function, Accepts kAccepted = Accepts::kNumbers>
void infer_variadic(InferContext& context) {
  set_folded(context, common_type(context, kAccepted), variadic_shape(context), on_syms<Function>);
}

template <class Function>
void compute_fold(ComputeContext& context) {
  visit_wide(context.input(0).type(), [&]<class Wide>() {
    fold_elements<Wide>(context.threads(), operands_of(context), context.output(), Function{});
  });
}

void compute_mean(ComputeContext& context) {
  Tensor sum(DType::kFloat64, context.output().shape());
  fold_elements<double>(context.threads(), operands_of(context), sum, scalar::Add{});
  const std::array<Tensor, 2> operands = {sum, Tensor::of<std::int64_t>({}, {context.input_count()})};
  fold_elements<double>(context.threads(), operands, context.output(), scalar::Div{});
}

void infer_mod(InferContext& context) {
  if (context.attributes().get_flag("fmod")) return infer_arithmetic<scalar::TruncatedMod>(context);
  TINDRA_REQUIRE(!is_float(context.type(0)), kInvalidModel, "floating-point inputs need fmod=1");
  infer_arithmetic<scalar::FlooredMod>(context);
}

void compute_mod(ComputeContext& context) {
  context.attributes().get_flag("fmod") ? compute_fold<scalar::TruncatedMod>(context)
                                        : compute_fold<scalar::FlooredMod>(context);
}

void infer_pow(InferContext& context) {
  require_type(context, 1, Accepts::kNumbers);
  context.set_output(0, require_type(context, 0, Accepts::kNumbers), binary_shape(context));
}

void compute_pow(ComputeContext& context) {
  const std::vector<Tensor> operands = operands_of(context);
  if (is_float(operands[0].type()) || is_float(operands[1].type())) {
    return fold_elements<double>(context.threads(), operands, context.output(),
                                 [](double x, double y) { return y == 2 ? x * x : std::pow(x, y); });
  }
  const bool is_signed = kind_of(operands[1].type()) == TypeKind::kSigned;
  fold_elements<std::int64_t>(context.threads(), operands, context.output(), [=](std::int64_t x, std::int64_t y) {
    return scalar::integer_power(x, static_cast<std::uint64_t>(y), is_signed && y < 0);
  });
}

void compute_equal(ComputeContext& context) {
  if (context.input(0).type() != DType::kString) return compute_fold<scalar::Equal>(context);
  const std::vector<Tensor> operands = operands_of(context);
  const Shape& shape = context.output().shape();
  const Strides left = broadcast_strides(operands[0].shape(), shape);
  const Strides right = broadcast_strides(operands[1].shape(), shape);
  bool* out = context.output().mutable_data<bool>();
  for (RowWalk rows(shape, {&left, &right}); !rows.done(); rows.next()) {
    const std::string* a = operands[0].data<std::string>() + rows.offset(0);
    const std::string* b = operands[1].data<std::string>() + rows.offset(1);
    for (std::int64_t i = 0; i < rows.length(); ++i) *out++ = a[i * rows.step(0)] == b[i * rows.step(1)];
  }
}

void infer_bitwise(InferContext& context) {
  context.set_output(0, common_type(context, Accepts::kIntegers), binary_shape(context));
}

template <class Function>
void compute_bitwise(ComputeContext& context) {
  fold_elements<std::uint64_t>(context.threads(), operands_of(context), context.output(), Function{});
}

void infer_bit_shift(InferContext& context) {
  TINDRA_REQUIRE(context.attributes().has("direction"), kInvalidModel, "'direction' is missing");
  choice_index(context.attributes(), "direction", {"LEFT", "RIGHT"});
  context.set_output(0, common_type(context, Accepts::kUnsigned), binary_shape(context));
}

void compute_bit_shift(ComputeContext& context) {
  const bool left = context.attributes().get_string("direction") == "LEFT";
  fold_elements<std::uint64_t>(context.threads(), operands_of(context), context.output(),
                               [=](std::uint64_t x, std::uint64_t bits) {
                                 if (bits >= 64) return std::uint64_t{0};
                                 return left ? x << bits : x >> bits;
                               });
}

void infer_prelu(InferContext& context) {
  context.set_output(0, common_type(context, Accepts::kNumbers), one_way_shape(context));
}

Sym select_sym(Sym condition, Sym yes, Sym no) {
  if (condition.is_constant()) return condition == 0 ? no : yes;
  if (yes == no) return yes;
  // A huge difference, such as from a slice's open end, could overflow on the way to a result that fits.
  const Sym difference = yes - no;
  const bool is_modest =
      difference.lowest() >= -kMaxInputDimension - 1 && difference.highest() <= kMaxInputDimension + 1;
  return is_modest ? no + condition * difference : Sym::unknown();
}

void infer_where(InferContext& context) {
  require_type(context, 0, Accepts::kBools);
  expect_same_type(context, {1, 2});
  const DType type = require_type(context, 1, Accepts::kTensors);
  SymShape shape = variadic_shape(context);
  const std::optional<Shape> tracked = trackable_shape(type, shape);
  context.set_output(0, type, std::move(shape));
  if (!tracked) return;
  std::optional<std::vector<Sym>> chosen = broadcast_elements(context.input(0), *tracked);
  if (!chosen) return;
  const std::optional<std::vector<Sym>> yes = broadcast_elements(context.input(1), *tracked);
  const std::optional<std::vector<Sym>> no = broadcast_elements(context.input(2), *tracked);
  for (std::size_t i = 0; i < chosen->size(); ++i) {
    (*chosen)[i] = select_sym((*chosen)[i], yes ? (*yes)[i] : Sym::unknown(), no ? (*no)[i] : Sym::unknown());
  }
  context.set_elements(0, std::move(*chosen));
}

void compute_where(ComputeContext& context) {
  const Shape& shape = context.output().shape();
  std::array<Strides, 3> strides;
  for (int i = 0; i < 3; ++i) strides[i] = broadcast_strides(context.input(i).shape(), shape);
  const auto* conditions = cells_of<std::uint8_t>(context.input(0));
  visit_cell(context.output().type(), [&]<class Cell>() {
    const Cell* yes = cells_of<Cell>(context.input(1));
    const Cell* no = cells_of<Cell>(context.input(2));
    Cell* out = mutable_cells_of<Cell>(context.output());
    for (RowWalk rows(shape, {&strides[0], &strides[1], &strides[2]}); !rows.done(); rows.next()) {
      for (std::int64_t i = 0; i < rows.length(); ++i) {
        const auto at = [&](int k) { return rows.offset(k) + i * rows.step(k); };
        *out++ = *(conditions[at(0)] != 0 ? yes + at(1) : no + at(2));
      }
    }
  });
}

}  // namespace

void register_binary(OpRegistry& registry) {
  using namespace scalar;
  using Greater = Swapped<Less>;
  using GreaterOrEqual = Swapped<LessOrEqual>;
  const auto add = [&](std::string_view name, int since, std::string_view signature, void (*infer)(InferContext&),
                       void (*compute)(ComputeContext&), unsigned traits = 0) {
    if (since < kNumpyBroadcastOpset) registry.add({name, since, signature, infer, compute});
    registry.add({name, std::max(since, kNumpyBroadcastOpset), signature, infer, compute, traits | kElementwise});
  };
  constexpr std::string_view kPlain = "A, B -> C";
  constexpr std::string_view kOld = "A, B -> C | axis:int@-6, broadcast:int=0@-6";
  constexpr std::string_view kOldest = "A, B -> C | axis:int@-6, broadcast:int=0@-6, consumed_inputs:ints@-5";
  add("Add", 1, kOldest, infer_arithmetic<Add>, compute_fold<Add>, kCommutative);
  add("Sub", 1, kOldest, infer_arithmetic<Sub>, compute_fold<Sub>);
  add("Mul", 1, kOldest, infer_arithmetic<Mul>, compute_fold<Mul>, kCommutative);
  add("Div", 1, kOldest, infer_arithmetic<Div>, compute_fold<Div>);
  add("Mod", 10, "A, B -> C | fmod:int=0", infer_mod, compute_mod);
  add("Pow", 1, "X, Y -> Z | axis:int@-6, broadcast:int=0@-6", infer_pow, compute_pow);
  add("PRelu", 1, "X, slope -> Y | consumed_inputs:ints@-5", infer_prelu, compute_fold<LeakBelowZero>);

  add("Equal", 1, kOld, infer_comparison<Equal, Accepts::kComparables>, compute_equal, kCommutative);
  add("Less", 1, kOld, infer_comparison<Less>, compute_fold<Less>);
  add("Greater", 1, kOld, infer_comparison<Greater>, compute_fold<Greater>);
  add("LessOrEqual", 12, kPlain, infer_comparison<LessOrEqual>, compute_fold<LessOrEqual>);
  add("GreaterOrEqual", 12, kPlain, infer_comparison<GreaterOrEqual>, compute_fold<GreaterOrEqual>);

  add("And", 1, kOld, infer_arithmetic<Min, Accepts::kBools>, compute_bitwise<std::bit_and<>>, kCommutative);
  add("Or", 1, kOld, infer_arithmetic<Max, Accepts::kBools>, compute_bitwise<std::bit_or<>>, kCommutative);
  add("Xor", 1, kOld, infer_arithmetic<Xor, Accepts::kBools>, compute_bitwise<std::bit_xor<>>, kCommutative);
  add("BitwiseAnd", 18, kPlain, infer_bitwise, compute_bitwise<std::bit_and<>>, kCommutative);
  add("BitwiseOr", 18, kPlain, infer_bitwise, compute_bitwise<std::bit_or<>>, kCommutative);
  add("BitwiseXor", 18, kPlain, infer_bitwise, compute_bitwise<std::bit_xor<>>, kCommutative);
  add("BitShift", 11, "X, Y -> Z | direction:string!", infer_bit_shift, compute_bit_shift);
  add("Where", 9, "condition, X, Y -> output", infer_where, compute_where);

  constexpr unsigned kAnyOrder = kElementwise | kCommutative;
  registry.add({"Sum", 1, "data_0... -> sum | consumed_inputs:ints@-5", infer_variadic<Add, Accepts::kFloats>,
                compute_fold<Add>, kAnyOrder});
  registry.add({"Mean", 1, "data_0... -> mean | consumed_inputs:ints@-5", infer_variadic<Add, Accepts::kFloats>,
                compute_mean, kAnyOrder});
  registry.add(
      {"Min", 1, "data_0... -> min | consumed_inputs:ints@-5", infer_variadic<Min>, compute_fold<Min>, kAnyOrder});
  registry.add(
      {"Max", 1, "data_0... -> max | consumed_inputs:ints@-5", infer_variadic<Max>, compute_fold<Max>, kAnyOrder});
}

}  // namespace tindra

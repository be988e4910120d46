// The elementwise operators that are no part of a chain of float32, each as a Formula.

#include <algorithm>
#include <cmath>
#include <limits>

#include "backends/cpu/bind/binders.hpp"
#include "backends/cpu/bind/formula.hpp"
#include "tensor/convert.hpp"
#include "tensor/dtype.hpp"

namespace tindra::cpu {
namespace {

using Term = Formula::Term;

// What an operator's spelling works with. `x` is input 0.
struct Spelling {
  Term input(int i) const { return f.input(binding.input(i)); }
  double setting(std::string_view name) const { return binding.attributes().get_float(name); }

  NodeBinding& binding;
  Formula& f;
  RowOp op;
  Term x;
};

Term spell_unary(const Spelling& s) { return s.f.apply(s.op, s.x); }
Term spell_swapped(const Spelling& s) { return s.f.apply(s.op, s.input(1), s.x); }
Term spell_against_zero(const Spelling& s) { return s.f.apply(s.op, s.x, 0); }
Term spell_itself(const Spelling& s) { return s.x; }

Term spell_fold(const Spelling& s) {
  Term result = s.x;
  for (int i = 1; i < s.binding.node().input_count(); ++i) result = s.f.apply(s.op, result, s.input(i));
  return result;
}

Term spell_mean(const Spelling& s) { return s.f.apply(RowOp::kDiv, spell_fold(s), s.binding.node().input_count()); }
Term spell_negation(const Spelling& s) { return s.f.apply(RowOp::kMul, s.x, -1); }
Term spell_bitwise_not(const Spelling& s) { return s.f.apply(RowOp::kXor, s.x, -1); }
Term spell_not(const Spelling& s) { return s.f.apply(RowOp::kEqual, {s.x.number, DType::kUInt8}, 0); }
Term spell_reciprocal(const Spelling& s) { return s.f.apply(RowOp::kDiv, s.f.constant(1, s.x.type), s.x); }

Term spell_sigmoid(const Spelling& s) {
  const Term sum = s.f.apply(RowOp::kAdd, s.f.apply(RowOp::kExp, spell_negation(s)), 1);
  return s.f.apply(RowOp::kDiv, s.f.constant(1, sum.type), sum);
}

Term spell_abs(const Spelling& s) { return s.f.magnitude(s.x); }

Term spell_sign(const Spelling& s) {
  const Term at_most_one = s.f.apply(RowOp::kMin, s.x, 1);
  return kind_of(s.x.type) == TypeKind::kSigned ? s.f.apply(RowOp::kMax, at_most_one, -1) : at_most_one;
}

Term spell_mod(const Spelling& s) {
  return s.f.apply(s.binding.attributes().get_flag("fmod") ? RowOp::kTruncatedMod : RowOp::kFlooredMod, s.x,
                   s.input(1));
}

Term spell_shift(const Spelling& s) {
  const bool left = s.binding.attributes().get_string("direction") == "LEFT";
  return s.f.apply(left ? RowOp::kShiftLeft : RowOp::kShiftRight, s.x, s.input(1));
}

Term spell_where(const Spelling& s) {
  const Term yes = s.input(1);
  return s.f.select(s.x, yes, s.input(2));
}

Term spell_clip(const Spelling& s) {
  const Term raised = s.binding.has_input(1) ? s.f.apply(RowOp::kMax, s.x, s.input(1)) : s.x;
  return s.binding.has_input(2) ? s.f.apply(RowOp::kMin, raised, s.input(2)) : raised;
}

Term spell_is_inf(const Spelling& s) {
  constexpr double kInfinite = std::numeric_limits<double>::infinity();
  const bool negative = s.binding.attributes().get_flag("detect_negative");
  const bool positive = s.binding.attributes().get_flag("detect_positive");
  if (negative && positive) return s.f.apply(RowOp::kEqual, s.f.magnitude(s.x), kInfinite);
  return s.f.apply(RowOp::kEqual, s.x, negative ? -kInfinite : positive ? kInfinite : std::nan(""));
}

Term spell_thresholded_relu(const Spelling& s) {
  const Term is_low = s.f.apply(RowOp::kLessOrEqual, s.x, s.setting("alpha"));
  return s.f.select(is_low, s.f.constant(0, s.x.type), s.x);
}

Term spell_shrink(const Spelling& s) {
  const Term lowered = s.f.apply(RowOp::kSub, s.x, s.setting("bias"));
  const Term is_low = s.f.apply(RowOp::kLessOrEqual, s.x, s.setting("lambd"));
  const Term above = s.f.select(is_low, s.f.constant(0, lowered.type), lowered);
  const Term raised = s.f.apply(RowOp::kAdd, s.x, s.setting("bias"));
  return s.f.select(s.f.apply(RowOp::kLess, s.x, -s.setting("lambd")), raised, above);
}

// The types of input 0 for which a spelling holds.
enum class Holds : std::uint8_t {
  kAlways,
  kButForUInt64,  // It compares or divides, for which the sign bit matters.
  kForIntegers,   // Again but for uint64.
  kForFloats,
};

struct SpelledOperator {
  std::string_view name;
  std::string_view kernel;
  Holds holds;
  Term (*spell)(const Spelling&);
  RowOp op = RowOp::kAdd;
};

constexpr auto kSpelledOperators = std::to_array<SpelledOperator>({
    {"Abs", "abs", Holds::kAlways, spell_abs},
    {"Add", "add", Holds::kAlways, spell_fold, RowOp::kAdd},
    {"And", "logic", Holds::kAlways, spell_fold, RowOp::kAnd},
    {"BitShift", "shift", Holds::kAlways, spell_shift},
    {"BitwiseAnd", "bitwise", Holds::kAlways, spell_fold, RowOp::kAnd},
    {"BitwiseNot", "bitwise", Holds::kAlways, spell_bitwise_not},
    {"BitwiseOr", "bitwise", Holds::kAlways, spell_fold, RowOp::kOr},
    {"BitwiseXor", "bitwise", Holds::kAlways, spell_fold, RowOp::kXor},
    {"Ceil", "ceil", Holds::kForFloats, spell_unary, RowOp::kCeil},
    {"Div", "div", Holds::kButForUInt64, spell_fold, RowOp::kDiv},
    {"Equal", "compare", Holds::kAlways, spell_fold, RowOp::kEqual},
    {"Exp", "exp", Holds::kForFloats, spell_unary, RowOp::kExp},
    {"Floor", "floor", Holds::kForFloats, spell_unary, RowOp::kFloor},
    {"Greater", "compare", Holds::kButForUInt64, spell_swapped, RowOp::kLess},
    {"GreaterOrEqual", "compare", Holds::kButForUInt64, spell_swapped, RowOp::kLessOrEqual},
    {"IsInf", "compare", Holds::kForFloats, spell_is_inf},
    {"IsNaN", "compare", Holds::kForFloats, spell_unary, RowOp::kNotEqual},
    {"Less", "compare", Holds::kButForUInt64, spell_fold, RowOp::kLess},
    {"LessOrEqual", "compare", Holds::kButForUInt64, spell_fold, RowOp::kLessOrEqual},
    {"Log", "log", Holds::kForFloats, spell_unary, RowOp::kLog},
    {"Max", "max", Holds::kButForUInt64, spell_fold, RowOp::kMax},
    {"Mean", "mean", Holds::kForFloats, spell_mean, RowOp::kAdd},
    {"Min", "min", Holds::kButForUInt64, spell_fold, RowOp::kMin},
    {"Mod", "mod", Holds::kForIntegers, spell_mod},
    {"Mul", "mul", Holds::kAlways, spell_fold, RowOp::kMul},
    {"Neg", "neg", Holds::kAlways, spell_negation},
    {"Not", "logic", Holds::kAlways, spell_not},
    {"Or", "logic", Holds::kAlways, spell_fold, RowOp::kOr},
    {"Reciprocal", "reciprocal", Holds::kForFloats, spell_reciprocal},
    {"Relu", "relu", Holds::kButForUInt64, spell_against_zero, RowOp::kMax},
    {"Round", "round", Holds::kForFloats, spell_unary, RowOp::kRound},
    {"Shrink", "shrink", Holds::kForFloats, spell_shrink},
    {"Sigmoid", "sigmoid", Holds::kForFloats, spell_sigmoid},
    {"Sign", "sign", Holds::kForIntegers, spell_sign},
    {"Sqrt", "sqrt", Holds::kForFloats, spell_unary, RowOp::kSqrt},
    {"Sub", "sub", Holds::kAlways, spell_fold, RowOp::kSub},
    {"Sum", "add", Holds::kAlways, spell_fold, RowOp::kAdd},
    {"Tanh", "tanh", Holds::kForFloats, spell_unary, RowOp::kTanh},
    {"ThresholdedRelu", "thresholded relu", Holds::kForFloats, spell_thresholded_relu},
    {"Xor", "logic", Holds::kAlways, spell_fold, RowOp::kXor},
});

bool bind_spelled(NodeBinding& binding, const SpelledOperator& spelled) {
  constexpr int kMostInputs = 16;  // Each takes up to four of a map's values.
  const DType type = binding.input_info(0).type;
  const bool holds = spelled.holds == Holds::kAlways || (spelled.holds == Holds::kForFloats && is_float(type)) ||
                     (spelled.holds == Holds::kButForUInt64 && type != DType::kUInt64) ||
                     (spelled.holds == Holds::kForIntegers && is_integer(type) && type != DType::kUInt64);
  // Before opset 7 the operators broadcast in another way.
  if (!holds || !has_row_functions(type) || binding.node().input_count() >= kMostInputs ||
      !(binding.node().op->def->has(kElementwise) || binding.node().is("CastLike")))
    return false;
  Formula f(binding.plan(), binding.output_shape());
  f.emit_output(binding, spelled.kernel, spelled.spell({binding, f, spelled.op, f.input(binding.input(0))}));
  return true;
}

bool bind_cast(NodeBinding& binding, SharedByPlans& /*shared*/) {
  const DType from = binding.input_info(0).type;
  const DType to = binding.output_info(0).type;
  // By way of float32, a half could be rounded twice.
  const bool rounds_twice = is_float(to) && size_of(to) == 2 && from != DType::kFloat32 && size_of(from) > 2;
  const bool needs_top_bit = (from == DType::kUInt64 && is_float(to)) || (to == DType::kUInt64 && is_float(from));
  return has_row_functions(to) && !rounds_twice && !needs_top_bit &&
         bind_spelled(binding, {.kernel = "cast", .holds = Holds::kAlways, .spell = spell_itself});
}

bool bind_where(NodeBinding& binding, SharedByPlans& /*shared*/) {
  return size_of(binding.output_info(0).type) <= sizeof(double) &&
         bind_spelled(binding, {.kernel = "where", .holds = Holds::kAlways, .spell = spell_where});
}

bool bind_clip(NodeBinding& binding, SharedByPlans& /*shared*/) {
  const auto broadcasts = [&](const TensorInfo* info) {
    return info == nullptr || info->rank() <= binding.input_info(0).rank();
  };
  return binding.node().op->opset >= 11 && std::ranges::all_of(binding.input_infos(), broadcasts) &&
         bind_spelled(binding, {.kernel = "clip", .holds = Holds::kButForUInt64, .spell = spell_clip});
}

bool bind_square(NodeBinding& binding, SharedByPlans& /*shared*/) {
  const Tensor& exponent = binding.input_info(1).constant;
  // With a float for an exponent, integers are squared as doubles and do not wrap.
  return exponent && exponent.size() == 1 && to_doubles(exponent)[0] == 2 &&
         (is_float(binding.input_info(0).type) || !is_float(exponent.type())) &&
         bind_spelled(binding, {.kernel = "square", .holds = Holds::kAlways, .spell = spell_unary, .op = RowOp::kMul});
}

// A scale or zero point as float32, in a shape that broadcasts to the data's.
View grid_parameter(NodeBinding& binding, int input) {
  PlanBuilder& plan = binding.plan();
  const View values = emit_cast(plan, binding.input(input), DType::kFloat32);
  if (values.layout.size() == 1) return values.reshaped({});
  const Shape data = binding.output_shape();
  const int axis = normalize_axis(binding.attributes().get_int("axis"), static_cast<int>(data.size()));
  if (const Index block = binding.attributes().get_int("block_size"); block > 0)
    return plan.sliced(plan.repeated(values, axis, std::min(block, data[axis])), axis, 0, data[axis]);
  Shape shape(data.size() - axis, 1);
  shape[0] = data[axis];
  return values.reshaped(std::move(shape));
}

// With constant scalars for a grid, these two have become a ByteChain.
bool bind_quantization(NodeBinding& binding, SharedByPlans& /*shared*/) {
  const bool quantizes = binding.node().is("QuantizeLinear");
  const DType reals = (quantizes ? binding.input_info(0) : binding.output_info(0)).type;
  const DType steps = (quantizes ? binding.output_info(0) : binding.input_info(0)).type;
  if (reals != DType::kFloat32 || binding.input_info(1).type != DType::kFloat32 || !is_integer(steps) ||
      !has_row_functions(steps) || size_of(steps) > 2 || binding.attributes().get_int("precision", 0) != 0)
    return false;
  Formula f(binding.plan(), binding.output_shape());
  const Term x = f.cast(f.input(binding.input(0)), DType::kFloat32);
  const Term scale = f.input(grid_parameter(binding, 1));
  const Term zero_point = binding.has_input(2) ? f.input(grid_parameter(binding, 2)) : f.constant(0, DType::kFloat32);
  f.emit_output(binding, quantizes ? "quantise" : "dequantise",
                quantizes ? f.quantize(x, scale, zero_point, steps)
                          : f.apply(RowOp::kMul, f.apply(RowOp::kSub, x, zero_point), scale));
  return true;
}

}  // namespace

void add_typed_elementwise_binders(BinderTable& table) {
  for (const SpelledOperator& spelled : kSpelledOperators)
    table[spelled.name] = [&spelled](NodeBinding& binding, SharedByPlans&) { return bind_spelled(binding, spelled); };
  table["Cast"] = table["CastLike"] = bind_cast;
  table["Clip"] = bind_clip;
  table["Pow"] = bind_square;
  table["Where"] = bind_where;
  table["QuantizeLinear"] = table["DequantizeLinear"] = bind_quantization;
}

}  // namespace tindra::cpu

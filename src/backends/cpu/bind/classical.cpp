// Tree ensembles, support vector machines, the decisions of classifiers, and the operators around them.

#include <cmath>
#include <numeric>

#include "backends/cpu/bind/products.hpp"
#include "backends/cpu/classical_operators.hpp"
#include "kernels/simd/distances.hpp"
#include "kernels/simd/elementwise.hpp"
#include "kernels/simd/row_statistics.hpp"
#include "kernels/trees/forest_scores.hpp"
#include "ops/contrib/contrib.hpp"
#include "tensor/convert.hpp"

namespace tindra::cpu {
namespace {

View new_matrix(NodeBinding& binding) { return binding.new_output(0, row_major_order(2)); }

kernels::ForestProblem::Combine combination_for(TreeEnsemble::Aggregate aggregate) {
  using enum kernels::ForestProblem::Combine;
  if (aggregate == TreeEnsemble::Aggregate::kMin) return kMin;
  return aggregate == TreeEnsemble::Aggregate::kMax ? kMax : kSum;
}

bool bind_tree_sums(NodeBinding& binding, SharedByPlans& /*shared*/) {
  const auto op = fused::read<TreeSums>(binding.node());
  const kernels::Forest& forest = TreeSums::forest_of(binding.node());
  const View x = binding.plan().row_major(binding.input(op.x));
  const bool averages = op.aggregate == TreeEnsemble::Aggregate::kAverage;
  const kernels::ForestScores kernel(forest, {.rows = x.shape()[0],
                                              .features = x.shape()[1],
                                              .targets = op.targets,
                                              .threads = binding.plan().threads(),
                                              .has_float64_input = x.type == DType::kFloat64,
                                              .has_float64_output = op.gives_float64,
                                              .combine = combination_for(op.aggregate),
                                              .divisor = averages ? static_cast<double>(forest.trees.size()) : 1,
                                              .base = to_doubles(op.base)});
  binding.plan().emit("trees", kernel.demand(), {x, new_matrix(binding)}, [kernel](const StepCall& call) {
    kernel.run(call.workspace(), call.at<void>(0), call.at<void>(1));
  });
  return true;
}

// A task takes one block of rows, which stays in the cache, to one panel of vectors after another.
void emit_distances(NodeBinding& binding, const View& packed, bool takes_root) {
  constexpr Index kRowsOfBlock = 32;
  const View x = binding.plan().row_major(binding.input(0));
  const kernels::PackedShape shape(x.shape()[1], binding.output_shape()[1]);
  const kernels::Pieces blocks(x.shape()[0], ceil_div(x.shape()[0], kRowsOfBlock), 8);
  const double flops = 3.0 * static_cast<double>(x.layout.size()) * static_cast<double>(shape.columns());
  const Index parts = blocks.count() * shape.panels();
  emit_by_rows(binding.plan(), "distances", parts, flops / 16 / static_cast<double>(parts), {.flops = flops},
               {x, packed, new_matrix(binding)}, [=](const StepCall& call, Index first, Index count, int) {
                 for (Index part = first; part < first + count; ++part) {
                   const Index row = blocks.start(part / shape.panels());
                   const Index rows = blocks.size(part / shape.panels());
                   const Index panel = part % shape.panels();
                   const kernels::Rows out = call.rows(2, shape.columns()).from(row, shape.first_column(panel));
                   kernels::squared_distances(call.rows(0, shape.depth()).from(row),
                                              {call.at(1) + shape.offset(panel), shape.width(panel)}, shape.depth(),
                                              out, rows, shape.columns(panel));
                   if (takes_root)
                     kernels::apply_unary({kernels::UnaryOp::kSqrt}, out, out, rows, shape.columns(panel));
                 }
               });
}

bool bind_vector_distances(NodeBinding& binding, SharedByPlans& /*shared*/) {
  emit_distances(binding, binding.plan().row_major(binding.input(1)), false);
  return true;
}

bool bind_cdist(NodeBinding& binding, SharedByPlans& /*shared*/) {
  if (!is_simple_float_node(binding)) return false;
  const View vectors = binding.plan().row_major(binding.input(1));
  const WeightPacking packing = WeightPacking::of_matrices(1, vectors.shape()[1], vectors.shape()[0], true);
  emit_distances(binding, emit_packing(binding.plan(), vectors, packing),
                 binding.attributes().get_string("metric") == "euclidean");
  return true;
}

// What makes a kernel's value of a product or a distance: an affine function, and then another.
std::pair<kernels::Unary, kernels::Unary> functions_of_svm(const SvmKernel& kernel) {
  using enum kernels::UnaryOp;
  const kernels::Unary shifted{kAffine, kernel.gamma, kernel.offset};
  switch (kernel.kind) {
    case SvmKernel::Kind::kPolynomial: return {shifted, {kPower, kernel.degree}};
    case SvmKernel::Kind::kRadial: return {{kAffine, -kernel.gamma, 0}, {kExp}};
    case SvmKernel::Kind::kSigmoid: return {shifted, {kTanh}};
    case SvmKernel::Kind::kLinear: break;
  }
  return {{kAffine, 1, 0}, {kIdentity}};
}

// `scratch` has room for a value of each vector, and for what each class adds to each of its pairs.
void sum_pairs_of_row(const PairSums& op, const StepCall& call, Index row, float* scratch) {
  const Index classes = op.classes();
  const Index count = op.class_starts.back();
  float* const shares = scratch + count;
  const auto [inner, outer] = functions_of_svm(op.kernel);
  kernels::apply_unary(inner, call.rows(0, count).from(row), {scratch}, 1, count);
  kernels::apply_unary(outer, {scratch}, {scratch}, 1, count);
  std::fill_n(shares, classes * (classes - 1), 0.0F);
  for (Index i = 0; i < classes; ++i) {
    const Index start = op.class_starts[i];
    if (const Index size = op.class_starts[i + 1] - start; size > 0)
      kernels::dot_rows(call.rows(1, count).from(0, start), scratch + start, shares + i * (classes - 1), classes - 1,
                        size);
  }
  const float* intercept = call.at(2);
  float* out = call.at(3) + row * (classes * (classes - 1) / 2);
  for (Index i = 0; i < classes; ++i) {
    for (Index j = i + 1; j < classes; ++j)
      *out++ = shares[i * (classes - 1) + j - 1] + shares[j * (classes - 1) + i] + *intercept++;
  }
}

bool bind_pair_sums(NodeBinding& binding, SharedByPlans& /*shared*/) {
  const auto op = fused::read<PairSums>(binding.node());
  const auto operand = [&](ValueId id) { return binding.plan().row_major(binding.input(id)); };
  const Index count = op.class_starts.back();
  emit_by_rows(binding.plan(), "support vectors", binding.output_shape()[0],
               static_cast<double>(count * op.classes()) / 4 + 100,
               {.thread_floats = count + op.classes() * op.classes()},
               {operand(op.x), operand(op.coefficients), operand(op.intercepts), new_matrix(binding)},
               [op](const StepCall& call, Index first, Index rows, int thread) {
                 for (Index row = first; row < first + rows; ++row)
                   sum_pairs_of_row(op, call, row, call.workspace().scratch(thread));
               });
  return true;
}

// A few classes would leave most of a vector idle, so the exponentials of all rows are taken together.
void softmax_of_scores(kernels::Rows scores, Index rows, Index classes) {
  if (classes >= kernels::kMaxLanes) return kernels::softmax_rows(scores, scores, rows, classes);
  for (Index i = 0; i < rows; ++i) {
    const std::span row(scores.row(i), classes);
    float largest = row[0];
    for (const float score : row) largest = std::max(largest, score);
    for (float& score : row) score -= largest;
  }
  kernels::apply_unary({kernels::UnaryOp::kExp}, scores, scores, 1, rows * classes);
  for (Index i = 0; i < rows; ++i) {
    const std::span row(scores.row(i), classes);
    const float factor = 1 / std::reduce(row.begin(), row.end());
    for (float& score : row) score *= factor;
  }
}

// Decides on some rows at a time, whose sums and scores are widened in the scratch memory.
struct DecisionStep {
  static constexpr Index kNumbersAtOnce = 1024;

  explicit DecisionStep(Decision given)
      : decision(std::move(given)),
        sum_count(decision.sum_count()),
        score_count(decision.score_count()),
        rows_at_once(ceil_div(kNumbersAtOnce, sum_count + score_count)) {}

  Index scratch_floats() const { return 2 * rows_at_once * (sum_count + score_count + 1); }

  void operator()(const StepCall& call, Index first, Index count, int thread) const {
    auto* const sums = reinterpret_cast<double*>(call.workspace().scratch(thread));
    double* const scores = sums + rows_at_once * sum_count;
    auto* const unwanted_winners = reinterpret_cast<std::int64_t*>(scores + rows_at_once * score_count);
    const bool is_softmax = decision.transform == ScoreTransform::kSoftmax;
    const bool is_logistic = decision.transform == ScoreTransform::kLogistic;
    for (Index row = first; row < first + count; row += rows_at_once) {
      const Index rows = std::min(rows_at_once, first + count - row);
      std::copy_n(call.at(0) + row * sum_count, rows * sum_count, sums);
      auto* const winners = call.at<std::int64_t>(1);
      decision.decide(std::span(sums, rows * sum_count), winners != nullptr ? winners + row : unwanted_winners, scores);
      if (!is_softmax && !is_logistic)
        transform_scores(decision.transform, std::span(scores, rows * score_count), score_count);
      const kernels::Rows out = call.rows(2, score_count).from(row);
      narrow(scores, rows * score_count, DType::kFloat32, out.data);
      if (is_softmax) softmax_of_scores(out, rows, score_count);
      if (is_logistic) kernels::apply_unary({kernels::UnaryOp::kSigmoid}, out, out, 1, rows * score_count);
    }
  }

  Decision decision;
  Index sum_count;
  Index score_count;
  Index rows_at_once;
};

bool bind_decide(NodeBinding& binding, SharedByPlans& /*shared*/) {
  if (binding.node().output(0) == ValueId::kNone) return false;
  const DecisionStep step(fused::read<Decide>(binding.node()).decision);
  const View sums = binding.plan().row_major(binding.input(0));
  const View winners = binding.node().output(1) != ValueId::kNone ? binding.new_output(1, row_major_order(1)) : View{};
  const double cycles_per_sum = step.decision.scoring == Decision::Scoring::kCoupled ? 200 : 8;
  emit_by_rows(binding.plan(), "decide", sums.shape()[0], 10 + cycles_per_sum * static_cast<double>(step.sum_count),
               {.thread_floats = step.scratch_floats()}, {sums, winners, new_matrix(binding)}, step);
  return true;
}

// It rounds the difference and then the product, as onnxruntime does. A tree that follows may tell any other order.
bool bind_scaler(NodeBinding& binding, SharedByPlans& /*shared*/) {
  if (!is_simple_float_node(binding)) return false;
  PlanBuilder& plan = binding.plan();
  const View x = plan.row_major(binding.input(0));
  const Index width = x.shape().back();
  const auto by_feature = [&](std::string_view name) {
    Floats values = binding.attributes().get_floats(name);
    values.resize(width, values[0]);
    return plan.constant(Tensor::of({width}, values));
  };
  emit_by_rows(plan, "scaler", x.layout.size() / width, 8 + static_cast<double>(width) / 2,
               {.flops = 2 * static_cast<double>(x.layout.size())},
               {x, by_feature("offset"), by_feature("scale"), binding.new_output(0, row_major_order(x.rank()))},
               [width](const StepCall& call, Index first, Index count, int) {
                 const kernels::Rows out = call.rows(3, width).from(first);
                 kernels::apply_binary(kernels::BinaryOp::kSub, call.rows(0, width).from(first), call.rows(1, 0), out,
                                       count, width);
                 kernels::apply_binary(kernels::BinaryOp::kMul, out, call.rows(2, 0), out, count, width);
               });
  return true;
}

// Some rows at a time are divided by as many copies of their sizes, which suits short rows and long ones.
bool bind_normalizer(NodeBinding& binding, SharedByPlans& /*shared*/) {
  using enum kernels::Reduction;
  if (!is_simple_float_node(binding)) return false;
  const std::string_view norm = binding.attributes().get_string("norm");
  const kernels::Reduction reduction = norm == "MAX" ? kMax : norm == "L1" ? kSumOfMagnitudes : kSumOfSquares;
  const View x = binding.plan().row_major(binding.input(0));
  const Index width = x.shape().back();
  const Index at_once = ceil_div(1024, width);
  const auto normalize = [=](const StepCall& call, Index first, Index count, int thread) {
    float* const sizes = call.workspace().scratch(thread);
    float* const divisors = sizes + at_once;
    for (Index row = first; row < first + count; row += at_once) {
      const Index rows = std::min(at_once, first + count - row);
      const kernels::Rows in = call.rows(0, width).from(row);
      kernels::reduce_rows(reduction, in, 1, sizes, rows, width);
      for (Index i = 0; i < rows; ++i) {
        const float size = reduction == kSumOfSquares ? std::sqrt(sizes[i]) : sizes[i];
        std::fill_n(divisors + i * width, width, size != 0 ? size : 1);
      }
      kernels::apply_binary(kernels::BinaryOp::kDiv, in, kernels::Rows{divisors}, call.rows(1, width).from(row), 1,
                            rows * width);
    }
  };
  emit_by_rows(binding.plan(), "normalizer", x.layout.size() / width, 10 + static_cast<double>(width),
               {.thread_floats = at_once * (width + 1)}, {x, binding.new_output(0, row_major_order(x.rank()))},
               normalize);
  return true;
}

}  // namespace

void add_classical_binders(BinderTable& table) {
  table.of<TreeSums>() = bind_tree_sums;
  table.of<VectorDistances>() = bind_vector_distances;
  table.of<PairSums>() = bind_pair_sums;
  table.of<Decide>() = bind_decide;
  table.in(kMlDomain, "Normalizer") = bind_normalizer;
  table.in(kMlDomain, "Scaler") = bind_scaler;
  table.in(kContribDomain, "CDist") = bind_cdist;
}

}  // namespace tindra::cpu

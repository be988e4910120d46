#include "backends/cpu/classical_operators.hpp"

#include <algorithm>

#include "backends/cpu/weight_packing.hpp"

namespace tindra::cpu {
namespace {

template <class T>
Tensor list_as_bytes(const std::vector<T>& list) {
  return Tensor::borrow(DType::kUInt8, {std::ssize(list) * Index{sizeof(T)}}, list.data()).clone();
}

template <class T>
std::vector<T> list_from_bytes(const Tensor& tensor) {
  TINDRA_REQUIRE(tensor.type() == DType::kUInt8 && tensor.byte_size() % sizeof(T) == 0, kInvalidModel,
                 "its packed trees are malformed");
  std::vector<T> list(tensor.byte_size() / sizeof(T));
  std::ranges::copy(tensor.bytes(), reinterpret_cast<std::byte*>(list.data()));
  return list;
}

// Returns its number of rows.
Sym require_matrix(const Operands& operands, ValueId matrix, Sym columns, DType type = DType::kFloat32) {
  operands.require_type("x", matrix, type);
  operands.require_shape("x", matrix, {Sym::unknown(), columns});
  return operands.shape(matrix)[0];
}

}  // namespace

Results TreeSums::infer(const Operands& operands) const {
  const bool takes_float64 = operands.info(x).type == DType::kFloat64;
  const Sym rows = require_matrix(operands, x, Sym::unknown(), takes_float64 ? DType::kFloat64 : DType::kFloat32);
  TINDRA_REQUIRE(targets > 0 && targets <= kernels::kKeyOfNan, kInvalidModel, "it cannot have {} targets", targets);
  return {{gives_float64 ? DType::kFloat64 : DType::kFloat32, SymShape{rows, targets}}};
}

void TreeSums::store(const kernels::PackedTrees& trees) {
  nodes = list_as_bytes(trees.nodes);
  roots = list_as_bytes(trees.roots);
  columns = list_as_bytes(trees.columns);
  bounds = list_as_bytes(trees.bounds);
  weights = list_as_bytes(trees.weights);
  vote_targets = list_as_bytes(trees.targets);
}

const kernels::Forest& TreeSums::forest_of(const Node& node) {
  return node.attributes.derived([&] {
    const auto op = fused::read<TreeSums>(node);
    return kernels::Forest({list_from_bytes<kernels::TreeNode>(op.nodes), list_from_bytes<std::uint32_t>(op.roots),
                            list_from_bytes<kernels::KeyColumn>(op.columns), list_from_bytes<double>(op.bounds),
                            list_from_bytes<double>(op.weights), list_from_bytes<std::int32_t>(op.vote_targets)},
                           op.targets);
  });
}

Results VectorDistances::infer(const Operands& operands) const {
  const Sym rows = require_matrix(operands, x, Sym::unknown());
  TINDRA_REQUIRE(count > 0, kInvalidModel, "it cannot have {} vectors", count);
  const Sym floats = operands.shape(x)[1] * WeightPacking::of_matrices(1, 1, count, true).floats();
  TINDRA_REQUIRE(!differ(product(operands.shape(vectors)), floats), kRunFailed,
                 "the input has {} features, which is not as many as the model has", to_string(operands.shape(x)[1]));
  operands.require_type("vectors", vectors);
  return {{DType::kFloat32, SymShape{rows, count}}};
}

Results PairSums::infer(const Operands& operands) const {
  TINDRA_REQUIRE(classes() >= 2 && class_starts[0] == 0 && std::ranges::is_sorted(class_starts), kInvalidModel,
                 "'class_starts' must rise from 0");
  const Sym rows = require_matrix(operands, x, class_starts.back());
  const Sym pairs = classes() * (classes() - 1) / 2;
  operands.require_elements("coefficients", coefficients, DType::kFloat32,
                            {Sym(class_starts.back()) * (classes() - 1)});
  operands.require_elements("intercepts", intercepts, DType::kFloat32, {pairs});
  return {{DType::kFloat32, SymShape{rows, pairs}}};
}

Results Decide::infer(const Operands& operands) const {
  decision.require_consistent();
  const Sym rows = require_matrix(operands, sums, decision.sum_count());
  Results results = {{DType::kFloat32, SymShape{rows, decision.score_count()}}};
  if (decision.winner != Decision::Winner::kNone) results.push_back({DType::kInt64, SymShape{rows}});
  return results;
}

}  // namespace tindra::cpu

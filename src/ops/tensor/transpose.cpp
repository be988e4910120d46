// Transpose, and the operators that are one in disguise.

#include "ops/tensor/transpose.hpp"

#include <algorithm>
#include <numeric>

#include "ops/batch.hpp"
#include "ops/families.hpp"
#include "ops/registry.hpp"
#include "ops/tensor/move.hpp"

namespace tindra {
namespace {

Ints permutation_for_rank(const Attributes& attributes, std::size_t rank) {
  if (!attributes.has("perm")) {
    Ints reversed(rank);
    std::iota(reversed.rbegin(), reversed.rend(), 0);
    return reversed;
  }
  const Ints& permutation = attributes.get_ints("perm");
  TINDRA_REQUIRE(permutation.size() == rank && std::ranges::all_of(permutation, [](auto axis) { return axis >= 0; }),
                 kInvalidModel, "'perm' is {}, which is no order of {} axes", to_string(permutation), rank);
  axis_set(permutation, static_cast<int>(rank));
  return permutation;
}

void infer_transpose(InferContext& context) {
  const DType type = require_type(context, 0, Accepts::kTensors);
  const SymShape& from = context.shape(0);
  const Ints permutation = transpose_permutation(context.node(), context.inputs());
  SymShape to(from.size());
  std::ranges::transform(permutation, to.begin(), [&](std::int64_t axis) { return from[axis]; });
  context.set_output(0, type, std::move(to));
  if (const std::optional<TrackedElements> data = tracked_elements(context.input(0))) {
    context.set_elements(0, copy_view(data->elements, permuted_view(data->shape, permutation)));
  }
}

void compute_transpose(ComputeContext& context) {
  const Tensor& data = context.input(0);
  const Ints permutation = permutation_for_rank(context.attributes(), data.shape().size());
  copy_view(data, permuted_view(data.shape(), permutation), context.output());
}

std::int64_t checked_block_size(const InferContext& context) {
  const std::int64_t block = context.attributes().get_int("blocksize");
  TINDRA_REQUIRE(block > 0 && block <= kMaxInputDimension, kInvalidModel, "'blocksize' cannot be {}", block);
  expect_rank(context, 0, 4);
  return block;
}

void infer_depth_to_space(InferContext& context) {
  const std::int64_t block = checked_block_size(context);
  choice_index(context.attributes(), "mode", {"DCR", "CRD"});
  const SymShape& x = context.shape(0);
  context.set_output(0, require_type(context, 0, Accepts::kTensors),
                     SymShape{x[0], expect_divisible(x[1], block * block, "channels"), x[2] * block, x[3] * block});
}

void compute_depth_to_space(ComputeContext& context) {
  if (context.output().size() == 0) return;
  const Shape& x = context.input(0).shape();
  const std::int64_t block = context.attributes().get_int("blocksize");
  const std::int64_t depth = context.output().shape()[1];
  const StridedView view = context.attributes().get_string("mode") == "DCR"
                               ? permuted_view({x[0], block, block, depth, x[2], x[3]}, Ints{0, 3, 4, 1, 5, 2})
                               : permuted_view({x[0], depth, block, block, x[2], x[3]}, Ints{0, 1, 4, 2, 5, 3});
  copy_view(context.input(0), view, context.output());
}

void infer_space_to_depth(InferContext& context) {
  const std::int64_t block = checked_block_size(context);
  const SymShape& x = context.shape(0);
  context.set_output(0, require_type(context, 0, Accepts::kTensors),
                     SymShape{x[0], x[1] * (block * block), expect_divisible(x[2], block, "rows"),
                              expect_divisible(x[3], block, "columns")});
}

void compute_space_to_depth(ComputeContext& context) {
  if (context.output().size() == 0) return;
  const Shape& x = context.input(0).shape();
  const std::int64_t block = context.attributes().get_int("blocksize");
  const Shape blocks = {x[0], x[1], x[2] / block, block, x[3] / block, block};
  copy_view(context.input(0), permuted_view(blocks, Ints{0, 3, 5, 1, 2, 4}), context.output());
}

}  // namespace

Ints transpose_permutation(const Node& node, InputInfos inputs) {
  return permutation_for_rank(node.attributes, input_shape(inputs, 0).size());
}

void register_transpose(OpRegistry& registry) {
  registry.add(
      {"Transpose", 1, "data -> transposed | perm:ints", infer_transpose, compute_transpose, kPassesElementsOn},
      batch_rule::along_any_axis);
  registry.add({"DepthToSpace", 1, "input -> output | blocksize:int!, mode:string=DCR@11-", infer_depth_to_space,
                compute_depth_to_space, kPassesElementsOn},
               batch_rule::per_image);
  registry.add({"SpaceToDepth", 1, "input -> output | blocksize:int!", infer_space_to_depth, compute_space_to_depth,
                kPassesElementsOn},
               batch_rule::per_image);
}

}  // namespace tindra

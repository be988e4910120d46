// CDist: the distance between each row of one matrix and each row of another.

#include <cmath>

#include "ops/batch.hpp"
#include "ops/contrib/contrib.hpp"
#include "ops/families.hpp"
#include "ops/ml/ml.hpp"
#include "ops/nn/expect.hpp"
#include "ops/tensor/wide.hpp"

namespace tindra {
namespace {

bool is_euclidean(const Attributes& attributes) {
  const std::string_view metric = attributes.get_string("metric");
  TINDRA_REQUIRE(metric == "euclidean" || metric == "sqeuclidean", kUnsupported,
                 "its metric must be euclidean or sqeuclidean, as in onnxruntime");
  return metric == "euclidean";
}

void infer_cdist(InferContext& context) {
  is_euclidean(context.attributes());
  expect_rank(context, 0, 2);
  expect_shape(context, 1, {Sym::unknown(), context.shape(0)[1]});
  context.set_output(0, expect_same_float(context, {0, 1}), SymShape{context.shape(0)[0], context.shape(1)[0]});
}

void compute_cdist(ComputeContext& context) {
  const bool takes_root = is_euclidean(context.attributes());
  const std::int64_t depth = context.input(0).shape()[1];
  const Shape& shape = context.output().shape();
  const Doubles left = to_doubles(context.input(0));
  const Doubles right = to_doubles(context.input(1));
  for_row_ranges(context.threads(), shape[0], shape[1] * (depth + 1), [&](std::int64_t first, std::int64_t count) {
    Doubles distances(count * shape[1]);
    auto distance = distances.begin();
    for (std::int64_t row = first; row < first + count; ++row) {
      for (std::int64_t column = 0; column < shape[1]; ++column) {
        double sum = 0;
        for (std::int64_t i = 0; i < depth; ++i) {
          const double difference = left[row * depth + i] - right[column * depth + i];
          sum += difference * difference;
        }
        *distance++ = takes_root ? std::sqrt(sum) : sum;
      }
    }
    store_wide(distances.data(), first * shape[1], count * shape[1], context.output());
  });
}

Sym cdist_flops(const Node& /*node*/, std::span<const TensorInfo* const> inputs, std::span<const TensorInfo> outputs) {
  return product(outputs[0].shape.value_or(SymShape{})) * inputs[0]->shape.value_or(SymShape{0, 0})[1] * 3;
}

}  // namespace

void register_cdist(OpRegistry& registry) {
  registry.add({.name = "CDist",
                .signature = "A, B -> C | metric:string=sqeuclidean",
                .infer = infer_cdist,
                .compute = compute_cdist,
                .flops = cdist_flops,
                .domain = kContribDomain,
                .keeps_samples_apart = batch_rule::per_image});
}

}  // namespace tindra

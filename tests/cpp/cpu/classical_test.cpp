#include "cpu/kernel_check.hpp"

namespace tindra::testing {
namespace {

class Classical : public KernelTest {
 protected:
  Floats numbers(std::int64_t count) {
    const Tensor tensor = random_floats(random_, {count});
    return {tensor.data<float>(), tensor.data<float>() + count};
  }

  // Each tree has one of `sizes` splits, in the order of a heap.
  Attributes trees(std::initializer_list<std::int64_t> sizes, std::int64_t features, std::int64_t targets) {
    std::map<std::string, Ints> lists;
    Strings modes;
    std::int64_t tree = 0;
    for (const std::int64_t splits : sizes) {
      for (std::int64_t node = 0; node <= 2 * splits; ++node) {
        lists["nodes_treeids"].push_back(tree);
        lists["nodes_nodeids"].push_back(node);
        lists["nodes_featureids"].push_back(between(0, features - 1));
        lists["nodes_truenodeids"].push_back(2 * node + 1);
        lists["nodes_falsenodeids"].push_back(2 * node + 2);
        lists["nodes_missing_value_tracks_true"].push_back(between(0, 1));
        modes.emplace_back(node >= splits ? "LEAF" : one_of<const char*>({"BRANCH_LEQ", "BRANCH_GT", "BRANCH_LT"}));
        if (node < splits) continue;
        lists["target_treeids"].push_back(tree);
        lists["target_nodeids"].push_back(node);
        lists["target_ids"].push_back(tree % 2 == 0 ? 0 : between(0, targets - 1));
      }
      ++tree;
    }
    Attributes attributes = {{"nodes_modes", modes},
                             {"nodes_values", numbers(std::ssize(modes))},
                             {"target_weights", numbers(std::ssize(lists["target_ids"]))},
                             {"n_targets", targets}};
    for (const auto& [name, list] : lists) attributes.set(name, list);
    return attributes;
  }
};

TEST_F(Classical, TreesOfEverySize) {
  for (const std::int64_t rows : {1, 15, 16, 17, 63, 65, 300, 1100}) {
    GraphBuilder g;
    const std::int64_t features = one_of({1, 7, 400});
    Attributes attributes = trees({0, 1, 31, 32, 70, 600, 5, 700}, features, one_of({1, 3}));
    attributes.set("aggregate_function", one_of<const char*>({"SUM", "AVERAGE", "MAX"}));
    attributes.set("post_transform", one_of<const char*>({"NONE", "SOFTMAX"}));
    check(g, g.op("TreeEnsembleRegressor", {g.fixed_input({rows, features})}, attributes));
  }
  EXPECT_TRUE(ran("trees"));
}

TEST_F(Classical, SupportVectors) {
  for (const char* kernel : {"LINEAR", "POLY", "RBF", "RBF", "SIGMOID"}) {
    GraphBuilder g;
    const std::int64_t features = awkward_size();
    const std::int64_t count = awkward_size();
    check(g, g.op("SVMRegressor", {g.fixed_input({awkward_size(), features})},
                  {{"kernel_type", kernel},
                   {"kernel_params", Floats{0.1F, 0.5F, 2}},
                   {"n_supports", count},
                   {"support_vectors", numbers(count * features)},
                   {"coefficients", numbers(count)},
                   {"rho", Floats{3}}}));
  }
  EXPECT_TRUE(ran("support vectors"));
}

TEST_F(Classical, ScaledDistances) {
  for (int trial = 0; trial < 8; ++trial) {
    GraphBuilder g;
    const std::int64_t features = awkward_size();
    const ValueId scaled = g.op("Scaler", {g.fixed_input({awkward_size(), features})},
                                {{"offset", numbers(features)}, {"scale", numbers(1)}});
    const ValueId normal = g.op("Normalizer", {scaled}, {{"norm", maybe() ? "L1" : "L2"}});
    check(g, g.op("CDist", {normal, g.fixed_input({awkward_size(), features})},
                  {{"metric", maybe() ? "euclidean" : "sqeuclidean"}}));
  }
  EXPECT_TRUE(ran("scaler"));
  EXPECT_TRUE(ran("normalizer"));
  EXPECT_TRUE(ran("distances"));
}

}  // namespace
}  // namespace tindra::testing

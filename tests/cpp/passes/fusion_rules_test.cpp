// The rules that merge arithmetic into one operator.

#include "passes/checks.hpp"
#include "passes/spellings.hpp"

namespace tindra::testing {
namespace {

TEST(Affine, AWholeChainMovesIntoAConvAtOnce) {
  GraphBuilder g;
  ValueId y =
      g.op("Conv", {g.input({"n", 4, "h", "w"}), g.weights({6, 2, 3, 3}), g.weights({6})}, {int_attribute("group", 2)});
  y = g.op("Mul", {g.weights({6, 1, 1}), batch_norm(g, y, 6)});
  y = g.op("Sub", {g.weights({1, 6, 1, 1}), g.op("Div", {g.op("Add", {y, g.scalar(3)}), g.weights({6, 1, 1}, 1, 2)})});
  const Simplified result = simplified(g, y);
  EXPECT_EQ(result.operators(), Names{"Conv"});
  EXPECT_EQ(result.fired("affine-into-conv"), 1);
  EXPECT_EQ(result.last_node().name, "Conv_0");
  EXPECT_EQ(result.last_node().absorbed.size(), 5);
}

TEST(Affine, NearMissesAfterAConv) {
  GraphBuilder g;
  const ValueId features = g.op("Conv", {g.input({"n", 2, 4, 4}), g.weights({4, 2, 1, 1})});
  for (const ValueId y : {g.op("Mul", {features, g.weights({4})}), g.op("Mul", {features, g.weights({4, 1})}),
                          g.op("Add", {features, g.weights({1, 1, 4, 1, 1})}), g.op("Div", {g.scalar(2), features}),
                          g.op("Div", {features, g.scalar(0)}), g.op("Mul", {features, g.input({4, 1, 1})}),
                          g.op("Mul", {features, features})}) {
    EXPECT_EQ(simplified(g, y).operators().size(), 2);
  }
}

TEST(Affine, ASharedWeightIsCopiedOnlyForTheRuntime) {
  GraphBuilder g;
  const ValueId w = g.weights({8, 2, 3, 3});
  const ValueId normed = batch_norm(g, g.op("Conv", {g.input({1, 2, 4, 4}), w}), 8);
  const ValueId y = g.op("Add", {normed, g.op("Conv", {g.input({1, 2, 4, 4}), w})});
  EXPECT_EQ(simplified(g, y).fired("affine-into-conv"), 0);
  EXPECT_EQ(simplified(g, y, Target::kRuntime).fired("affine-into-conv"), 1);
}

TEST(Affine, GroupedConvTranspose) {
  GraphBuilder g;
  const ValueId features =
      g.op("ConvTranspose", {g.input({"n", 4, 3, 3}), g.weights({4, 3, 2, 2})}, {int_attribute("group", 2)});
  EXPECT_EQ(simplified(g, batch_norm(g, features, 6)).operators(), Names{"ConvTranspose"});
}

TEST(Affine, GemmEitherWayRound) {
  for (const std::int64_t transposed : {0, 1}) {
    GraphBuilder g;
    const ValueId x = g.input({3, 3});
    const Attributes attributes = {int_attribute("transB", transposed), {"alpha", 2.0F}, {"beta", 0.5F}};
    const auto normed = [&](Shape bias) {
      return batch_norm(g, g.op("Gemm", {x, g.weights({3, 3}), g.weights(std::move(bias))}, attributes), 3);
    };
    EXPECT_EQ(simplified(g, normed({3})).operators(), Names{"Gemm"});
    EXPECT_EQ(simplified(g, normed({3, 1})).operators(), (Names{"Gemm", "BatchNormalization"}));
  }
}

TEST(Affine, ALoneBatchNormTakesInWhatFollows) {
  GraphBuilder g;
  const ValueId scaled = g.op("Mul", {batch_norm(g, g.input({"n", 3, 2, 2}), 3), g.weights({3, 1, 1})});
  EXPECT_EQ(simplified(g, g.op("Add", {scaled, g.weights({3, 1, 1})})).operators(), Names{"BatchNormalization"});
}

TEST(Affine, ABatchNormInTrainingStays) {
  GraphBuilder g;
  const ValueId features = g.op("Conv", {g.input({2, 2, 4, 4}), g.weights({2, 2, 1, 1})});
  const ValueId p = g.weights({2}, 1, 2);
  const ValueId normed =
      g.op_with_outputs(3, "BatchNormalization", {features, p, p, p, p}, {int_attribute("training_mode", 1)})[0];
  EXPECT_EQ(simplified(g, normed).operators(), (Names{"Conv", "BatchNormalization"}));
}

TEST(Padding, OnlySpatialZerosMoveIntoAConv) {
  GraphBuilder g;
  const ValueId x = g.input({"n", 2, "h", "w"});
  const auto count_after = [&](ValueId padded, Attributes attributes = {}) {
    return simplified(g, g.op("Conv", {padded, g.weights({3, 2, 2, 2})}, std::move(attributes))).operators().size();
  };
  const ValueId widths = g.ints({0, 0, 1, 2, 0, 0, 0, 1});
  EXPECT_EQ(count_after(g.op("Pad", {x, widths}), {{"pads", Ints{1, 0, 0, 1}}, {"strides", Ints{2, 1}}}), 1);
  EXPECT_EQ(count_after(g.op("Pad", {x, g.ints({1, 2}), g.scalar(0), g.ints({-1})})), 1);
  EXPECT_EQ(count_after(g.op("Pad", {x, widths, g.scalar(1)})), 2);
  EXPECT_EQ(count_after(g.op("Pad", {x, widths}, {{"mode", std::string("reflect")}})), 2);
  EXPECT_EQ(count_after(g.op("Pad", {x, widths}), {{"auto_pad", std::string("SAME_UPPER")}}), 2);
  EXPECT_EQ(count_after(g.op("Pad", {x, g.ints({1, 0, 1, 1, 0, 0, 1, 1})})), 2);
  EXPECT_EQ(count_after(g.op("Pad", {x, g.ints({0, 0, -1, 1, 0, 0, 1, 1})})), 2);
}

TEST(Pooling, AnAverageThatShrinksGoesBeforeAPointwiseConv) {
  GraphBuilder g;
  const ValueId x = g.input({"n", 4, 7, 9});
  const auto first_of = [&](const char* pool, Attributes window, Attributes conv = {}, std::int64_t kernel = 1) {
    const ValueId product = g.op("Conv", {x, g.weights({3, 4, kernel, 1}), g.weights({3})}, std::move(conv));
    if (std::string_view(pool) != "GlobalAveragePool") window.set("kernel_shape", Ints{2, 2});
    return simplified(g, g.op(pool, {product}, std::move(window))).operators().front();
  };
  const Attribute halves{"strides", Ints{2, 2}};
  const Attribute counts_padding = int_attribute("count_include_pad", 1);
  EXPECT_EQ(first_of("AveragePool", {halves}), "AveragePool");
  EXPECT_EQ(first_of("AveragePool", {halves, counts_padding, int_attribute("ceil_mode", 1)}), "AveragePool");
  EXPECT_EQ(first_of("GlobalAveragePool", {}), "GlobalAveragePool");
  EXPECT_EQ(first_of("MaxPool", {halves}), "Conv");
  EXPECT_EQ(first_of("AveragePool", {}), "Conv");
  EXPECT_EQ(first_of("AveragePool", {halves, counts_padding, {"pads", Ints{1, 0, 0, 0}}}), "Conv");
  EXPECT_EQ(first_of("AveragePool", {halves, counts_padding, {"auto_pad", std::string("SAME_UPPER")}}), "Conv");
  EXPECT_EQ(first_of("AveragePool", {halves}, {halves}), "Conv");
  EXPECT_EQ(first_of("AveragePool", {halves}, {{"pads", Ints{0, 1, 0, 0}}}), "Conv");
  EXPECT_EQ(first_of("AveragePool", {halves}, {}, 2), "Conv");
}

TEST(MatMuls, TakeInABiasAndTransposes) {
  GraphBuilder g;
  const ValueId a = g.input({4, 4});
  const ValueId b = g.input({4, 4});
  const ValueId turned = g.op("MatMul", {g.op("Transpose", {a}), g.op("Transpose", {b})});
  EXPECT_EQ(simplified(g, g.op("Add", {g.weights({4}), turned})).operators(), Names{"Gemm"});
  const ValueId twice = g.op("Gemm", {a, g.op("Transpose", {b})}, {int_attribute("transB", 1), {"beta", 3.0F}});
  EXPECT_EQ(simplified(g, g.op("Add", {twice, g.weights({4, 1})})).operators(), Names{"Gemm"});
  const Names apart = {"MatMul", "Add"};
  EXPECT_EQ(simplified(g, g.op("Add", {g.op("MatMul", {g.input({2, 4, 4}), b}), g.weights({4})})).operators(), apart);
  EXPECT_EQ(simplified(g, g.op("Add", {g.op("MatMul", {g.input({"n", 4}), b}), g.weights({3, 4})})).operators(), apart);
}

TEST(MatMuls, GemmNeedsABiasBeforeOpset11) {
  GraphBuilder g(9);
  const ValueId y = g.op("MatMul", {g.input({2, 3}), g.op("Transpose", {g.input({4, 3})})});
  EXPECT_EQ(simplified(g, y).operators(), (Names{"Transpose", "MatMul"}));
  EXPECT_EQ(simplified(g, g.op("Add", {y, g.weights({4})})).operators(), Names{"Gemm"});
}

TEST(Norms, EverySpellingIsRecognised) {
  GraphBuilder g(23);
  const ValueId x = g.input({"n", 4, 4});
  for (int division = 0; division < 3; ++division) {
    for (const float exponent : {0.0F, 2.0F}) {
      const ValueId layer = spelled_norm(g, x, {.exponent = exponent, .division = division});
      const ValueId affine = g.op("Add", {g.op("Mul", {g.weights({4}), layer}), g.weights({4})});
      EXPECT_EQ(simplified(g, affine).operators(), Names{"LayerNormalization"});
      const ValueId rms = spelled_norm(g, x, {.centres = false, .exponent = exponent, .division = division});
      EXPECT_EQ(simplified(g, g.op("Mul", {g.weights({4}), rms})).operators(), Names{"RMSNormalization"});
    }
  }
  const ValueId two_axes = spelled_norm(g, x, {.mean_axes = {1, 2}, .variance_axes = {-1, -2}});
  EXPECT_EQ(simplified(g, g.op("Mul", {two_axes, g.weights({4})})).operators(), (Names{"LayerNormalization", "Mul"}));
}

TEST(Norms, NearMisses) {
  GraphBuilder g;
  const ValueId x = g.input({4, 4});
  for (const NormSpelling& miss :
       {NormSpelling{.mean_axes = {0}, .variance_axes = {0}}, NormSpelling{.mean_axes = {0, 1}},
        NormSpelling{.keeps_dims = false}, NormSpelling{.exponent = 4}}) {
    EXPECT_EQ(simplified(g, spelled_norm(g, x, miss)).fired("fuse-layer-norm"), 0);
  }
}

TEST(Activations, EverySpellingIsRecognisedAndNoNearMiss) {
  GraphBuilder g;
  const ValueId x = g.op("Mul", {g.input({"n", 16}), g.scalar(5)});
  for (int spelling = 0; spelling < kGeluSpellings; ++spelling) {
    EXPECT_EQ(simplified(g, spelled_gelu(g, x, spelling)).operators(), (Names{"Mul", "Gelu"})) << spelling;
    EXPECT_EQ(simplified(g, spelled_gelu(g, x, spelling, 1e-3F)).fired("fuse-gelu"), 0) << spelling;
  }
  for (int spelling = 0; spelling < kHardSwishSpellings; ++spelling) {
    EXPECT_EQ(simplified(g, spelled_hard_swish(g, x, spelling)).operators(), (Names{"Mul", "HardSwish"})) << spelling;
    EXPECT_EQ(simplified(g, spelled_hard_swish(g, x, spelling, 1e-3F)).fired("fuse-hard-swish"), 0) << spelling;
  }
}

TEST(Targets, OnlyTheRuntimeUsesOperatorsNewerThanTheModel) {
  GraphBuilder g(11);
  ValueId y = spelled_norm(g, g.input({"n", 8}), {.axes_are_inputs = false});
  y = spelled_norm(g, spelled_hard_swish(g, spelled_gelu(g, y, 0), 0), {.centres = false, .axes_are_inputs = false});
  EXPECT_EQ(simplified(g, y).operators(), operator_names(g.graph()));
  EXPECT_EQ(simplified(g, y, Target::kRuntime).operators(),
            (Names{"LayerNormalization", "Gelu", "HardSwish", "RMSNormalization"}));
}

}  // namespace
}  // namespace tindra::testing

#include "cpu/kernel_check.hpp"
#include "kernels/isa.hpp"
#include "runtime/run/reference_run.hpp"

namespace tindra::testing {
namespace {

using Product = KernelTest;

TEST_F(Product, EveryTileHeightAndPanelWidth) {
  for (std::int64_t rows = 1; rows <= 40; ++rows) {
    GraphBuilder g;
    const std::int64_t depth = awkward_size();
    const std::int64_t columns = awkward_size();
    const ValueId product = g.op("MatMul", {g.fixed_input({rows, depth}), g.weights({depth, columns})});
    check(g, with_epilogue(g, maybe() ? g.op("Add", {product, g.weights({columns})}) : product));
  }
  EXPECT_TRUE(ran("matmul + residual"));
}

// Deep enough that a tile fetches its residual and its result in pauses.
TEST_F(Product, WidePanelsWithAResidual) {
  for (const std::int64_t columns : {33, 48, 49, 63, 64, 129, 160}) {
    for (const std::int64_t depth : {31, 32, 41, 127, 161}) {
      GraphBuilder g;
      const std::int64_t rows = between(4, 26);
      const ValueId product = g.op("MatMul", {g.fixed_input({rows, depth}), g.weights({depth, columns})});
      check(g, g.op("Add", {product, g.fixed_input({rows, columns})}));
    }
  }
  EXPECT_TRUE(ran("matmul + residual"));
}

// Only instruction sets whose panels are whole cache lines wide have a kernel for it.
class OneRow : public KernelTest {
 protected:
  void TearDown() override {
    EXPECT_EQ(static_cast<bool>(ran("matmul of one row")), kernels::tile_shape().columns >= 16);
  }
};

TEST_F(OneRow, WithAnyShareOfZeros) {
  for (const float threshold : {-9.0F, -0.9F, 0.0F, 0.99F, 9.0F}) {
    for (const std::int64_t columns : {17, 64, 100, 175, 256, 455, 1000}) {
      GraphBuilder g;
      const std::int64_t depth = 66'000 / columns + between(1, 9);
      const ValueId row = g.op("Relu", {g.op("Sub", {g.fixed_input({1, depth}), g.scalar(threshold)})});
      const ValueId product = g.op("MatMul", {row, g.weights({depth, columns}, -0.01F, 0.01F)});
      check(g, with_epilogue(g, maybe() ? g.op("Add", {product, g.weights({columns})}) : product));
    }
  }
}

TEST_F(OneRow, ZeroTimesAWeightThatIsNotFiniteIsNaN) {
  constexpr std::int64_t kDepth = 300;
  constexpr std::int64_t kColumns = 231;
  for (const float odd : {INFINITY, -INFINITY, NAN}) {
    GraphBuilder g;
    std::vector<float> weights(kDepth * kColumns, 0.5F);
    weights.back() = odd;
    g.output(g.op("MatMul", {g.fixed_input({1, kDepth}), g.constant(Tensor::of({kDepth, kColumns}, weights))}));
    NamedTensors inputs = g.random_inputs();
    std::fill_n(inputs["x0"].mutable_data<float>() + kDepth / 3, 2 * kDepth / 3, 0.0F);
    check(g, inputs);
    EXPECT_TRUE(std::isnan(run_reference(g.model(), inputs, {})[0].values<float>().back()));
  }
}

TEST_F(OneRow, ANaNAmongZerosCounts) {
  GraphBuilder g;
  g.output(g.op("MatMul", {g.fixed_input({1, 300}), g.weights({300, 231})}));
  std::vector<float> row(300);
  row[7] = NAN;
  check(g, {{"x0", Tensor::of({1, 300}, row)}});
}

TEST_F(Product, LargerThanTheCache) {
  for (const Shape& sizes : {Shape{1, 9001, 37}, Shape{11, 20001, 19}, Shape{1003, 35, 43}, Shape{130, 301, 523}}) {
    GraphBuilder g;
    const ValueId product = g.op(
        "Gemm",
        {g.fixed_input({sizes[0], sizes[1]}), g.weights({sizes[2], sizes[1]}, -0.05F, 0.05F), g.weights({sizes[2]})},
        {{"transB", 1}});
    check(g, with_epilogue(g, product));
  }
}

TEST_F(Product, BatchesVectorsAndTransposes) {
  for (const auto& [a, b] : std::vector<std::pair<Shape, Shape>>{{{2, 3, 7, 9}, {3, 9, 17}},
                                                                 {{7, 9}, {4, 9, 5}},
                                                                 {{2, 1, 5, 33}, {1, 3, 33, 2}},
                                                                 {{19}, {3, 19, 18}},
                                                                 {{3, 5, 19}, {19}},
                                                                 {{19}, {19}},
                                                                 {{4, 0}, {0, 9}}}) {
    GraphBuilder g;
    check(g, g.op("MatMul", {g.fixed_input(a), g.fixed_input(b)}));
  }
  GraphBuilder g;
  g.output(
      g.op("Einsum", {g.fixed_input({2, 5, 3, 9}), g.fixed_input({2, 7, 3, 9})}, {{"equation", "bqhd,bkhd->bhqk"}}));
  check(g, g.op("Gemm", {g.fixed_input({13, 6}), g.fixed_input({21, 13}), g.fixed_input({6, 1})},
                {{"transA", 1}, {"transB", 1}, {"alpha", 0.5F}, {"beta", 2.0F}}));
}

// Columns that leave half of the last vector empty, over odd and even depths.
TEST_F(Product, ThinLastPanels) {
  for (int i = 0; i < 40; ++i) {
    GraphBuilder g;
    const std::int64_t depth = one_of({16, 17, 34, 2100});
    const std::int64_t columns = one_of({0, 16, 32}) + between(1, 5);
    const ValueId product = g.op("MatMul", {g.fixed_input({between(1, 20), depth}), g.weights({depth, columns})});
    check(g, with_epilogue(g, g.op("Add", {product, g.weights({columns})})), 3e-5);
  }
}

TEST_F(Product, AttentionAsExportersWriteIt) {
  for (int i = 0; i < 30; ++i) {
    GraphBuilder g;
    const std::int64_t batch = between(1, 3);
    const std::int64_t heads = between(1, 3);
    const std::int64_t queries = i == 0 ? 150 : awkward_size();
    const std::int64_t keys = awkward_size() + 1;
    const std::int64_t width = one_of({1, 7, 16, 30, 33});
    const auto by_head = [&](std::int64_t rows, const Ints& permutation) {
      return g.op("Transpose", {g.fixed_input({batch, rows, heads, width})}, {{"perm", permutation}});
    };
    ValueId scores =
        g.op("MatMul", {by_head(queries, {0, 2, 1, 3}),
                        maybe() ? by_head(keys, {0, 2, 3, 1}) : g.fixed_input({batch, heads, width, keys})});
    scores = g.op("Mul", {scores, g.scalar(0.7F)});
    const bool selects = maybe();
    if (selects) scores = g.op("Where", {g.fixed_input({queries, keys}, DType::kBool), scores, g.scalar(-4)});
    for (std::int64_t bias = between(0, selects ? 2 : 3); bias > 0; --bias)
      scores = g.op("Add", {scores, g.fixed_input(maybe() ? Shape{batch, 1, 1, keys} : Shape{heads, queries, keys})});
    check(g, g.op("MatMul", {g.op("Softmax", {scores}), by_head(keys, {0, 2, 1, 3})}));
  }
  EXPECT_TRUE(ran("attention"));
  EXPECT_FALSE(ran("softmax"));
}

// Only an ordinary positive scale keeps the order of the scores, and can be applied after their maximum is found.
TEST_F(Product, AttentionWithAnyScale) {
  for (const float scale : {-40.0F, -0.5F, 0.0F, 1e-30F, 1e-9F, 40.0F}) {
    GraphBuilder g;
    const ValueId scores = g.op("MatMul", {g.fixed_input({2, 37, 8}), g.fixed_input({2, 8, 83})});
    check(g, g.op("MatMul", {g.op("Softmax", {g.op("Mul", {scores, g.scalar(scale)})}), g.fixed_input({2, 83, 5})}),
          3e-5);
  }
  EXPECT_TRUE(ran("attention"));
}

// A thread keeps a head's packed keys for its next task, which must not mistake another head's for them.
TEST_F(Product, AttentionWithSeveralTasksForEachHead) {
  GraphBuilder g(23);
  const Shape heads = {1, 2, 270, 24};
  ValueId result = g.fixed_input(heads);
  for (const std::int64_t shared_heads : {1, 2}) {
    const Shape keys = {1, shared_heads, 150, 24};
    result = g.op("Attention", {result, g.fixed_input(keys), g.fixed_input(keys)});
  }
  check(g, result);
  EXPECT_TRUE(ran("attention"));
}

// A constant added to a row changes nothing, however far it takes the scores from zero.
TEST_F(Product, AttentionWithRowsFarFromZero) {
  constexpr std::int64_t kQueries = 21;
  for (const float shift : {-1e3F, -80.0F, -30.0F, -15.0F, 15.0F, 30.0F, 87.0F, 200.0F, NAN, INFINITY, -INFINITY}) {
    GraphBuilder g;
    std::vector<float> shifts(kQueries * 19);
    std::fill_n(shifts.begin() + 19 * between(0, kQueries - 1), 19, shift);
    const ValueId scores = g.op("Add", {g.op("MatMul", {g.fixed_input({2, kQueries, 8}), g.fixed_input({2, 8, 19})}),
                                        g.constant(Tensor::of({kQueries, 19}, shifts))});
    check(g, g.op("MatMul", {g.op("Softmax", {scores}), g.fixed_input({2, 19, 5})}), 3e-5);
  }
  EXPECT_TRUE(ran("attention"));
}

TEST_F(Product, StandardAttentionAndRotaryEmbedding) {
  for (int i = 0; i < 12; ++i) {
    GraphBuilder g(23);
    const std::int64_t queries = awkward_size();
    const std::int64_t keys = queries + between(0, 9);
    const ValueId rotated =
        g.op("RotaryEmbedding",
             {g.fixed_input({2, 4, queries, 18}), g.fixed_input({2, queries, 9}), g.fixed_input({2, queries, 9})},
             {{"interleaved", between(0, 1)}});
    std::vector<ValueId> operands = {rotated, g.fixed_input({2, 2, keys, 18}),
                                     g.fixed_input({2, 2, keys, awkward_size()})};
    if (maybe()) operands.push_back(g.fixed_input({queries, keys}, maybe() ? DType::kBool : DType::kFloat32));
    check(g, g.op("Attention", operands, {{"is_causal", between(0, 1)}, {"softcap", i % 3 == 0 ? 0.4F : 0.0F}}));
  }
  EXPECT_TRUE(ran("rotary"));
}

TEST_F(Product, RotaryEmbeddingAsPlainExportsSpellIt) {
  for (int i = 0; i < 20; ++i) {
    GraphBuilder g;
    const std::int64_t tokens = awkward_size();
    const std::int64_t half = awkward_size();
    const ValueId x = g.op("Transpose", {g.fixed_input({2, tokens, 3, 2 * half})}, {{"perm", Ints{0, 2, 1, 3}}});
    const auto half_from = [&](std::int64_t start) {
      return g.op("Slice", {x, g.ints({start}), g.ints({start + half}), g.ints({3})});
    };
    const auto scaled = [&](ValueId value) {
      return g.op("Mul", {value, g.fixed_input({between(1, 2), 1, tokens, 2 * half})});
    };
    const ValueId straight = scaled(x);
    const ValueId turned = g.op("Concat", {g.op("Neg", {half_from(half)}), half_from(0)}, {{"axis", std::int64_t{3}}});
    check(g, g.op("Add", {straight, scaled(turned)}));
  }
  EXPECT_TRUE(ran("rotary"));
}

// Only a mask makes a row zero. A NaN among the inputs must still show.
TEST_F(Product, StandardAttentionWithQueriesThatSeeNothing) {
  for (const DType mask_type : {DType::kBool, DType::kFloat32}) {
    GraphBuilder g(23);
    const Shape heads = {1, 2, 7, 5};
    g.output(g.op("Attention",
                  {g.fixed_input(heads), g.fixed_input(heads), g.fixed_input(heads), g.fixed_input({7, 7}, mask_type)},
                  {{"is_causal", std::int64_t{1}}}));
    NamedTensors inputs = g.random_inputs();
    for (int i = 0; i < 7 * 7; ++i) {
      const bool is_padding = i % 7 < 3;
      if (mask_type == DType::kBool) inputs["x3"].mutable_data<bool>()[i] = !is_padding;
      if (mask_type == DType::kFloat32 && is_padding) inputs["x3"].mutable_data<float>()[i] = -INFINITY;
    }
    for (const int query : {1, 5}) inputs["x0"].mutable_data<float>()[std::int64_t{5} * query] = NAN;
    check(g, inputs);
    const Tensor y = run_reference(g.model(), inputs, {})[0];
    EXPECT_TRUE(std::ranges::all_of(y.values<float>().first(15), [](float value) { return value == 0; }));
    EXPECT_TRUE(std::isnan(y.values<float>()[25]));
  }
  EXPECT_TRUE(ran("attention"));
}

TEST_F(Product, AttentionOverValuesNearTheLargestFloat) {
  GraphBuilder g(23);
  g.output(g.op("Attention",
                {g.fixed_input({1, 2, 5, 8}), g.fixed_input({1, 2, 300, 8}), g.weights({1, 2, 300, 8}, 2e38F, 3e38F)}));
  check(g, g.random_inputs());
  EXPECT_TRUE(ran("attention"));
}

TEST_F(Product, RecurrentLayers) {
  for (int i = 0; i < 24; ++i) {
    GraphBuilder g;
    const auto [op, gates] = std::array{std::pair{"RNN", 1}, std::pair{"GRU", 3}, std::pair{"LSTM", 4}}[i % 3];
    const auto direction = one_of<std::string>({"forward", "reverse", "bidirectional"});
    const std::int64_t ways = direction == "bidirectional" ? 2 : 1;
    const std::int64_t units = awkward_size();
    const std::int64_t batch = one_of({1, 2, 9});
    Attributes attributes = {{"hidden_size", units}, {"direction", direction}};
    if (gates == 3) attributes.set("linear_before_reset", between(0, 1));
    std::vector<std::int32_t> lengths(batch);
    for (std::int32_t& length : lengths) length = static_cast<std::int32_t>(between(1, 5));
    const std::vector<ValueId> operands = {g.fixed_input({5, batch, 7}),
                                           g.weights({ways, gates * units, 7}),
                                           g.weights({ways, gates * units, units}, -0.2F, 0.2F),
                                           g.weights({ways, 2 * units * gates}),
                                           maybe() ? g.constant(Tensor::of({batch}, lengths)) : ValueId::kNone,
                                           g.fixed_input({ways, batch, units})};
    for (const ValueId output : g.op_with_outputs(gates == 4 ? 3 : 2, op, operands, attributes)) g.output(output);
    check(g, g.random_inputs());
  }
  for (const char* kernel : {"rnn", "gru", "lstm"}) EXPECT_TRUE(ran(kernel));
}

}  // namespace
}  // namespace tindra::testing

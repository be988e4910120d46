// The operators that prepare numeric features.

#include <algorithm>
#include <cmath>

#include "base/checked.hpp"
#include "ops/batch.hpp"
#include "ops/families.hpp"
#include "ops/ml/ml.hpp"
#include "ops/nn/expect.hpp"
#include "ops/tensor/move.hpp"
#include "ops/tensor/rules.hpp"
#include "ops/tensor/wide.hpp"

namespace tindra {
namespace {

// Gives the output what `edit` makes of each row of the input, which runs along its last axis.
template <class Wide, class Edit>
void edit_feature_rows(ComputeContext& context, const Edit& edit) {
  const Tensor& input = context.input(0);
  const std::int64_t width = input.rank() == 0 ? 1 : input.shape().back();
  for_row_ranges(context.threads(), input.size() / width, width, [&](std::int64_t first, std::int64_t count) {
    std::vector<Wide> values(count * width);
    load_wide(input, first * width, count * width, values.data());
    for (std::int64_t row = 0; row < count; ++row) edit(std::span(values).subspan(row * width, width));
    store_wide(values.data(), first * width, count * width, context.output());
  });
}

void expect_value_for_each_feature(const InferContext& context, std::string_view name, std::int64_t count) {
  expect_rank_at_least(context, 0, 1);
  TINDRA_REQUIRE(count == 1 || (count > 0 && !differ(context.shape(0).back(), count)), kRunFailed,
                 "'{}' has {} values, and must have one, or one for each of {} features", name, count,
                 to_string(context.shape(0).back()));
}

// A list of one value serves every feature.
template <class T>
T for_feature(std::span<const T> list, std::size_t feature) {
  return list[list.size() == 1 ? 0 : feature];
}

void infer_scaler(InferContext& context) {
  expect_real_numbers(context, 0);
  for (const std::string_view name : {"offset", "scale"})
    expect_value_for_each_feature(context, name, std::ssize(floats_or_none(context.attributes(), name)));
  context.set_output(0, DType::kFloat32, context.shape(0));
}

void compute_scaler(ComputeContext& context) {
  const std::span<const float> offsets = floats_or_none(context.attributes(), "offset");
  const std::span<const float> scales = floats_or_none(context.attributes(), "scale");
  edit_feature_rows<double>(context, [&](std::span<double> row) {
    for (std::size_t i = 0; i < row.size(); ++i) row[i] = (row[i] - for_feature(offsets, i)) * for_feature(scales, i);
  });
}

void infer_binarizer(InferContext& context) {
  expect_real_numbers(context, 0);
  context.set_output(0, context.type(0), context.shape(0));
}

void compute_binarizer(ComputeContext& context) {
  const double threshold = context.attributes().get_float("threshold");
  edit_feature_rows<double>(context, [&](std::span<double> row) {
    for (double& value : row) value = static_cast<int>(value > threshold);
  });
}

void infer_imputer(InferContext& context) {
  infer_binarizer(context);
  const Attributes& attributes = context.attributes();
  const bool has_floats = is_float(context.type(0));
  const std::string_view name = has_floats ? "imputed_value_floats" : "imputed_value_int64s";
  expect_value_for_each_feature(
      context, name,
      has_floats ? std::ssize(floats_or_none(attributes, name)) : std::ssize(ints_or_none(attributes, name)));
}

template <class Wide, class T>
void impute(ComputeContext& context, Wide missing, std::span<const T> imputed) {
  const bool replaces_nan = scalar::is_nan(missing);
  edit_feature_rows<Wide>(context, [&](std::span<Wide> row) {
    for (std::size_t i = 0; i < row.size(); ++i) {
      if (replaces_nan ? scalar::is_nan(row[i]) : row[i] == missing) row[i] = for_feature(imputed, i);
    }
  });
}

void compute_imputer(ComputeContext& context) {
  const Attributes& attributes = context.attributes();
  if (is_float(context.input(0).type())) {
    impute<double>(context, attributes.get_float("replaced_value_float"),
                   floats_or_none(attributes, "imputed_value_floats"));
  } else {
    impute(context, attributes.get_int("replaced_value_int64"), ints_or_none(attributes, "imputed_value_int64s"));
  }
}

enum class RowNorm : std::uint8_t { kMax, kL1, kL2 };

RowNorm row_norm(const Attributes& attributes) { return choice_of<RowNorm>(attributes, "norm", {"MAX", "L1", "L2"}); }

void infer_normalizer(InferContext& context) {
  expect_samples(context);
  row_norm(context.attributes());
  context.set_output(0, DType::kFloat32, context.shape(0));
}

void compute_normalizer(ComputeContext& context) {
  const RowNorm norm = row_norm(context.attributes());
  edit_feature_rows<double>(context, [&](std::span<double> row) {
    double size = 0;
    if (norm == RowNorm::kMax) {
      size = std::ranges::max(row);  // Not the largest magnitude: ONNX and onnxruntime agree on that.
    } else {
      for (const double value : row) size += norm == RowNorm::kL1 ? std::abs(value) : value * value;
    }
    if (size == 0) return;
    if (norm == RowNorm::kL2) size = std::sqrt(size);
    for (double& value : row) value /= size;
  });
}

void infer_feature_extractor(InferContext& context) {
  require_type(context, 0, Accepts::kTensors);
  expect_type(context, 1, {DType::kInt64, DType::kInt32});
  expect_rank_at_least(context, 0, 1);
  SymShape shape = context.rank(0) == 1 ? SymShape{1, 1} : context.shape(0);
  shape.back() = product(context.shape(1));
  context.set_output(0, context.type(0), std::move(shape));
}

void compute_feature_extractor(ComputeContext& context) {
  const Tensor& input = context.input(0);
  const std::int64_t width = input.shape().back();
  Ints columns = to_int64s(context.input(1));
  for (std::int64_t& column : columns) column = checked_index(column, width);
  const std::int64_t taken = std::ssize(columns);
  for_row_ranges(context.threads(), row_count(input), taken, [&](std::int64_t first, std::int64_t count) {
    Tensor part = context.output().part(first * taken, {count, taken});
    take_slices(input.part(first * width, {count, width}), 1, columns, part);
  });
}

void infer_feature_vectorizer(InferContext& context) {
  const std::span<const std::int64_t> widths = ints_or_none(context.attributes(), "inputdimensions");
  require_list_size("inputdimensions", std::ssize(widths), context.input_count());
  const auto rows_of = [&](int i) { return context.rank(i) <= 1 ? Sym(1) : context.shape(i)[0]; };
  std::int64_t total = 0;
  for (int i = 0; i < context.input_count(); ++i) {
    expect_real_numbers(context, i);
    expect_equal(rows_of(i), rows_of(0), "the inputs' numbers of rows");
    TINDRA_REQUIRE(widths[i] >= 0, kInvalidModel, "'inputdimensions' cannot be negative");
    total = checked_add(total, widths[i]);
  }
  context.set_output(0, DType::kFloat32, SymShape{rows_of(0), total});
}

// Each input is cut off, or padded with zeros, to its stated width.
void compute_feature_vectorizer(ComputeContext& context) {
  Tensor& output = context.output();
  const Shape& shape = output.shape();
  std::fill_n(output.mutable_data<float>(), output.size(), 0.0F);
  std::int64_t start = 0;
  for (int i = 0; i < context.input_count(); ++i) {
    const std::int64_t stated = context.attributes().get_ints("inputdimensions")[i];
    const std::int64_t width = context.input(i).size() / shape[0];
    if (const std::int64_t kept = std::min(width, stated); kept > 0) {
      copy_strided({shape[0], kept}, convert(context.input(i), DType::kFloat32), {{width, 1}}, output,
                   {{shape[1], 1}, start});
    }
    start += stated;
  }
}

bool joins_own_rows(const BatchContext& context) {
  for (int i = 0; i < context.node().input_count(); ++i) {
    if (context.rank(i) < 2 || context.batch_axis(i) != 0) return false;
  }
  return true;
}

}  // namespace

void register_features(OpRegistry& registry) {
  for (const OpDef& def : std::initializer_list<OpDef>{
           {"ArrayFeatureExtractor", 1, "X, Y -> Z", infer_feature_extractor, compute_feature_extractor},
           {"Binarizer", 1, "X -> Y | threshold:float=0", infer_binarizer, compute_binarizer},
           {"FeatureVectorizer",
            1,
            "X... -> Y | inputdimensions:ints",
            infer_feature_vectorizer,
            compute_feature_vectorizer,
            0,
            nullptr,
            {},
            joins_own_rows},
           {"Imputer", 1,
            "X -> Y | imputed_value_floats:floats, imputed_value_int64s:ints, replaced_value_float:float=0, "
            "replaced_value_int64:int=0",
            infer_imputer, compute_imputer},
           {"Normalizer", 1, "X -> Y | norm:string=MAX", infer_normalizer, compute_normalizer},
           {"Scaler", 1, "X -> Y | offset:floats, scale:floats", infer_scaler, compute_scaler}}) {
    add_ml_operator(registry, def);
  }
}

}  // namespace tindra

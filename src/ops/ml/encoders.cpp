// LabelEncoder, CategoryMapper and OneHotEncoder, which look each element up in a list.

#include <numeric>

#include "base/text.hpp"
#include "ops/control/pieces.hpp"
#include "ops/families.hpp"
#include "ops/ml/key_index.hpp"
#include "ops/ml/ml.hpp"
#include "ops/tensor/move.hpp"
#include "tensor/convert.hpp"
#include "tensor/dtype.hpp"

namespace tindra {
namespace {

struct Translation {
  KeyIndex index;
  Tensor values;  // One for each key, and then the default.
};

Tensor default_value(const Attributes& attributes, DType type) {
  if (attributes.has("default_tensor")) {
    const Tensor& given = attributes.get_tensor("default_tensor");
    TINDRA_REQUIRE(given.size() == 1 && given.type() == type, kInvalidModel,
                   "'default_tensor' must be one value of type {}", name_of(type));
    return given.reshaped({1});
  }
  if (type == DType::kString) return Tensor::of({1}, Strings{std::string(attributes.get_string("default_string"))});
  return convert(is_float(type) ? Tensor::of<float>({1}, {attributes.get_float("default_float")})
                                : Tensor::of<std::int64_t>({1}, {attributes.get_int("default_int64")}),
                 type);
}

Translation make_translation(const Attributes& attributes, const Tensor& keys, const Tensor& values,
                             KeyIndex::Repeats repeats = KeyIndex::Repeats::kLastCounts) {
  TINDRA_REQUIRE(keys.size() == values.size(), kInvalidModel, "it has {} keys, but {} values", keys.size(),
                 values.size());
  return {KeyIndex(keys, repeats), concatenate_pieces(std::array{values, default_value(attributes, values.type())}, 0)};
}

// From keys of the input's kind. CategoryMapper and the first LabelEncoder go either way.
const Translation& translation_of(const Node& node, DType input) {
  const Attributes& attributes = node.attributes;
  const std::vector<Translation>& ways = attributes.derived([&]() -> std::vector<Translation> {
    const bool is_mapper = node.op->name == "CategoryMapper";
    if (!is_mapper && node.op->opset >= 2) {
      // Before version 4 ONNX leaves open which of two equal keys counts.
      return {make_translation(
          attributes, only_list(attributes, {"keys_strings", "keys_int64s", "keys_floats", "keys_tensor"}),
          only_list(attributes, {"values_strings", "values_int64s", "values_floats", "values_tensor"}),
          node.op->opset >= 4 ? KeyIndex::Repeats::kLastCounts : KeyIndex::Repeats::kFirstCounts)};
    }
    const Tensor texts = only_list(attributes, {is_mapper ? "cats_strings" : "classes_strings"});
    Ints places(texts.size());
    std::iota(places.begin(), places.end(), 0);
    const Tensor numbers = is_mapper ? only_list(attributes, {"cats_int64s"}) : Tensor::of(texts.shape(), places);
    return {make_translation(attributes, texts, numbers), make_translation(attributes, numbers, texts)};
  });
  const Translation& way = input == DType::kString ? ways.front() : ways.back();
  way.index.require_comparable(input);
  return way;
}

void infer_translation(InferContext& context) {
  context.set_output(0, translation_of(context.node(), context.type(0)).values.type(), context.shape(0));
}

void compute_translation(ComputeContext& context) {
  const Tensor& input = context.input(0);
  const Translation& translation = translation_of(context.node(), input.type());
  for_row_ranges(context.threads(), input.size(), 2, [&](std::int64_t first, std::int64_t count) {
    Tensor part = context.output().part(first, {count});
    take_slices(translation.values, 0, translation.index.find(input.part(first, {count})), part);
  });
}

const KeyIndex& categories_of(const Attributes& attributes) {
  return attributes.derived([&] { return KeyIndex(only_list(attributes, {"cats_strings", "cats_int64s"})); });
}

void infer_one_hot_encoder(InferContext& context) {
  const KeyIndex& categories = categories_of(context.attributes());
  categories.require_comparable(context.type(0));
  SymShape shape = context.shape(0);
  shape.emplace_back(categories.keys().size());
  context.set_output(0, DType::kFloat32, std::move(shape));
}

std::string element_as_text(const Tensor& element) {
  return element.type() == DType::kString ? "'" + printable(*element.data<std::string>()) + "'"
                                          : fmt::format("{}", scalar_double(element));
}

void compute_one_hot_encoder(ComputeContext& context) {
  const Tensor& input = context.input(0);
  const KeyIndex& categories = categories_of(context.attributes());
  const std::int64_t width = categories.keys().size();
  const bool allows_unknown = context.attributes().get_flag("zeros");
  const Ints places = categories.find(input);
  auto* out = context.output().mutable_data<float>();
  for_row_ranges(context.threads(), input.size(), width / 4, [&](std::int64_t first, std::int64_t count) {
    std::fill_n(out + first * width, count * width, 0.0F);
    for (std::int64_t i = first; i < first + count; ++i) {
      TINDRA_REQUIRE(places[i] < width || allows_unknown, kRunFailed, "{} is not one of its {} categories",
                     element_as_text(input.part(i, {})), width);
      if (places[i] < width) out[i * width + places[i]] = 1;
    }
  });
}

}  // namespace

void register_encoders(OpRegistry& registry) {
  add_ml_operator(registry, {"CategoryMapper", 1,
                             "X -> Y | cats_int64s:ints, cats_strings:strings, default_int64:int=-1, "
                             "default_string:string=_Unused",
                             infer_translation, compute_translation});
  add_ml_operator(registry, {"LabelEncoder", 1,
                             "X -> Y | classes_strings:strings@-1, default_float:float=-0@2-, default_int64:int=-1, "
                             "default_string:string=_Unused, default_tensor:tensor@4-, keys_floats:floats@2-, "
                             "keys_int64s:ints@2-, keys_strings:strings@2-, keys_tensor:tensor@4-, "
                             "values_floats:floats@2-, values_int64s:ints@2-, values_strings:strings@2-, "
                             "values_tensor:tensor@4-",
                             infer_translation, compute_translation});
  add_ml_operator(registry, {"OneHotEncoder", 1, "X -> Y | cats_int64s:ints, cats_strings:strings, zeros:int=1",
                             infer_one_hot_encoder, compute_one_hot_encoder});
}

}  // namespace tindra

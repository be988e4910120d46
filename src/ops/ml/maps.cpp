// ZipMap, DictVectorizer and CastMap, which go between tensors and maps.

#include <algorithm>

#include "ops/families.hpp"
#include "ops/ml/key_index.hpp"
#include "ops/ml/ml.hpp"
#include "ops/nn/expect.hpp"
#include "ops/tensor/cast.hpp"
#include "ops/tensor/move.hpp"
#include "tensor/convert.hpp"
#include "tensor/map.hpp"

namespace tindra {
namespace {

// The places of the keys in rising order. Of equal ones only the last is listed.
Ints places_by_key(const Tensor& keys) {
  const std::string* texts = keys.type() == DType::kString ? keys.data<std::string>() : nullptr;
  const Ints numbers = texts == nullptr ? to_int64s(keys) : Ints();
  Ints places = KeyIndex(keys).find(keys);
  std::ranges::sort(places, [&](std::int64_t a, std::int64_t b) {
    return texts != nullptr ? texts[a] < texts[b] : numbers[a] < numbers[b];
  });
  places.erase(std::unique(places.begin(), places.end()), places.end());
  return places;
}

// As in onnxruntime, a map's keys are in rising order.
struct ZippedKeys {
  std::int64_t width;  // Of the input.
  Ints columns;
  Tensor keys;
};

const ZippedKeys& zipped_keys(const Attributes& attributes) {
  return attributes.derived([&] {
    const Tensor labels = only_list(attributes, {"classlabels_strings", "classlabels_int64s"});
    const Ints columns = places_by_key(labels);
    return ZippedKeys{labels.size(), columns, take_slices(labels, 0, columns)};
  });
}

void infer_zip_map(InferContext& context) {
  const std::int64_t width = zipped_keys(context.attributes()).width;
  context.set_output(0, DType::kSequence, std::nullopt);
  if (!context.input(0).shape || context.type(0) == DType::kUnknown) return;
  expect_samples(context);
  expect_equal(context.shape(0).back(), width, "the numbers of scores and of labels");
}

void compute_zip_map(ComputeContext& context) {
  const ZippedKeys& zipped = zipped_keys(context.attributes());
  const Tensor scores = context.input(0).reshaped({row_count(context.input(0)), zipped.width});
  context.set_output(0, Tensor::maps({zipped.keys, take_slices(scores, 1, zipped.columns)}));
}

// Entry i goes to the column `places[i]` of one row, unless that is past the end. The other columns get `filler`.
Tensor spread_into_row(const Tensor& values, const Ints& places, std::int64_t width, const Tensor& filler) {
  Tensor row(values.type(), {1, width});
  fill_with(row, filler);
  for (std::int64_t i = 0; i < values.size(); ++i) {
    if (places[i] < width) copy_run(values, i, row, places[i], 1);
  }
  return row;
}

const KeyIndex& vocabulary_of(const Attributes& attributes) {
  return attributes.derived([&] { return KeyIndex(only_list(attributes, {"string_vocabulary", "int64_vocabulary"})); });
}

void infer_dict_vectorizer(InferContext& context) {
  expect_type(context, 0, {DType::kMap});
  context.set_output(0, context.input(0).map_values, SymShape{1, vocabulary_of(context.attributes()).keys().size()});
}

void compute_dict_vectorizer(ComputeContext& context) {
  const KeyIndex& vocabulary = vocabulary_of(context.attributes());
  const MapEntries map = entries_of(context.input(0));
  context.set_output(0, spread_into_row(map.values, vocabulary.find(map.keys), vocabulary.keys().size(),
                                        Tensor::zeros(map.values.type(), {1})));
}

DType map_cast_target(const Attributes& attributes) {
  constexpr std::array kTypes = {DType::kFloat32, DType::kInt64, DType::kString};
  return kTypes.at(choice_index(attributes, "cast_to", {"TO_FLOAT", "TO_INT64", "TO_STRING"}));
}

bool is_sparse_map_cast(const Attributes& attributes) {
  return choice_index(attributes, "map_form", {"DENSE", "SPARSE"}) == 1;
}

void infer_cast_map(InferContext& context) {
  const Attributes& attributes = context.attributes();
  expect_type(context, 0, {DType::kMap});
  const Sym width = is_sparse_map_cast(attributes) ? Sym(positive_int(attributes, "max_map")) : Sym::unknown();
  context.set_output(0, map_cast_target(attributes), SymShape{1, width});
}

// Numbers become text with six decimals, as in onnxruntime.
Tensor cast_map_values(const Tensor& values, DType type) {
  if (values.type() == type) return values;
  if (type != DType::kString)
    return convert(values.type() == DType::kString ? parse_numbers(values, type) : values, type);
  Strings texts;
  for (const double value : to_doubles(values)) texts.push_back(fmt::format("{:f}", value));
  return Tensor::of(values.shape(), texts);
}

void compute_cast_map(ComputeContext& context) {
  const Attributes& attributes = context.attributes();
  const MapEntries map = entries_of(context.input(0));
  TINDRA_REQUIRE(map.keys.type() != DType::kString, kInvalidModel, "the map's keys must be integers");
  const DType type = map_cast_target(attributes);
  const Tensor values = cast_map_values(map.values, type);
  if (!is_sparse_map_cast(attributes))
    return context.set_output(0, take_slices(values.reshaped({1, values.size()}), 1, places_by_key(map.keys)));
  const Ints keys = to_int64s(map.keys);
  for (const std::int64_t key : keys) TINDRA_REQUIRE(key >= 0, kRunFailed, "the key {} is negative", key);
  const Tensor filler = type == DType::kString ? Tensor::of({1}, Strings{"0.f"}) : Tensor::zeros(type, {1});
  context.set_output(0, spread_into_row(values, keys, attributes.get_int("max_map"), filler));
}

}  // namespace

void register_maps(OpRegistry& registry) {
  constexpr unsigned kOnMaps = kShapeFromData | kAcceptsUnknownRank;
  add_ml_operator(registry, {"ZipMap", 1, "X -> Z | classlabels_int64s:ints, classlabels_strings:strings",
                             infer_zip_map, compute_zip_map, kOnMaps});
  add_ml_operator(registry, {"DictVectorizer", 1, "X -> Y | int64_vocabulary:ints, string_vocabulary:strings",
                             infer_dict_vectorizer, compute_dict_vectorizer, kOnMaps});
  add_ml_operator(registry, {"CastMap", 1, "X -> Y | cast_to:string=TO_FLOAT, map_form:string=DENSE, max_map:int=1",
                             infer_cast_map, compute_cast_map, kOnMaps});
}

}  // namespace tindra

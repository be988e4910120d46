#include "ops/ml/ml.hpp"

#include <algorithm>

#include "base/checked.hpp"
#include "base/text.hpp"
#include "ops/batch.hpp"
#include "tensor/dtype.hpp"

namespace tindra {
namespace {

template <class T>
std::span<const T> list_or_none(const Attributes& attributes, std::string_view name) {
  const auto* list = std::get_if<std::vector<T>>(attributes.find(name));
  return list != nullptr ? std::span(*list) : std::span<const T>();
}

}  // namespace

void add_ml_operator(OpRegistry& registry, OpDef def) {
  def.domain = kMlDomain;
  if (def.keeps_samples_apart == nullptr && !def.has(kShapeFromData))
    def.keeps_samples_apart = [](const BatchContext& c) { return c.rank(0) == 2 && c.carried_axis() == 0; };
  registry.add(def);
}

std::span<const std::int64_t> ints_or_none(const Attributes& attributes, std::string_view name) {
  return list_or_none<std::int64_t>(attributes, name);
}

std::span<const float> floats_or_none(const Attributes& attributes, std::string_view name) {
  return list_or_none<float>(attributes, name);
}

Tensor list_as_tensor(const AttributeValue* value) {
  if (const auto* list = std::get_if<Ints>(value)) return Tensor::of({std::ssize(*list)}, *list);
  if (const auto* list = std::get_if<Floats>(value)) return Tensor::of({std::ssize(*list)}, *list);
  if (const auto* list = std::get_if<Strings>(value)) return Tensor::of({std::ssize(*list)}, *list);
  const auto* tensor = std::get_if<Tensor>(value);
  return tensor != nullptr ? tensor->reshaped({tensor->size()}).clone() : Tensor();
}

Tensor only_list(const Attributes& attributes, std::initializer_list<std::string_view> names) {
  Tensor found;
  int count = 0;
  for (const std::string_view name : names) {
    Tensor list = list_as_tensor(attributes.find(name));
    if (list.size() == 0) continue;
    found = std::move(list);
    ++count;
  }
  TINDRA_REQUIRE(count == 1, kInvalidModel, "exactly one of {} must have values, not {}", join(names), count);
  return found;
}

void require_list_size(std::string_view name, std::int64_t size, std::int64_t wanted) {
  TINDRA_REQUIRE(size == wanted, kInvalidModel, "'{}' has {} values, and must have {}", name, size, wanted);
}

void expect_real_numbers(const InferContext& context, int input) {
  TINDRA_REQUIRE(is_float(context.type(input)) || is_integer(context.type(input)), kInvalidModel,
                 "input {} must hold numbers, not {}", input, name_of(context.type(input)));
}

Sym expect_samples(const InferContext& context) {
  expect_real_numbers(context, 0);
  TINDRA_REQUIRE(context.rank(0) == 1 || context.rank(0) == 2, kRunFailed,
                 "input 0 must be a row of features or a matrix of them, but has rank {}", context.rank(0));
  return context.rank(0) == 1 ? Sym(1) : context.shape(0)[0];
}

std::int64_t row_count(const Tensor& tensor) { return size_of_axes(tensor.shape(), 0, tensor.rank() - 1); }

void for_row_ranges(const Threads& threads, std::int64_t rows, std::int64_t cost,
                    FunctionRef<void(std::int64_t, std::int64_t)> work) {
  constexpr std::int64_t kCostOfRange = 4096;  // Little enough that its numbers stay in the cache.
  const std::int64_t size = ceil_div(kCostOfRange, std::max<std::int64_t>(cost, 1));
  threads.run(ceil_div(rows, size), [&](std::int64_t i, int) { work(i * size, std::min(size, rows - i * size)); });
}

}  // namespace tindra

#pragma once

#include <span>
#include <string_view>

#include "ops/nn/arrays.hpp"
#include "ops/registry.hpp"

// What the operators of classical machine learning share.

namespace tindra {

inline constexpr std::string_view kMlDomain = "ai.onnx.ml";

// Registers the operator in that domain. Unless it has kShapeFromData or a rule of its own for the batch, it must treat
// each row of a matrix alone.
void add_ml_operator(OpRegistry& registry, OpDef def);

// The attribute, or nothing if the node omits it.
std::span<const std::int64_t> ints_or_none(const Attributes& attributes, std::string_view name);
std::span<const float> floats_or_none(const Attributes& attributes, std::string_view name);

// A copy of a list or a tensor, of rank 1. Empty for any other value, and for null.
Tensor list_as_tensor(const AttributeValue* value);

// That of the one list among `names` that is given and not empty.
Tensor only_list(const Attributes& attributes, std::initializer_list<std::string_view> names);

// Throws unless the attribute `name`, which has `size` values, has as many as are `wanted`.
void require_list_size(std::string_view name, std::int64_t size, std::int64_t wanted);

void expect_real_numbers(const InferContext& context, int input);

// Input 0 must be a matrix of numbers with a row for each sample, or a single row. Returns how many rows it has.
Sym expect_samples(const InferContext& context);

// How many rows the tensor has, each as long as its last axis.
std::int64_t row_count(const Tensor& tensor);

// Calls `work(first, count)` on all threads for ranges of rows, each of which takes about `cost` simple operations.
void for_row_ranges(const Threads& threads, std::int64_t rows, std::int64_t cost,
                    FunctionRef<void(std::int64_t, std::int64_t)> work);

}  // namespace tindra

#pragma once

#include <cmath>
#include <cstdint>
#include <span>
#include <vector>

#include "ops/op.hpp"

// What reference implementations share for working on flat arrays of doubles.

namespace tindra {

using Doubles = std::vector<double>;

// Zeros for a working array whose size comes from a model. Throws if the machine cannot hold them.
Doubles scratch_doubles(const Shape& shape);

// The input's elements, or `count` times `fallback` if it is omitted.
Doubles doubles_or(const ComputeContext& context, int input, std::int64_t count, double fallback = 0);

// For each element of `shape`, in order, its offset under `strides`.
Ints strided_sources(const Shape& shape, const Ints& strides);

// For each element of `target`, in order, the element of `shape` that broadcasts to it.
Ints broadcast_sources(const Shape& shape, const Shape& target);
Doubles broadcast_doubles(const Tensor& tensor, const Shape& target);

// The product of the sizes of axes `first` up to, not including, `last`.
std::int64_t size_of_axes(const Shape& shape, int first, int last);
inline std::int64_t size_from_axis(const Shape& shape, int first) {
  return size_of_axes(shape, first, static_cast<int>(shape.size()));
}

// Lets `edit` change each line that runs along axes `first` up to `last` together.
void edit_lines(Doubles& values, const Shape& shape, int first, int last, FunctionRef<void(std::span<double>)> edit,
                const Threads& threads = {});

// Output 0 is input 0 after that.
void map_lines(ComputeContext& context, int first, int last, FunctionRef<void(std::span<double>)> edit);

// The same for input 0 cut into `count` rows, each of which `edit` gets with its number.
void map_rows(ComputeContext& context, std::int64_t count, FunctionRef<void(std::span<double>, std::int64_t)> edit);

// Copies `count` elements of any type between tensors of that type.
void copy_run(const Tensor& source, std::int64_t from, Tensor& target, std::int64_t to, std::int64_t count);

// Fills `target` with as many `values`, rounded to its type.
void store(Tensor& target, const Tensor& values);

// The value of an input that must have one element.
double scalar_double(const Tensor& tensor);
std::int64_t scalar_int(const Tensor& tensor);

// Whether `value` takes over from `best` in a search for the first maximum, which a NaN wins.
inline bool beats(double value, double best) { return value > best || (std::isnan(value) && !std::isnan(best)); }

// The nearest value of an integer type, with ties to even. A NaN gives 0.
double round_to_integer_type(double value, DType type);

}  // namespace tindra

#pragma once

#include <algorithm>
#include <array>
#include <span>
#include <vector>

#include "base/cancellation.hpp"
#include "ops/tensor/rules.hpp"
#include "ops/tensor/walk.hpp"
#include "ops/tensor/wide.hpp"

// The loops of the elementwise operators. Elements are widened a chunk at a time, so they never leave the cache.

namespace tindra {

inline constexpr std::int64_t kWideChunk = 512;

// A tensor's elements, widened, in the order that broadcasting to `shape` gives them.
template <class Wide>
class WideReader {
 public:
  WideReader(const Tensor& tensor, const Shape& shape, std::int64_t first)
      : tensor_(tensor),
        strides_(broadcast_strides(tensor_.shape(), shape)),
        rows_(shape, {&strides_}),
        column_(first % rows_.length()) {
    rows_.skip_to(first / rows_.length());
  }

  void read(Wide* out, std::int64_t count) {
    while (count > 0) {
      const std::int64_t run = std::min(count, rows_.length() - column_);
      const bool repeats = rows_.step(0) == 0;
      load_wide(tensor_, rows_.offset(0) + (repeats ? 0 : column_), repeats ? 1 : run, out);
      if (repeats) std::fill_n(out + 1, run - 1, *out);
      out += run;
      count -= run;
      column_ += run;
      if (column_ < rows_.length()) continue;
      column_ = 0;
      rows_.next();
    }
  }

 private:
  const Tensor& tensor_;
  Strides strides_;
  RowWalk rows_;
  std::int64_t column_;
};

// Updates `count` values in place. A unary operator has no `operands`.
template <class Wide>
using ChunkStep = FunctionRef<void(Wide* values, const Wide* operands, std::int64_t count)>;

// Starts from the first input and takes one step with each further one, or a single step if `unary`.
template <class Wide>
void fold_chunks(const Threads& threads, std::span<const Tensor> inputs, Tensor& out, bool unary,
                 ChunkStep<Wide> step) {
  for_each_range(threads, out.size(), 4, [&](std::int64_t first, std::int64_t end) {
    std::vector<WideReader<Wide>> readers;
    readers.reserve(inputs.size());
    for (const Tensor& input : inputs) readers.emplace_back(input, out.shape(), first);
    std::array<Wide, kWideChunk> values;
    std::array<Wide, kWideChunk> operands;
    for (std::int64_t at = first; at < end; at += kWideChunk) {
      const std::int64_t count = std::min(kWideChunk, end - at);
      readers[0].read(values.data(), count);
      if (unary) step(values.data(), nullptr, count);
      for (std::size_t i = 1; i < readers.size(); ++i) {
        readers[i].read(operands.data(), count);
        step(values.data(), operands.data(), count);
      }
      store_wide(values.data(), at, count, out);
      heed_stop(count * std::ssize(readers));
    }
  });
}

// Output 0 is `function` of each element of input 0. One that has a state must be called `in_order`.
template <class Wide = double, class Function>
void map_elements(ComputeContext& context, const Function& function, bool in_order = false) {
  fold_chunks<Wide>(in_order ? Threads() : context.threads(), {&context.input(0), 1}, context.output(), true,
                    [&](Wide* values, const Wide*, std::int64_t count) {
                      for (std::int64_t i = 0; i < count; ++i) values[i] = static_cast<Wide>(function(values[i]));
                    });
}

// `out` is function(function(inputs[0], inputs[1]), inputs[2]) and so on, with broadcasting.
template <class Wide, class Function>
void fold_elements(const Threads& threads, std::span<const Tensor> inputs, Tensor& out, const Function& function) {
  fold_chunks<Wide>(threads, inputs, out, false, [&](Wide* values, const Wide* operands, std::int64_t count) {
    for (std::int64_t i = 0; i < count; ++i) values[i] = static_cast<Wide>(function(values[i], operands[i]));
  });
}

// Each element of `out` is `function` of its position.
template <class Wide, class Function>
void generate_elements(const Threads& threads, Tensor& out, const Function& function) {
  for_each_range(threads, out.size(), 2, [&](std::int64_t first, std::int64_t end) {
    std::array<Wide, kWideChunk> values;
    for (std::int64_t at = first; at < end; at += kWideChunk) {
      const std::int64_t count = std::min(kWideChunk, end - at);
      Wide* const wide = out.type() == dtype_of<Wide>() ? out.mutable_data<Wide>() + at : values.data();
      const Function local = function;  // So that stores cannot alias what it holds.
      for (std::int64_t i = 0; i < count; ++i) wide[i] = local(at + i);
      if (wide == values.data()) store_wide(wide, at, count, out);
      heed_stop(count);
    }
  });
}

// The shape rule of an operator whose output is like its first input.
template <Accepts kAccepted = Accepts::kFloats>
void infer_like_input(InferContext& context) {
  context.set_output(0, require_type(context, 0, kAccepted), context.input(0).shape);
}

}  // namespace tindra

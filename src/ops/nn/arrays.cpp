#include "ops/nn/arrays.hpp"

#include <algorithm>
#include <cstring>

#include "base/cancellation.hpp"
#include "base/memory.hpp"
#include "ops/tensor/walk.hpp"
#include "ops/tensor/wide.hpp"
#include "tensor/convert.hpp"
#include "tensor/dtype.hpp"
#include "tensor/shape.hpp"

namespace tindra {

Doubles scratch_doubles(const Shape& shape) {
  const std::size_t limit = physical_memory() / sizeof(double);
  const auto count = static_cast<std::uint64_t>(element_count(shape));
  TINDRA_REQUIRE(count <= limit, kLimitExceeded, "a working array of shape {} does not fit in memory",
                 to_string(shape));
  require_memory(count * sizeof(double));
  return Doubles(count);
}

Doubles doubles_or(const ComputeContext& context, int input, std::int64_t count, double fallback) {
  return context.has_input(input) ? to_doubles(context.input(input)) : Doubles(count, fallback);
}

Ints strided_sources(const Shape& shape, const Ints& strides) {
  Ints sources(element_count(shape));
  if (sources.empty()) return sources;
  std::int64_t filled = 1;
  for (std::size_t axis = shape.size(); axis-- > 0;) {
    for (std::int64_t i = filled; i < filled * shape[axis]; ++i) sources[i] = sources[i - filled] + strides[axis];
    filled *= shape[axis];
  }
  return sources;
}

Ints broadcast_sources(const Shape& shape, const Shape& target) {
  return strided_sources(target, broadcast_strides(shape, target));
}

Doubles broadcast_doubles(const Tensor& tensor, const Shape& target) {
  const Doubles values = to_doubles(tensor);
  Doubles result = scratch_doubles(target);
  std::ranges::transform(broadcast_sources(tensor.shape(), target), result.begin(),
                         [&](std::int64_t source) { return values[source]; });
  return result;
}

std::int64_t size_of_axes(const Shape& shape, int first, int last) {
  return element_count(std::span(shape).subspan(first, last - first));
}

void edit_lines(Doubles& values, const Shape& shape, int first, int last, FunctionRef<void(std::span<double>)> edit,
                const Threads& threads) {
  if (values.empty()) return;
  const std::int64_t length = size_of_axes(shape, first, last);
  const std::int64_t inner = size_from_axis(shape, last);
  for_each_range(threads, std::ssize(values) / length, 10 * length, [&](std::int64_t index, std::int64_t end) {
    for (Doubles line(length); index < end; ++index) {
      double* start = values.data() + index / inner * length * inner + index % inner;
      for (std::int64_t i = 0; i < length; ++i) line[i] = start[i * inner];
      edit(line);
      heed_stop(length);
      for (std::int64_t i = 0; i < length; ++i) start[i * inner] = line[i];
    }
  });
}

void map_lines(ComputeContext& context, int first, int last, FunctionRef<void(std::span<double>)> edit) {
  const Shape& shape = context.input(0).shape();
  if (size_from_axis(shape, last) == 1)
    return map_rows(context, size_of_axes(shape, 0, first), [&](std::span<double> row, std::int64_t) { edit(row); });
  Doubles values = to_doubles(context.input(0));
  edit_lines(values, shape, first, last, edit, context.threads());
  assign(context.output(), values);
}

void map_rows(ComputeContext& context, std::int64_t count, FunctionRef<void(std::span<double>, std::int64_t)> edit) {
  const std::int64_t length = context.input(0).size() / std::max<std::int64_t>(count, 1);
  for_each_range(context.threads(), count, 10 * length, [&](std::int64_t index, std::int64_t end) {
    for (Doubles row = scratch_doubles({length}); index < end; ++index) {
      load_wide(context.input(0), index * length, length, row.data());
      edit(row, index);
      store_wide(row.data(), index * length, length, context.output());
      heed_stop(length);
    }
  });
}

void copy_run(const Tensor& source, std::int64_t from, Tensor& target, std::int64_t to, std::int64_t count) {
  TINDRA_ASSERT(source.type() == target.type() && from + count <= source.size() && to + count <= target.size());
  if (count == 0) return;
  if (source.type() == DType::kString) {
    std::copy_n(source.data<std::string>() + from, count, target.mutable_data<std::string>() + to);
    return;
  }
  TINDRA_REQUIRE(is_plain(source.type()), kInvalidModel, "expected a tensor, not a {}", name_of(source.type()));
  const std::size_t width = size_of(source.type());
  std::memcpy(static_cast<std::byte*>(target.mutable_raw()) + to * width, source.bytes().data() + from * width,
              count * width);
}

void store(Tensor& target, const Tensor& values) {
  copy_run(convert(values, target.type()), 0, target, 0, target.size());
}

double scalar_double(const Tensor& tensor) {
  TINDRA_REQUIRE(tensor.size() == 1, kRunFailed, "expected one value, not the shape {}", to_string(tensor.shape()));
  return to_doubles(tensor)[0];
}

std::int64_t scalar_int(const Tensor& tensor) {
  TINDRA_REQUIRE(tensor.size() == 1 && !is_float(tensor.type()), kRunFailed, "expected one integer, not {} {}",
                 name_of(tensor.type()), to_string(tensor.shape()));
  return to_int64s(tensor)[0];
}

double round_to_integer_type(double value, DType type) {
  if (std::isnan(value)) return 0;
  const bool is_signed = kind_of(type) == TypeKind::kSigned;
  const double limit = static_cast<double>(std::uint64_t{1} << (bits_of(type) - 1)) * (is_signed ? 1 : 2);
  return std::clamp(std::nearbyint(value), is_signed ? -limit : 0, limit - 1);
}

}  // namespace tindra

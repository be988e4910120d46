#include "tools/quantize/moments.hpp"

#include <algorithm>
#include <cmath>

#include "base/checked.hpp"
#include "ops/registry.hpp"
#include "runtime/load/load.hpp"
#include "tensor/shape.hpp"

namespace tindra::quantizing {
namespace {

constexpr std::int64_t kRowsAtOnce = 256;

// More rows than this hardly change how the weights are rounded, and each costs about as much as running the model.
constexpr std::int64_t kMostCorrelatedRows = 16384;

}  // namespace

void ChannelMoments::add(const Tensor& input, int axis) {
  if (input.size() == 0) return;
  axis = normalize_axis(axis, input.rank());
  const auto channels = static_cast<std::size_t>(input.shape()[axis]);
  const auto run = static_cast<std::size_t>(row_major_strides(input.shape())[axis]);
  ranges_.resize(channels);
  sums_.resize(channels);
  squares_.resize(channels);
  for (std::span<const float> rest = input.values<float>(); !rest.empty(); rows_ += static_cast<double>(run)) {
    for (std::size_t channel = 0; channel < channels; ++channel, rest = rest.subspan(run)) {
      double sum = 0;
      double squares = 0;
      for (const double x : rest.first(run)) {
        sum += x;
        squares += x * x;
      }
      ranges_[channel].include(rest.first(run));
      if (!std::isfinite(squares)) continue;
      sums_[channel] += sum;
      squares_[channel] += squares;
    }
  }
}

Session open_column_products(int threads) {
  Model model;
  model.metadata.opsets[""] = kNewestOpset;
  Graph& graph = model.graph;
  const ValueId rows = graph.add_value("rows");
  const ValueId sums = graph.add_value("sums");
  graph.add_node(onnx_operators().type("", "Gemm", kNewestOpset), {rows, rows}, {sums}, {{"transA", std::int64_t{1}}});
  const DeclaredType matrix{.element = DType::kFloat32, .has_shape = true, .shape = std::vector<DeclaredType::Axis>(2)};
  graph.set_inputs({{"rows", rows, matrix}});
  graph.set_outputs({{"sums", sums, matrix}});
  return open_session(std::move(model), {.threads = threads});
}

Correlations::Correlations(std::int64_t depth, std::int64_t longest_span) : depth_(depth) {
  const std::int64_t usual = ceil_div(depth, ceil_div(depth, longest_span));
  for (std::int64_t first = 0; first < depth; first += usual) {
    const std::int64_t size = std::min(usual, depth - first);
    spans_.push_back({first, size, std::vector<float>(size * size), {}});
  }
}

void Correlations::add(const Tensor& input, const Session& column_products) {
  const float* const values = input.data<float>();
  for (std::int64_t start = 0; start < input.size() && rows_ < kMostCorrelatedRows; start += depth_) {
    for (Span& span : spans_) {
      const float* const part = values + start + span.first;
      span.waiting.insert(span.waiting.end(), part, part + span.size);
    }
    if (++rows_ % kRowsAtOnce == 0) finish(column_products);
  }
}

void Correlations::finish(const Session& column_products) {
  for (Span& span : spans_) {
    if (span.waiting.empty()) continue;
    const Tensor rows =
        Tensor::borrow(DType::kFloat32, {std::ssize(span.waiting) / span.size, span.size}, span.waiting.data());
    const Tensor products = column_products.run({{"rows", rows}}).front();
    std::ranges::transform(span.sums, products.values<float>(), span.sums.begin(), std::plus());
    span.waiting = std::vector<float>();
  }
}

}  // namespace tindra::quantizing

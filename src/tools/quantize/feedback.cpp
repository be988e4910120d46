#include "tools/quantize/feedback.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "base/cancellation.hpp"
#include "tools/quantize/quads.hpp"

namespace tindra::quantizing {
namespace {

float dot_product(const float* a, const float* b, std::size_t count) {
  std::array<Quad, 4> sums{};
  std::size_t i = 0;
  for (; i + 16 <= count; i += 16) {
#pragma GCC unroll 4
    for (std::size_t j = 0; j < 4; ++j) sums[j] += load_quad(a + i + 4 * j) * load_quad(b + i + 4 * j);
  }
  return std::inner_product(a + i, a + count, b + i, sum_of((sums[0] + sums[1]) + (sums[2] + sums[3])));
}

// Replaces the lower triangle by Cholesky's factor. False if the matrix is not positive definite, or not finite.
bool factorize(std::vector<float>& matrix, std::size_t size) {
  // Several rows at a time, so that each earlier row is fetched once for all of them.
  constexpr std::size_t kRowsTogether = 16;
  for (std::size_t first = 0; first < size; first += kRowsTogether) {
    throw_if_stopped();
    const std::size_t end = std::min(first + kRowsTogether, size);
    for (std::size_t j = 0; j < end; ++j) {
      const float* const earlier = &matrix[j * size];
      for (std::size_t i = std::max(first, j); i < end; ++i) {
        float* const row = &matrix[i * size];
        const float rest = row[j] - dot_product(row, earlier, j);
        if (i == j && !(rest > 0 && std::isfinite(rest))) return false;
        row[j] = i == j ? std::sqrt(rest) : rest / earlier[j];
      }
    }
  }
  return true;
}

}  // namespace

Feedback no_feedback(std::int64_t first, std::int64_t size) {
  Feedback feedback{.order = std::vector<std::int64_t>(size)};
  std::iota(feedback.order.begin(), feedback.order.end(), first);
  return feedback;
}

Feedback feedback_of(const Correlations::Span& span, std::int64_t rows, std::span<const float> divisors) {
  const auto size = static_cast<std::size_t>(span.size);
  const auto sum_at = [&](std::int64_t a, std::int64_t b) {
    const float sum = span.sums[(a - span.first) * span.size + b - span.first];
    return divisors.empty() ? sum : sum / divisors[a] / divisors[b];
  };
  Feedback feedback = no_feedback(span.first, span.size);
  std::vector<std::int64_t>& order = feedback.order;
  if (!std::ranges::all_of(order, [&](std::int64_t k) { return std::isfinite(sum_at(k, k)); })) return feedback;
  // The weights of the strongest inputs come first, while most others can still make up for them.
  std::ranges::stable_sort(order, std::greater(), [&](std::int64_t k) { return sum_at(k, k); });

  // Few rows show correlations that are mere chance, so the fewer there are, the more the diagonal counts.
  const float doubt = 0.01F + 0.25F * static_cast<float>(size) / static_cast<float>(std::max<std::int64_t>(rows, 1));
  const float ridge = 0.01F * std::max(sum_at(order[size / 2], order[size / 2]), 1e-6F * sum_at(order[0], order[0]));
  const auto backwards = [&](std::size_t i) { return size - 1 - i; };
  std::vector<float> matrix(size * size);
  for (std::size_t i = 0; i < size; ++i) {
    for (std::size_t j = 0; j <= i; ++j) matrix[i * size + j] = sum_at(order[backwards(i)], order[backwards(j)]);
    matrix[i * size + i] += doubt * matrix[i * size + i] + ridge;
  }
  if (!factorize(matrix, size)) return feedback;
  feedback.shares.reserve(size * (size - 1) / 2);
  for (std::size_t i = 0; i < size; ++i) {
    const float* const column = &matrix[backwards(i)];
    for (std::size_t j = 0; j < i; ++j)
      feedback.shares.push_back(column[backwards(j) * size] / column[backwards(i) * size]);
  }
  return feedback;
}

}  // namespace tindra::quantizing

// The half of CachedAttention that writes the cache.

#include <cstring>

#include "kernels/product/cached_attention.hpp"
#include "kernels/simd/elementwise.hpp"
#include "kernels/simd/rotation.hpp"
#include "tensor/half.hpp"

namespace tindra::kernels {
namespace {

void write_cache_row(const float* row, const CacheRows& place) {
  auto* const to = const_cast<std::byte*>(place.data);
  if (place.is_half) {
    std::transform(row, row + place.width, reinterpret_cast<std::uint16_t*>(to), float_to_half);
  } else {
    std::memcpy(to, row, place.bytes());
  }
}

}  // namespace

// They must all be past, or all be new. The past is read from where it came, as its copy may not be made yet.
CacheRows CachedAttention::rows_of(const Cache& cache, Head head, Index first, Index end) const {
  CacheRows rows{nullptr, 1, &cache == &operands_.keys ? problem_.key_width : problem_.value_width,
                 problem_.has_half_cache};
  const bool is_past = first < operands_.samples[head.sample].past;
  const Index start = (head.sample * problem_.kv_heads + head.index) * (is_past ? cache.past_capacity : cache.capacity);
  rows.data = (is_past ? cache.past : cache.present) + (start + first) * rows.bytes();
  rows.count = end - first;
  return rows;
}

void CachedAttention::copy_past(const Cache& cache, Head head, Index first, Index end) const {
  if (!cache.is_copied || first >= end) return;
  const CacheRows rows = rows_of(cache, head, first, end);
  const Index row = (head.sample * problem_.kv_heads + head.index) * cache.capacity + first;
  copy_past_caches(rows.data, cache.present + row * (rows.bytes() / rows.count), rows.bytes());
}

// Puts the token's queries in the order [sample][head of the cache][query][head of the group], rotated and scaled.
void CachedAttention::take_token(Index token, float* queries, float* scratch) const {
  const Index index = token / problem_.queries;
  const Index query = token % problem_.queries;
  const CachedSample& sample = operands_.samples[index];
  const Index width = problem_.key_width;
  const Index group = problem_.group();
  const Index turn = problem_.rotary_pairs != 0 ? operands_.rotary_rows[token] * problem_.rotary_pairs : 0;
  const auto rotate = [&](Index heads, const float* in, float* out) {
    rotate_heads({heads, width, problem_.rotary_pairs, problem_.is_interleaved}, in, operands_.cosines + turn,
                 operands_.sines + turn, out);
  };
  for (Index head = 0; head < problem_.kv_heads; ++head) {
    const Rows rows{queries + ((index * problem_.kv_heads + head) * head_rows() + query * group) * width, width};
    rotate(group, operands_.q.row(token) + head * group * width, rows.data);
    apply_unary({UnaryOp::kAffine, problem_.scale, -0.0F}, rows, rows, 1, group * width);

    const Index position = sample.past + query;
    if (position >= sample.keys) continue;
    rotate(1, operands_.k.row(token) + head * width, scratch);
    write_cache_row(scratch, rows_of(operands_.keys, {index, head}, position, position + 1));
    write_cache_row(operands_.v.row(token) + head * problem_.value_width,
                    rows_of(operands_.values, {index, head}, position, position + 1));
  }
}

// All but the copy of the past, which is made as the past is read.
void CachedAttention::update_cache(const Threads& threads, float* queries, float* per_thread) const {
  const Index tokens = std::ssize(operands_.samples) * problem_.queries;
  const Pieces pieces(tokens,
                      worthwhile_tasks(static_cast<double>(tokens * problem_.heads * problem_.key_width), threads));
  threads.run(pieces.count(), [&](Index piece, int thread) {
    for (Index token = pieces.start(piece); token < pieces.start(piece + 1); ++token)
      take_token(token, queries, per_thread + thread * thread_floats());
  });
  for (const Cache* cache : {&operands_.keys, &operands_.values}) {
    for (Index i = 0; cache->is_copied && i < cache_heads(); ++i) {
      const CacheRows rest = rows_of(*cache, head_at(i), operands_.samples[head_at(i).sample].keys, cache->capacity);
      std::fill_n(const_cast<std::byte*>(rest.data), rest.bytes(), std::byte{0});
    }
  }
}

}  // namespace tindra::kernels

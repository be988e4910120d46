#include "kernels/product/attention.hpp"

#include <cmath>
#include <limits>
#include <utility>

#include "kernels/product/scratch_label.hpp"
#include "kernels/simd/elementwise.hpp"
#include "kernels/simd/microkernel.hpp"
#include "kernels/simd/row_statistics.hpp"
#include "kernels/simd/transpose.hpp"

namespace tindra::kernels {
namespace {

template <class Float>
RowsOf<Float> matrix_of(Float* data, const AttentionProblem::Matrices& matrices, Index head) {
  return {data + offset_at(matrices.heads, head), matrices.pitch};
}

Upcoming share_of(const Upcoming& memory, Index share, Index shares) {
  const Index bytes = memory.bytes / shares;
  return {static_cast<const std::byte*>(memory.data) + share * bytes, bytes};
}

// Without `row_factors` it makes scores, and writes their rows' padding too, which is faster than stopping short.
void multiply_packed(ConstRows a, Index rows, const PackedShape& shape, const float* packed, Rows c,
                     const float* row_factors, const Upcoming& upcoming, const Upcoming& later) {
  const bool whole_vectors = row_factors == nullptr;
  FetchQueue queue;
  queue.add(static_cast<const float*>(later.data), later.bytes / Index{sizeof(float)});
  queue.share_between(shape.panels());
  for (Index panel = 0, panels = 0; panel < shape.panels(); panel += panels) {
    panels = shape.alike(panel, shape.panels());
    const Index floats = shape.depth() * shape.width(panel);
    const Upcoming share = share_of(upcoming, panel, shape.panels());
    const Upcoming next =
        upcoming.bytes > 0 ? share : Upcoming{packed + shape.offset(panel) + floats, floats * Index{sizeof(float)}};
    multiply_panel({.rows = rows,
                    .columns = whole_vectors ? shape.width(panel) : shape.columns(panel),
                    .a = a,
                    .depth = shape.depth(),
                    .panel = packed + shape.offset(panel),
                    .c = c.from(0, shape.first_column(panel)),
                    .writes_cold_memory = !whole_vectors && later.bytes == 0,
                    .row_factors = row_factors,
                    .series = {.count = panels, .panel_step = floats},
                    .upcoming = {next.data, next.bytes * panels},
                    .later = &queue});
  }
}

// Fetches what later heads need while one head is computed, a share with each block of its queries. A head's rows are
// short and far apart, which no hardware prefetcher follows.
//
// Where the heads of a window or a sample lie side by side, the next window is one span of memory, and the products
// fetch it as they compute. Otherwise the next head is fetched row by row between the products.
class HeadPrefetcher {
 public:
  struct Spans {
    Upcoming q, k, v, out;
  };

  HeadPrefetcher(const AttentionProblem& problem, const Attention::Operands& operands, Index head)
      : problem_(problem), operands_(operands), head_(head) {
    spans_ = {.q = next_window(operands.q, problem.q, problem.queries),
              .k = problem.keys_transposed ? Upcoming{} : next_window(operands.k, problem.k, problem.keys),
              .v = next_window(operands.v, problem.v, problem.keys),
              .out = next_window(operands.out, problem.out, problem.queries)};
    if (shares_rows_with_queries(spans_.k) && shares_rows_with_queries(spans_.v))
      spans_ = {.q = share_of(spans_.q, 0, 2), .v = share_of(spans_.q, 1, 2), .out = spans_.out};
  }

  // For the block of `count` queries from `first` on.
  Spans spans_for(Index first, Index count) const {
    const auto share = [&](const Upcoming& memory) {
      const Upcoming one = share_of(memory, first, problem_.queries);
      return Upcoming{one.data, one.bytes * count};
    };
    return {share(spans_.q), share(spans_.k), share(spans_.v), share(spans_.out)};
  }

  // Does nothing where the spans serve.
  void fetch_rows_for(Index first, Index count) const {
    if (spans_.q.bytes != 0 || head_ + 1 == problem_.heads || problem_.keys_transposed) return;
    const auto fetch = [&](ConstRows matrix, Index rows, Index width) {
      constexpr Index kLine = 16;
      for (Index row = rows * first / problem_.queries, end = rows * (first + count) / problem_.queries; row < end;
           ++row) {
        for (Index at = 0; at < width; at += kLine) __builtin_prefetch(matrix.row(row) + at, 0, 2);
        __builtin_prefetch(matrix.row(row) + width - 1, 0, 2);
      }
    };
    fetch(matrix_of(operands_.q, problem_.q, head_ + 1), problem_.queries, problem_.key_width);
    fetch(matrix_of(operands_.k, problem_.k, head_ + 1), problem_.keys, problem_.key_width);
    fetch(matrix_of(operands_.v, problem_.v, head_ + 1), problem_.keys, problem_.value_width);
  }

 private:
  // This head's share of the next window's rows, or nothing if those are no single span.
  Upcoming next_window(const float* data, const AttentionProblem::Matrices& matrices, Index rows) const {
    if (matrices.heads.size() < 2) return {};
    const Run inner = matrices.heads.back();
    const Index next = (head_ / inner.size + 1) * inner.size;
    const Index width = inner.size * inner.stride;
    if (next >= problem_.heads || width > matrices.pitch || matrices.pitch > 3 * width) return {};
    const Upcoming all{data + offset_at(matrices.heads, next), rows * matrices.pitch * Index{sizeof(float)}};
    return share_of(all, head_ % inner.size, inner.size);
  }

  // Queries, keys and values from one product are columns of the same rows, which need fetching only once.
  bool shares_rows_with_queries(const Upcoming& other) const {
    const auto distance =
        reinterpret_cast<std::uintptr_t>(other.data) - reinterpret_cast<std::uintptr_t>(spans_.q.data);
    return other.bytes == spans_.q.bytes && distance < static_cast<std::uintptr_t>(problem_.q.pitch) * sizeof(float);
  }

  const AttentionProblem& problem_;
  const Attention::Operands& operands_;
  Index head_;
  Spans spans_;
};

}  // namespace

Attention::Attention(AttentionProblem problem, const Threads& threads)
    : problem_(std::move(problem)),
      packed_keys_(problem_.key_width, problem_.keys),
      packed_values_(problem_.keys, problem_.value_width),
      score_pitch_(round_up(problem_.keys, kMaxLanes) | kMaxLanes),
      // Transposing the keys costs as much as a few queries' dot products, and a decoder has just one query.
      packs_keys_(problem_.keys_transposed || problem_.queries > 2) {
  const TileShape tile = tile_shape();
  const Index score_floats = tile.lanes < kMaxLanes ? 4096 : 6144;  // Half of a first-level cache.
  block_rows_ = std::clamp<Index>(score_floats / score_pitch_ / tile.rows, 2, 12) * tile.rows;
  const Index packed_bytes = (packed_keys_.size() + packed_values_.size()) * Index{sizeof(float)};
  fetches_next_head_ = packed_bytes <= cache_bytes() / 4;
  // Keys and values that do not stay in the second level need more queries to pay for fetching them.
  if (packed_bytes > cache_bytes() * 3 / 4) block_rows_ = 4 * tile.rows;
  const double per_key =
      static_cast<double>(problem_.queries + 8) * static_cast<double>(problem_.key_width + problem_.value_width + 32);
  const Index most_tasks = worthwhile_tasks(static_cast<double>(problem_.heads * problem_.keys) * per_key /
                                            static_cast<double>(2 * tile.lanes));
  const Index tasks = tasks_for(threads, most_tasks);
  head_groups_ = Pieces(problem_.heads, tasks);
  // Each thread that has a part of a head packs its keys and values again, which only many queries pay for.
  constexpr Index kFewestQueries = 64;
  query_parts_ =
      Pieces(problem_.queries, std::min(ceil_div(tasks / 2, head_groups_.count()), problem_.queries / kFewestQueries),
             tile.rows);
  constexpr double kQueriesLikePacking = 8;
  query_parts_ = query_parts_.split_for(threads, head_groups_.count(), most_tasks, kQueriesLikePacking);
}

Demand Attention::demand() const {
  return {.tasks = head_groups_.count() * query_parts_.count(),
          .thread_floats =
              ScratchLabel::kFloats + packed_keys_.size() + packed_values_.size() + block_rows_ * (score_pitch_ + 1),
          .flops = 2.0 * static_cast<double>(problem_.heads * problem_.queries) *
                   static_cast<double>(problem_.keys * (problem_.key_width + problem_.value_width))};
}

void Attention::run(const Workspace& workspace, const Operands& operands) const {
  ScratchLabel::clear_all(workspace);
  const Pieces groups = workspace.part_of(head_groups_, problem_.heads_in_line);
  workspace.threads.run(groups.count() * query_parts_.count(), [&](Index task, int thread) {
    const Range heads = groups[task / query_parts_.count()];
    for (Index head = heads.first; head < heads.end; ++head) {
      attend(operands, head, query_parts_[task % query_parts_.count()], fetches_next_head_ && workspace.is_whole(),
             workspace.scratch(thread));
    }
  });
}

void Attention::attend(const Operands& operands, Index head, Range queries, bool fetches_next, float* scratch) const {
  float* const keys = scratch + ScratchLabel::kFloats;
  float* const values = keys + packed_keys_.size();
  const Rows scores{values + packed_values_.size(), score_pitch_};
  float* const factors = scores.row(block_rows_);
  const ConstRows q = matrix_of(operands.q, problem_.q, head);
  const ConstRows k = matrix_of(operands.k, problem_.k, head);
  const Rows out = matrix_of(operands.out, problem_.out, head);

  if (ScratchLabel::exchange(scratch, head) != head) {
    if (problem_.keys_transposed) {
      pack_rows(packed_keys_, k, 0, problem_.key_width, keys);
    } else if (packs_keys_) {
      for (Index panel = 0; panel < packed_keys_.panels(); ++panel) pack_transposed(packed_keys_, k, panel, keys);
    }
    pack_rows(packed_values_, matrix_of(operands.v, problem_.v, head), 0, problem_.keys, values);
  }

  const Pieces blocks(queries, ceil_div(queries.size(), block_rows_), tile_shape().rows);
  const HeadPrefetcher prefetcher(problem_, operands, head);
  for (Index block = 0; block < blocks.count(); ++block) {
    const Index row = blocks.start(block);
    const Index rows = blocks.size(block);
    const HeadPrefetcher::Spans next = fetches_next ? prefetcher.spans_for(row, rows) : HeadPrefetcher::Spans{};
    if (packs_keys_) {
      multiply_packed(q.from(row), rows, packed_keys_, keys, scores, nullptr, next.q, next.k);
      if (fetches_next) prefetcher.fetch_rows_for(row, rows);
    } else {
      for (Index i = 0; i < rows; ++i) dot_rows(k, q.row(row + i), scores.row(i), problem_.keys, problem_.key_width);
    }
    weigh(operands, head, row, rows, scores, factors);
    multiply_packed(scores, rows, packed_values_, values, out.from(row), factors, next.v, next.out);
  }
}

// Turns the scores of queries `first` to `first + count` - 1 into weights, but for a factor for each row.
void Attention::weigh(const Operands& operands, Index head, Index first, Index count, Rows scores,
                      float* factors) const {
  std::array<ConstRows, kMaxAttentionBiases> biases;
  const std::span used = std::span(biases).first(problem_.biases.size());
  const auto point_biases_at = [&](Index row) {
    for (std::size_t i = 0; i < used.size(); ++i)
      used[i] = matrix_of(operands.biases[i], problem_.biases[i], head).from(row);
  };
  const Index keys = problem_.keys;
  float scale = problem_.scale;
  if (problem_.softcap) {
    apply_unary({UnaryOp::kAffine, scale / *problem_.softcap}, scores, scores, count, keys);
    apply_unary({UnaryOp::kTanh}, scores, scores, count, keys);
    scale = *problem_.softcap;
  }
  if (problem_.mask) {
    const RowsOf<const std::uint8_t> mask = matrix_of(operands.mask, *problem_.mask, head).from(first);
    mask_rows(scores, std::exchange(scale, 1), mask, problem_.masking, scores, count, keys);
  }
  if (!problem_.causal) {
    point_biases_at(first);
    softmax_numerators(scores, scale, used, scores, factors, count, keys);
  }
  for (Index i = 0; problem_.causal && i < count; ++i) {
    const Index seen = keys_seen_by(first + i);
    point_biases_at(first + i);
    softmax_numerators(scores.from(i), scale, used, scores.from(i), factors + i, 1, seen);
    fill(0, scores.row(i) + seen, keys - seen);
  }
  if (problem_.zeroed_rows == ZeroedRows::kNone && keys > 0) return;
  for (Index i = 0; i < count; ++i) {
    if (std::isfinite(factors[i])) continue;
    if (problem_.zeroed_rows != ZeroedRows::kAll && !is_fully_masked(operands, head, first + i)) continue;
    fill(0, scores.row(i), keys);
    factors[i] = 1;
  }
}

Index Attention::keys_seen_by(Index query) const {
  return problem_.causal ? std::clamp<Index>(query + problem_.causal_offset + 1, 0, problem_.keys) : problem_.keys;
}

bool Attention::is_fully_masked(const Operands& operands, Index head, Index query) const {
  const std::uint8_t* mask = problem_.mask ? matrix_of(operands.mask, *problem_.mask, head).row(query) : nullptr;
  std::array<const float*, kMaxAttentionBiases> all_biases{};
  const std::span biases = std::span(all_biases).first(problem_.biases.size());
  for (std::size_t i = 0; i < biases.size(); ++i)
    biases[i] = matrix_of(operands.biases[i], problem_.biases[i], head).row(query);
  for (Index key = 0, seen = keys_seen_by(query); key < seen; ++key) {
    const auto hides = [key](const float* bias) { return bias[key] == -std::numeric_limits<float>::infinity(); };
    if ((mask == nullptr || (mask[key] != 0) == problem_.masking.keeps) && std::ranges::none_of(biases, hides))
      return false;
  }
  return true;
}

}  // namespace tindra::kernels

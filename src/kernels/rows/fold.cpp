#include "kernels/rows/fold.hpp"

#include <cstring>

namespace tindra::kernels {
namespace {

constexpr Index kFoldBytes = 2048;  // Of the running totals.

}  // namespace

Fold::Fold(const ReductionLoops& loops, RowOp op, DType given, DType type)
    : loops_(loops),
      combine_(row_function(op, type)),
      convert_(given != type ? conversion_function(given, type) : nullptr),
      given_bytes_(static_cast<Index>(size_of(given))),
      bytes_(static_cast<Index>(size_of(type))),
      columns_(loops.inner, ceil_div(loops.inner * bytes_, kFoldBytes)) {
  TINDRA_ASSERT(combine_ != nullptr && (given == type || convert_ != nullptr));
  const bool rows_adjoin = loops.reduced.stride == loops.inner;
  rows_at_once_ =
      rows_adjoin ? std::clamp<Index>(kFoldBytes / bytes_ / loops.inner, 1, ceil_div(loops.reduced.size, 2)) : 1;
  const double cycles = static_cast<double>(loops.reduced.size * loops.inner * bytes_) / 16 + 100;
  tasks_ =
      Pieces(loops.outer.size * columns_.count(), worthwhile_tasks(cycles * static_cast<double>(loops.outer.size)));
}

Demand Fold::demand() const {
  return {.tasks = tasks_.count(),
          .thread_floats = 3 * kFoldBytes / Index{sizeof(float)},
          .flops = static_cast<double>(loops_.outer.size * loops_.reduced.size * loops_.inner)};
}

void Fold::run(const Workspace& workspace, const void* input, void* output) const {
  const Pieces tasks = tasks_.merged_for(workspace.threads);
  workspace.threads.run(tasks.count(), [&](Index task, int thread) {
    for (Index i = tasks.start(task), end = tasks.start(task + 1); i < end; ++i) {
      const bool is_split = columns_.count() > 1;
      const Index outer = is_split ? i / columns_.count() : i;
      const Index first = is_split ? columns_.start(i % columns_.count()) : 0;
      fold_columns(static_cast<const std::byte*>(input) + (outer * loops_.outer.stride + first) * given_bytes_,
                   is_split ? columns_.size(i % columns_.count()) : loops_.inner,
                   static_cast<std::byte*>(output) + (outer * loops_.inner + first) * bytes_,
                   reinterpret_cast<std::byte*>(workspace.scratch(thread)));
    }
  });
}

void Fold::fold_columns(const std::byte* in, Index columns, std::byte* out, std::byte* scratch) const {
  std::byte* const totals = scratch;
  const std::byte* so_far = nullptr;
  for (Index row = 0; row < loops_.reduced.size; row += rows_at_once_) {
    const Index count = std::min(rows_at_once_, loops_.reduced.size - row) * columns;
    const std::byte* terms = in + row * loops_.reduced.stride * given_bytes_;
    if (convert_ != nullptr) {
      std::byte* const converted = scratch + (row == 0 ? 1 : 2) * kFoldBytes;
      convert_(converted, terms, nullptr, nullptr, count);
      terms = converted;
    }
    if (row == 0) {
      so_far = terms;
      continue;
    }
    combine_(totals, so_far, terms, nullptr, count);
    const Index unpaired = rows_at_once_ * columns - count;
    if (so_far != totals) std::memcpy(totals + count * bytes_, so_far + count * bytes_, unpaired * bytes_);
    so_far = totals;
  }
  for (Index rows = rows_at_once_; rows > 1; rows -= rows / 2)
    combine_(totals, totals, totals + (rows - rows / 2) * columns * bytes_, nullptr, rows / 2 * columns);
  std::memcpy(out, so_far, columns * bytes_);
}

}  // namespace tindra::kernels

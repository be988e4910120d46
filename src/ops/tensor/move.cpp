#include "ops/tensor/move.hpp"

#include "ops/tensor/walk.hpp"

namespace tindra {
namespace {

template <class Cell>
void copy_rows(const Shape& shape, const Cell* from, const Placement& source, Cell* to, const Placement& target) {
  for (RowWalk rows(shape, {&source.strides, &target.strides}); !rows.done(); rows.next()) {
    const Cell* in = from + source.offset + rows.offset(0);
    Cell* out = to + target.offset + rows.offset(1);
    const std::int64_t length = rows.length();
    const std::int64_t in_step = rows.step(0);
    const std::int64_t out_step = rows.step(1);
    if (in_step == 1 && out_step == 1) {
      std::copy_n(in, length, out);
    } else if (in_step == 0 && out_step == 1) {
      // Copies of what has been written, in pieces that stay in the cache.
      constexpr std::int64_t kLargestPiece = 1024;
      *out = *in;
      for (std::int64_t done = 1, piece = 0; done < length; done += piece) {
        piece = std::min({done, length - done, kLargestPiece});
        std::copy_n(out, piece, out + done);
      }
    } else {
      for (std::int64_t i = 0; i < length; ++i) out[i * out_step] = in[i * in_step];
    }
  }
}

}  // namespace

void copy_strided(const Shape& shape, const Tensor& from, const Placement& source, Tensor& to,
                  const Placement& target) {
  TINDRA_ASSERT(size_of(from.type()) == size_of(to.type()));
  visit_cell(from.type(),
             [&]<class Cell>() { copy_rows(shape, cells_of<Cell>(from), source, mutable_cells_of<Cell>(to), target); });
}

StridedView permuted_view(const Shape& shape, std::span<const std::int64_t> permutation) {
  const Strides strides = row_major_strides(shape);
  StridedView view;
  for (const std::int64_t axis : permutation) {
    view.shape.push_back(shape[axis]);
    view.source.strides.push_back(strides[axis]);
  }
  return view;
}

StridedView broadcast_view(const Shape& shape, const Shape& target) {
  return {target, {broadcast_strides(shape, target)}};
}

void copy_view(const Tensor& from, const StridedView& view, Tensor& to) {
  if (to.size() != 0) copy_strided(view.shape, from, view.source, to, {row_major_strides(view.shape)});
}

std::vector<Sym> copy_view(const std::vector<Sym>& from, const StridedView& view) {
  std::vector<Sym> picked;
  picked.reserve(element_count(view.shape));
  for (RowWalk rows(view.shape, {&view.source.strides}); !rows.done(); rows.next()) {
    const std::int64_t first = view.source.offset + rows.offset(0);
    for (std::int64_t i = 0; i < rows.length(); ++i) picked.push_back(from[first + i * rows.step(0)]);
  }
  return picked;
}

void copy_all(const Tensor& from, Tensor& to) { copy_view(from, {{from.size()}, {{1}}}, to); }

void fill_with(Tensor& tensor, const Tensor& element) { copy_view(element, {{tensor.size()}, {{0}}}, tensor); }

void take_slices(const Tensor& data, int axis, std::span<const std::int64_t> indices, Tensor& to,
                 const Threads& threads) {
  if (to.size() == 0) return;
  const AroundAxis around(data.shape(), axis);
  const std::int64_t inner = around.inner;
  const auto count = std::ssize(indices);
  for_each_range(threads, around.outer * count, inner + 2, [&](std::int64_t first, std::int64_t end) {
    visit_cell(data.type(), [&]<class Cell>() {
      const Cell* in = cells_of<Cell>(data) + first / count * around.length * inner;
      Cell* const out = mutable_cells_of<Cell>(to);
      for (std::int64_t slice = first, i = first % count; slice < end; ++slice) {
        copy_cells(in + indices[i] * inner, inner, out + slice * inner);
        if (++i < count) continue;
        i = 0;
        in += around.length * inner;
      }
    });
  });
}

Tensor take_slices(const Tensor& data, int axis, std::span<const std::int64_t> indices, const Threads& threads) {
  Shape shape = data.shape();
  shape[axis] = std::ssize(indices);
  Tensor taken(data.type(), std::move(shape));
  take_slices(data, axis, indices, taken, threads);
  return taken;
}

}  // namespace tindra

#include "kernels/conv/padded_bytes.hpp"

#include <cstring>

#include "kernels/simd/byte_products.hpp"
#include "kernels/simd/byte_rows.hpp"

namespace tindra::kernels {

PaddedBytes::PaddedBytes(std::vector<Axis> axes, Index channels)
    : axes_(std::move(axes)), channels_(channels), line_bytes_(checked_mul(axes_.back().padded, channels)) {
  Index lines = 1;
  for (std::size_t i = 0; i + 1 < axes_.size(); ++i) lines = checked_mul(lines, axes_[i].padded);
  lines_ = Pieces(lines, worthwhile_tasks(static_cast<double>(lines) * (static_cast<double>(line_bytes_) / 4 + 40)));
}

Index PaddedBytes::bytes() const {
  return checked_add(checked_mul(lines_.start(lines_.count()), line_bytes_), 2 * kWordBytes);
}

std::pair<Index, bool> PaddedBytes::source_of(Index line) const {
  Index source = 0;
  bool is_inside = true;
  Index stride = axes_.back().size;
  for (Index axis = std::ssize(axes_) - 2; axis >= 0; line /= axes_[axis--].padded) {
    const Index position = line % axes_[axis].padded - axes_[axis].before;
    const Index nearest = std::clamp<Index>(position, 0, axes_[axis].size);
    const bool is_padding = position < 0 || position >= axes_[axis].size;
    source = nearest * stride + (is_padding ? 0 : source);
    is_inside = is_inside && !is_padding;
    stride *= axes_[axis].size;
  }
  return {source, is_inside};
}

Range PaddedBytes::inputs_of(Range lines) const {
  const auto [last, is_inside] = source_of(lines.end - 1);
  return {source_of(lines.first).first, last + (is_inside ? axes_.back().size : 0)};
}

void PaddedBytes::run(const Workspace& workspace, ConstByteRows in, const ByteGrid& grid, std::uint8_t* out) const {
  const int filler = grid.unsigned_zero();
  const Axis& along = axes_.back();
  const Index before = along.before * channels_;
  const Index inside = along.size * channels_;
  const Pieces lines = workspace.tasks_of(lines_);
  workspace.threads.run(lines.count(), [&](Index task, int) {
    for (Index line = lines.start(task); line < lines.start(task + 1); ++line) {
      std::uint8_t* const to = out + line * line_bytes_;
      const auto [source, is_inside] = source_of(line);
      std::memset(to, filler, is_inside ? before : line_bytes_);
      if (!is_inside) continue;
      copy_as_unsigned(in.from(source), grid.flip() != 0, {to + before, channels_}, along.size, channels_);
      std::memset(to + before + inside, filler, line_bytes_ - before - inside);
    }
  });
}

}  // namespace tindra::kernels

#include "kernels/conv/winograd_guard.hpp"

#include <array>
#include <cstring>

#include "kernels/simd/microkernel.hpp"
#include "kernels/simd/transpose.hpp"

namespace tindra::kernels {
namespace {

constexpr Index kMostRedonePixels = 8;       // At once: no microkernel is taller.
constexpr Index kFewestPixelsInPiece = 256;  // Each piece reads all the weights.

// The windows cut down to their widest run of columns in which every output uses every tap. An input under a weight of
// zero justifies no error, and widened convolutions have such taps at both ends.
std::optional<ImageSweep> windows_in_use(ImageSweep sweep, const std::vector<bool>& is_ever_zero) {
  Sweep& width = sweep.width;
  Index best_end = 0;
  Index best_length = 0;
  for (Index column = 0, length = 0; column < width.kernel; ++column) {
    ++length;
    for (Index tap = column; tap < sweep.taps(); tap += width.kernel) length = is_ever_zero[tap] ? 0 : length;
    if (length <= best_length) continue;
    best_length = length;
    best_end = column + 1;
  }
  if (best_length == 0) return std::nullopt;
  width.pad_before -= (best_end - best_length) * width.dilation;
  width.kernel = best_length;
  return sweep;
}

}  // namespace

void doubt_all(const DenseConvOperands& operands, const OutputRegion& region) {
  for (Index y = region.top; y < region.bottom; y += region.row_step) {
    for (Index x = region.left; x < region.right; x += region.column_step) operands.watch.doubt(region.plane, y, x);
  }
}

std::optional<WinogradGuard> WinogradGuard::of(const DenseConv& conv, const WeightSurvey& survey) {
  const std::optional<ImageSweep> windows =
      survey.suits_winograd ? windows_in_use(conv.sweep, survey.is_ever_zero) : std::nullopt;
  return windows ? std::optional(WinogradGuard(conv, survey, *windows)) : std::nullopt;
}

WinogradGuard::WinogradGuard(const DenseConv& conv, const WeightSurvey& survey, const ImageSweep& windows)
    : conv_(conv), packed_(conv.packed()), windows_(windows), assurance_(survey.assurance) {
  for (Index group = 0; group < conv.groups; ++group) {
    const auto first = survey.importance.begin() + group * conv.in_channels;
    for (Index at = 0; at < conv.importance_floats(); at += conv.in_channels)
      importance_.insert(importance_.end(), first, first + conv.in_channels);
  }
  // A small map is shared out by panels too.
  const Index pixel_pieces = std::max<Index>(conv.sweep.output_pixels() / kFewestPixelsInPiece, 1);
  panel_groups_ = Pieces(packed_.panels(), plenty_of_tasks(Threads()) / (conv.groups * pixel_pieces));
}

Index WinogradGuard::doubt_floats() const {
  return round_up(ceil_div(conv_.groups * conv_.sweep.output_pixels(), Index{sizeof(float)}), kMaxLanes);
}

Demand WinogradGuard::demand_with(Demand kernel) const {
  kernel.shared_floats += doubt_floats();
  kernel.thread_floats = std::max(kernel.thread_floats, tile_shape().rows * (packed_.depth() + 2 * kMaxPanelWidth));
  return kernel;
}

void WinogradGuard::run(const Workspace& workspace, DenseConvOperands operands, Range pixels, Kernel kernel) const {
  const RowsOf<std::uint8_t> doubts{reinterpret_cast<std::uint8_t*>(workspace.shared), conv_.sweep.output_pixels()};
  for (Index group = 0; group < conv_.groups; ++group) std::memset(doubts.row(group) + pixels.first, 0, pixels.size());
  operands.watch = {&windows_, conv_.in_channels, importance_.data(), assurance_.data(), doubts.data};
  Workspace rest = workspace;
  rest.shared += doubt_floats();
  kernel(rest, operands);
  bool has_doubts = false;
  for (Index group = 0; group < conv_.groups && !has_doubts; ++group)
    has_doubts = std::memchr(doubts.row(group) + pixels.first, 1, pixels.size()) != nullptr;
  if (!has_doubts) return;

  const Index most_pieces = workspace.threads.count() > 1 ? plenty_of_tasks(workspace.threads) : 1;
  const Pieces pieces(pixels, std::min(conv_.sweep.output_pixels() / kFewestPixelsInPiece, most_pieces));
  const Index tasks_per_group = pieces.count() * panel_groups_.count();
  workspace.threads.run(conv_.groups * tasks_per_group, [&](Index task, int thread) {
    redo_task(conv_.of_group(operands, task / tasks_per_group, 0),
              pieces[task % tasks_per_group / panel_groups_.count()], task % panel_groups_.count(),
              workspace.scratch(thread));
  });
}

void WinogradGuard::redo_task(const DenseConvOperands& operands, Range piece, Index panel_group, float* scratch) const {
  const std::uint8_t* const doubts = operands.watch.doubts;
  const auto at_once = static_cast<std::size_t>(tile_shape().rows);
  std::array<Index, kMostRedonePixels> pixels{};
  std::size_t count = 0;
  for (Index pixel = piece.first; pixel < piece.end; ++pixel) {
    const void* const next = std::memchr(doubts + pixel, 1, piece.end - pixel);
    if (next == nullptr) break;
    pixel = static_cast<const std::uint8_t*>(next) - doubts;
    pixels.at(count++) = pixel;
    if (count < at_once) continue;
    redo_pixels(operands, std::span(pixels).first(count), panel_group, scratch);
    count = 0;
  }
  if (count > 0) redo_pixels(operands, std::span(pixels).first(count), panel_group, scratch);
}

// The pixels lie anywhere, so their windows, residuals and results are copied to rows of their own.
void WinogradGuard::redo_pixels(const DenseConvOperands& operands, std::span<const Index> pixels, Index panel_group,
                                float* scratch) const {
  const Index rows = std::ssize(pixels);
  const Rows results{scratch, kMaxPanelWidth};
  const Rows residuals = results.from(rows);
  const Rows windows{residuals.row(rows), packed_.depth()};
  for (Index i = 0; i < rows; ++i) gather_window(operands.input, pixels[i], windows.row(i));
  for (Index panel = panel_groups_.start(panel_group); panel < panel_groups_.start(panel_group + 1); ++panel) {
    const Index column = packed_.first_column(panel);
    const Index columns = packed_.columns(panel);
    Epilogue epilogue = operands.epilogue.from(0, column);
    if (epilogue.residual.data != nullptr) {
      for (Index i = 0; i < rows; ++i) std::copy_n(epilogue.residual.row(pixels[i]), columns, residuals.row(i));
      epilogue.residual = residuals;
    }
    multiply_panel({.rows = rows,
                    .columns = columns,
                    .a = windows,
                    .depth = packed_.depth(),
                    .panel = operands.packed + packed_.offset(panel),
                    .c = results,
                    .epilogue = epilogue});
    for (Index i = 0; i < rows; ++i) std::copy_n(results.row(i), columns, operands.output.row(pixels[i]) + column);
  }
}

// As [tap][channel], with zeros for the padding.
void WinogradGuard::gather_window(ConstRows input, Index pixel, float* window) const {
  const auto& [batch, depth, height, width] = conv_.sweep;
  const Index channels = conv_.in_channels;
  const Index x = pixel % width.output;
  const Index y = pixel / width.output % height.output;
  const Index plane = pixel / width.output / height.output;
  const Index z = plane % depth.output;
  const auto [first_layer, end_layer] = depth.taps_inside(z);
  const auto [first_row, end_row] = height.taps_inside(y);
  const auto [first_column, end_column] = width.taps_inside(x);
  if ((end_layer - first_layer) * (end_row - first_row) * (end_column - first_column) < conv_.sweep.taps())
    fill(0, window, packed_.depth());
  for (Index layer = first_layer; layer < end_layer && first_column < end_column; ++layer) {
    const Index source_plane = plane / depth.output * depth.input + depth.source(z, layer);
    for (Index row = first_row; row < end_row; ++row) {
      const Index line = source_plane * height.input + height.source(y, row);
      const ConstRows taps{input.row(line * width.input + width.source(x, first_column)), width.dilation * input.pitch};
      float* const to = window + ((layer * height.kernel + row) * width.kernel + first_column) * channels;
      // With few channels, one run for the whole row is much quicker than one for each tap.
      const Index together = taps.pitch == channels ? end_column - first_column : 1;
      for (Index tap = 0; tap < end_column - first_column; tap += together)
        std::copy_n(taps.row(tap), together * channels, to + tap * channels);
    }
  }
}

}  // namespace tindra::kernels

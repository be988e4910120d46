#include "tools/upscale/tiling.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <optional>

#include "base/checked.hpp"

namespace tindra {
namespace {

constexpr std::int64_t kMaxReach = 128;
constexpr std::int64_t kWidestBlend = 32;

Tensor grey_noise(const Shape& shape) {
  Tensor noise(DType::kFloat32, shape);
  std::uint32_t state = 1;
  std::generate_n(noise.mutable_data<float>(), noise.size(), [&] {
    state = state * 1664525U + 1013904223U;
    return 0.4F + 0.4F * static_cast<float>(state >> 24U) / 255;
  });
  return noise;
}

// How far in from the ends of an axis the result depends on what lies there: the model runs on a strip of noise, and
// again with both ends blackened. The graph would give only a bound, and for deep models a uselessly large one.
std::int64_t measure_reach(const UpscaleModel& model, TileAxis axis) {
  constexpr std::int64_t kBlackened = 2;
  constexpr float kVisible = 1e-4F;  // A fortieth of an 8-bit step, and well above float32's rounding.
  const bool down = axis == TileAxis::kDown;
  const std::int64_t long_side = round_up(2 * kMaxReach + 32, model.size_multiple());
  const std::int64_t short_side = round_up(32, model.size_multiple());
  const std::int64_t height = model.layout().height().value_or(down ? long_side : short_side);
  const std::int64_t width = model.layout().width().value_or(down ? short_side : long_side);
  const auto depth_of = [&](std::int64_t index, std::int64_t scale) {
    const std::int64_t position = down ? index / (width * scale) / scale % height : index / scale % width;
    return std::min(position, (down ? height : width) - 1 - position);
  };

  Tensor strip = grey_noise({model.planes(), height, width});
  const Tensor before = model.enlarge(strip);
  auto* pixels = strip.mutable_data<float>();
  for (std::int64_t i = 0; i < strip.size(); ++i) {
    if (depth_of(i, 1) < kBlackened) pixels[i] = 0;
  }
  const Tensor after = model.enlarge(strip);

  std::int64_t reach = 0;
  const auto* plain = before.data<float>();
  const auto* disturbed = after.data<float>();
  for (std::int64_t i = 0; i < before.size(); ++i) {
    if (std::abs(plain[i] - disturbed[i]) > kVisible) reach = std::max(reach, depth_of(i, model.scale()) + 1);
  }
  return reach;
}

struct TileSizes {
  std::int64_t tile;
  std::int64_t rim;  // Dropped on each side of a cut.
  std::int64_t fade;
  std::int64_t stride;
};

TileSizes choose_tile_sizes(const UpscaleModel& model, std::optional<std::int64_t> fixed, std::int64_t wanted,
                            std::int64_t reach) {
  // Pooling and windows treat a pixel by its position in a grid, so all tiles must start on that grid.
  const std::int64_t grid = fixed ? 8 : std::lcm<std::int64_t>(16, model.size_multiple());
  const bool exact = fixed ? reach <= std::min(kMaxReach, *fixed * 3 / 8) : reach <= kMaxReach;
  TileSizes sizes{};
  sizes.tile = fixed.value_or(round_up(std::max(wanted, exact ? 4 * reach + grid : 4 * grid), grid));
  sizes.rim = exact ? reach : std::min(sizes.tile / 6, kWidestBlend);
  sizes.fade = exact ? 0 : std::min(sizes.tile / 4, kWidestBlend);
  sizes.stride = sizes.tile - 2 * sizes.rim - sizes.fade;
  const std::int64_t on_grid = sizes.stride / grid * grid;
  if (on_grid >= std::max<std::int64_t>(sizes.fade, 1)) sizes.stride = on_grid;
  return sizes;
}

}  // namespace

Tiling plan_tiles(const UpscaleModel& model, TileAxis axis, std::int64_t extent, std::int64_t wanted_tile) {
  const std::optional<std::int64_t> fixed = axis == TileAxis::kDown ? model.layout().height() : model.layout().width();
  const auto last_span = [&](std::int64_t start, std::int64_t begin) {
    // A fixed tile moves back to end where the picture does, so that the model meets the real edge.
    if (fixed) return TileSpan{std::max<std::int64_t>(0, extent - *fixed), *fixed, begin, extent};
    return TileSpan{start, round_up(extent - start, model.size_multiple()), begin, extent};
  };
  if (fixed ? extent <= *fixed : wanted_tile == 0 || extent <= wanted_tile) return {{last_span(0, 0)}};

  const TileSizes sizes = choose_tile_sizes(model, fixed, wanted_tile, measure_reach(model, axis));
  Tiling tiling{.fade = sizes.fade};
  std::int64_t start = 0;
  std::int64_t begin = 0;
  for (; start + sizes.tile < extent; start += sizes.stride) {
    const std::int64_t end = start + sizes.stride + sizes.rim;
    tiling.spans.push_back({start, sizes.tile, begin, end});
    begin = end;
  }
  tiling.spans.push_back(last_span(start, begin));
  return tiling;
}

}  // namespace tindra

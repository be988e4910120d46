#pragma once

#include <cstdint>
#include <vector>

#include "tools/upscale/model.hpp"

namespace tindra {

// One tile's place along one axis, in the small picture's pixels.
struct TileSpan {
  std::int64_t start;  // The model sees [start, start + length), which may end past the picture.
  std::int64_t length;
  std::int64_t begin;  // Its result is used from here to where the next tile's begins.
  std::int64_t end;
};

// How one axis is cut. Results near a cut are wrong, because the model missed what lay beyond. So tiles overlap by as
// far as the model is measured to see, that rim is dropped, and the outcome equals a run on the whole picture.
struct Tiling {
  std::vector<TileSpan> spans;

  // For a model that sees too far for that: each tile takes over from the last one gradually, over this many pixels
  // from its `begin`.
  std::int64_t fade = 0;
};

enum class TileAxis : std::uint8_t { kDown, kAcross };

// `wanted_tile` matters where the model leaves the axis open: 0 means one tile, and too small a one is raised.
Tiling plan_tiles(const UpscaleModel& model, TileAxis axis, std::int64_t extent, std::int64_t wanted_tile);

}  // namespace tindra

#pragma once

#include <cstdint>
#include <functional>

#include "formats/image/image.hpp"
#include "tools/upscale/model.hpp"

namespace tindra {

struct UpscaleOptions {
  std::int64_t tile = 256;  // The side of a tile, where the model leaves it open. 0: the whole picture at once.
  int threads = 0;
  std::function<void(double fraction_done)> on_progress;
  std::function<void(const Image& large, const Rectangle& finished)> on_tile;  // Called after on_progress.
};

struct Upscaled {
  Image image;
  std::int64_t tiles = 0;
  bool faded = false;  // The model sees too far for tiles to equal one run, so they were cross-faded.
};

// The picture `model.scale()` times larger, with the same channels and depth. What the model does not produce (alpha,
// and colour for a luma model) is enlarged bicubically. Besides the two pictures, it holds two tiles in memory.
Upscaled upscale(const Image& image, const UpscaleModel& model, const UpscaleOptions& options = {});

// What a model is measured against.
Image enlarge_bicubic(const Image& image, int scale, int threads = 0);

// Peak signal-to-noise ratio of the luma, in decibels. Infinite for equal pictures.
double luma_psnr(const Image& image, const Image& original);

Image side_by_side(const Image& left, const Image& right);

}  // namespace tindra

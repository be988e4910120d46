#include "tools/upscale/upscale.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <vector>

#include "base/error.hpp"
#include "tools/upscale/tiling.hpp"

namespace tindra {
namespace {

// The colour of an invisible pixel is arbitrary, often black, and would smear into its visible neighbours as a dark
// fringe. So the visible colours are first spread a few pixels outwards.
Image with_colour_under_transparency(const Image& image) {
  constexpr int kSpread = 8;
  if (!image.has_alpha()) return image;
  const std::int64_t width = image.width();
  const std::int64_t count = width * image.height();
  Image result = crop(image, 0, 0, width, image.height());
  std::uint8_t* pixels = result.pixel(0, 0);
  const std::size_t pixel_bytes = image.pixel_bytes();
  const std::size_t colour_bytes = pixel_bytes - size_of(image.type());

  std::vector<std::uint8_t> steps(count);  // From the nearest visible pixel.
  for (std::int64_t i = 0; i < count; ++i) {
    const std::uint8_t* pixel = pixels + i * pixel_bytes;
    steps[i] = (pixel[colour_bytes] | pixel[pixel_bytes - 1]) != 0 ? 0 : kSpread + 1;
  }
  for (std::uint8_t step = 1; step <= kSpread; ++step) {
    for (std::int64_t i = 0; i < count; ++i) {
      if (steps[i] < step) continue;
      const std::int64_t x = i % width;
      for (const std::int64_t neighbour : {x > 0 ? i - 1 : i, x + 1 < width ? i + 1 : i, i - width, i + width}) {
        if (neighbour < 0 || neighbour >= count || steps[neighbour] >= step) continue;
        std::memcpy(pixels + i * pixel_bytes, pixels + neighbour * pixel_bytes, colour_bytes);
        steps[i] = step;
      }
    }
  }
  return result;
}

// The model's result for one tile, addressed in the large picture's pixels.
class EnlargedTile {
 public:
  EnlargedTile() = default;
  EnlargedTile(const Image& image, const UpscaleModel& model, const TileSpan& column, const TileSpan& row)
      : left_(column.start * model.scale()), top_(row.start * model.scale()) {
    Rectangle area{column.start, row.start, column.length, row.length};
    try {
      planes_ = model.enlarge(to_planes(image, area, model.planes()));
    } catch (const Error&) {
      // Some models, such as those that pad by reflection, need a few pixels to work on.
      if (std::min(area.width, area.height) >= model.min_side()) throw;
      area.width = model.layout().width().value_or(std::max(area.width, model.min_side()));
      area.height = model.layout().height().value_or(std::max(area.height, model.min_side()));
      planes_ = model.enlarge(to_planes(image, area, model.planes()));
    }
  }

  // A row of one plane, from column x on.
  const float* at(int plane, std::int64_t x, std::int64_t y) const {
    const Shape& shape = planes_.shape();
    return planes_.data<float>() + (plane * shape[1] + y - top_) * shape[2] + (x - left_);
  }

 private:
  Tensor planes_;
  std::int64_t left_ = 0;
  std::int64_t top_ = 0;
};

float fade_weight(std::int64_t position, std::int64_t fade) {
  return position >= fade ? 1 : (static_cast<float>(position) + 0.5F) / static_cast<float>(fade);
}

// Moves `pixels` towards the model's `planes` by `weight`. A luma model's change is added to red, green and blue
// alike, which leaves the colour differences as they are.
void blend_into_pixels(std::span<const float> planes, int plane_count, float weight, const Image& format,
                       float* pixels) {
  const std::size_t width = planes.size() / plane_count;
  const int colours = format.colours();
  const int channels = format.channels();
  for (std::size_t x = 0; x < width; ++x, pixels += channels) {
    if (plane_count == 3 && colours == 3) {
      for (int colour = 0; colour < 3; ++colour)
        pixels[colour] += weight * (planes[colour * width + x] - pixels[colour]);
      continue;
    }
    const float wanted = plane_count == 1 ? planes[x] : luma(planes[x], planes[width + x], planes[2 * width + x]);
    const float change = weight * (wanted - (colours == 1 ? pixels[0] : luma(pixels[0], pixels[1], pixels[2])));
    for (int colour = 0; colour < colours; ++colour) pixels[colour] += change;
  }
}

// Where a tile goes in the large picture, and over how many pixels it fades in.
struct Placement {
  Rectangle area;
  std::int64_t fade_across = 0;  // From the tile on its left.
  std::int64_t fade_down = 0;    // From what the row of tiles above has left in the picture.
};

void paste_tile(const EnlargedTile& tile, const EnlargedTile& left, int plane_count, const Placement& place,
                const Threads& threads, Image& large) {
  const Rectangle& area = place.area;
  threads.run(area.height, [&](std::int64_t row, int /*thread*/) {
    const std::int64_t y = area.y + row;
    std::vector<float> planes(plane_count * area.width);
    for (int plane = 0; plane < plane_count; ++plane) {
      float* values = &planes[plane * area.width];
      std::copy_n(tile.at(plane, area.x, y), area.width, values);
      for (std::int64_t x = 0; x < place.fade_across; ++x) {
        values[x] = std::lerp(*left.at(plane, area.x + x, y), values[x], fade_weight(x, place.fade_across));
      }
    }
    std::vector<float> pixels(area.width * large.channels());
    large.read(area.x, y, pixels);
    blend_into_pixels(planes, plane_count, fade_weight(row, place.fade_down), large, pixels.data());
    large.write(area.x, y, pixels);
  });
}

}  // namespace

Image enlarge_bicubic(const Image& image, int scale, int threads) {
  return resize(with_colour_under_transparency(image), image.width() * scale, image.height() * scale, Threads(threads));
}

Upscaled upscale(const Image& image, const UpscaleModel& model, const UpscaleOptions& options) {
  TINDRA_REQUIRE(options.tile >= 0, kInvalidArgument, "the tile size is {}, and cannot be negative", options.tile);
  const Threads threads(options.threads);
  const std::int64_t scale = model.scale();
  const Image small = with_colour_under_transparency(image);
  const Tiling rows = plan_tiles(model, TileAxis::kDown, small.height(), options.tile);
  const Tiling columns = plan_tiles(model, TileAxis::kAcross, small.width(), options.tile);
  Upscaled result{.image = resize(small, small.width() * scale, small.height() * scale, threads),
                  .tiles = std::ssize(rows.spans) * std::ssize(columns.spans),
                  .faded = (rows.fade > 0 && rows.spans.size() > 1) || (columns.fade > 0 && columns.spans.size() > 1)};

  double done = 0;
  for (const TileSpan& row : rows.spans) {
    const std::int64_t bottom = std::min(row.end + rows.fade, small.height());
    EnlargedTile left;
    for (const TileSpan& column : columns.spans) {
      EnlargedTile tile(small, model, column, row);
      const Placement place{.area = {column.begin * scale, row.begin * scale, (column.end - column.begin) * scale,
                                     (bottom - row.begin) * scale},
                            .fade_across = column.begin > 0 ? columns.fade * scale : 0,
                            .fade_down = row.begin > 0 ? rows.fade * scale : 0};
      paste_tile(tile, left, model.planes(), place, threads, result.image);
      left = std::move(tile);
      if (options.on_progress) options.on_progress(++done / static_cast<double>(result.tiles));
      if (options.on_tile) options.on_tile(result.image, place.area);
    }
  }
  return result;
}

double luma_psnr(const Image& image, const Image& original) {
  TINDRA_ASSERT(image.width() == original.width() && image.height() == original.height());
  double squares = 0;
  for (std::int64_t y = 0; y < image.height(); ++y) {
    const Rectangle row{0, y, image.width(), 1};
    const Tensor got = to_planes(image, row, 1);
    const Tensor wanted = to_planes(original, row, 1);
    const auto* truth = wanted.data<float>();
    for (const float value : got.values<float>()) {
      const double error = value - *truth++;
      squares += error * error;
    }
  }
  return -10 * std::log10(squares / static_cast<double>(image.width() * image.height()));
}

Image side_by_side(const Image& left, const Image& right) {
  TINDRA_ASSERT(left.samples().shape() == right.samples().shape() && left.type() == right.type());
  Image pair = left.blank(2 * left.width(), left.height());
  const std::size_t row_bytes = left.width() * left.pixel_bytes();
  for (std::int64_t y = 0; y < left.height(); ++y) {
    std::memcpy(pair.pixel(0, y), left.pixel(0, y), row_bytes);
    std::memcpy(pair.pixel(left.width(), y), right.pixel(0, y), row_bytes);
  }
  return pair;
}

}  // namespace tindra

#include <webp/decode.h>
#include <webp/demux.h>

#include <cstring>
#include <memory>

#include "base/loaded_library.hpp"
#include "formats/image/codecs.hpp"

namespace tindra {
namespace {

// The headers' inline functions pass an ABI version to those named Internal.
struct LibWebp : LoadedLibrary {
  LibWebp() : LoadedLibrary(TINDRA_WEBP_LIBRARY, "read WebP") {}

  TINDRA_LOADED_FUNCTION(WebPDecodeRGBAInto);
  TINDRA_LOADED_FUNCTION(WebPDecodeRGBInto);
  TINDRA_LOADED_FUNCTION(WebPDemuxDelete);
  TINDRA_LOADED_FUNCTION(WebPDemuxGetChunk);
  TINDRA_LOADED_FUNCTION(WebPDemuxGetFrame);
  TINDRA_LOADED_FUNCTION(WebPDemuxGetI);
  TINDRA_LOADED_FUNCTION(WebPDemuxInternal);
};

}  // namespace

Image decode_webp(std::span<const std::uint8_t> bytes) {
  static const LibWebp webp;
  const WebPData data{bytes.data(), bytes.size()};
  const std::unique_ptr<WebPDemuxer, void (*)(WebPDemuxer*)> file(
      webp.WebPDemuxInternal(&data, 0, nullptr, WEBP_DEMUX_ABI_VERSION), webp.WebPDemuxDelete);
  WebPIterator frame{};
  TINDRA_REQUIRE(file && webp.WebPDemuxGetFrame(file.get(), 1, &frame) != 0, kInvalidFile,
                 "the WebP file is truncated or damaged");
  const auto chunk = [&](const char* name) {
    WebPChunkIterator found{};
    webp.WebPDemuxGetChunk(file.get(), name, 1, &found);
    return std::span(found.chunk.bytes, found.chunk.size);
  };

  // The first frame of an animation may leave part of the canvas clear. The demuxer has checked that it lies inside.
  const std::int64_t width = webp.WebPDemuxGetI(file.get(), WEBP_FF_CANVAS_WIDTH);
  const std::int64_t height = webp.WebPDemuxGetI(file.get(), WEBP_FF_CANVAS_HEIGHT);
  const bool is_partial = frame.width != width || frame.height != height;
  Image image(width, height, frame.has_alpha != 0 || is_partial ? 4 : 3);
  if (is_partial) std::memset(image.pixel(0, 0), 0, image.samples().byte_size());
  std::uint8_t* corner = image.pixel(frame.x_offset, frame.y_offset);
  const std::size_t room = image.samples().byte_size() - (corner - image.pixel(0, 0));
  const auto decode = image.has_alpha() ? webp.WebPDecodeRGBAInto : webp.WebPDecodeRGBInto;
  const auto stride = static_cast<int>(width * image.channels());
  TINDRA_REQUIRE(decode(frame.fragment.bytes, frame.fragment.size, corner, room, stride) != nullptr, kInvalidFile,
                 "the WebP file is damaged");

  const std::span profile = chunk("ICCP");
  image.set_profile({profile.begin(), profile.end()});
  return turn_upright(std::move(image), exif_orientation(chunk("EXIF")));
}

}  // namespace tindra

#include <tiffio.h>

#include <algorithm>
#include <array>
#include <cstdarg>
#include <cstdio>
#include <cstring>
#include <memory>
#include <string>
#include <vector>

#include "base/loaded_library.hpp"
#include "base/text.hpp"
#include "formats/codec_library/memory_stream.hpp"
#include "formats/image/codecs.hpp"
#include "tensor/convert.hpp"
#include "tensor/dtype.hpp"

namespace tindra {
namespace {

struct LibTiff : LoadedLibrary {
  LibTiff() : LoadedLibrary(TINDRA_TIFF_LIBRARY, "read TIFF") {}

  TINDRA_LOADED_FUNCTION(TIFFClientOpenExt);
  TINDRA_LOADED_FUNCTION(TIFFClose);
  TINDRA_LOADED_FUNCTION(TIFFGetFieldDefaulted);
  TINDRA_LOADED_FUNCTION(TIFFIsCODECConfigured);
  TINDRA_LOADED_FUNCTION(TIFFIsTiled);
  TINDRA_LOADED_FUNCTION(TIFFOpenOptionsAlloc);
  TINDRA_LOADED_FUNCTION(TIFFOpenOptionsFree);
  TINDRA_LOADED_FUNCTION(TIFFOpenOptionsSetErrorHandlerExtR);
  TINDRA_LOADED_FUNCTION(TIFFOpenOptionsSetWarningHandlerExtR);
  TINDRA_LOADED_FUNCTION(TIFFRGBAImageOK);
  TINDRA_LOADED_FUNCTION(TIFFReadEncodedStrip);
  TINDRA_LOADED_FUNCTION(TIFFReadEncodedTile);
  TINDRA_LOADED_FUNCTION(TIFFReadRGBAImageOriented);
};

const LibTiff& libtiff() {
  static const LibTiff library;
  return library;
}

// The first picture of a file.
class TiffFile {
 public:
  explicit TiffFile(std::span<const std::uint8_t> bytes) : stream_(bytes) {
    const std::unique_ptr<TIFFOpenOptions, void (*)(TIFFOpenOptions*)> options(libtiff().TIFFOpenOptionsAlloc(),
                                                                               libtiff().TIFFOpenOptionsFree);
    TINDRA_REQUIRE(options != nullptr, kLimitExceeded, "out of memory for libtiff");
    libtiff().TIFFOpenOptionsSetErrorHandlerExtR(options.get(), keep_message, &last_error_);
    // libtiff warns of tags that it does not know, which leave the pixels whole.
    libtiff().TIFFOpenOptionsSetWarningHandlerExtR(
        options.get(), [](TIFF*, void*, const char*, const char*, va_list) { return 1; }, nullptr);
    tiff_.reset(libtiff().TIFFClientOpenExt(
        "TIFF", "r", &stream_,
        [](thandle_t stream, void* out, tmsize_t count) -> tmsize_t {
          return MemoryStream::at(stream).read(out, count);
        },
        [](thandle_t, void*, tmsize_t) -> tmsize_t { return 0; },
        [](thandle_t stream, toff_t offset, int whence) -> toff_t {
          return MemoryStream::at(stream).seek(static_cast<std::int64_t>(offset), whence);
        },
        [](thandle_t) { return 0; }, [](thandle_t stream) -> toff_t { return MemoryStream::at(stream).size(); },
        nullptr, nullptr, options.get()));
    require(tiff_ != nullptr);
  }

  TIFF* get() const { return tiff_.get(); }

  void require(bool succeeded) const {
    TINDRA_REQUIRE(succeeded, kInvalidFile, "the TIFF file is truncated or damaged ({})",
                   printable(last_error_.data()));
  }

  // `Value` is the type that libtiff gives the tag. One that is absent and has no default is 0.
  template <class Value>
  std::int64_t number(std::uint32_t tag) const {
    Value value = 0;
    libtiff().TIFFGetFieldDefaulted(get(), tag, &value);
    return value;
  }

  template <class Count, class Value>
  std::vector<Value> list(std::uint32_t tag) const {
    Count count = 0;
    Value* values = nullptr;
    libtiff().TIFFGetFieldDefaulted(get(), tag, &count, &values);
    return {values, values + count};
  }

 private:
  using Message = std::array<char, 256>;

  static int keep_message(TIFF* /*tiff*/, void* message, const char* /*module*/, const char* format, va_list values) {
    std::vsnprintf(static_cast<Message*>(message)->data(), sizeof(Message), format, values);
    return 1;
  }

  MemoryStream stream_;
  Message last_error_{"it ends too early"};
  std::unique_ptr<TIFF, void (*)(TIFF*)> tiff_{nullptr, libtiff().TIFFClose};
};

// The picture lies in tiles, or in strips, which are tiles of its whole width.
struct TiffLayout {
  explicit TiffLayout(const TiffFile& file)
      : width(file.number<std::uint32_t>(TIFFTAG_IMAGEWIDTH)),
        height(file.number<std::uint32_t>(TIFFTAG_IMAGELENGTH)),
        is_tiled(libtiff().TIFFIsTiled(file.get()) != 0),
        tile_width(is_tiled ? file.number<std::uint32_t>(TIFFTAG_TILEWIDTH) : width),
        tile_height(is_tiled ? file.number<std::uint32_t>(TIFFTAG_TILELENGTH)
                             : std::min(height, file.number<std::uint32_t>(TIFFTAG_ROWSPERSTRIP))),
        photometric(file.number<std::uint16_t>(TIFFTAG_PHOTOMETRIC)),
        samples(file.number<std::uint16_t>(TIFFTAG_SAMPLESPERPIXEL)),
        bits(file.number<std::uint16_t>(TIFFTAG_BITSPERSAMPLE)),
        sample_format(file.number<std::uint16_t>(TIFFTAG_SAMPLEFORMAT)),
        is_planar(file.number<std::uint16_t>(TIFFTAG_PLANARCONFIG) == PLANARCONFIG_SEPARATE) {
    require_picture_size(width, height);
    require_picture_size(tile_width, tile_height);
    const std::vector extras = file.list<std::uint16_t, std::uint16_t>(TIFFTAG_EXTRASAMPLES);
    if (!extras.empty()) alpha = extras[0];
  }

  bool is_grey() const { return photometric == PHOTOMETRIC_MINISBLACK || photometric == PHOTOMETRIC_MINISWHITE; }
  int colours() const { return is_grey() ? 1 : 3; }
  int channels() const { return colours() + (alpha != EXTRASAMPLE_UNSPECIFIED ? 1 : 0); }

  std::int64_t width;
  std::int64_t height;
  bool is_tiled;
  std::int64_t tile_width;
  std::int64_t tile_height;
  std::int64_t photometric;
  std::int64_t samples;  // Of one pixel.
  std::int64_t bits;     // Of one sample.
  std::int64_t sample_format;
  bool is_planar;
  int alpha = EXTRASAMPLE_UNSPECIFIED;
};

DType sample_type(const TiffLayout& layout) {
  const bool is_floating = layout.sample_format == SAMPLEFORMAT_IEEEFP;
  if (is_floating && layout.bits == 16) return DType::kFloat16;
  if (is_floating && layout.bits == 32) return DType::kFloat32;
  if (is_floating && layout.bits == 64) return DType::kFloat64;
  if (layout.sample_format == SAMPLEFORMAT_UINT && layout.bits == 8) return DType::kUInt8;
  if (layout.sample_format == SAMPLEFORMAT_UINT && layout.bits == 16) return DType::kUInt16;
  fail(ErrorCode::kUnsupported, "the TIFF file holds {}numbers of {} bits, which are not read as shades. {}",
       layout.sample_format == SAMPLEFORMAT_INT ? "signed " : "", layout.bits, "Save its values as a .npy file");
}

// Floats from 0 to 1 as 16-bit shades. Filters overshoot a little, but other floats are measurements, such as heights,
// that clipping would destroy.
Tensor floats_to_shades(const Tensor& floats) {
  constexpr double kOvershoot = 0.1;
  std::vector<double> values = to_doubles(floats);
  for (double& value : values) {
    TINDRA_REQUIRE(value >= -kOvershoot && value <= 1 + kOvershoot, kUnsupported,
                   "the TIFF file holds the float {:g}, and shades run from 0 to 1. Save its values as a .npy file",
                   value);
    value = std::clamp(value, 0.0, 1.0) * 65535 + 0.5;
  }
  Tensor shades(DType::kUInt16, floats.shape());
  assign(shades, values);
  return shades;
}

// Copies one tile, of one plane or of all, to its place.
void read_tile(const TiffFile& file, const TiffLayout& layout, std::uint32_t number, int plane, std::int64_t left,
               std::int64_t top, Image& image) {
  const std::int64_t rows = std::min(layout.tile_height, layout.height - top);
  const std::int64_t columns = std::min(layout.tile_width, layout.width - left);
  const std::int64_t samples = layout.is_planar ? 1 : layout.samples;
  Tensor tile(sample_type(layout), {layout.is_tiled ? layout.tile_height : rows, layout.tile_width, samples});
  const auto size = static_cast<tmsize_t>(tile.byte_size());
  const auto read = layout.is_tiled ? libtiff().TIFFReadEncodedTile : libtiff().TIFFReadEncodedStrip;
  file.require(read(file.get(), number, tile.mutable_raw(), size) == size);

  const std::size_t sample_bytes = size_of(image.type());
  const std::size_t copied_bytes = layout.is_planar ? sample_bytes : image.pixel_bytes();
  const std::size_t pixel_bytes = image.pixel_bytes();
  for (std::int64_t y = 0; y < rows; ++y) {
    const std::byte* start = tile.bytes().data() + y * (size / tile.shape()[0]);
    Tensor row = Tensor::borrow(tile.type(), {columns, samples}, start);
    if (is_float(row.type())) row = floats_to_shades(row);
    const std::byte* in = row.bytes().data();
    std::uint8_t* out = image.pixel(left, top + y) + plane * sample_bytes;
    for (std::int64_t x = 0; x < columns; ++x) {
      std::memcpy(out + x * pixel_bytes, in + x * samples * sample_bytes, copied_bytes);
    }
  }
}

// TIFF may count from white, and may have multiplied the colours by alpha.
void undo_tiff_conventions(const TiffLayout& layout, Image& image) {
  const bool is_inverted = layout.photometric == PHOTOMETRIC_MINISWHITE;
  const bool is_premultiplied = layout.alpha == EXTRASAMPLE_ASSOCALPHA;
  if (!is_inverted && !is_premultiplied) return;
  const int colours = image.colours();
  std::vector<float> row(image.width() * image.channels());
  for (std::int64_t y = 0; y < image.height(); ++y) {
    image.read(0, y, row);
    for (float* pixel = row.data(); pixel != row.data() + row.size(); pixel += image.channels()) {
      for (int colour = 0; colour < colours; ++colour) {
        if (is_premultiplied && pixel[colours] > 0) pixel[colour] /= pixel[colours];
        if (is_inverted) pixel[colour] = 1 - pixel[colour];
      }
    }
    image.write(0, y, row);
  }
}

// Grey and RGB in their own depth, which libtiff's conversion would cut to 8 bits and multiply by alpha.
Image read_tiff_samples(const TiffFile& file, const TiffLayout& layout) {
  const bool has_padding = !layout.is_grey() && layout.samples == 4;
  TINDRA_REQUIRE(layout.samples == layout.channels() || has_padding, kUnsupported,
                 "the TIFF file has {} bands that are not a picture's colours. Save its values as a .npy file",
                 layout.samples);
  Image image(layout.width, layout.height, layout.channels(),
              sample_type(layout) == DType::kUInt8 ? DType::kUInt8 : DType::kUInt16);
  std::uint32_t number = 0;
  for (int plane = 0; plane < (layout.is_planar ? image.channels() : 1); ++plane) {
    for (std::int64_t top = 0; top < layout.height; top += layout.tile_height) {
      for (std::int64_t left = 0; left < layout.width; left += layout.tile_width) {
        read_tile(file, layout, number++, plane, left, top, image);
      }
    }
  }
  undo_tiff_conventions(layout, image);
  image.set_profile(file.list<std::uint32_t, std::uint8_t>(TIFFTAG_ICCPROFILE));
  return image;
}

// Palettes, fewer than 8 bits, YCbCr and CMYK.
Image read_tiff_converted(const TiffFile& file, const TiffLayout& layout, std::int64_t orientation) {
  // libtiff would convert it, but with a strong cast.
  TINDRA_REQUIRE(layout.photometric != PHOTOMETRIC_CIELAB, kUnsupported,
                 "the TIFF file is in Lab colours, which are not read. Save it in RGB");
  std::array<char, 1024> reason{};
  TINDRA_REQUIRE(libtiff().TIFFRGBAImageOK(file.get(), reason.data()) != 0, kUnsupported,
                 "the TIFF file is of a kind that is not read ({})", reason.data());
  TINDRA_REQUIRE(layout.alpha == EXTRASAMPLE_UNSPECIFIED, kUnsupported,
                 "the TIFF file has alpha, which is read only beside grey or RGB of 8 bits or more");
  Tensor packed(DType::kUInt32, {layout.height, layout.width});
  // Asked for the orientation that the file has, libtiff flips nothing.
  file.require(libtiff().TIFFReadRGBAImageOriented(file.get(), layout.width, layout.height,
                                                   packed.mutable_data<std::uint32_t>(), static_cast<int>(orientation),
                                                   /*stop_on_error=*/1) != 0);
  const int colours = layout.colours();
  Image image(layout.width, layout.height, colours);
  std::uint8_t* out = image.pixel(0, 0);
  for (const std::uint32_t pixel : packed.values<std::uint32_t>()) {
    for (int colour = 0; colour < colours; ++colour) *out++ = static_cast<std::uint8_t>(pixel >> (8 * colour));
  }
  return image;
}

}  // namespace

Image decode_tiff(std::span<const std::uint8_t> bytes) {
  const TiffFile file(bytes);
  TINDRA_REQUIRE((file.number<std::uint32_t>(TIFFTAG_SUBFILETYPE) & FILETYPE_REDUCEDIMAGE) == 0, kUnsupported,
                 "the TIFF file starts with a small preview, as a camera's raw file does. Export the picture itself");
  const auto compression = static_cast<std::uint16_t>(file.number<std::uint16_t>(TIFFTAG_COMPRESSION));
  TINDRA_REQUIRE(libtiff().TIFFIsCODECConfigured(compression) != 0, kUnsupported,
                 "the TIFF file has compression {}, which libtiff does not decode", compression);
  const TiffLayout layout(file);
  const std::int64_t orientation = file.number<std::uint16_t>(TIFFTAG_ORIENTATION);
  const bool is_plain_colour = (layout.is_grey() || layout.photometric == PHOTOMETRIC_RGB) && layout.bits >= 8;
  return turn_upright(
      is_plain_colour ? read_tiff_samples(file, layout) : read_tiff_converted(file, layout, orientation),
      static_cast<std::uint32_t>(orientation));
}

}  // namespace tindra

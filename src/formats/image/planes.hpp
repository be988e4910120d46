#pragma once

#include <cstdint>
#include <optional>

#include "formats/image/image.hpp"

// Between pictures and a model's tensors lie planes: float32 tensors of [channels, height, width], from 0 to 1.

namespace tindra {

struct Rectangle {
  std::int64_t x = 0;
  std::int64_t y = 0;
  std::int64_t width = 0;
  std::int64_t height = 0;
};

// One plane is luma, three are RGB and four RGBA, whatever the picture has. Past its right and lower edges the
// picture is mirrored.
Tensor to_planes(const Image& image, const Rectangle& area, int planes);

// What a tensor holds for black and for white.
struct ValueRange {
  float black = 0;
  float white = 1;
};

// 0 to 1 for floats and 0 to 255 for integers. Throws for a type that cannot hold those.
ValueRange usual_range(DType type);

// How a model's input arranges a picture: NCHW, NHWC, CHW, HWC or HW. An open rank is taken for NCHW.
class ImageLayout {
 public:
  // Throws if the declared shape is not a picture's.
  explicit ImageLayout(const Port& port);

  // Each is absent if the model leaves it open.
  std::optional<std::int64_t> channels() const { return channels_; }
  std::optional<std::int64_t> height() const { return height_; }
  std::optional<std::int64_t> width() const { return width_; }

  Shape shape_for(std::int64_t channels, std::int64_t height, std::int64_t width) const;
  Tensor pack(const Tensor& planes, DType type, ValueRange range) const;

  // The planes of the batch's first picture, or no tensor if `tensor` has another rank or is empty. They may share
  // its memory.
  Tensor unpack(const Tensor& tensor, ValueRange range) const;

 private:
  int rank_ = 4;
  bool channels_last_ = false;
  std::int64_t batch_ = 1;
  std::optional<std::int64_t> channels_;
  std::optional<std::int64_t> height_;
  std::optional<std::int64_t> width_;
};

}  // namespace tindra

#include "formats/image/planes.hpp"

#include <algorithm>
#include <cmath>
#include <vector>

#include "base/error.hpp"
#include "base/text.hpp"
#include "tensor/convert.hpp"
#include "tensor/dtype.hpp"

namespace tindra {
namespace {

std::int64_t mirrored(std::int64_t position, std::int64_t extent) {
  const std::int64_t phase = position % (2 * extent);
  return phase < extent ? phase : 2 * extent - 1 - phase;
}

bool is_channel_count(std::optional<std::int64_t> size) { return size == 1 || size == 3 || size == 4; }

[[noreturn]] void fail_not_a_picture(const Port& port, const std::vector<Dimension>& shape) {
  const auto show = [](const Dimension& d) {
    return d.size ? std::to_string(*d.size) : d.name.empty() ? "?" : printable(d.name);
  };
  fail(ErrorCode::kInvalidArgument,
       "the input '{}' has the shape [{}], which is not a picture's: height and width with 1, 3 or 4 channels",
       printable(port.name), join(shape, ", ", show));
}

}  // namespace

Tensor to_planes(const Image& image, const Rectangle& area, int planes) {
  TINDRA_ASSERT(is_channel_count(planes));
  Tensor result(DType::kFloat32, {planes, area.height, area.width});
  const std::int64_t plane_size = area.height * area.width;
  const int channels = image.channels();
  const int colours = image.colours();
  // Mirroring may reach any column; without it only the area's own are read.
  const bool inside = area.x + area.width <= image.width();
  const std::int64_t left = inside ? area.x : 0;
  const std::int64_t columns = inside ? area.width : image.width();
  std::vector<float> row(columns * channels);

  auto* out = result.mutable_data<float>();
  for (std::int64_t y = 0; y < area.height; ++y) {
    image.read(left, mirrored(area.y + y, image.height()), row);
    for (std::int64_t x = 0; x < area.width; ++x, ++out) {
      const float* pixel = &row[(inside ? x : mirrored(area.x + x, columns)) * channels];
      if (planes == 1) {
        *out = colours == 1 ? pixel[0] : luma(pixel[0], pixel[1], pixel[2]);
        continue;
      }
      for (int plane = 0; plane < 3; ++plane) out[plane * plane_size] = pixel[colours == 1 ? 0 : plane];
      if (planes == 4) out[3 * plane_size] = channels > colours ? pixel[colours] : 1;
    }
  }
  return result;
}

ValueRange usual_range(DType type) {
  if (is_float(type)) return {0, 1};
  TINDRA_REQUIRE(type == DType::kUInt8 || (is_integer(type) && bits_of(type) > 8), kInvalidArgument,
                 "a tensor of {} cannot hold a picture", name_of(type));
  return {0, 255};
}

ImageLayout::ImageLayout(const Port& port) {
  if (!port.shape) return;
  const std::vector<Dimension>& shape = *port.shape;
  rank_ = static_cast<int>(shape.size());
  const auto is_empty = [](const Dimension& d) { return d.size && *d.size < 1; };
  if (rank_ < 2 || rank_ > 4 || std::ranges::any_of(shape, is_empty)) fail_not_a_picture(port, shape);
  if (rank_ == 4) batch_ = shape[0].size.value_or(1);
  if (rank_ == 2) {
    channels_ = 1;
  } else {
    const std::optional<std::int64_t> first = shape[rank_ - 3].size;
    channels_last_ = !is_channel_count(first) && is_channel_count(shape.back().size);
    channels_ = channels_last_ ? shape.back().size : first;
    if (channels_ && !is_channel_count(channels_)) fail_not_a_picture(port, shape);
  }
  const int width_axis = rank_ - (channels_last_ ? 2 : 1);
  height_ = shape[width_axis - 1].size;
  width_ = shape[width_axis].size;
}

Shape ImageLayout::shape_for(std::int64_t channels, std::int64_t height, std::int64_t width) const {
  const Shape full = channels_last_ ? Shape{batch_, height, width, channels} : Shape{batch_, channels, height, width};
  return {full.end() - rank_, full.end()};
}

Tensor ImageLayout::pack(const Tensor& planes, DType type, ValueRange range) const {
  const std::int64_t channels = planes.shape()[0];
  const std::int64_t height = planes.shape()[1];
  const std::int64_t width = planes.shape()[2];
  Tensor packed(DType::kFloat32, shape_for(channels, height, width));

  const std::int64_t pixels = height * width;
  const bool whole_numbers = is_integer(type);
  const auto* in = planes.data<float>();
  auto* out = packed.mutable_data<float>();
  for (std::int64_t channel = 0; channel < channels; ++channel) {
    for (std::int64_t i = 0; i < pixels; ++i) {
      const float value = range.black + *in++ * (range.white - range.black);
      out[channels_last_ ? i * channels + channel : channel * pixels + i] = whole_numbers ? std::round(value) : value;
    }
  }
  for (std::int64_t copy = 1; copy < batch_; ++copy) std::copy_n(out, planes.size(), out + copy * planes.size());
  return convert(packed, type);
}

Tensor ImageLayout::unpack(const Tensor& tensor, ValueRange range) const {
  if (tensor.rank() != rank_ || tensor.size() == 0) return {};
  Shape full(4 - rank_, 1);
  full.insert(full.end(), tensor.shape().begin(), tensor.shape().end());
  const Shape shape = channels_last_ ? Shape{full[3], full[1], full[2]} : Shape{full[1], full[2], full[3]};
  const bool is_planar = full[0] == 1 && (!channels_last_ || shape[0] == 1);
  if (is_planar && tensor.type() == DType::kFloat32 && range.black == 0 && range.white == 1)
    return tensor.reshaped(shape);
  Tensor planes(DType::kFloat32, shape);

  const std::int64_t channels = planes.shape()[0];
  const std::int64_t pixels = planes.size() / channels;
  const Tensor floats = convert(tensor, DType::kFloat32);
  const auto* in = floats.data<float>();
  auto* out = planes.mutable_data<float>();
  for (std::int64_t channel = 0; channel < channels; ++channel) {
    for (std::int64_t i = 0; i < pixels; ++i) {
      const float value = in[channels_last_ ? i * channels + channel : channel * pixels + i];
      *out++ = (value - range.black) / (range.white - range.black);
    }
  }
  return planes;
}

Tensor image_to_tensor(const Image& image, const Port& port) {
  const ImageLayout layout(port);
  const ValueRange range = usual_range(port.type);
  const Rectangle area{.width = layout.width().value_or(image.width()),
                       .height = layout.height().value_or(image.height())};
  const bool fits = area.width == image.width() && area.height == image.height();
  const auto planes = static_cast<int>(layout.channels().value_or(image.colours()));
  return layout.pack(to_planes(fits ? image : resize(image, area.width, area.height), area, planes), port.type, range);
}

}  // namespace tindra

#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "formats/image/planes.hpp"
#include "tindra/session.hpp"

namespace tindra {

// The ONNX file of the default model, which the build embeds.
std::span<const std::byte> default_upscale_model();

// A super-resolution model. ONNX does not say what such a model does, so this finds out by running it on small test
// pictures: its channels, its scale, the sizes it accepts and the range of its values.
class UpscaleModel {
 public:
  // Throws unless the model takes one picture and its first output is that picture a whole number of times larger.
  explicit UpscaleModel(Session session);

  int scale() const { return scale_; }
  int planes() const { return planes_; }  // 1 for a luma model, 3 for RGB.
  const ImageLayout& layout() const { return layout_; }

  // Along an axis that it leaves open, the model accepts multiples of this, and is known to accept min_side() or more.
  std::int64_t size_multiple() const { return size_multiple_; }
  std::int64_t min_side() const;

  // False if, in every usual range of values, the output looks nothing like the input. An untrained model's does not.
  bool resembles_input() const { return resembles_input_; }

  // Whether a picture is best run whole: its working memory is small or, as it runs in bands, stays so.
  bool takes_whole(std::int64_t height, std::int64_t width, std::size_t memory_limit) const;

  // Planes of a size that the model accepts, enlarged.
  Tensor enlarge(const Tensor& planes) const;

 private:
  Tensor run(const Tensor& planes) const;
  Tensor test_picture() const;
  void find_sizes();
  void find_scale(const Tensor& small, const Tensor& large);
  void find_range();

  Session session_;
  ImageLayout layout_;
  ValueRange input_range_;
  ValueRange output_range_;
  int planes_ = 0;
  int scale_ = 0;
  std::int64_t size_multiple_ = 1;
  bool resembles_input_ = false;
};

}  // namespace tindra

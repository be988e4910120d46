#pragma once

#include <optional>
#include <vector>

#include "kernels/conv/weight_survey.hpp"
#include "kernels/simd/magnitudes.hpp"

// Winograd's transforms mix all the pixels of a tile, so every output is rounded as coarsely as the tile's largest
// input warrants, even an output whose window is far from it. A no-data value would spoil its neighbours, and a window
// of zeros would not give zero.
//
// So the kernels note each tile's largest input as they transform it. An output is trusted if its own window holds an
// input nearly as large. The others are doubted, and the guard computes them again by direct summation.

namespace tindra::kernels {

// How many times larger than a window's largest input its tile's may be. Among inputs of mixed sizes the error then
// stays below 1e-5 of the sum of the products' magnitudes. A larger bound saves little: most doubted windows are zero.
inline constexpr float kMostTileOverWindow = 16;

// For the outputs that were computed together from inputs of up to `largest`, each weighed by its importance.
inline void check_windows(const DenseConvOperands& operands, const OutputRegion& region, float largest) {
  if (largest != 0) doubt_faint_windows(operands, region, largest / kMostTileOverWindow);
}

// For outputs among which one is infinite or NaN, since the transforms spread those.
void doubt_all(const DenseConvOperands& operands, const OutputRegion& region);

class WinogradGuard {
 public:
  using Kernel = FunctionRef<void(const Workspace&, const DenseConvOperands&)>;

  // None if these weights are to be summed directly.
  static std::optional<WinogradGuard> of(const DenseConv& conv, const WeightSurvey& survey);

  Demand demand_with(Demand kernel) const;

  // `pixels` hold all the outputs that the kernel writes.
  void run(const Workspace& workspace, DenseConvOperands operands, Range pixels, Kernel kernel) const;

 private:
  WinogradGuard(const DenseConv& conv, const WeightSurvey& survey, const ImageSweep& windows);

  Index doubt_floats() const;
  void redo_task(const DenseConvOperands& operands, Range piece, Index panel_group, float* scratch) const;
  void redo_pixels(const DenseConvOperands& operands, std::span<const Index> pixels, Index panel_group,
                   float* scratch) const;
  void gather_window(ConstRows input, Index pixel, float* window) const;

  DenseConv conv_;
  PackedShape packed_;
  ImageSweep windows_;
  std::vector<float> importance_;
  std::vector<float> assurance_;
  Pieces panel_groups_;
};

}  // namespace tindra::kernels

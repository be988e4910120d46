#pragma once

#include <vector>

#include "ops/nn/window.hpp"

namespace tindra::cpu {

// A box of output positions whose windows all have the same taps inside the input.
struct WindowRegion {
  struct Axis {
    std::int64_t first_output;
    std::int64_t outputs;
    std::int64_t first_tap;
    std::int64_t taps;
  };
  std::vector<Axis> axes;

  std::int64_t count(std::int64_t Axis::* field) const;
};

struct RegionPlan {
  std::vector<WindowRegion> regions;
  double share_of_work = 1;
};

// Regions that cover the output, if a product for each is clearly less work than one over a padded image, as it is for
// a wide dilation on a small map. Otherwise none. `weights_per_tap` counts the channels in times those out.
RegionPlan plan_regions(const Window& window, std::int64_t batch, std::int64_t channels, std::int64_t weights_per_tap);

}  // namespace tindra::cpu

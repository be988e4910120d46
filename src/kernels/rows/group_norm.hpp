#pragma once

#include <vector>

#include "kernels/epilogue.hpp"
#include "kernels/work.hpp"

namespace tindra::kernels {

struct GroupNormProblem {
  Index batch = 0;
  Index pixels = 0;  // Of one sample.
  Index channels = 0;
  Index groups = 1;
  float epsilon = 0;
  bool channels_last = false;  // A row is a pixel's channels. Otherwise it is a channel's pixels, and rows are dense.
};

// Group and instance normalisation in two passes over the image, whichever way it lies.
class GroupNorm {
 public:
  explicit GroupNorm(const GroupNormProblem& problem);

  Demand demand() const;

  // `scale` and the epilogue's bias have a value for each channel.
  void run(const Workspace& workspace, ConstRows in, const float* scale, Rows out, const Epilogue& epilogue) const;

 private:
  void run_on_planes(const Threads& threads, ConstRows in, const float* scale, Rows out,
                     const Epilogue& epilogue) const;

  // From the moments of each part of a sample to a centre and a factor for each channel, in the first part's place.
  void combine(Rows moments, Range groups, const float* scale) const;

  GroupNormProblem problem_;
  Pieces parts_;  // Of one sample's pixels or, without channels_last, of all the groups.
  Index pitch_;   // Of the moments.
  std::vector<double> part_sizes_;
};

}  // namespace tindra::kernels

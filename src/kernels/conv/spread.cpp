#include "kernels/conv/spread.hpp"

#include "kernels/simd/elementwise.hpp"

namespace tindra::kernels {

Spread::Spread(Index batch, std::span<const Sweep> axes, Index groups, Index group_channels)
    : axes_(axes.size()),
      outermost_(axes[0]),
      groups_(groups),
      group_channels_(group_channels),
      batch_(batch),
      pixels_(batch) {
  for (const Sweep& axis : axes) taps_ *= axis.kernel;
  Index input_stride = groups * taps_ * group_channels;
  Index tap_stride = group_channels;
  for (std::size_t i = axes.size(); i-- > 0;) {
    const Sweep& axis = axes[i];
    Arrivals& arrivals = axes_[i];
    for (Index position = 0; position < axis.output; ++position) {
      arrivals.first.push_back(std::ssize(arrivals.offsets));
      const Index reach = position + axis.pad_before;
      for (Index input = std::min(reach / axis.stride, axis.input - 1); input >= 0; --input) {
        const Index distance = reach - input * axis.stride;
        if (distance / axis.dilation >= axis.kernel) break;
        if (distance % axis.dilation == 0)
          arrivals.offsets.push_back(input * input_stride + distance / axis.dilation * tap_stride);
      }
    }
    arrivals.first.push_back(std::ssize(arrivals.offsets));
    input_stride *= axis.input;
    tap_stride *= axis.kernel;
    pixels_ *= axis.output;
  }
  image_floats_ = input_stride;
  ones_.assign(taps_ + 2, 1);
  tasks_ = Pieces(pixels_, worthwhile_tasks(static_cast<double>(pixels_ * groups) * 40 +
                                            static_cast<double>(batch * image_floats_) / 4));
}

Demand Spread::demand() const {
  return {.tasks = tasks_.count(), .thread_floats = std::ssize(ones_) * kFloatsPerPointer};
}

Range Spread::shares_of(Range pixels) const {
  const Index row_pixels = pixels_ / std::max<Index>(batch_ * outermost_.output, 1);
  const auto bound = [&](Index pixel, Index lead) {
    const Index row = pixel / row_pixels;
    const Index reach = std::max<Index>(row % outermost_.output + outermost_.pad_before + lead, 0);
    return row / outermost_.output * image_floats_ + std::min(reach / outermost_.stride, outermost_.input) *
                                                         (image_floats_ / std::max<Index>(outermost_.input, 1));
  };
  return {bound(pixels.first, -(outermost_.kernel - 1) * outermost_.dilation),
          bound(pixels.end - 1, outermost_.stride)};
}

std::size_t Spread::find_shares(Index pixel, const float* shares, const float** found) const {
  const auto pixels_per_image = [&] {
    Index count = 1;
    for (const Arrivals& arrivals : axes_) count *= std::ssize(arrivals.first) - 1;
    return count;
  };
  found[0] = shares + pixel / pixels_per_image() * image_floats_;
  Index count = 1;
  for (auto arrivals = axes_.rbegin(); arrivals != axes_.rend(); ++arrivals) {
    const Index size = std::ssize(arrivals->first) - 1;
    const Index first = arrivals->first[pixel % size];
    const Index choices = arrivals->first[pixel % size + 1] - first;
    pixel /= size;
    for (Index choice = choices; choice-- > 0;) {
      for (Index i = 0; i < count; ++i) found[choice * count + i] = found[i] + arrivals->offsets[first + choice];
    }
    count *= choices;
  }
  return static_cast<std::size_t>(count);
}

void Spread::run(const Workspace& workspace, const float* shares, Rows out, const Epilogue& epilogue) const {
  const Pieces tasks = workspace.tasks_of(tasks_);
  workspace.threads.run(tasks.count(), [&](Index task, int thread) {
    auto** sources = reinterpret_cast<const float**>(workspace.scratch(thread));
    for (Index pixel = tasks.start(task); pixel < tasks.start(task + 1); ++pixel) {
      const std::size_t found = find_shares(pixel, shares, sources);
      for (Index group = 0; group < groups_; ++group) {
        const Epilogue extras = epilogue.from(pixel, group * group_channels_);
        std::size_t count = found;
        if (extras.bias != nullptr) sources[count++] = extras.bias;
        if (extras.residual.data != nullptr) sources[count++] = extras.residual.data;
        weighted_sum({sources, count}, ones_.data(), out.row(pixel) + group * group_channels_, group_channels_);
        for (std::size_t i = 0; i < found; ++i) sources[i] += taps_ * group_channels_;
      }
      if (epilogue.activation.op == UnaryOp::kIdentity) continue;
      apply_unary(epilogue.activation, out.from(pixel), out.from(pixel), 1, groups_ * group_channels_);
    }
  });
}

}  // namespace tindra::kernels

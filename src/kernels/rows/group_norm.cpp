#include "kernels/rows/group_norm.hpp"

#include <cmath>

#include "kernels/simd/column_statistics.hpp"
#include "kernels/simd/elementwise.hpp"
#include "kernels/simd/row_statistics.hpp"

namespace tindra::kernels {
namespace {

constexpr Index kNormBlockFloats = 4096;  // What one pass leaves in the first-level cache for the next.

void add_residual_and_activate(const Epilogue& epilogue, Rows out, Index rows, Index columns) {
  if (epilogue.residual.data != nullptr) apply_binary(BinaryOp::kAdd, out, epilogue.residual, out, rows, columns);
  if (epilogue.activation.op != UnaryOp::kIdentity) apply_unary(epilogue.activation, out, out, rows, columns);
}

}  // namespace

GroupNorm::GroupNorm(const GroupNormProblem& problem)
    : problem_(problem), pitch_(round_up(problem.channels, kMaxLanes)) {
  // Each part adds a pass over the channels to combine().
  constexpr Index kFewestPixels = 128;
  const Index tasks = worthwhile_parts(static_cast<double>(problem.batch * problem.pixels * problem.channels) / 4);
  parts_ = problem.channels_last
               ? Pieces(problem.pixels, std::min(ceil_div(tasks, problem.batch), problem.pixels / kFewestPixels))
               : Pieces(problem.batch * problem.groups, tasks);
  for (Index part = 0; problem.channels_last && part < parts_.count(); ++part)
    part_sizes_.push_back(static_cast<double>(parts_.size(part)));
}

Demand GroupNorm::demand() const {
  const double flops = 7.0 * static_cast<double>(problem_.batch * problem_.pixels * problem_.channels);
  if (!problem_.channels_last) return {.tasks = parts_.count(), .flops = flops};
  const Index tasks = problem_.batch * parts_.count();
  return {.tasks = tasks, .shared_floats = checked_mul(2 * tasks, pitch_), .flops = flops};
}

void GroupNorm::run(const Workspace& workspace, ConstRows in, const float* scale, Rows out,
                    const Epilogue& epilogue) const {
  if (!problem_.channels_last) return run_on_planes(workspace.threads, in, scale, out, epilogue);
  const Index parts = parts_.count();
  const Index channels = problem_.channels;
  const Rows moments{workspace.shared, pitch_};
  const auto first_pixel = [&](Index task) { return task / parts * problem_.pixels + parts_.start(task % parts); };
  workspace.threads.run(problem_.batch * parts, [&](Index task, int) {
    column_moments(in.from(first_pixel(task)), parts_.size(task % parts), channels, moments.row(2 * task),
                   moments.row(2 * task + 1));
  });
  // Whole cache lines of channels, so that threads write to none of the same.
  const Pieces groups(problem_.groups, worthwhile_tasks(8 * static_cast<double>(parts * channels), workspace.threads),
                      ceil_div(kMaxLanes * problem_.groups, channels));
  workspace.threads.run(problem_.batch * groups.count(), [&](Index task, int) {
    combine(moments.from(task / groups.count() * 2 * parts), groups[task % groups.count()], scale);
  });
  const Index block = ceil_div(kNormBlockFloats, channels);
  workspace.threads.run(problem_.batch * parts, [&](Index task, int) {
    const ConstRows statistics = moments.from(2 * (task - task % parts));
    const Index end = first_pixel(task) + parts_.size(task % parts);
    for (Index pixel = first_pixel(task); pixel < end; pixel += block) {
      standardize_columns(in.from(pixel), statistics.row(0), statistics.row(1), epilogue.from(pixel, 0),
                          out.from(pixel), std::min(block, end - pixel), channels);
    }
  });
}

void GroupNorm::combine(Rows moments, Range groups, const float* scale) const {
  const Index members = problem_.channels / problem_.groups;
  const auto count = static_cast<double>(members * problem_.pixels);
  const Index parts = parts_.count();
  for (Index first = groups.first * members; first < groups.end * members; first += members) {
    // Measured from a value near the mean, so that the variance is no small difference of large sums.
    const double origin = moments.row(0)[first];
    double sum = 0;
    double squares = 0;
    for (Index part = 0; part < parts; ++part) {
      const double size = part_sizes_[part];
      for (Index c = first; c < first + members; ++c) {
        const double distance = moments.row(2 * part)[c] - origin;
        sum += size * distance;
        squares += moments.row(2 * part + 1)[c] + size * distance * distance;
      }
    }
    const double variance = std::max((squares - sum * sum / count) / count, 0.0);
    const double factor = 1 / std::sqrt(variance + problem_.epsilon);
    for (Index c = first; c < first + members; ++c) {
      moments.row(0)[c] = static_cast<float>(origin + sum / count);
      moments.row(1)[c] = static_cast<float>(factor * scale[c]);
    }
  }
}

// A group of one sample is a long row. Its channels then take their scale and bias while it is still in the cache.
void GroupNorm::run_on_planes(const Threads& threads, ConstRows in, const float* scale, Rows out,
                              const Epilogue& epilogue) const {
  const Index members = problem_.channels / problem_.groups;
  const Index pixels = problem_.pixels;
  const Index together = std::max<Index>(kNormBlockFloats / std::max<Index>(members * pixels, 1), 1);
  threads.run(parts_.count(), [&](Index task, int) {
    for (Index group = parts_.start(task), end = parts_.start(task + 1); group < end; group += together) {
      const Index groups = std::min(together, end - group);
      const Index first = group * members;
      normalize_rows({.epsilon = problem_.epsilon}, {in.row(first), members * in.pitch},
                     {out.row(first), members * out.pitch}, groups, members * pixels);
      for (Index plane = first; plane < first + groups * members; ++plane) {
        const Index c = plane % problem_.channels;
        apply_unary({UnaryOp::kAffine, scale[c], epilogue.bias[c]}, out.from(plane), out.from(plane), 1, pixels);
        add_residual_and_activate(epilogue.from(plane, 0), out.from(plane), 1, pixels);
      }
    }
  });
}

}  // namespace tindra::kernels

#pragma once

#include <span>

#include "runtime/bind/pipeline.hpp"

namespace tindra {

// Works out, from what each step's tiles touch, which lines and bytes each band of a Pipeline takes.
class BandSchedule {
 public:
  // It starts with no steps, and takes them from `first_step` on. Both lists must outlive it.
  BandSchedule(const std::vector<Step>& steps, const std::vector<PlannedBuffer>& buffers, std::size_t first_step)
      : steps_(steps), buffers_(buffers), first_step_(first_step) {}

  std::size_t end_step() const { return first_step_ + stages_.size(); }

  // Takes in the next step if it can run by tile. With `if_near`, no part of it may need most of an earlier one.
  bool extend(bool if_near = false);

  bool suits_strips() const;
  std::vector<BufferId> windowed_buffers() const;
  Index window_bytes() const;  // Of those buffers, as they are now.
  Index weight_bytes() const;

  // Only `wanted` of the bands are worked out, which gives a quick estimate. The lane is not laid out yet.
  Pipeline in_bands(Index bands, bool by_strips, Range wanted) const;

 private:
  // An operand of a step.
  struct Touch {
    Address address;
    const kernels::Reach* reach;  // Null if it may touch all.
    bool is_written;
  };

  struct Stage {
    Index lines;
    Index weight_bytes = 0;
    Index fewest_lines = 1;  // That are worth fetching the weights for.
    std::vector<Touch> touches;
    std::vector<std::size_t> readers;  // The later stages that read what it writes.
    BufferId result;
  };

  const PlannedBuffer& buffer(BufferId id) const { return buffers_[static_cast<std::size_t>(id)]; }
  double share_of(BufferId id, Index bytes) const {
    return static_cast<double>(bytes) / static_cast<double>(buffer(id).bytes + 1);
  }
  bool stays_near(const Stage& writer, const Stage& reader) const;
  bool has_window(BufferId id) const;

  // The hull of the bytes of a buffer that some lines touch, or write.
  Range bytes(const Stage& stage, BufferId id, Range lines, bool only_written = false) const;

  // The writer's lines that the reader needs to do its own up to `end`, and to do all from `first` on.
  Index end_needed(const Stage& writer, const Stage& reader, Index end) const;
  Index first_needed(const Stage& writer, const Stage& reader, Index first) const;

  Range lines_in_band(const Pipeline& pipeline, std::size_t stage, Index band) const;
  void add_lead_in(Pipeline& team) const;
  Pipeline::Window window_over(const Pipeline& pipeline, BufferId id) const;

  const std::vector<Step>& steps_;
  const std::vector<PlannedBuffer>& buffers_;
  std::size_t first_step_;
  std::vector<Stage> stages_;
};

}  // namespace tindra

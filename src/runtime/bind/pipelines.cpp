#include "runtime/bind/pipelines.hpp"

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "base/memory.hpp"
#include "runtime/bind/band_schedule.hpp"

namespace tindra {
namespace {

constexpr Index kMegabyte = Index{1} << 20U;
double knob(const char* name, double otherwise) {
  const char* v = std::getenv(name);
  return v ? std::atof(v) : otherwise;
}

Index bytes_in_windows(const Pipeline& pipeline) {
  Index sum = 0;
  for (const Pipeline::Window& window : pipeline.windows) sum += window.bytes;
  return sum;
}

Index scratch_bytes(const Step& step, Index threads) {
  return (step.demand.shared_floats + threads * step.demand.thread_floats) * Index{sizeof(float)};
}

// In bands that are a few times as thick as what each hands on to the next, or thinner if `room` demands it.
Pipeline team_within(const BandSchedule& schedule, Index room) {
  constexpr Index kMostBands = 1024;
  const auto in_bands = [&](Index bands) { return schedule.in_bands(bands, false, {0, bands}); };
  const Index whole = schedule.window_bytes();
  const Index trial_bands = std::clamp<Index>(whole / (32 * kMegabyte), 16, kMostBands);
  const Index handed_on = std::max<Index>(bytes_in_windows(in_bands(trial_bands)) - whole / trial_bands, 0);
  const Index ample = std::clamp<Index>(handed_on * knob("T_TIMES", 3), 24 * kMegabyte, handed_on + 128 * kMegabyte);
  const Index wanted = std::min(ample, room);
  Pipeline team = in_bands(std::min(ceil_div(whole, std::max(wanted - handed_on, handed_on / 4 + 1)), kMostBands));
  while (bytes_in_windows(team) > wanted && team.bands < kMostBands) {
    Pipeline thinner = in_bands(std::min(team.bands * 3 / 2 + 1, kMostBands));
    if (bytes_in_windows(team) <= room && bytes_in_windows(thinner) > bytes_in_windows(team) / 10 * 9) break;
    team = std::move(thinner);
  }
  return team;
}

class PipelinePlanner {
 public:
  PipelinePlanner(Plan& plan, const Machinery& machinery)
      : plan_(plan), steps_(plan.steps), threads_(machinery.threads.count()) {}

  // `room` is the most that the arena may take.
  void find_teams(Index room) {
    for (std::size_t first = 0; first < steps_.size();) first = std::max(hoist_strangers(first), first + 1);
    find_lifetimes();
    for (std::size_t first = 0; first < steps_.size();) {
      BandSchedule schedule(steps_, plan_.buffers, first);
      while (schedule.extend()) {
      }
      if (schedule.window_bytes() > 0) consider_team(schedule, first, room);
      first = std::max(schedule.end_step(), first + 1);
    }
  }

  // The pipelines that together save the most, among the steps that are in none yet.
  void find_strips() {
    std::vector<bool> is_taken(steps_.size());
    for (const Pipeline& team : plan_.pipelines) {
      for (std::size_t step = team.first_step; step < team.end_step; ++step) is_taken[step] = true;
    }
    std::vector<Strips> best(steps_.size() + 1);  // From each step on.
    for (std::size_t first = steps_.size(); first-- > 0;) {
      best[first] = {.saving = best[first + 1].saving, .end_step = first + 1};
      if (is_taken[first] || steps_[first].tiles.lines == 0 || saving_on(steps_[first].operands.back().buffer) == 0)
        continue;
      BandSchedule schedule(steps_, plan_.buffers, first);
      while (schedule.end_step() < first + kMostStripSteps && schedule.extend() && !is_taken[schedule.end_step() - 1] &&
             schedule.weight_bytes() < cache_room()) {
        if (schedule.end_step() == first + 1 || !schedule.suits_strips()) continue;
        Strips strips = estimate_strips(schedule, first);
        if (strips.saving <= 0) continue;
        strips.saving += best[strips.end_step].saving;
        if (strips.saving > best[first].saving) best[first] = strips;
      }
    }
    for (std::size_t first = 0; first < steps_.size(); first = best[first].end_step) {
      const Index bands = best[first].bands;
      if (bands == 0) continue;
      BandSchedule schedule(steps_, plan_.buffers, first);
      while (schedule.end_step() < best[first].end_step) schedule.extend();
      plan_.pipelines.push_back(schedule.in_bands(bands, true, {0, bands}));
    }
  }

  // Gives the pipelines their memory, in place of the buffers that no longer exist.
  void settle() {
    std::ranges::sort(plan_.pipelines, {}, &Pipeline::first_step);
    const std::size_t buffers = plan_.buffers.size() + plan_.pipelines.size();
    for (Pipeline& pipeline : plan_.pipelines) settle(pipeline, buffers);
  }

 private:
  static constexpr std::size_t kMostStripSteps = 12;

  struct Strips {
    double saving = 0;  // In cycles.
    std::size_t end_step = 0;
    Index bands = 0;
  };

  PlannedBuffer& buffer(BufferId id) const { return plan_.buffers[static_cast<std::size_t>(id)]; }

  // Steps that cannot run by tile, or make only parameters, would cut a run of steps that can. Those that need nothing
  // from the run go before it. Returns where the run ends.
  std::size_t hoist_strangers(std::size_t first) {
    std::vector<bool> is_touched(plan_.buffers.size());
    const auto is_in_run = [&](const Address& operand) {
      return operand.buffer != BufferId::kNone && is_touched[static_cast<std::size_t>(operand.buffer)];
    };
    std::size_t end = first;
    for (; end < steps_.size(); ++end) {
      const Step& step = steps_[end];
      const bool is_small = step.bytes < static_cast<double>(kMegabyte) / 16;
      if ((step.tiles.lines == 0 || is_small) && std::ranges::none_of(step.operands, is_in_run)) {
        const auto place = steps_.begin() + static_cast<std::ptrdiff_t>(end);
        std::rotate(steps_.begin() + static_cast<std::ptrdiff_t>(first++), place, place + 1);
        continue;
      }
      if (step.tiles.lines == 0) break;
      for (const Address& operand : step.operands) {
        if (operand.buffer == BufferId::kNone) continue;
        const PlannedBuffer::Kind kind = buffer(operand.buffer).kind;
        is_touched[static_cast<std::size_t>(operand.buffer)] =
            kind == PlannedBuffer::Kind::kArena || kind == PlannedBuffer::Kind::kOutgoing;
      }
    }
    return end;
  }

  template <class Visit>
  void for_each_buffer(std::size_t step, const Visit& visit) const {
    for (const Address& operand : steps_[step].operands) {
      if (operand.buffer != BufferId::kNone) visit(operand.buffer);
    }
    for (const BufferId scratch : {steps_[step].shared_scratch, steps_[step].thread_scratch}) {
      if (scratch != BufferId::kNone) visit(scratch);
    }
  }

  void find_lifetimes() {
    for (PlannedBuffer& planned : plan_.buffers) planned.first_step = planned.last_step = -1;
    for (std::size_t step = 0; step < steps_.size(); ++step)
      for_each_buffer(step, [&](BufferId id) { buffer(id).keep_through(step, step); });
  }

  void consider_team(const BandSchedule& schedule, std::size_t first, Index room) {
    // How much the arena holds at its fullest now, and how much would stay whole.
    Index fullest = 0;
    Index stays = 0;
    Index held = 0;
    std::vector<Index> change(schedule.end_step() - first + 1);
    for (const PlannedBuffer& planned : plan_.buffers) {
      const auto born = planned.first_step - static_cast<Index>(first);
      const auto dead = planned.last_step + 1 - static_cast<Index>(first);
      if (planned.kind != PlannedBuffer::Kind::kArena || dead <= 0 || born >= std::ssize(change) - 1) continue;
      const auto bytes = static_cast<Index>(planned.bytes);
      change[std::max<Index>(born, 0)] += bytes;
      change[std::min(dead, std::ssize(change) - 1)] -= bytes;
      if (born < 0 || dead >= std::ssize(change)) stays += bytes;
    }
    Index scratch = 0;
    for (const Step& step : std::span(steps_).subspan(first, change.size() - 1))
      scratch = std::max(scratch, scratch_bytes(step, threads_));
    for (const Index bytes : change) fullest = std::max(fullest, held += bytes);

    Pipeline team = team_within(schedule, (room - stays - scratch) / 8 * 7);
    const Index needed = bytes_in_windows(team) + stays + scratch;
    if (needed < (fullest > room ? fullest : fullest / 4 * 3)) plan_.pipelines.push_back(std::move(team));
  }

  static Index cache_room() { return kernels::cache_bytes() * knob("T_ROOM", 0.75); }

  // The cycles that are saved if a buffer need not leave the cache.
  double saving_on(BufferId id) const {
    const auto bytes = static_cast<double>(buffer(id).bytes);
    const auto cached = static_cast<double>(threads_ * kernels::cache_bytes()) * knob("T_CACHED", 0.25);
    return knob("T_SAVE", 0.15) * std::max(bytes - cached, 0.0);
  }

  Strips estimate_strips(const BandSchedule& schedule, std::size_t first) const {
    const std::span<const Step> steps = std::span(steps_).subspan(first, schedule.end_step() - first);
    Index scratch = 0;
    Index most_bands = kernels::kAllLines.end;
    for (const Step& step : steps) {
      scratch = std::max(scratch, scratch_bytes(step, 1));
      most_bands = std::min(most_bands, step.tiles.lines);
    }
    const Index room = cache_room() - schedule.weight_bytes() - scratch;
    if (room <= 0) return {};
    const Index fewest_bands =
        std::max<Index>(schedule.window_bytes() * knob("T_THIN", 2) / room, knob("T_BANDS", 4) * threads_);
    if (most_bands < knob("T_BANDS", 4) * threads_) return {};
    for (Index bands = std::min(round_up(fewest_bands, threads_), most_bands);;
         bands = std::min(2 * bands, most_bands)) {
      // A band that starts in the middle of an image, however many the batch has.
      const Index sampled = bands * 3 / 7;
      const Pipeline sample = schedule.in_bands(bands, true, {sampled, sampled + 2});
      if (bytes_in_windows(sample) > room) {
        if (bands == most_bands) return {};
        continue;
      }
      double saving = 0;
      for (const Pipeline::Window& window : sample.windows) saving += saving_on(window.buffer);
      for (std::size_t i = 0; i < steps.size(); ++i) {
        // Each thread starts once, and once more to help another.
        const Index repeated =
            std::max<Index>(sample.lines[i][0].end - sample.lines[i][1].first, 0) * 2 * (threads_ - 1);
        saving -=
            steps[i].estimated_cycles() * static_cast<double>(repeated) / static_cast<double>(steps[i].tiles.lines);
        saving -= knob("T_CALL", 300) * static_cast<double>(bands);
      }
      return {saving, schedule.end_step(), bands};
    }
  }

  void settle(Pipeline& pipeline, std::size_t buffer_count) {
    constexpr auto kLine = static_cast<Index>(kAlignment);
    const auto place = [&](Index bytes) {
      return std::exchange(pipeline.lane_bytes, checked_add(pipeline.lane_bytes, round_up(bytes, kLine)));
    };
    place(pipeline.state_bytes(buffer_count));
    for (Pipeline::Window& window : pipeline.windows) {
      window.offset = place(window.bytes);
      buffer(window.buffer).bytes = 0;
    }
    Index shared_floats = 0;
    Index thread_floats = 0;
    for (std::size_t index = pipeline.first_step; index < pipeline.end_step; ++index) {
      const Step& step = steps_[index];
      shared_floats = std::max(shared_floats, step.demand.shared_floats);
      thread_floats = std::max(thread_floats, step.demand.thread_floats);
      for_each_buffer(index, [&](BufferId id) {
        if (id == step.shared_scratch || id == step.thread_scratch) {
          buffer(id).bytes = 0;
        } else if (std::ranges::count(pipeline.windows, id, &Pipeline::Window::buffer) == 0) {
          buffer(id).keep_through(pipeline.first_step, pipeline.end_step - 1);
          pipeline.whole_buffers.push_back(id);
        }
      });
    }
    pipeline.shared_scratch = place(shared_floats * Index{sizeof(float)});
    pipeline.thread_scratch = place(thread_floats * Index{sizeof(float)} * (pipeline.by_strips ? 1 : threads_));
    pipeline.lanes = static_cast<BufferId>(plan_.buffers.size());
    plan_.buffers.push_back(
        {.bytes = checked_size(checked_mul(pipeline.lane_bytes, pipeline.by_strips ? threads_ : 1))});
    plan_.buffers.back().keep_through(pipeline.first_step, pipeline.end_step - 1);
    plan_.held_bytes += static_cast<std::size_t>(pipeline.bands) *
                        (pipeline.lines.size() * sizeof(Range) + pipeline.windows.size() * sizeof(Pipeline::Held));
  }

  Plan& plan_;
  std::vector<Step>& steps_;
  Index threads_;
};

}  // namespace

void plan_pipelines(Plan& plan, const Machinery& machinery) {
  const auto lay_out = [&] {
    return lay_out_arena(plan.buffers, plan.steps.size(), PlannedBuffer::Place::kHost, kAlignment);
  };
  plan.arena_bytes = lay_out();
  const auto limit = static_cast<Index>(machinery.memory_limit);
  const Index room = limit == 0 ? kernels::kAllLines.end : limit - static_cast<Index>(plan.outgoing_bytes);
  // Smaller arenas cost little, and the largest caches may hold them.
  constexpr Index kMostWholeBytes = 128 * kMegabyte;
  PipelinePlanner planner(plan, machinery);
  if (machinery.allows(kBandRule) && std::cmp_greater(plan.arena_bytes, std::min(room, kMostWholeBytes)))
    planner.find_teams(room);
  // Each thread's lane takes memory, which a limit may not have to spare.
  const Index lanes = machinery.threads.count() * kernels::cache_bytes() * 2;
  if (machinery.allows(kStripRule) && std::cmp_less(plan.arena_bytes, std::max<Index>(room / 2 - lanes, 0)))
    planner.find_strips();
  planner.settle();
  // Steps may have moved even where no team was found.
  if (!plan.pipelines.empty() || std::cmp_greater(plan.arena_bytes, std::min(room, kMostWholeBytes)))
    plan.arena_bytes = lay_out();
}

}  // namespace tindra

// Chooses the pipelines that bound memory.

#include <algorithm>

#include "runtime/bind/band_schedule.hpp"
#include "runtime/bind/pipelines.hpp"

namespace tindra {
namespace {

constexpr Index kMegabyte = Index{1} << 20U;

// Steps that cannot run by tile, or make only parameters, would cut a run of steps that can. Those that need nothing
// from the run go before it. Returns where the run ends.
std::size_t hoist_strangers(Plan& plan, std::size_t first) {
  std::vector<bool> is_touched(plan.buffers.size());
  const auto is_in_run = [&](const Address& operand) {
    return operand.buffer != BufferId::kNone && is_touched[static_cast<std::size_t>(operand.buffer)];
  };
  double spare = static_cast<double>(plan.arena_bytes) / 4;  // For what the moved steps make, which then waits.
  std::size_t end = first;
  for (; end < plan.steps.size(); ++end) {
    const Step& step = plan.steps[end];
    const bool is_small = step.bytes < static_cast<double>(kMegabyte) / 16;
    if ((step.tiles.lines == 0 || is_small) && step.bytes <= spare && std::ranges::none_of(step.operands, is_in_run)) {
      spare -= step.bytes;
      const auto place = plan.steps.begin() + static_cast<std::ptrdiff_t>(end);
      std::rotate(plan.steps.begin() + static_cast<std::ptrdiff_t>(first++), place, place + 1);
      continue;
    }
    if (step.tiles.lines == 0) break;
    for (const Address& operand : step.operands) {
      if (operand.buffer == BufferId::kNone) continue;
      const PlannedBuffer::Kind kind = plan.buffer(operand.buffer).kind;
      is_touched[static_cast<std::size_t>(operand.buffer)] =
          kind == PlannedBuffer::Kind::kArena || kind == PlannedBuffer::Kind::kOutgoing;
    }
  }
  return end;
}

void find_lifetimes(Plan& plan) {
  for (PlannedBuffer& buffer : plan.buffers) buffer.first_step = buffer.last_step = -1;
  for (std::size_t step = 0; step < plan.steps.size(); ++step)
    plan.steps[step].for_each_buffer([&](BufferId id) { plan.buffer(id).keep_through(step, step); });
}

// What each band hands on to the next is copied, so bands are several times as thick as that, unless `room` forbids.
Pipeline team_within(const BandSchedule& schedule, Index room) {
  constexpr Index kMostBands = 1024;
  const auto in_bands = [&](Index bands) { return schedule.in_bands(bands, false, {0, bands}); };
  const Index whole = schedule.window_bytes();
  // A trial in thick bands shows how much the windows hold besides the band itself.
  const Index trial_bands = std::clamp<Index>(whole / (32 * kMegabyte), 16, kMostBands);
  const Index handed_on = std::max<Index>(in_bands(trial_bands).window_bytes() - whole / trial_bands, 0);
  constexpr Index kThinnest = 24 * kMegabyte;
  constexpr Index kThickest = 192 * kMegabyte;
  const Index wanted = std::min(room, handed_on + std::clamp(6 * handed_on, kThinnest, kThickest));
  Pipeline team = in_bands(std::min(ceil_div(whole, std::max(wanted - handed_on, handed_on / 4 + 1)), kMostBands));
  while (team.window_bytes() > wanted && team.bands < kMostBands) {
    Pipeline thinner = in_bands(std::min(team.bands * 3 / 2 + 1, kMostBands));
    // Unless they must, bands get thinner only while that saves a tenth.
    if (team.window_bytes() <= room && thinner.window_bytes() > team.window_bytes() / 10 * 9) break;
    team = std::move(thinner);
  }
  return team;
}

struct Teams {
  std::vector<Pipeline> pipelines;
  Index bytes = 0;  // The most that the arena then holds.
};

class TeamFinder {
 public:
  TeamFinder(const Plan& plan, Index threads, Index room)
      : plan_(plan), threads_(threads), room_(room), during_(plan.steps.size() + 1), before_(during_) {
    for (const PlannedBuffer& buffer : plan.buffers) {
      if (buffer.kind != PlannedBuffer::Kind::kArena || buffer.first_step < 0) continue;
      const auto bytes = static_cast<Index>(buffer.bytes);
      during_[buffer.first_step] += bytes;
      before_[buffer.first_step + 1] += bytes;
      for (std::vector<Index>* changes : {&during_, &before_}) (*changes)[buffer.last_step + 1] -= bytes;
    }
    for (std::size_t step = 1; step < during_.size(); ++step) {
      during_[step] += during_[step - 1];
      before_[step] += before_[step - 1];
    }
  }

  Index fullest(std::size_t first, std::size_t end) const {
    return std::ranges::max(std::span(during_).subspan(first, end - first));
  }

  // A team ends at the latest where the arena holds no more than `narrow` between two steps.
  Teams cut_where(Index narrow) const {
    Teams teams;
    for (std::size_t first = 0, end = 0; first < plan_.steps.size(); first = end) {
      BandSchedule schedule(plan_.steps, plan_.buffers, first);
      while (schedule.extend(true) && before_[schedule.end_step()] > narrow) {
      }
      end = std::max(schedule.end_step(), first + 1);
      Index bytes = fullest(first, end);
      if (bytes > std::min(room_, kMostWholeBytes) / 2 && schedule.window_bytes() > 0) {
        const Index others = bytes_beside_windows(first, end);
        // An eighth is left for the gaps in the arena. Unless a limit demands it, a team must save half, or
        // else very much.
        Pipeline team = team_within(schedule, (room_ - others) / 8 * 7);
        if (team.window_bytes() + others < (bytes > room_ ? bytes : bytes - std::min(bytes / 2, 4 * kMostWholeBytes))) {
          bytes = team.window_bytes() + others;
          teams.pipelines.push_back(std::move(team));
        }
      }
      teams.bytes = std::max(teams.bytes, bytes);
    }
    return teams;
  }

 private:
  Index bytes_beside_windows(std::size_t first, std::size_t end) const {
    Index scratch = 0;
    for (std::size_t step = first; step < end; ++step)
      scratch = std::max(scratch, plan_.steps[step].demand.scratch_bytes(threads_));
    Index born_and_kept = 0;
    for (const PlannedBuffer& buffer : plan_.buffers) {
      const auto is_inside = [&](Index step) {
        return step >= static_cast<Index>(first) && step < static_cast<Index>(end);
      };
      if (buffer.kind == PlannedBuffer::Kind::kArena && is_inside(buffer.first_step) && !is_inside(buffer.last_step))
        born_and_kept += static_cast<Index>(buffer.bytes);
    }
    return before_[first] + born_and_kept + scratch;
  }

  const Plan& plan_;
  Index threads_;
  Index room_;
  std::vector<Index> during_;  // For each step, the bytes that the arena holds while it runs,
  std::vector<Index> before_;  // and those that earlier steps hand on to it and to later ones.
};

}  // namespace

std::vector<Pipeline> find_teams(Plan& plan, Index threads, Index room) {
  if (plan.steps.empty()) return {};
  for (std::size_t first = 0; first < plan.steps.size();) first = std::max(hoist_strangers(plan, first), first + 1);
  find_lifetimes(plan);
  const TeamFinder finder(plan, threads, room);
  // Every step of a team holds some rows, so a very deep network may take less in several teams, with whole buffers
  // between them.
  Teams best = finder.cut_where(0);
  const Index fullest = finder.fullest(0, plan.steps.size());
  // Whole buffers leave gaps in the arena, which could break a limit that the longest teams keep to.
  if (fullest > room && best.bytes <= room) return std::move(best.pipelines);
  for (const Index share : {8, 3}) {
    Teams shorter = finder.cut_where(fullest / share);
    if (shorter.bytes < best.bytes) best = std::move(shorter);
  }
  return std::move(best.pipelines);
}

}  // namespace tindra

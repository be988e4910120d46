#include "tools/inputs/size_repair.hpp"

#include <algorithm>

#include "base/function_ref.hpp"
#include "tools/inputs/ports.hpp"

namespace tindra {
namespace {

constexpr std::size_t kMostAxesAtOnce = 3;

struct InputAxis {
  std::size_t input;
  std::size_t axis;
};

// The sizes that the failing node hints at for an axis that now has size `now`.
std::vector<std::int64_t> hinted_sizes(const SizeTrial& failed, std::int64_t now) {
  constexpr std::int64_t kLargest = 1 << 20;
  std::vector<std::int64_t> sizes;
  const auto add = [&](std::int64_t size) {
    if (size > 0 && size <= kLargest && size != now && std::ranges::count(sizes, size) == 0) sizes.push_back(size);
  };
  // Two operands that should agree differ by as much as the axis is off.
  for (const Shape& one : failed.operand_shapes) {
    for (const Shape& other : failed.operand_shapes) {
      for (std::size_t i = 0; i < one.size() && one.size() == other.size(); ++i) add(now + one[i] - other[i]);
    }
  }
  add(1);
  for (const Shape& shape : failed.operand_shapes) std::ranges::for_each(shape, add);
  std::ranges::for_each(failed.numbers, add);
  for (const std::int64_t layers : {2, 3, 4}) add(layers);
  return sizes;
}

class SizeRepair {
 public:
  SizeRepair(SizeTrials& trials, std::span<const GraphPort> open, const SizeTrial& failed)
      : trials_(trials), open_(open), failed_(failed) {}

  // A trial that gets further, with as few axes changed as can be, and those of states before the others'.
  std::optional<SizeTrial> step() {
    std::vector<std::size_t> suspects = failed_.suspects;
    std::ranges::stable_partition(suspects, [&](std::size_t input) { return input != first_required(); });
    for (std::size_t count = 1; count <= kMostAxesAtOnce; ++count) {
      for (const std::size_t input : suspects) {
        if (!is_required(open_[input])) continue;
        for (const bool moves_twins : {false, true}) {
          moves_twins_ = moves_twins;
          if (moves_twins && !has_twin(input)) continue;
          if (vary(failed_.graph.inputs(), {input, 0}, count)) return std::move(better_);
        }
      }
    }
    return std::nullopt;
  }

 private:
  std::size_t first_required() const { return std::ranges::find_if(open_, is_required) - open_.begin(); }

  // As an LSTM's two states are, which fail in the same node and so must change together.
  bool are_twins(std::size_t one, std::size_t other) const {
    const auto same_size = [](const auto& a, const auto& b) { return a.size == b.size; };
    return one != other && other != first_required() && is_required(open_[other]) &&
           std::ranges::equal(open_[one].type.shape, open_[other].type.shape, same_size);
  }

  bool has_twin(std::size_t input) const {
    return std::ranges::any_of(failed_.suspects, [&](std::size_t other) { return are_twins(input, other); });
  }

  void resize(std::vector<GraphPort>& ports, InputAxis at, std::int64_t size) const {
    const std::string& name = open_[at.input].type.shape[at.axis].name;
    for (std::size_t input = 0; input < ports.size(); ++input) {
      const bool moves = input == at.input || (moves_twins_ && are_twins(at.input, input));
      for (std::size_t axis = 0; axis < open_[input].type.shape.size() && is_required(open_[input]); ++axis) {
        const DeclaredType::Axis& declared = open_[input].type.shape[axis];
        if (declared.size < 0 && ((moves && axis == at.axis) || (!name.empty() && declared.name == name)))
          ports[input].type.shape[axis].size = size;
      }
    }
  }

  // Changes `count` of the input's axes from `first` on, in every way, until the result is better.
  bool vary(const std::vector<GraphPort>& ports, InputAxis first, std::size_t count) {
    if (count == 0) {
      better_ = trials_.run(ports);
      return std::pair(better_->verdict, better_->nodes_before) > std::pair(failed_.verdict, failed_.nodes_before);
    }
    for (InputAxis at = first; at.axis < open_[at.input].type.shape.size(); ++at.axis) {
      if (open_[at.input].type.shape[at.axis].size >= 0) continue;
      for (const std::int64_t size : hinted_sizes(failed_, ports[at.input].type.shape[at.axis].size)) {
        if (trials_.has_run_long()) return false;
        std::vector<GraphPort> changed = ports;
        resize(changed, at, size);
        if (vary(changed, {at.input, at.axis + 1}, count - 1)) return true;
      }
    }
    return false;
  }

  SizeTrials& trials_;
  std::span<const GraphPort> open_;
  const SizeTrial& failed_;
  bool moves_twins_ = false;
  std::optional<SizeTrial> better_;
};

}  // namespace

std::optional<SizeTrial> repair_sizes(SizeTrials& trials, std::span<const GraphPort> open, const SizeTrial& failed) {
  std::optional<SizeTrial> trial = SizeRepair(trials, open, failed).step();
  while (trial && trial->verdict != SizeTrial::Verdict::kWorks) trial = SizeRepair(trials, open, *trial).step();
  return trial;
}

}  // namespace tindra

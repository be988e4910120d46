// The steps that a run would take, found without running any.

#include "runtime/bind/plan_report.hpp"
#include "runtime/load/deferral.hpp"
#include "runtime/run/executor.hpp"

namespace tindra {
namespace {

void append_stretch(PlanReport& report, PlanReport stretch) {
  for (PartReport& part : stretch.parts) part.first_step += report.steps.size();
  for (auto& branches : stretch.side_by_side) {
    for (std::vector<std::size_t>& branch : branches) {
      for (std::size_t& step : branch) step += report.steps.size();
    }
    report.side_by_side.push_back(std::move(branches));
  }
  std::ranges::move(stretch.steps, std::back_inserter(report.steps));
  std::ranges::move(stretch.parts, std::back_inserter(report.parts));
  std::ranges::move(stretch.left_out, std::back_inserter(report.left_out));
  report.arena_bytes = std::max(report.arena_bytes, stretch.arena_bytes);
  report.device_arena_bytes = std::max(report.device_arena_bytes, stretch.device_arena_bytes);
}

}  // namespace

PlanReport Executor::describe(std::span<const PlacedTensor> inputs) const {
  LiveValues live = name_inputs(inputs);
  PlanReport report;
  report.complete = describe_from(live, report);
  return report;
}

// Goes on through deferred regions, whose shapes follow from those that enter them. Returns whether it reached the end.
bool Executor::describe_from(LiveValues& live, PlanReport& report) const {
  for (std::size_t next = 0;;) {
    const Plan plan = bind_stretch(program_, machinery_, next, live);
    append_stretch(report, report_of(program_, plan));
    for (const auto& [id, tensor] : plan.constants) live[id] = {.tensor = tensor, .follows_from_shapes = true};
    for (const PlannedBuffer& buffer : plan.buffers) {
      if (buffer.kind == PlannedBuffer::Kind::kOutgoing) live[buffer.value] = {placeholder(buffer.type, buffer.shape)};
    }
    if (plan.end == program_.node_count()) return true;

    const Node& node = program_.node(plan.end);
    if (!is_deferred(node)) return false;
    std::vector<Tensor> inputs;
    inputs.reserve(node.inputs.size());
    for (const ValueId id : node.inputs) inputs.push_back(host_tensor_of(id, live));
    const Executor* region = regions_.find_or_prepare(node, inputs);
    if (region == nullptr) return false;
    LiveValues inner = region->name_inputs(std::vector<PlacedTensor>(inputs.begin(), inputs.end()));
    if (!region->describe_from(inner, report)) return false;
    const std::vector<Tensor> outputs = region->results_in(inner);
    for (std::size_t i = 0; i < outputs.size(); ++i) live[node.outputs[i]] = {outputs[i]};
    next = plan.end + 1;
  }
}

}  // namespace tindra

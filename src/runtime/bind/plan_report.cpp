#include "runtime/bind/plan_report.hpp"

#include <algorithm>
#include <utility>

namespace tindra {
namespace {

std::vector<std::string> original_names(const Graph& graph, const Node& node) {
  std::vector<std::string> names(node.absorbed.begin(), node.absorbed.end());
  if (!node.name.empty() || names.empty()) names.emplace(names.begin(), label_of(graph, node));
  return names;
}

// A buffer comes into a part that did not make it, and goes out of its maker's if anything later needs it. What stays
// on a device crosses no border.
std::vector<PartReport> parts_of(const Plan& plan) {
  std::vector<PartReport> parts;
  // A buffer with a window takes no memory, but its bytes still cross.
  std::vector<std::size_t> sizes(plan.buffers.size());
  std::ranges::transform(plan.buffers, sizes.begin(), &PlannedBuffer::bytes);
  for (const Pipeline& pipeline : plan.pipelines) {
    for (const Pipeline::Window& window : pipeline.windows)
      sizes[static_cast<std::size_t>(window.buffer)] = static_cast<std::size_t>(window.held.back().end);
  }
  // The steps that really touch each, which may be fewer than those for which its memory is kept.
  std::vector<std::size_t> first_use(plan.buffers.size(), plan.steps.size());
  std::vector<std::size_t> last_use(plan.buffers.size());
  for (std::size_t step = 0; step < plan.steps.size(); ++step) {
    plan.steps[step].for_each_buffer([&](BufferId buffer) {
      const auto id = static_cast<std::size_t>(buffer);
      first_use[id] = std::min(first_use[id], step);
      last_use[id] = step;
    });
  }
  std::vector<std::size_t> counted_in(plan.buffers.size(), 0);
  for (std::size_t first = 0, end = 0; first < plan.steps.size(); first = end) {
    while (end < plan.steps.size() && plan.steps[end].backend == plan.steps[first].backend) ++end;
    PartReport& part = parts.emplace_back(PartReport{std::string(plan.steps[first].backend), first, end - first});
    for (const Step& step : std::span(plan.steps).subspan(first, end - first)) {
      for (const Address& operand : step.operands) {
        if (operand.buffer == BufferId::kNone) continue;
        const auto id = static_cast<std::size_t>(operand.buffer);
        const PlannedBuffer& buffer = plan.buffers[id];
        if (buffer.constant || buffer.place == PlannedBuffer::Place::kDevice) continue;
        if (std::exchange(counted_in[id], parts.size()) == parts.size()) continue;
        if (buffer.kind == PlannedBuffer::Kind::kIncoming || first_use[id] < first) {
          part.bytes_in += sizes[id];
        } else if (buffer.kind == PlannedBuffer::Kind::kOutgoing || last_use[id] >= end) {
          part.bytes_out += sizes[id];
        }
      }
    }
  }
  return parts;
}

}  // namespace

StepReport report_of(const Graph& graph, const Step& step) {
  const Node& node = graph.node(step.node);
  const bool is_transfer = step.kind == Step::Kind::kTransfer;
  return {.kernel = step.kernel,
          .operation = is_transfer ? std::string(kTransferOperation) : node.op->name,
          .backend = std::string(step.backend),
          .nodes = is_transfer ? std::vector<std::string>() : original_names(graph, node),
          .output_shape = step.output_shape,
          .flops = step.demand.flops,
          .nominal_flops = step.nominal_flops,
          .bytes = step.bytes,
          .tasks = step.demand.tasks};
}

void add_pipeline(StepReport& report, const Pipeline& pipeline, std::size_t stage) {
  report.bands = pipeline.bands;
  report.starts_bands = stage == 0;
  if (pipeline.by_strips) report.tasks = pipeline.bands;
}

PlanReport report_of(const Program& program, const Plan& plan) {
  const Graph& graph = program.graph();
  PlanReport report{.arena_bytes = plan.arena_bytes,
                    .complete = plan.end == program.node_count(),
                    .device_arena_bytes = plan.device_arena_bytes,
                    .parts = parts_of(plan)};
  for (const Step& step : plan.steps) report.steps.push_back(report_of(graph, step));
  for (const Pipeline& pipeline : plan.pipelines) {
    for (std::size_t step = pipeline.first_step; step < pipeline.end_step; ++step)
      add_pipeline(report.steps[step], pipeline, step - pipeline.first_step);
  }
  for (const SideBySide& group : plan.side_by_side) report.side_by_side.push_back(group.branches);
  for (const auto& [id, backend, reason] : plan.left_out)
    report.left_out.push_back(
        {original_names(graph, graph.node(id)), graph.node(id).op->name, std::string(backend), reason});
  return report;
}

}  // namespace tindra

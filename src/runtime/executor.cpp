#include "runtime/executor.hpp"

#include <algorithm>

#include "base/cancellation.hpp"
#include "base/text.hpp"
#include "ops/evaluate.hpp"

namespace tindra {
namespace {

PlanCache::Key key_after(std::uint64_t serial, std::span<const Tensor> tensors) {
  PlanCache::Key key;
  key.reserve(1 + 6 * tensors.size());
  key.push_back(static_cast<std::int64_t>(serial));
  for (const Tensor& tensor : tensors) {
    key.push_back(tensor.rank() * 256 + static_cast<int>(tensor.type()));
    key.insert(key.end(), tensor.shape().begin(), tensor.shape().end());
  }
  return key;
}

// Runs `work` and, if there is a trace, adds what `describe` says of it, with its times.
template <class Work, class Describe>
void run_traced(Trace* trace, const Work& work, const Describe& describe) {
  throw_if_stopped();
  if (trace == nullptr) return work();
  const auto before = std::chrono::steady_clock::now();
  work();
  const auto after = std::chrono::steady_clock::now();
  StepReport& report = trace->report.steps.emplace_back(describe());
  report.start_seconds = std::chrono::duration<double>(before - trace->start).count();
  report.seconds = std::chrono::duration<double>(after - before).count();
}

}  // namespace

Executor::Executor(const Graph& graph, const Machinery& machinery) : program_(graph), machinery_(machinery) {
  for_each_subgraph(graph, [&](const Graph& body) { subgraphs_[&body] = std::make_unique<Executor>(body, machinery); });
}

std::vector<Tensor> Executor::run(std::span<const Tensor> inputs, Trace* trace) const {
  LiveValues live = compute(inputs, trace);
  std::vector<Tensor> outputs;
  outputs.reserve(program_.graph().outputs().size());
  for (const GraphPort& port : program_.graph().outputs()) {
    const auto held = live.find(port.value);
    const bool is_fresh = held != live.end() && std::exchange(held->second.is_fresh, false);
    outputs.push_back(is_fresh ? held->second.tensor : tensor_of(port.value, live).clone());
  }
  return outputs;
}

std::vector<Tensor> Executor::run(const Graph& subgraph, std::span<const Tensor> inputs) const {
  throw_if_stopped();  // A loop's body may have no step at all.
  const Executor& body = *subgraphs_.at(&subgraph);
  const LiveValues live = body.compute(inputs, nullptr);
  std::vector<Tensor> outputs;
  for (const GraphPort& port : subgraph.outputs()) outputs.push_back(body.tensor_of(port.value, live));
  return outputs;
}

void Executor::observe(std::span<const Tensor> inputs, const ValueObserver& observer) const {
  LiveValues live = name_inputs(inputs);
  ArenaPool::Loan arena(arenas_);
  for (std::size_t next = 0;;) {
    const Plan plan = bind_stretch(program_, machinery_, next, live, &observer);
    run_stretch(plan, arena, live, nullptr);
    if (plan.end == program_.node_count()) return;
    const Node& node = program_.node(plan.end);
    const std::vector<Tensor> outputs = run_alone(plan.end, live, nullptr);
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      if (outputs[i]) observer(program_.graph().value(node.outputs[i]).name, node.op->name, outputs[i]);
    }
    next = plan.end + 1;
    std::erase_if(live, [&](const auto& entry) { return !program_.is_needed_from(entry.first, next); });
  }
}

void Executor::release_working_memory() const {
  arenas_.release_idle();
  for (const auto& [graph, body] : subgraphs_) body->release_working_memory();
}

std::shared_ptr<const Plan> Executor::first_plan(std::span<const Tensor> inputs) const {
  return plans_.find_or_bind(key_after(0, inputs), [&] { return bind_afresh(inputs); });
}

Plan Executor::bind_afresh(std::span<const Tensor> inputs) const {
  return bind_stretch(program_, machinery_, 0, name_inputs(inputs));
}

LiveValues Executor::name_inputs(std::span<const Tensor> inputs) const {
  LiveValues live;
  std::size_t next = 0;
  for (const GraphPort& port : program_.graph().inputs()) live[port.value].tensor = inputs[next++];
  for (const ValueId capture : program_.graph().captures()) live[capture].tensor = inputs[next++];
  return live;
}

const Tensor& Executor::tensor_of(ValueId id, const LiveValues& live) const {
  const auto held = live.find(id);
  return held != live.end() ? held->second.tensor : program_.graph().constant(id);
}

LiveValues Executor::compute(std::span<const Tensor> inputs, Trace* trace) const {
  LiveValues live = name_inputs(inputs);
  ArenaPool::Loan arena(arenas_);
  std::shared_ptr<const Plan> plan = first_plan(inputs);
  while (true) {
    run_stretch(*plan, arena, live, trace);
    if (plan->end == program_.node_count()) return live;
    const std::size_t next = plan->end + 1;
    const PlanCache::Key key = key_after(plan->serial, run_alone(plan->end, live, trace));
    std::erase_if(live, [&](const auto& entry) { return !program_.is_needed_from(entry.first, next); });
    plan = plans_.find_or_bind(key, [&] { return bind_stretch(program_, machinery_, next, live); });
  }
}

void Executor::run_stretch(const Plan& plan, ArenaPool::Loan& arena, LiveValues& live, Trace* trace) const {
  const std::size_t needed = plan.arena_bytes + plan.outgoing_bytes;
  TINDRA_REQUIRE(machinery_.memory_limit == 0 || needed <= machinery_.memory_limit, kLimitExceeded,
                 "these input shapes need {} of working memory, above the memory limit of {}", format_bytes(needed),
                 format_bytes(machinery_.memory_limit));
  std::byte* const base = arena.at_least(plan.arena_bytes);
  const auto address_of = [&](const PlannedBuffer& buffer) -> const void* {
    switch (buffer.kind) {
      case PlannedBuffer::Kind::kArena: return base + buffer.arena_offset;
      case PlannedBuffer::Kind::kConstant: return buffer.constant.raw();
      case PlannedBuffer::Kind::kIncoming: return live.at(buffer.value).tensor.raw();
      case PlannedBuffer::Kind::kOutgoing: break;
    }
    return (live[buffer.value] = {.tensor = Tensor(buffer.type, buffer.shape), .is_fresh = true}).tensor.raw();
  };
  std::vector<std::byte*> addresses;
  addresses.reserve(plan.buffers.size());
  for (const PlannedBuffer& buffer : plan.buffers)
    addresses.push_back(static_cast<std::byte*>(const_cast<void*>(address_of(buffer))));

  for (const Step& step : plan.steps) {
    const auto work = [&] {
      with_context([&] { return tindra::describe(program_.graph(), program_.graph().node(step.node)); },
                   [&] { step.call(addresses, machinery_.threads); });
    };
    run_traced(trace, work, [&] { return describe(step); });
  }
  for (const auto& [id, tensor] : plan.constants) live[id] = {.tensor = tensor, .follows_from_shapes = true};
  if (trace != nullptr) trace->report.arena_bytes = std::max(trace->report.arena_bytes, plan.arena_bytes);
}

std::vector<Tensor> Executor::run_alone(std::size_t position, LiveValues& live, Trace* trace) const {
  const Node& node = program_.node(position);
  std::vector<Tensor> inputs;
  inputs.reserve(node.inputs.size());
  for (const ValueId id : node.inputs) inputs.push_back(tensor_of(id, live));
  std::vector<Tensor> outputs;
  const auto work = [&] {
    outputs = with_context([&] { return tindra::describe(program_.graph(), node, inputs); },
                           [&] { return evaluate_node(node, inputs, {machinery_.threads, this}); });
  };
  run_traced(trace, work, [&] {
    return describe(Step{.node = static_cast<NodeId>(position),
                         .kernel = node.op->name,
                         .backend = machinery_.backends.back()->name(),
                         .output_shape = outputs.empty() ? Shape{} : outputs[0].shape()});
  });
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    if (outputs[i]) live[node.outputs[i]] = {outputs[i]};
  }
  return outputs;
}

StepReport Executor::describe(const Step& step) const {
  const Node& node = program_.graph().node(step.node);
  StepReport report{.kernel = step.kernel,
                    .operation = node.op->name,
                    .backend = std::string(step.backend),
                    .nodes = {node.absorbed.begin(), node.absorbed.end()},
                    .output_shape = step.output_shape,
                    .flops = step.demand.flops,
                    .nominal_flops = step.nominal_flops,
                    .bytes = step.bytes,
                    .tasks = step.demand.tasks};
  if (!node.name.empty() || node.absorbed.empty())
    report.nodes.emplace(report.nodes.begin(), label_of(program_.graph(), node));
  return report;
}

PlanReport Executor::describe(const Plan& plan) const {
  PlanReport report{.arena_bytes = plan.arena_bytes, .complete = plan.end == program_.node_count()};
  for (const Step& step : plan.steps) report.steps.push_back(describe(step));
  return report;
}

}  // namespace tindra

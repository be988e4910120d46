#pragma once

#include <chrono>
#include <unordered_map>

#include "runtime/arena_pool.hpp"
#include "runtime/introspection.hpp"
#include "runtime/plan_cache.hpp"

namespace tindra {

// Collects the steps of a run as they are timed.
struct Trace {
  std::chrono::steady_clock::time_point start = std::chrono::steady_clock::now();
  PlanReport report;
};

// Runs one graph: planned stretches, and between them the nodes whose outputs' shapes depend on data.
class Executor final : private SubgraphRunner {
 public:
  // Both must outlive it.
  Executor(const Graph& graph, const Machinery& machinery);

  // `inputs` are the graph's own followed by its captures. The outputs share memory with nothing.
  std::vector<Tensor> run(std::span<const Tensor> inputs, Trace* trace = nullptr) const;

  // The same kernels on plans of its own, which show the main graph's values as they appear.
  void observe(std::span<const Tensor> inputs, const ValueObserver& observer) const;

  // The plan of the first stretch, from the cache or made afresh.
  std::shared_ptr<const Plan> first_plan(std::span<const Tensor> inputs) const;
  Plan bind_afresh(std::span<const Tensor> inputs) const;

  PlanReport describe(const Plan& plan) const;
  void release_working_memory() const;

 private:
  std::vector<Tensor> run(const Graph& subgraph, std::span<const Tensor> inputs) const override;

  LiveValues name_inputs(std::span<const Tensor> inputs) const;
  LiveValues compute(std::span<const Tensor> inputs, Trace* trace) const;
  void run_stretch(const Plan& plan, ArenaPool::Loan& arena, LiveValues& live, Trace* trace) const;
  std::vector<Tensor> run_alone(std::size_t position, LiveValues& live, Trace* trace) const;
  const Tensor& tensor_of(ValueId id, const LiveValues& live) const;
  StepReport describe(const Step& step) const;

  Program program_;
  const Machinery& machinery_;
  std::unordered_map<const Graph*, std::unique_ptr<Executor>> subgraphs_;
  mutable PlanCache plans_;
  mutable ArenaPool arenas_;
};

}  // namespace tindra

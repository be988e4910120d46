// Packs the constant weights of the fused operators, straight from wherever they lie.

#include <atomic>
#include <deque>
#include <map>
#include <tuple>

#include "backends/cpu/fused_ops.hpp"
#include "backends/cpu/lower/lowering.hpp"
#include "backends/cpu/weight_packing.hpp"
#include "base/files.hpp"
#include "passes/edits.hpp"
#include "passes/operands.hpp"

namespace tindra::cpu {
namespace {

struct PackingJob {
  WeightPacking packing;
  Tensor weights;
  ValueId packed;
  Index offset;  // In the block of all packed weights.
  Index first_task;
  std::atomic<Index> tasks_done{0};
};

class WeightPacker {
 public:
  explicit WeightPacker(Graph& graph) : graph_(graph) {}

  void plan(NodeId id) {
    Node& node = graph_.node(id);
    const bool is_matmul = node.is(kDomain, "MatMul");
    if (!is_matmul && !node.is(kDomain, "Conv") && !node.is(kDomain, "ConvTranspose")) return;
    ValueId source = node.input(kWeightsSlot);
    const std::optional<Shape> shape = graph_.info(source).fixed_shape();
    if (!shape || (is_matmul && shape->size() != 2)) return;
    const Node* producer = graph_.producer(source);
    const bool transposed = is_matmul && producer != nullptr && producer->is("Transpose") &&
                            permutation_of(graph_, *producer) == Ints{1, 0};
    if (transposed) source = producer->input(0);
    if (!graph_.constant(source) || graph_.constant(source).size() == 0) return;

    const WeightPacking packing = is_matmul ? WeightPacking::of_matrices(1, (*shape)[0], (*shape)[1], transposed)
                                            : WeightPacking::of_conv(node, *shape);
    const auto [entry, is_new] =
        packed_values_.try_emplace({source, packing.source(), node.attributes.get_int("group", 1)});
    if (is_new) {
      entry->second = graph_.add_value(graph_.value(source).name);
      jobs_.emplace_back(packing, graph_.constant(source), entry->second, floats_, tasks_);
      floats_ = checked_add(floats_, round_up(packing.floats(), kernels::kMaxLanes));
      tasks_ += packing.tasks();
    }
    node.attributes.set("weight_shape", *shape);
    graph_.set_input(id, kWeightsSlot, entry->second);
  }

  // One block for all, since only a large one gets huge pages. Each source is let go as soon as it is packed.
  void run(const Threads& threads) {
    graph_.remove_dead_code();
    Tensor block(DType::kFloat32, {floats_});
    threads.run(tasks_, [&](Index task, int) {
      PackingJob& job = *std::prev(std::ranges::upper_bound(jobs_, task, {}, &PackingJob::first_task));
      release_mapped_pages(job.packing.pack(task - job.first_task, job.weights.bytes().data(),
                                            block.mutable_data<float>() + job.offset));
      if (++job.tasks_done == job.packing.tasks()) job.weights = {};
    });
    for (const PackingJob& job : jobs_)
      graph_.set_info(job.packed, TensorInfo::of(block.part(job.offset, {job.packing.floats()})));
  }

 private:
  Graph& graph_;
  std::deque<PackingJob> jobs_;
  std::map<std::tuple<ValueId, WeightPacking::Source, Index>, ValueId> packed_values_;  // Shared weights stay shared.
  Index floats_ = 0;
  Index tasks_ = 0;
};

}  // namespace

void pack_weights(Graph& graph, const Threads& threads) {
  WeightPacker packer(graph);
  for (const NodeId id : graph.sorted_nodes()) packer.plan(id);
  packer.run(threads);
}

}  // namespace tindra::cpu

// Products with constant float32 weights become PackedConv and PackedMatMul. The weights are packed straight from
// wherever they lie.

#include <algorithm>
#include <atomic>
#include <compare>
#include <deque>
#include <map>

#include "backends/cpu/operators.hpp"
#include "backends/cpu/specialize/stages.hpp"
#include "backends/cpu/weight_packing.hpp"
#include "base/files.hpp"
#include "passes/operands.hpp"

namespace tindra::cpu {
namespace {

// Weights that several nodes share stay shared, if all this is the same for them.
struct PackingKey {
  ValueId source;
  int column_axis;
  Index groups;
  WindowKind kind;

  auto operator<=>(const PackingKey&) const = default;
};

struct PackingJob {
  WeightPacking packing;
  Tensor source;
  ValueId packed;
  Index offset;  // In the block of all packed weights.
  Index first_task;
  std::atomic<Index> tasks_done{0};
};

class WeightPacker {
 public:
  explicit WeightPacker(Graph& graph) : graph_(graph) {}

  void plan(NodeId id) {
    if (fused::is<fused::Conv>(graph_.node(id))) {
      plan_conv(id, fused::read<fused::Conv>(graph_.node(id)));
    } else if (fused::is<fused::MatMul>(graph_.node(id))) {
      plan_matmul(id, fused::read<fused::MatMul>(graph_.node(id)));
    }
  }

  // One block for all, since only a large one gets huge pages. Each source is let go as soon as it is packed.
  void run(const Threads& threads) {
    graph_.remove_dead_code();
    Tensor block(DType::kFloat32, {block_floats_});
    auto* const packed = block.mutable_data<float>();
    threads.run(tasks_, [&](Index task, int) {
      PackingJob& job = *std::prev(std::ranges::upper_bound(jobs_, task, {}, &PackingJob::first_task));
      release_mapped_pages(job.packing.pack(task - job.first_task, job.source.bytes().data(), packed + job.offset));
      if (++job.tasks_done == job.packing.tasks()) job.source = {};
    });
    for (const PackingJob& job : jobs_)
      graph_.set_info(job.packed, TensorInfo::of(block.part(job.offset, {job.packing.floats()})));
  }

 private:
  bool is_packable(ValueId weights) const {
    const Tensor& given = graph_.constant(weights);
    return given && given.type() == DType::kFloat32 && given.size() != 0;
  }

  void plan_conv(NodeId id, const fused::Conv& conv) {
    if (!is_packable(conv.weights)) return;
    const Shape shape = graph_.constant(conv.weights).shape();
    const ValueId weights = packed_weights({conv.weights, 0, conv.window.groups, conv.window.kind},
                                           WeightPacking::of_conv(conv.window, shape));
    replace_node(graph_, id, fused::parts_of(PackedConv{{conv.x, weights, shape}, conv.window, conv.epilogue}));
  }

  void plan_matmul(NodeId id, const fused::MatMul& product) {
    if (graph_.info(product.weights).rank() != 2) return;
    const Node* producer = graph_.producer(product.weights);
    const bool transposed =
        producer != nullptr && producer->is("Transpose") && permutation_of(graph_, *producer) == Ints{1, 0};
    const ValueId source = transposed ? producer->input(0) : product.weights;
    if (!is_packable(source)) return;
    Shape shape = graph_.constant(source).shape();
    if (transposed) std::ranges::reverse(shape);
    const ValueId weights = packed_weights({source, transposed ? 0 : 1, 1, WindowKind::kConv},
                                           WeightPacking::of_matrices(1, shape[0], shape[1], transposed));
    replace_node(graph_, id, fused::parts_of(PackedMatMul{{product.x, weights, shape}, product.epilogue}));
  }

  ValueId packed_weights(const PackingKey& key, const WeightPacking& packing) {
    const auto [entry, is_new] = packed_.try_emplace(key);
    if (!is_new) return entry->second;
    entry->second = graph_.add_value(graph_.value(key.source).name);
    jobs_.emplace_back(packing, graph_.constant(key.source), entry->second, block_floats_, tasks_);
    block_floats_ = checked_add(block_floats_, round_up(packing.floats(), kernels::kMaxLanes));
    tasks_ += packing.tasks();
    return entry->second;
  }

  Graph& graph_;
  std::deque<PackingJob> jobs_;
  std::map<PackingKey, ValueId> packed_;
  Index block_floats_ = 0;
  Index tasks_ = 0;
};

}  // namespace

void replace_node(Graph& graph, NodeId id, fused::NodeParts parts) {
  Node& old = graph.node(id);
  const ValueId output = old.output();
  const NodeId heir = graph.add_node(parts.type, std::move(parts.inputs), {}, std::move(parts.attributes), old.name);
  graph.node(heir).absorbed = std::move(old.absorbed);
  graph.node(heir).is_excluded = old.is_excluded;
  graph.remove_node(id);
  graph.set_output(heir, 0, output);
}

void pack_weights(Graph& graph, const OwnNodes& own, const Threads& threads) {
  WeightPacker packer(graph);
  for (const NodeId id : graph.sorted_nodes()) {
    if (own.contains(id)) packer.plan(id);
  }
  packer.run(threads);
}

}  // namespace tindra::cpu

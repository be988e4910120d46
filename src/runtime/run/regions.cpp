#include "runtime/run/regions.hpp"

#include <algorithm>
#include <cstring>
#include <mutex>

#include "runtime/load/deferral.hpp"
#include "runtime/run/executor.hpp"
#include "tensor/dtype.hpp"

namespace tindra {

struct PreparedRegions::Variant {
  Variant(std::vector<DeclaredType> given, Graph prepared, const Machinery& machinery)
      : types(std::move(given)), graph(std::move(prepared)), executor(graph, machinery, true) {}

  std::vector<DeclaredType> types;
  Graph graph;
  Executor executor;
};

PreparedRegions::PreparedRegions(const Machinery& machinery) : machinery_(machinery) {}
PreparedRegions::~PreparedRegions() = default;

const Executor* PreparedRegions::find_or_prepare(const Node& deferred, std::span<const Tensor> inputs) {
  constexpr std::size_t kMostVariants = 16;
  std::vector<DeclaredType> types = region_input_types(deferred, inputs);
  const std::scoped_lock lock(mutex_);
  for (auto [entry, end] = variants_.equal_range(&deferred); entry != end; ++entry) {
    if (entry->second->types == types) return &entry->second->executor;
  }
  if (variants_.count(&deferred) == kMostVariants) return nullptr;
  const std::scoped_lock alone(*machinery_.preparing);
  Graph graph = prepare_region(deferred, types, machinery_);
  share_weights(graph);
  auto variant = std::make_unique<Variant>(std::move(types), std::move(graph), machinery_);
  return &variants_.emplace(&deferred, std::move(variant))->second->executor;
}

// Regions that read one weight have each packed it.
void PreparedRegions::share_weights(Graph& graph) {
  constexpr std::size_t kWorthSharing = 4096;
  for (std::size_t i = 0; i < graph.value_id_limit(); ++i) {
    const auto id = static_cast<ValueId>(i);
    const Tensor own = graph.constant(id);
    if (own.byte_size() < kWorthSharing || !is_plain(own.type())) continue;
    const auto [first, end] = weights_.equal_range(own.byte_size());
    const auto earlier = std::find_if(first, end, [&](const auto& entry) {
      const Tensor& other = entry.second;
      return other.type() == own.type() && std::memcmp(other.bytes().data(), own.bytes().data(), own.byte_size()) == 0;
    });
    if (earlier != end) {
      graph.set_info(id, TensorInfo::of(earlier->second.reshaped(own.shape())));
    } else {
      weights_.emplace(own.byte_size(), own);
    }
  }
}

void PreparedRegions::release_working_memory() {
  const std::scoped_lock lock(mutex_);
  for (const auto& [node, variant] : variants_) variant->executor.release_working_memory();
}

}  // namespace tindra

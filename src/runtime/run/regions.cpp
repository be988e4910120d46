#include "runtime/run/regions.hpp"

#include <mutex>

#include "runtime/load/deferral.hpp"
#include "runtime/run/executor.hpp"

namespace tindra {

struct PreparedRegions::Variant {
  Variant(const Node& deferred, std::vector<DeclaredType> given, const Machinery& machinery)
      : types(std::move(given)), graph(prepare_region(deferred, types, machinery)), executor(graph, machinery, true) {}

  std::vector<DeclaredType> types;
  Graph graph;
  Executor executor;
};

PreparedRegions::PreparedRegions(const Machinery& machinery) : machinery_(machinery) {}
PreparedRegions::~PreparedRegions() = default;

const Executor* PreparedRegions::find_or_prepare(const Node& deferred, std::span<const Tensor> inputs) {
  constexpr std::size_t kMostVariants = 16;  // Each packs the weights again.
  std::vector<DeclaredType> types = region_input_types(deferred, inputs);
  const std::scoped_lock lock(mutex_);
  for (auto [entry, end] = variants_.equal_range(&deferred); entry != end; ++entry) {
    if (entry->second->types == types) return &entry->second->executor;
  }
  if (variants_.count(&deferred) == kMostVariants) return nullptr;
  const std::scoped_lock alone(*machinery_.preparing);
  return &variants_.emplace(&deferred, std::make_unique<Variant>(deferred, std::move(types), machinery_))
              ->second->executor;
}

void PreparedRegions::release_working_memory() {
  const std::scoped_lock lock(mutex_);
  for (const auto& [node, variant] : variants_) variant->executor.release_working_memory();
}

}  // namespace tindra

#pragma once

#include <memory>
#include <unordered_map>

#include "runtime/bind/program.hpp"

namespace tindra {

class Executor;

// The deferred regions of one graph (runtime/load/deferral.hpp), as prepared for the ranks that runs have shown so far.
// Safe for any number of threads.
class PreparedRegions {
 public:
  explicit PreparedRegions(const Machinery& machinery);
  ~PreparedRegions();

  // Null if the region has already been prepared in too many ways.
  const Executor* find_or_prepare(const Node& deferred, std::span<const Tensor> inputs);

  void release_working_memory();

 private:
  struct Variant;

  void share_weights(Graph& graph);

  const Machinery& machinery_;
  Mutex mutex_;
  std::unordered_multimap<const Node*, std::unique_ptr<Variant>> variants_;
  std::unordered_multimap<std::size_t, Tensor> weights_;  // Of all the variants, by size.
};

}  // namespace tindra

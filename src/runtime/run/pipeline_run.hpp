#pragma once

#include <span>

#include "runtime/bind/pipeline.hpp"

namespace tindra {

// Is to do `call`, which runs a tile of the pipeline's step with that number. Lanes call it at the same time.
using TilePerformer = FunctionRef<void(std::size_t step, int lane, FunctionRef<void()> call)>;

// `steps` and `buffers` are the whole plan's.
void run_pipeline(const Pipeline& pipeline, std::span<const Step> steps, std::span<std::byte* const> buffers,
                  const Threads& threads, TilePerformer perform);

}  // namespace tindra

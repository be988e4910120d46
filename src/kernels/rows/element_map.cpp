#include "kernels/rows/element_map.hpp"

#include "kernels/rows/strided_copy.hpp"

namespace tindra::kernels {
namespace {

constexpr Index kMapBlockBytes = 4096;  // Of the widest value. Several such fit in the first-level cache.

bool is_consecutive(const BlockWalk& walk, const BlockSchedule::Block& block) {
  return (walk.step == 1 || block.columns == 1) && (block.rows == 1 || walk.pitch == block.columns);
}

}  // namespace

ElementMap::ElementMap(const LoopNest& nest, std::vector<Value> values) : values_(std::move(values)) {
  TINDRA_ASSERT(values_.size() <= kMostValues && values_.back().function != nullptr);
  for (std::size_t operand = 0; operand < nest.strides.size(); ++operand) walks_.emplace_back(nest, operand);
  Index widest = 1;
  double cycles = 0;
  for (const Value& value : values_) {
    widest = std::max(widest, value.element_bytes);
    cycles += 0.05 * static_cast<double>(value.element_bytes * nest.elements());
  }
  const Index block = std::min(kMapBlockBytes / widest, nest.elements());
  const Index columns = std::min(nest.sizes.back(), block);
  schedule_ = BlockSchedule(nest, block / columns, columns, cycles);
  value_bytes_ = round_up(block * widest, kMaxLanes * Index{sizeof(float)});
  demand_ = {.tasks = schedule_.tasks(),
             .thread_floats = std::ssize(values_) * value_bytes_ / Index{sizeof(float)},
             .flops = static_cast<double>(nest.elements())};
}

void ElementMap::run(const Workspace& workspace, FunctionRef<const void*(std::size_t)> input, void* output) const {
  schedule_.run(workspace, [&](auto for_each_block, int thread) {
    std::array<const std::byte*, kMostValues> starts;
    std::array<const std::byte*, kMostValues> copied;  // Where the block in a value's scratch memory came from.
    std::array<const void*, kMostValues> rows;
    for (std::size_t i = 0, next = 0; i < values_.size(); ++i) {
      if (values_[i].function == nullptr) starts[i] = static_cast<const std::byte*>(input(next++));
    }
    BlockSchedule::Block before{};
    for_each_block([&](const BlockSchedule::Block& block) {
      const bool is_like_before = block.rows == before.rows && block.columns == before.columns;
      const Rectangle dense{block.columns, 1};
      before = block;
      const BlockWalk* walk = walks_.data();
      std::byte* const result = static_cast<std::byte*>(output) + walk->offset_of(block) * values_.back().element_bytes;
      const bool writes_directly = is_consecutive(*walk, block);
      auto* spare = reinterpret_cast<std::byte*>(workspace.scratch(thread));
      for (std::size_t i = 0; i < values_.size(); ++i, spare += value_bytes_) {
        const Value& value = values_[i];
        if (value.function != nullptr) {
          std::byte* const out = writes_directly && i + 1 == values_.size() ? result : spare;
          const auto [a, b, c] = value.operands;
          value.function(out, rows[a], rows[b], rows[c], block.rows * block.columns);
          rows[i] = out;
          continue;
        }
        ++walk;
        const std::byte* const from = starts[i] + walk->offset_of(block) * value.element_bytes;
        rows[i] = is_consecutive(*walk, block) ? from : spare;
        // What is broadcast, as a scalar is, often lies there already.
        if (rows[i] == spare && !(is_like_before && copied[i] == from))
          copy_rectangle(from, {walk->pitch, walk->step}, spare, dense, block.rows, block.columns, value.element_bytes);
        copied[i] = from;
      }
      if (writes_directly) return;
      copy_rectangle(spare - value_bytes_, dense, result, {walks_[0].pitch, walks_[0].step}, block.rows, block.columns,
                     values_.back().element_bytes);
    });
  });
}

}  // namespace tindra::kernels

#pragma once

#include <optional>
#include <span>
#include <vector>

#include "kernels/byte_grid.hpp"
#include "kernels/rows/loop_nest.hpp"
#include "kernels/simd/elementwise.hpp"

namespace tindra::kernels {

inline constexpr std::size_t kMaxChainInputs = 12;
inline constexpr std::size_t kMaxChainLinks = 24;

// One operation of a chain. Operands number the chain's inputs first and then the results of earlier links.
struct ChainLink {
  enum class Kind : std::uint8_t { kUnary, kBinary, kMultiplyAdd };
  Kind kind = Kind::kUnary;
  Unary unary;  // For kMultiplyAdd, applied to a * b + c.
  BinaryOp binary = BinaryOp::kAdd;
  std::size_t a = 0;
  std::size_t b = 0;
  std::size_t c = 0;
};

// A whole chain of the form activation(first_factor * second_factor + shift), by the numbers of its inputs.
struct ScaleAndShift {
  std::size_t first_factor;
  std::size_t second_factor;
  std::optional<std::size_t> shift;
  Unary activation;
};
std::optional<ScaleAndShift> as_scale_and_shift(std::span<const ChainLink> links, std::size_t input_count);

// Runs several elementwise operations on one block after another, so that only the first-level cache sees what lies
// between them. The last link gives the output. A chain with none quantises or dequantises its input.
class ElementwiseChain {
 public:
  // Operand 0 of the nest is the output, whose innermost stride must be 1, and the inputs follow. Those that have
  // one of `grids`, in the same order, are bytes.
  ElementwiseChain(const LoopNest& nest, std::vector<ChainLink> links, std::vector<ByteGrid> grids = {});

  Demand demand() const { return demand_; }
  const BlockSchedule& schedule() const { return schedule_; }
  void run(const Workspace& workspace, std::span<const void* const> inputs, void* output) const;

 private:
  void fuse_scale_and_shift();

  std::vector<ChainLink> links_;
  std::vector<ByteGrid> grids_;
  BlockWalk output_;
  std::vector<BlockWalk> inputs_;
  BlockSchedule schedule_;
  Demand demand_;
};

}  // namespace tindra::kernels

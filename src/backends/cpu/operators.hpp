#pragma once

#include "fused/products.hpp"
#include "kernels/product/narrow_matrix.hpp"
#include "kernels/simd/cells.hpp"

// The operators that only the CPU has. They are written as the fused ones are: see fused/operator.hpp.

namespace tindra::cpu {

using fused::Operands;
using fused::Results;

inline constexpr std::string_view kDomain = "tindra.cpu";

const OpRegistry& operators();

// Both factors of a product of floats as the microkernel reads them.
struct PackedFactors {
  ValueId x = ValueId::kNone;
  ValueId weights = ValueId::kNone;  // A flat array of panels.
  Shape weight_shape;                // What they had.

  void fields(auto& f) {
    f.input("x", x);
    f.input("weights", weights);
    f.setting("weight_shape", weight_shape);
  }

  Results result(const Operands& operands, const fused::Epilogue& epilogue, SymShape shape, int channel_axis) const;
};

// What a pointwise convolution may do to its input on the way in: activation(x * scale + shift).
struct Prologue {
  ValueId scale = ValueId::kNone;  // For each channel, or for each sample and channel. Without it there is no prologue.
  ValueId shift = ValueId::kNone;  // For each channel.
  kernels::Unary activation;

  explicit operator bool() const { return scale != ValueId::kNone; }

  void fields(auto& f) {
    f.optional_input(scale);
    f.optional_input(shift);
    f.setting("prologue", activation);
  }
};

struct PackedConv {
  static constexpr fused::Name kName{"Conv", kDomain};

  PackedFactors factors;
  fused::ConvWindow window;
  fused::Epilogue epilogue;
  Prologue prologue;

  void fields(auto& f) {
    factors.fields(f);
    window.fields(f);
    epilogue.fields(f);
    prologue.fields(f);
  }
  Results infer(const Operands& operands) const;

  bool can_have_prologue() const;
};

struct PackedMatMul {
  static constexpr fused::Name kName{"MatMul", kDomain};

  PackedFactors factors;
  fused::Epilogue epilogue;

  void fields(auto& f) {
    factors.fields(f);
    epilogue.fields(f);
  }
  Results infer(const Operands& operands) const;
};

// Weights that stay narrow in memory (kernels/product/narrow_matrix.hpp).
struct NarrowWeights {
  ValueId packed = ValueId::kNone;  // Bytes.
  kernels::NarrowShape shape;

  void fields(auto& f) {
    f.input("weights", packed);
    f.choice("weight_type", shape.weights, DType::kUInt4);
    f.setting("depth", shape.depth);
    f.setting("columns", shape.columns);
    f.setting("block", shape.block);
    f.choice("scale_type", shape.scales, DType::kBFloat16);
    f.choice("zero_point_type", shape.zero_points, DType::kUInt8);
  }

  void check(const Operands& operands) const;
};

struct NarrowMatMul {
  static constexpr fused::Name kName{"NarrowMatMul", kDomain};

  ValueId x = ValueId::kNone;
  NarrowWeights weights;
  fused::Epilogue epilogue;
  bool may_round_input = false;

  void fields(auto& f) {
    f.input("x", x);
    weights.fields(f);
    epilogue.fields(f);
    f.setting("may_round_input", may_round_input);
  }
  Results infer(const Operands& operands) const;
};

// Looks up columns of packed weights, so that an embedding table and the product that is tied to it share one copy.
struct NarrowGather {
  static constexpr fused::Name kName{"NarrowGather", kDomain};

  ValueId indices = ValueId::kNone;
  NarrowWeights weights;
  bool gives_zeros_outside = false;

  void fields(auto& f) {
    f.input("indices", indices);
    weights.fields(f);
    f.setting("gives_zeros_outside", gives_zeros_outside);
  }
  Results infer(const Operands& operands) const;
};

// The steps of an RNN, GRU or LSTM, with ONNX's three outputs.
struct Recurrence {
  static constexpr fused::Name kName{"Recurrence", kDomain};

  ValueId from_input = ValueId::kNone;  // The inputs' share of the gates, for all steps.
  ValueId weights = ValueId::kNone;     // The state's: packed for each direction or, with rank 3, as ONNX has them.
  ValueId candidate_bias = ValueId::kNone;
  ValueId lengths = ValueId::kNone;
  ValueId first_state = ValueId::kNone;
  ValueId first_cell = ValueId::kNone;
  kernels::Cell cell = kernels::Cell::kLstm;
  std::int64_t units = 0;
  bool reverse = false;
  bool batch_first = false;

  void fields(auto& f) {
    f.input("from_input", from_input);
    f.input("weights", weights);
    f.optional_input(candidate_bias);
    f.optional_input(lengths);
    f.optional_input(first_state);
    f.optional_input(first_cell);
    f.choice("cell", cell, kernels::Cell::kGruResetFirst);
    f.setting("units", units);
    f.setting("reverse", reverse);
    f.setting("batch_first", batch_first);
  }
  Results infer(const Operands& operands) const;
};

// Turns channels in the order [phase][channel] into neighbouring pixels.
struct Interleave {
  static constexpr fused::Name kName{"Interleave", kDomain};

  ValueId x = ValueId::kNone;
  ValueId sizes = ValueId::kNone;  // The result's shape.
  Ints phases;                     // For each spatial axis: how many pixels each position becomes,
  Ints skipped;                    // and how many of all those are cut from the start.

  void fields(auto& f) {
    f.input("x", x);
    f.input("sizes", sizes);
    f.setting("phases", phases);
    f.setting("skipped", skipped);
  }
  Results infer(const Operands& operands) const;
};

// Computes the results of a widened convolution that are not finite again, from the original weights.
struct MendWidened {
  static constexpr fused::Name kName{"MendWidened", kDomain};

  ValueId result = ValueId::kNone;
  ValueId x = ValueId::kNone;
  ValueId weights = ValueId::kNone;
  ValueId bias = ValueId::kNone;
  fused::ConvWindow window;  // The widened one, whose last stride is the number of phases.

  void fields(auto& f) {
    f.input("result", result);
    f.input("x", x);
    f.input("weights", weights);
    f.optional_input(bias);
    window.fields(f);
  }
  Results infer(const Operands& operands) const;

  SymShape widened(SymShape weight_shape) const;
};

}  // namespace tindra::cpu

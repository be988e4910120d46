#pragma once

#include "backends/cpu/operators.hpp"
#include "fused/elementwise.hpp"
#include "kernels/product/formats.hpp"

// The CPU's operators on 8-bit activations. With them, what a model quantises is bytes in memory too.

namespace tindra::cpu {

using kernels::ByteGrid;

DType type_on(const ByteGrid& grid);  // Float32 if it is absent.

void grid_field(fused::FieldWriter& f, std::string_view name, const ByteGrid& grid);
void grid_field(fused::FieldReader& f, std::string_view name, ByteGrid& grid);
void format_field(fused::FieldWriter& f, const kernels::ByteFormat* format);
void format_field(fused::FieldReader& f, const kernels::ByteFormat*& format);

// kernels::SumsEpilogue, by the values that it reads.
struct ByteEpilogue {
  ValueId scale = ValueId::kNone;  // These two are as in fused::Quantization.
  ValueId x_scale = ValueId::kNone;
  fused::Epilogue floats;
  ByteGrid before_residual;
  ByteGrid residual_grid;  // With it, the residual is bytes.
  ByteGrid result;
  ValueId table = ValueId::kNone;  // What each byte of the result becomes.

  void fields(auto& f) {
    f.optional_input(scale);
    f.optional_input(x_scale);
    floats.fields(f);
    grid_field(f, "before_residual", before_residual);
    grid_field(f, "residual_grid", residual_grid);
    grid_field(f, "result", result);
    f.optional_input(table);
  }

  DType checked_type(const Operands& operands, const SymShape& shape, Sym channels) const;
  std::string text() const;  // For the name of a step.
};

// A convolution or a matrix product of 8-bit integers.
struct ByteProduct {
  static constexpr fused::Name kName{"ByteProduct", kDomain};

  enum class Method : std::uint8_t {
    kConv,           // The weights are panels (kernels/product/byte_matrix.hpp).
    kMatMul,         // So they are here.
    kChannelwise,    // They are floats less their zero points, packed by kernels::SlidingWindow.
    kOfActivations,  // They and their zero points are as the model has them, and are packed in every run.
  };

  Method method = Method::kConv;
  ValueId x = ValueId::kNone;
  ValueId x_zero = ValueId::kNone;
  ValueId weights = ValueId::kNone;
  ValueId weights_zero = ValueId::kNone;
  Shape weight_shape;  // What they had before they were packed.
  fused::ConvWindow window;
  ByteEpilogue epilogue;

  // The rest is for panels.
  const kernels::ByteFormat* format = &kernels::byte_format_for_any_weights();
  ValueId column_sums = ValueId::kNone;
  ValueId extra_index = ValueId::kNone;
  ValueId extra_weights = ValueId::kNone;

  void fields(auto& f) {
    f.choice("method", method, Method::kOfActivations);
    f.input("x", x);
    f.optional_input(x_zero);
    f.input("weights", weights);
    f.optional_input(weights_zero);
    f.setting("weight_shape", weight_shape);
    window.fields(f);
    epilogue.fields(f);
    format_field(f, format);
    f.optional_input(column_sums);
    f.optional_input(extra_index);
    f.optional_input(extra_weights);
  }
  Results infer(const Operands& operands) const;

  bool convolves() const { return method == Method::kConv || method == Method::kChannelwise; }
  kernels::ByteShape panels(kernels::ByteDot dot) const;

 private:
  void check_packed_weights(const Operands& operands, Sym channels) const;
};

// A chain of which some inputs, or the result, are bytes. With no links it only changes its one input's form.
struct ByteChain {
  static constexpr fused::Name kName{"ByteChain", kDomain};

  fused::Elementwise chain;
  std::vector<ByteGrid> input_grids;
  ByteGrid result;

  void fields(auto& f) {
    chain.fields(f);
    input_grids.resize(chain.inputs.size());
    for (std::size_t i = 0; i < input_grids.size(); ++i) grid_field(f, "grid " + std::to_string(i), input_grids[i]);
    grid_field(f, "result", result);
  }
  Results infer(const Operands& operands) const;

  std::string text() const;
};

// Any function of one byte.
struct ByteTable {
  static constexpr fused::Name kName{"ByteTable", kDomain};

  ValueId x = ValueId::kNone;
  ValueId table = ValueId::kNone;  // By the bits of the byte.

  void fields(auto& f) {
    f.input("x", x);
    f.input("table", table);
  }
  Results infer(const Operands& operands) const;
};

// AveragePool of bytes. With no window it is GlobalAveragePool, whose result is floats.
struct ByteAverage {
  static constexpr fused::Name kName{"ByteAverage", kDomain};

  ValueId x = ValueId::kNone;
  ByteGrid grid;
  fused::ConvWindow window;
  bool rounds_up = false;
  bool counts_padding = false;
  ByteGrid result;

  void fields(auto& f) {
    f.input("x", x);
    grid_field(f, "grid", grid);
    window.fields(f);
    f.setting("rounds_up", rounds_up);
    f.setting("counts_padding", counts_padding);
    grid_field(f, "result", result);
  }
  Results infer(const Operands& operands) const;

  bool is_global() const { return window.kernel_shape.empty(); }
  Attributes pool_attributes() const;
};

}  // namespace tindra::cpu

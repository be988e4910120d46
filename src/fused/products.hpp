#pragma once

#include "fused/epilogue.hpp"
#include "ops/nn/window.hpp"

namespace tindra::fused {

// Present if both factors of a product are 8-bit integers. The zero points are
// subtracted, and the sums are exact.
struct Quantization {
  bool is_present = false;
  ValueId x_zero = ValueId::kNone;        // One for all.
  ValueId weights_zero = ValueId::kNone;  // One for all, or one for each output channel. So is the scale.
  ValueId scale = ValueId::kNone;         // Turns the sums into floats. Without it they are int32, with no epilogue.
  ValueId x_scale = ValueId::kNone;       // One further factor of the scale, as dynamic quantisation has.

  void fields(auto& f) {
    f.setting("quantized", is_present);
    f.optional_input(x_zero);
    f.optional_input(weights_zero);
    f.optional_input(scale);
    f.optional_input(x_scale);
  }
};

// How a convolution's kernel moves over its input. The lists are as in ONNX, and empty where it has a default.
struct ConvWindow {
  WindowKind kind = WindowKind::kConv;
  std::int64_t groups = 1;
  std::string auto_pad = "NOTSET";
  Ints strides, dilations, pads, kernel_shape, output_padding, output_shape;

  static ConvWindow of(const Node& convolution_or_pool);

  void fields(auto& f) {
    bool transposes = is_transposed();
    f.setting("transposed", transposes);
    kind = transposes ? WindowKind::kConvTranspose : WindowKind::kConv;
    f.setting("groups", groups);
    f.setting("auto_pad", auto_pad);
    for_each_list([&](std::string_view name, Ints& list) { f.setting(name, list); });
  }

  bool is_transposed() const { return kind == WindowKind::kConvTranspose; }
  Attributes as_attributes() const;

  // For an input and weights of these shapes.
  SymShape result_shape(const SymShape& x, const SymShape& weights) const;
  SymWindow resolved(const SymShape& x, const SymShape& weights) const;
  Window resolved(const Shape& x, const Shape& weights) const;

 private:
  void for_each_list(FunctionRef<void(std::string_view, Ints&)> visit);
};

// ONNX's Conv or ConvTranspose, with an epilogue.
struct Conv {
  static constexpr Name kName{"Conv"};

  ValueId x = ValueId::kNone;
  ValueId weights = ValueId::kNone;
  ConvWindow window;
  Epilogue epilogue;
  Quantization quantization;

  void fields(auto& f) {
    f.input("x", x);
    f.input("weights", weights);
    window.fields(f);
    epilogue.fields(f);
    quantization.fields(f);
  }
  Results infer(const Operands& operands) const;
  Tensor define(const Twin& twin) const;
};

// ONNX's MatMul, with an epilogue. Only a product with one matrix of weights may have a bias or a residual.
struct MatMul {
  static constexpr Name kName{"MatMul"};

  ValueId x = ValueId::kNone;
  ValueId weights = ValueId::kNone;
  Epilogue epilogue;
  Quantization quantization;

  void fields(auto& f) {
    f.input("x", x);
    f.input("weights", weights);
    epilogue.fields(f);
    quantization.fields(f);
  }
  Results infer(const Operands& operands) const;
  Tensor define(const Twin& twin) const;
};

// Checks a product's scale and epilogue against its result, and gives the result's type.
DType product_type(const Operands& operands, const Quantization& quantization, const Epilogue& epilogue,
                   const SymShape& result, Sym channels);

}  // namespace tindra::fused

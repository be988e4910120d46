#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "graph/graph.hpp"

// The sliding window of convolutions and pools, over any number of spatial axes.

namespace tindra {

enum class WindowKind : std::uint8_t { kConv, kConvTranspose, kPool };

// Tap k of output o reads input o * stride + k * dilation - pad_begin. In a transposed convolution, input o adds to
// the output at that position instead.
template <class Size>
struct BasicWindowAxis {
  Size input;
  Size kernel;
  std::int64_t stride;
  std::int64_t dilation;
  Size pad_begin;  // Never negative.
  // With ceil_mode a pool's last window may reach past it. In a transposed convolution it is what is cut from the end,
  // less output_padding, and so may be negative.
  Size pad_end;
  Size output;  // At least 1.

  Size extent() const { return (kernel - 1) * dilation + 1; }
};

using SymWindowAxis = BasicWindowAxis<Sym>;
using SymWindow = std::vector<SymWindowAxis>;
using WindowAxis = BasicWindowAxis<std::int64_t>;
using Window = std::vector<WindowAxis>;

// Resolves and checks auto_pad, pads, strides, dilations, kernel_shape, ceil_mode, output_padding and output_shape.
// `input` is [N, C, spatial...]. `kernel` has the spatial axes alone; if it is empty, kernel_shape gives them.
SymWindow sym_window(WindowKind kind, const Attributes& attributes, const SymShape& input,
                     std::span<const Sym> kernel = {});
Window fixed_window(WindowKind kind, const Attributes& attributes, const Shape& input,
                    std::span<const std::int64_t> kernel = {});

// Of a node of any convolution or pooling operator but the global pools. Its inputs' ranks must be known.
SymWindow sym_window(const Node& node, std::span<const TensorInfo* const> inputs);
Window fixed_window(const Node& node, std::span<const TensorInfo* const> inputs);

// [batch, channels, the output size of each axis...]
SymShape window_output_shape(Sym batch, Sym channels, const SymWindow& window);

// The output shape of a convolution with weights of that shape, whose channels and `group` it checks.
SymShape conv_output_shape(WindowKind kind, const Attributes& attributes, const SymShape& input,
                           const SymShape& weights);

// The product of one field over the axes, such as &WindowAxis::kernel.
std::int64_t window_size(const Window& window, std::int64_t WindowAxis::* field);

// A table [taps][count] for the outputs from `first` on: where each tap lies in a plane of the input, or -1 in the
// padding. Taps and outputs are numbered row-major.
Ints window_sources(const Window& window, std::int64_t first, std::int64_t count);

}  // namespace tindra

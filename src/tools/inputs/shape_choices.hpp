#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tindra/session.hpp"

namespace tindra {

class Graph;
struct GraphPort;

// What --shape and --dim ask for.
struct ShapeChoices {
  std::map<std::string, Shape, std::less<>> shapes;             // By input.
  std::optional<Shape> unnamed_shape;                           // For every other required input that it fits.
  std::map<std::string, std::int64_t, std::less<>> dimensions;  // By the name of a dynamic axis.

  void add_shape(std::string_view text);       // "[NAME=]1x3x64x64"
  void add_dimensions(std::string_view text);  // "batch=8" or "height=64,width=48"
  bool empty() const { return shapes.empty() && !unnamed_shape && dimensions.empty(); }
};

// Fixes the declared axes of `ports` to the sizes of the `given` tensors and to those chosen. A size carries over to
// the axes of the same name that nothing else decides. Throws for a choice that the ports or the tensors rule out.
void fix_input_axes(std::vector<GraphPort>& ports, const ShapeChoices& choices, const NamedTensors& given = {});

// The same for a graph's inputs, before anything is inferred. Axes that are not chosen stay dynamic.
void fix_input_axes(Graph& graph, const ShapeChoices& choices);

}  // namespace tindra

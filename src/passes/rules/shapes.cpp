// Shape arithmetic reads the graph's inputs where it can, so that it holds on to no intermediate value.

#include <algorithm>

#include "passes/rules/rules.hpp"

namespace tindra {
namespace {

// The input that has `size` as one of its dynamic axes.
ValueId input_with_size(const Graph& graph, Sym size) {
  if (size.is_constant() || !depends_only_on_inputs(size)) return ValueId::kNone;
  const SymProgram program = SymProgram::compile({&size, 1});
  return program.instructions.size() == 1 ? graph.inputs()[program.instructions[0].a].value : ValueId::kNone;
}

void read_from_input_shape(Rewrite& r) {
  const std::vector<Sym>& sizes = r.graph().info(r.result()).symbolic;
  const auto dynamic = std::ranges::find_if_not(sizes, &Sym::is_constant);
  const ValueId input = dynamic != sizes.end() ? input_with_size(r.graph(), *dynamic) : ValueId::kNone;
  const std::optional<Shape> layout = r.graph().info(r.result()).fixed_shape();
  if (input == ValueId::kNone || !layout) return;
  const SymShape& shape = r.shape(input);
  Ints axes;
  for (const Sym size : sizes) {
    axes.push_back(std::ranges::find(shape, size) - shape.begin());
    if (axes.back() == std::ssize(shape)) return;
  }
  const ValueId whole = r.add("Shape", {input});
  const bool is_whole = layout->size() == 1 && sizes == shape;
  r.replace_root(is_whole ? whole : r.add("Gather", {whole, r.add_constant(Tensor::of(*layout, axes))}));
}

// Whether the value is anything but the Shape of an input, or a Gather from that.
bool takes_a_detour(const Match& m) {
  const Node* shape = m.root().is("Gather") ? m.graph().producer(m.root().input(0)) : &m.root();
  return shape == nullptr || !shape->is("Shape") || m.graph().producer(shape->input(0)) != nullptr;
}

}  // namespace

std::vector<Rule> shape_rules() {
  using namespace pattern;
  const Pattern sizes =
      either({op("Shape"), op("Gather"), op("Slice"), op("Concat"), op("Unsqueeze"), op("Squeeze"), op("Reshape")})
          .where([](const Graph& graph, ValueId id) { return !graph.info(id).symbolic.empty(); });
  return {{"read-input-shapes", sizes, takes_a_detour, read_from_input_shape}};
}

}  // namespace tindra

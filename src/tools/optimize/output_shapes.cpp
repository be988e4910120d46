#include "tools/optimize/output_shapes.hpp"

namespace tindra {

void update_output_shapes(Graph& graph, bool fix_dynamic_axes) {
  std::vector<GraphPort> ports = graph.outputs();
  for (GraphPort& port : ports) {
    const std::optional<SymShape>& inferred = graph.info(port.value).shape;
    if (!inferred || !port.type.has_shape || !port.type.containers.empty()) continue;
    if (inferred->size() != port.type.shape.size()) {
      port.type.has_shape = false;  // The writer then declares what is inferred.
      port.type.shape.clear();
    }
    for (std::size_t i = 0; i < port.type.shape.size(); ++i) {
      DeclaredType::Axis& axis = port.type.shape[i];
      if ((*inferred)[i].is_constant() && (fix_dynamic_axes || axis.size >= 0)) axis = {.size = (*inferred)[i].value()};
    }
  }
  graph.set_outputs(std::move(ports));
}

}  // namespace tindra

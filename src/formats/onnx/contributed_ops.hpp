#pragma once

#include "graph/model.hpp"

namespace tindra {

// onnxruntime's quantiser writes operators of the domain com.microsoft where ONNX has no QLinear one. This replaces
// each by the standard nodes that define it, in subgraphs too. One that it does not know stays, to be refused by name.
void expand_contributed_operators(Model& model);

}  // namespace tindra

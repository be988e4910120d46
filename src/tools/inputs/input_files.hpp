#pragma once

#include <span>
#include <string>

#include "graph/graph.hpp"
#include "tools/inputs/inputs.hpp"

namespace tindra {

// Adds the tensors in `files`, each "[NAME=]FILE" or typed values. One that is not named, there or in its file, goes to
// the first required input that still lacks a tensor. Pictures, sounds and typed values are fitted to `ports`, which
// are the model's inputs with some more axes fixed. With `maps_files`, tensors may borrow their files, as map_tensors()
// says.
void load_input_files(std::span<const std::string> files, std::span<const GraphPort> ports, const Model& model,
                      Inputs& inputs, bool maps_files = false);

}  // namespace tindra

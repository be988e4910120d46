#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "tindra/session.hpp"
#include "tools/inputs/shape_choices.hpp"

namespace tindra {

struct Model;

struct InputOptions {
  // Each "[NAME=]FILE": tensors, a test_data_set folder, a picture or a sound. Where no such file exists, typed values.
  std::vector<std::string> files;
  NamedTensors tensors;  // Those that the caller has in memory.
  ShapeChoices shapes;
  std::int64_t seed = 0;
};

struct Inputs {
  NamedTensors tensors;
  std::vector<std::string> notes;  // What was chosen or converted, one line each, for the user to see.
};

// A tensor for every required input: the given one, converted to the input's type where that loses nothing but
// float64's extra digits, and otherwise seeded random values of a shape and range that the model can work on.
// The same seed gives the same values on every machine.
Inputs make_inputs(const Model& model, const InputOptions& options = {});

}  // namespace tindra

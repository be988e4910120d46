// An ONNX file, through loading and running.

#include "harness.hpp"

void tindra::fuzzing::try_input(std::span<const std::byte> input) { run_twice(Session::from_bytes(input, kOptions)); }

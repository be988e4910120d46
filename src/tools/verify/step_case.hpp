#pragma once

#include <filesystem>

#include "tools/verify/lockstep.hpp"

namespace tindra {

// Writes a step as one of ONNX's test cases: `folder`/model.onnx with its nodes alone, and test_data_set_0 with what
// the engine gave them and what they should have made of it.
void save_step_case(const std::filesystem::path& folder, const Model& model, const Session& session,
                    const NamedTensors& inputs, std::string_view value, const Divergence& step);

}  // namespace tindra

#pragma once

#include <string_view>
#include <vector>

#include "formats/onnx/tensor_proto.hpp"

namespace tindra {

// The tensors come in the order of their names, as the file keeps no other. Given an `owner`, numbers borrow `content`
// and hold on to it. Otherwise they own their memory.
std::vector<NamedTensor> parse_safetensors(std::string_view content, const std::shared_ptr<const void>& owner = {});

}  // namespace tindra

#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>

namespace tindra {

using Json = nlohmann::ordered_json;

// Indented. Names from a model need not be valid UTF-8, and must not make this throw.
std::string to_text(const Json& json);

}  // namespace tindra

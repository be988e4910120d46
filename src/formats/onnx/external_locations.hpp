#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace tindra {

// The external data files that a model names, relative to its folder. None need exist, and none is opened.
std::vector<std::string> external_data_locations(const std::filesystem::path& model);

}  // namespace tindra

#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "tools/inputs/shape_choices.hpp"
#include "tools/json.hpp"
#include "tools/model_source.hpp"

namespace tindra {

struct CompileReport {
  std::filesystem::path written;
  std::size_t bytes = 0;
  std::size_t portable_bytes = 0;
  std::size_t prepared_bytes = 0;

  // Subgraphs count too.
  std::int64_t original_nodes = 0;
  std::int64_t portable_nodes = 0;
  std::int64_t prepared_nodes = 0;

  std::string backend;
  std::string instruction_set;
  std::vector<std::string> warnings;
};

// Writes the model as a .tindra file, prepared for this build, this CPU and sessions with these options.
// `destination` may be the model's own file.
CompileReport compile(const ModelSource& source, const std::filesystem::path& destination,
                      const ShapeChoices& shapes = {}, const SessionOptions& options = {});

std::string to_text(const CompileReport& report);
Json to_json(const CompileReport& report);

}  // namespace tindra

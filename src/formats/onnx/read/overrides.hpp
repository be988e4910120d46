#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <span>
#include <string>
#include <string_view>

#include "graph/graph.hpp"
#include "tindra/session.hpp"

namespace tindra {

// What a caller supplies in place of a model's own, as onnxruntime's session options can. The reader applies these,
// since data that is replaced need not exist.
struct Overrides {
  using Sizes = std::map<std::string, std::int64_t, std::less<>>;

  NamedTensors initializers;  // A name that the model lacks is passed over, so one set can serve several models.
  NamedTensors external_initializers;     // The model must have each of these.
  NamedTensors external_files;            // Their bytes, by location. If there are any, no file is looked for.
  std::filesystem::path external_folder;  // Where external data lies, if not beside the model.
  Sizes sizes_by_name;                    // Of the inputs' dynamic axes.
  Sizes sizes_by_denotation;              // The same by ONNX's denotations, in lower case: "data_batch".

  // Null if the initializer is not replaced.
  const Tensor* replacement_of(std::string_view initializer) const;

  // Throws if it is not among the files.
  std::span<const std::byte> external_file(std::string_view location) const;

  // `denotations` has one for each of the input's axes.
  void fix_axes(GraphPort& input, std::span<const std::string_view> denotations) const;
};

}  // namespace tindra

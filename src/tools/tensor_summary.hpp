#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "tindra/session.hpp"
#include "tools/json.hpp"

namespace tindra {

struct ClassScore {
  std::int64_t index = 0;
  double score = 0;
  double probability = 0;  // The score itself if the scores already sum to 1, and otherwise their softmax.
};

// What a person wants to know of an output at a glance.
struct TensorSummary {
  struct Statistics {
    double lowest = 0;
    double highest = 0;
    double mean = 0;
    double deviation = 0;
  };

  Tensor tensor;
  std::optional<Statistics> statistics;  // Of the finite elements, if there are any.
  std::int64_t nans = 0;
  std::int64_t infinities = 0;

  // For each of the first few samples, best first, if the tensor is shaped like a classifier's scores.
  std::vector<std::vector<ClassScore>> top_classes;

  std::vector<TensorSummary> items;  // Of a sequence or an optional.
};

// Whether an output's name says that it holds embeddings or the like, which are shaped as scores are.
bool is_named_like_features(std::string_view name);

// `name` tells scores from other outputs of the same shape, such as embeddings.
TensorSummary summarize(const Tensor& tensor, std::string_view name);

std::string to_text(const TensorSummary& summary);  // Type and shape, and then indented lines.
Json to_json(const TensorSummary& summary);

Json shapes_json(const NamedTensors& tensors);  // The name, type and shape of each.

}  // namespace tindra

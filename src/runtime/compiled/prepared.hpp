#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "runtime/compiled/container.hpp"
#include "runtime/run/engine.hpp"

// The stored form of a PreparedModel. Only the build that wrote it need be able to read it.

namespace tindra::compiled {

// Raise it whenever the stored form of some model changes its meaning: this encoding, a fused operator's inputs or
// attributes, the numbers of the kernels' functions, or how weights are packed. tests/cpp/compiled notices most.
inline constexpr int kPreparedRevision = 10;

// All that preparation depends on besides the model, as lines of "name: value".
std::string prepared_key(const SessionOptions& options);

// Why what was prepared under the `stored` key does not serve these options here. Absent if it does.
std::optional<std::string> key_mismatch(std::string_view stored, const SessionOptions& options);

struct EncodedModel {
  std::string graph;
  std::vector<Tensor> weights;  // In the order of their section, where each is padded to kAlignment.

  void emit_weights(Sink sink) const;
};

EncodedModel encode_prepared(const PreparedModel& prepared);

// Constants borrow `weights`, which must be aligned to kAlignment, and hold on to `owner`.
PreparedModel decode_prepared(Bytes graph, Bytes weights, std::shared_ptr<const void> owner);

// For weights that need be neither aligned nor there for long.
PreparedModel decode_prepared_copy(Bytes graph, Bytes weights);

}  // namespace tindra::compiled

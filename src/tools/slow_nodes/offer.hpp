#pragma once

#include <span>

#include "runtime/bind/program.hpp"

namespace tindra {

struct OfferOutcome {
  bool is_taken = false;  // By a back end other than the reference.
  double flops = 0;       // As that back end counts them.
};

// Asks the back ends for a node's steps, as binding would, and throws the steps away. All shapes must be numbers.
OfferOutcome offer_to_backends(const Node& node, std::span<const TensorInfo* const> inputs,
                               std::span<const TensorInfo> outputs, const Machinery& machinery);

}  // namespace tindra

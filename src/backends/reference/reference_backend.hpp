#pragma once

#include <memory>

#include "backends/backend.hpp"

namespace tindra {

// Runs each node on its operator's own definition.
std::unique_ptr<Backend> make_reference_backend();

}  // namespace tindra

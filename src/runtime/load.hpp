#pragma once

#include "graph/model.hpp"
#include "tindra/session.hpp"

namespace tindra {

// Loads a model that is already in memory. The session no longer depends on what its tensors borrowed.
Session open_session(Model model, const SessionOptions& options = {});

}  // namespace tindra

#pragma once

#include "formats/onnx/read/reader.hpp"
#include "graph/model.hpp"
#include "tindra/session.hpp"

namespace tindra {

// Throws, naming what is missing, unless this machine can run the back end. Loading and planning do not need that.
void require_hardware(const SessionOptions& options);

// Reads no more of a file than a session with these options needs.
ReadOptions reading_for(const SessionOptions& options, std::shared_ptr<const Overrides> overrides = nullptr);

// Loads a model that is already in memory. The session no longer depends on what its tensors borrowed.
Session open_session(Model model, const SessionOptions& options = {});

}  // namespace tindra

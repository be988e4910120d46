#pragma once

#include <optional>

#include "tindra/session.hpp"
#include "tools/upscale/model.hpp"

// What JavaScript can ask for. Each call takes its arguments from the wire and gives its results to it.

namespace tindra::web {

struct OpenModel {
  Session session;
  std::optional<UpscaleModel> upscaler;  // Once it has been asked for.
};

OpenModel& take_open_model();

// These three take a model's files. Each first gives the external data files that it lacks, and ends if there are any.
void open_call();
void inspect_call();
void sample_inputs_call();

void run_call();
void release_call();

void describe_upscaler_call();
void upscale_call();
void bicubic_call();

}  // namespace tindra::web

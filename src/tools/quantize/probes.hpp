#pragma once

#include <vector>

#include "tools/quantize/examiner.hpp"
#include "tools/quantize/variants.hpp"

// What each layer costs and gains by itself.

namespace tindra::quantizing {

struct LayerTimes {
  std::vector<double> seconds;  // By layer: of its steps in the float32 model.
  double flops = 0;             // Of the whole run.
};

LayerTimes time_layers(const Session& original, const Graph& graph, const std::vector<Layer>& layers,
                       const NamedTensors& inputs);

// For each layer, the AccuracyMeter::damage() to the outputs when it alone has its form among `forms`. It is measured
// on calibration samples, as many as a fixed amount of work allows if a run takes `flops`.
std::vector<double> measure_damage(Variants& variants, const Forms& forms, const Examiner& examiner, Samples& samples,
                                   double flops, int threads, const Progress& progress);

}  // namespace tindra::quantizing

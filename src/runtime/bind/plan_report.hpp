#pragma once

#include "runtime/bind/plan.hpp"
#include "runtime/run/introspection.hpp"

namespace tindra {

StepReport report_of(const Graph& graph, const Step& step);
void add_pipeline(StepReport& report, const Pipeline& pipeline, std::size_t stage);
PlanReport report_of(const Program& program, const Plan& plan);

}  // namespace tindra

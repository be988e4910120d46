#pragma once

#include <string>
#include <vector>

#include "base/thread_pool.hpp"
#include "graph/model.hpp"
#include "passes/rewriter.hpp"
#include "passes/sweep.hpp"

namespace tindra {

struct SimplifyOptions {
  std::vector<std::string> disabled_rules;  // Names that are not simplify()'s own are ignored.
  Threads threads;

  // Under kRuntime, onnxruntime's operators become standard ones, rules may add operators of a newer
  // opset, folding may grow constants, small integer tensors that depend only on the inputs' shapes come from
  // ShapeExpression nodes (shape_expression.hpp), and the Transpose of a large weight is left for the MatMul that reads
  // it.
  Target target = Target::kPortable;
  Expanding expanding = Expanding::kNothing;  // For kPortable.
};

// Declares the inputs, infers shapes and applies the portable rules, to subgraphs too. Afterwards every value's info is
// set, and there is no dead code and no Constant node. Inputs with a fallback stay inputs. Ids may change.
RuleCounts simplify(Model& model, const SimplifyOptions& options = {});

// Every name that disabled_rules can hold for that target.
std::vector<std::string> simplify_rule_names(Target target);

}  // namespace tindra

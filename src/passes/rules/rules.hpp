#pragma once

#include <vector>

#include "passes/rewriter.hpp"

// The portable rules, one file for each family.

namespace tindra {

std::vector<Rule> no_op_rules();
std::vector<Rule> shape_rules();
std::vector<Rule> movement_rules();
std::vector<Rule> activation_rules();
std::vector<Rule> normalization_rules();
std::vector<Rule> padding_rules();
std::vector<Rule> pooling_rules();
std::vector<Rule> matmul_rules();
std::vector<Rule> affine_rules();

}  // namespace tindra

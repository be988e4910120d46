#pragma once

#include <functional>
#include <vector>

#include "tools/quantize/layers.hpp"

namespace tindra::quantizing {

struct SearchTools {
  std::vector<double> seconds;                              // By layer, in float32.
  std::function<bool(const Forms&)> meets_budget;           // It runs a whole model, so it is asked rarely.
  std::function<std::vector<double>(const Forms&)> damage;  // Of each layer alone in its form.
};

struct SearchResult {
  Forms forms;                 // All float32 if nothing else meets the budget.
  std::vector<double> damage;  // Of each layer in its smallest form.
  std::vector<double> cost;    // That, over the share of the time or the bytes that it saves.
};

// Finds the lowest rung on which all layers together meet the budget. From there it moves as many layers down as the
// budget allows, one rung at a time, starting with those that do the least damage for what they save.
SearchResult search_forms(const std::vector<Layer>& layers, const SearchTools& tools);

}  // namespace tindra::quantizing

#include "tools/extract/value_index.hpp"

#include <algorithm>
#include <cctype>
#include <numeric>
#include <utility>

#include "base/text.hpp"
#include "ops/validate.hpp"

namespace tindra {
namespace {

// Levenshtein's, ignoring letter case. Any distance above `most` may come out as `most` + 1.
std::size_t edit_distance(std::string_view a, std::string_view b, std::size_t most) {
  if (std::max(a.size(), b.size()) - std::min(a.size(), b.size()) > most) return most + 1;
  const auto folded = [](char c) { return std::tolower(static_cast<unsigned char>(c)); };
  std::vector<std::size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    std::size_t diagonal = row[0]++;
    for (std::size_t j = 1; j < row.size(); ++j) {
      const std::size_t replaced = diagonal + (folded(letter) == folded(b[j - 1]) ? 0 : 1);
      diagonal = std::exchange(row[j], std::min({replaced, row[j] + 1, row[j - 1] + 1}));
    }
    if (std::ranges::min(row) > most) return most + 1;
  }
  return row.back();
}

std::string in_quotes(std::string_view name) { return "'" + printable(name) + "'"; }

}  // namespace

ValueIndex::ValueIndex(const Graph& graph) : graph_(graph) {
  for (const GraphPort& port : graph.inputs()) values_.emplace(graph.value(port.value).name, port.value);
  for (const GraphPort& port : graph.outputs()) values_.emplace(graph.value(port.value).name, port.value);
  for (std::size_t i = 0; i < graph.value_id_limit(); ++i) {
    const auto id = static_cast<ValueId>(i);
    if (graph.producer(id) != nullptr || graph.constant(id)) values_.emplace(graph.value(id).name, id);
  }
  values_.erase("");
}

ValueId ValueIndex::find(std::string_view name) const {
  if (const auto value = values_.find(name); value != values_.end()) return value->second;
  throw Error(ErrorCode::kInvalidArgument, "the model has no tensor named " + in_quotes(name), advice_for(name));
}

std::string ValueIndex::advice_for(std::string_view name) const {
  std::string advice;
  for_each_node(graph_, [&](const Graph& owner, const Node& node) {
    const auto name_of_value = [&](ValueId id) { return id == ValueId::kNone ? "" : owner.value(id).name; };
    if (name.empty() || !advice.empty()) return;
    if (&owner == &graph_ && node.name == name) {
      advice = "That is a node, which makes " +
               join(node.outputs, ", ", [&](ValueId id) { return in_quotes(name_of_value(id)); });
    } else if (std::ranges::find(node.outputs, name, name_of_value) != node.outputs.end()) {
      advice = "That is inside a subgraph, and only the main graph can be cut";
    }
  });
  if (!advice.empty()) return advice;

  constexpr std::size_t kMostSuggestions = 3;
  const std::size_t most = std::clamp<std::size_t>(name.size() / 3, 1, 5);
  std::vector<std::pair<std::size_t, std::string_view>> near;
  for (const auto& [other, id] : values_) {
    const std::size_t distance = edit_distance(name, other, most);
    if (distance <= most) {
      near.emplace_back(distance, other);
    } else if (other.find(name) != std::string_view::npos) {
      near.emplace_back(other.size() - name.size(), other);
    }
  }
  if (near.empty()) return {};
  std::ranges::sort(near);
  near.resize(std::min(near.size(), kMostSuggestions));
  return "Did you mean " + join(near, " or ", [](const auto& match) { return in_quotes(match.second); }) + "?";
}

}  // namespace tindra

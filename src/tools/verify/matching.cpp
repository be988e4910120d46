#include "tools/verify/matching.hpp"

#include <algorithm>
#include <deque>
#include <map>

#include "base/text.hpp"
#include "ops/quantization.hpp"

namespace tindra {
namespace {

// What fusion removes and quantisation adds. Structure is compared as if these were not there.
bool is_seen_through(const Node& node) {
  const Quantization quantization = quantization_of(node);
  return quantization.only_quantizes() || quantization.only_dequantizes() || node.is("Identity") ||
         node.is("Dropout") || node.is("BatchNormalization") || node.is("Cast");
}

// The first and the last value of each run of such nodes.
class Chains {
 public:
  explicit Chains(const Dataflow& flow) : graph_(flow.graph()), firsts_(graph_.value_id_limit(), ValueId::kNone) {
    for (const NodeId id : flow.order()) {
      const Node& node = graph_.node(id);
      if (is_seen_through(node) && node.output() != ValueId::kNone && node.input(0) != ValueId::kNone) {
        firsts_[index_of(node.output())] = first(node.input(0));
      }
    }
  }

  ValueId first(ValueId id) const { return firsts_[index_of(id)] != ValueId::kNone ? firsts_[index_of(id)] : id; }

  ValueId last(ValueId id) const {
    while (graph_.value(id).uses.size() == 1) {
      const Node& reader = graph_.node(graph_.value(id).uses.front().node);
      if (!is_seen_through(reader) || reader.input(0) != id || reader.output() == ValueId::kNone) break;
      id = reader.output();
    }
    return id;
  }

  // The value once it is quantised and restored, if nothing else reads it. A quantiser's range may stand in for a Relu
  // whose name the value has taken.
  ValueId dequantized(ValueId id) const {
    const ValueId restored =
        read_only_by(&Quantization::only_dequantizes, read_only_by(&Quantization::only_quantizes, id));
    return restored != ValueId::kNone ? restored : id;
  }

 private:
  ValueId read_only_by(bool (Quantization::*does)() const, ValueId id) const {
    if (id == ValueId::kNone || graph_.value(id).uses.size() != 1) return ValueId::kNone;
    const Node& reader = graph_.node(graph_.value(id).uses.front().node);
    return (quantization_of(reader).*does)() && reader.input(0) == id ? reader.output() : ValueId::kNone;
  }

  const Graph& graph_;
  std::vector<ValueId> firsts_;
};

// An operator, and the values of the other model that it reads.
using Likeness = std::pair<std::string_view, std::vector<ValueId>>;

Likeness likeness_of(const Dataflow& flow, const Node& node, FunctionRef<ValueId(ValueId)> in_other) {
  Likeness likeness{node.op->name, {}};
  for (const ValueId input : node.inputs) {
    if (flow.is_data(input)) likeness.second.push_back(in_other(input));
  }
  if (node.op->def != nullptr && node.op->def->has(kCommutative)) std::ranges::sort(likeness.second);
  return likeness;
}

// Two exports of one network number their values differently, so a number alone is weak evidence.
ValueId namesake(const Graph& graph, ValueId id, const Dataflow& other) {
  const std::string_view name = graph.value(id).name;
  const ValueId found = other.find(name);
  if (found == ValueId::kNone || name.find_first_not_of("0123456789") != std::string_view::npos) return found;
  const Node* producer = other.graph().producer(found);
  return producer != nullptr && producer->op->name == graph.producer(id)->op->name ? found : ValueId::kNone;
}

}  // namespace

std::vector<int> match_ports(std::span<const GraphPort> ports, std::span<const GraphPort> others,
                             std::string_view kind) {
  std::vector<int> places;
  bool all_named = true;
  for (const GraphPort& port : ports) {
    const auto found = std::ranges::find(others, port.name, &GraphPort::name);
    places.push_back(found != others.end() ? static_cast<int>(found - others.begin()) : -1);
    all_named = all_named && (found != others.end() || port.fallback);
  }
  if (all_named) return places;
  const auto is_counted = [](const GraphPort& port) { return !port.fallback; };
  const auto names = [](std::span<const GraphPort> list) {
    return join(list, ", ", [](const GraphPort& port) { return "'" + printable(port.name) + "'"; });
  };
  TINDRA_REQUIRE(std::ranges::count_if(ports, is_counted) == std::ranges::count_if(others, is_counted),
                 kInvalidArgument, "the two models' {} match neither by name nor in number: {} against {}", kind,
                 names(ports), names(others));
  auto next = others.begin();
  for (std::size_t i = 0; i < ports.size(); ++i) {
    if (!is_counted(ports[i])) continue;
    next = std::find_if(next, others.end(), is_counted);
    places[i] = static_cast<int>(next++ - others.begin());
  }
  return places;
}

std::vector<ValueId> match_values(const Dataflow& model, const Dataflow& other) {
  const Graph& graph = model.graph();
  const Chains own_chains(model);
  const Chains other_chains(other);
  std::map<Likeness, std::deque<NodeId>> candidates;
  for (const NodeId id : other.order()) {
    const Node& node = other.graph().node(id);
    if (!other.is_data(node.output()) || is_seen_through(node)) continue;
    candidates[likeness_of(other, node, [&](ValueId input) { return other_chains.first(input); })].push_back(id);
  }

  std::vector<ValueId> matches(graph.value_id_limit(), ValueId::kNone);
  std::vector<ValueId> chain_matches = matches;  // From first value to first value.
  const auto pair_up = [&](ValueId own, ValueId theirs) {
    matches[index_of(own)] = theirs;
    chain_matches[index_of(own_chains.first(own))] = other_chains.first(theirs);
  };
  // A look-up in a table of bytes is like the original's, but only gives the same once it has been scaled.
  const auto is_step_to_namesake = [&](ValueId own, ValueId theirs) {
    const UseList& uses = graph.value(own_chains.last(own)).uses;
    return uses.size() == 1 && graph.node(uses.front().node).is("Mul") &&
           graph.node(uses.front().node).output() == model.find(other.graph().value(theirs).name);
  };
  const std::vector<int> inputs = match_ports(graph.inputs(), other.graph().inputs(), "inputs");
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i] >= 0) pair_up(graph.inputs()[i].value, other.graph().inputs()[inputs[i]].value);
  }
  for (const NodeId id : model.order()) {
    const Node& node = graph.node(id);
    // Of nodes that look alike, such as the three projections of attention, the n-th stands for the n-th.
    const Node* twin = nullptr;
    const auto alike = candidates.find(
        likeness_of(model, node, [&](ValueId input) { return chain_matches[index_of(own_chains.first(input))]; }));
    if (alike != candidates.end() && !alike->second.empty()) {
      twin = &other.graph().node(alike->second.front());
      alike->second.pop_front();
    }
    for (int i = 0; i < std::ssize(node.outputs); ++i) {
      const ValueId output = node.output(i);
      if (output == ValueId::kNone) continue;
      if (const ValueId named = namesake(graph, output, other); named != ValueId::kNone) {
        const ValueId own = own_chains.dequantized(output);
        const ValueId theirs = other_chains.dequantized(named);
        // If both are quantised, they agree before that too.
        if (own != output && theirs != named) pair_up(output, named);
        pair_up(own, theirs);
      } else if (twin != nullptr && twin->output(i) != ValueId::kNone &&
                 !is_step_to_namesake(output, twin->output(i))) {
        pair_up(own_chains.last(output), other_chains.last(twin->output(i)));
      }
    }
  }
  const auto is_rescaled = [](const Graph& owner, ValueId id) {
    return owner.value(id).name.find(kRescaledMark) != std::string_view::npos;
  };
  for (std::size_t i = 0; i < matches.size(); ++i) {
    if (matches[i] != ValueId::kNone &&
        is_rescaled(graph, static_cast<ValueId>(i)) != is_rescaled(other.graph(), matches[i]))
      matches[i] = ValueId::kNone;
  }
  const std::vector<int> outputs = match_ports(graph.outputs(), other.graph().outputs(), "outputs");
  for (std::size_t i = 0; i < outputs.size(); ++i)
    pair_up(graph.outputs()[i].value, other.graph().outputs()[outputs[i]].value);
  return matches;
}

}  // namespace tindra

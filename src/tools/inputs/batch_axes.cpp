#include "tools/inputs/batch_axes.hpp"

#include <algorithm>

#include "tensor/dtype.hpp"
#include "tools/inputs/ports.hpp"
#include "tools/inputs/value_flow.hpp"

namespace tindra {
namespace {

bool is_open_axis(const DeclaredType::Axis& axis) { return axis.size < 0; }

template <class Predicate>
int first_axis_that(const DeclaredType& type, const Predicate& holds) {
  const auto axis = std::ranges::find_if(type.shape, holds);
  return axis == type.shape.end() ? -1 : static_cast<int>(axis - type.shape.begin());
}

int named_batch_axis(const DeclaredType& type) {
  return first_axis_that(type, [](const DeclaredType::Axis& axis) { return name_mentions(axis.name, "batch"); });
}

// Recurrent layers take [time, batch, features] and [layers, batch, features], unless told otherwise.
bool has_recurrent_layout(const Graph& graph, const GraphPort& port) {
  if (port.type.shape.size() != 3 || !is_open_axis(port.type.shape[1])) return false;
  const auto is_sequence = [&](const Use& use) { return use.slot == 0 && takes_time_first(graph.node(use.node)); };
  return std::ranges::any_of(graph.value(port.value).uses, is_sequence) ||
         demands_on(graph, port.value).is_recurrent_state;
}

int own_batch_axis(const Graph& graph, const GraphPort& port) {
  if (const int named = named_batch_axis(port.type); named >= 0) return named;
  if (has_recurrent_layout(graph, port)) return 1;
  return port.type.shape.size() < 2 || name_mentions(port.type.shape.front().name, "seq") ? -1 : 0;
}

// The batch of an input that has none of its own, or -1. `batch` is that of another input, and null if none is dynamic.
int following_batch_axis(const GraphPort& port, const DeclaredType::Axis* batch) {
  const std::vector<DeclaredType::Axis>& axes = port.type.shape;
  if (batch != nullptr && !batch->name.empty()) {
    if (const int same = first_axis_that(port.type, [&](const auto& axis) { return axis == *batch; }); same >= 0)
      return same;
  }
  const int open = first_axis_that(port.type, is_open_axis);
  if (open < 0 || says_what_it_is(axes[open])) return -1;
  if (axes.size() == 1) return batch != nullptr && is_integer(port.type.element) ? 0 : -1;  // A length or a speaker.
  // A state is stacked by layer, as [2, batch, 128].
  const bool is_stacked = axes.size() >= 3 && open > 0;
  if (names_state(port.name)) return is_stacked && (batch != nullptr || axes[0].size > 1) ? open : -1;
  return is_stacked && batch != nullptr && std::ranges::count_if(axes, is_open_axis) == 1 ? open : -1;
}

}  // namespace

std::vector<int> batch_axes_of(const Graph& graph) {
  const std::vector<GraphPort>& ports = graph.inputs();
  std::vector<int> axes;
  const DeclaredType::Axis* batch = nullptr;
  const auto is_dynamic = [&](std::size_t i) { return axes[i] >= 0 && is_open_axis(ports[i].type.shape[axes[i]]); };
  for (std::size_t i = 0; i < ports.size(); ++i) {
    axes.push_back(own_batch_axis(graph, ports[i]));
    if (batch == nullptr && is_dynamic(i)) batch = &ports[i].type.shape[axes[i]];
  }
  for (std::size_t i = 0; i < ports.size(); ++i) {
    const int following = is_dynamic(i) ? -1 : following_batch_axis(ports[i], batch);
    if (following >= 0) axes[i] = following;
  }
  return axes;
}

void share_unnamed_sizes(const Graph& graph, std::vector<GraphPort>& ports) {
  const std::vector<GraphPort>& declared = graph.inputs();
  const std::vector<int> batch_axes = batch_axes_of(graph);
  const auto has_dynamic_batch = [&](std::size_t i) {
    return batch_axes[i] >= 0 && is_open_axis(declared[i].type.shape[batch_axes[i]]);
  };
  const auto share = [](const DeclaredType::Axis& from, DeclaredType::Axis& to) {
    if (!is_open_axis(from) && is_open_axis(to) && to.name.empty()) to = from;
  };
  for (std::size_t from = 0; from < ports.size(); ++from) {
    if (ports[from].type == declared[from].type || !declared[from].type.has_shape) continue;
    for (std::size_t to = 0; to < ports.size(); ++to) {
      std::vector<DeclaredType::Axis>& axes = ports[to].type.shape;
      if (declared[to].type.shape == declared[from].type.shape) {
        for (std::size_t i = 0; i < axes.size(); ++i) share(ports[from].type.shape[i], axes[i]);
      } else if (has_dynamic_batch(from) && has_dynamic_batch(to)) {
        share(ports[from].type.shape[batch_axes[from]], axes[batch_axes[to]]);
      }
    }
  }
}

}  // namespace tindra

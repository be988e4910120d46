#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "graph/graph.hpp"

namespace tindra {

struct MadeValues {
  Tensor tensor;
  std::string description;  // "random integers from 0 to 30521"
};

// Values for one of the graph's inputs, whose axes must all be fixed. Each input draws from a stream of its own.
MadeValues make_values(const Graph& graph, const GraphPort& port, std::int64_t seed);

// What make_values() gives an input that is a setting, such as a sample rate, a speed or a switch, whatever the seed.
// Absent for any other input.
std::optional<MadeValues> make_setting(const Graph& graph, const GraphPort& port);

// The same as make_values() for an input that indexes a table of `table_size` rows, where the graph does not show that.
MadeValues make_indices(const GraphPort& port, std::int64_t table_size, std::int64_t seed);

}  // namespace tindra

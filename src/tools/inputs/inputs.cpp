#include "tools/inputs/inputs.hpp"

#include <algorithm>
#include <iterator>

#include "base/error.hpp"
#include "base/text.hpp"
#include "graph/model.hpp"
#include "runtime/run/inputs.hpp"
#include "tensor/convert.hpp"
#include "tensor/dtype.hpp"
#include "tensor/map.hpp"
#include "tools/difference.hpp"
#include "tools/inputs/decoder_inputs.hpp"
#include "tools/inputs/default_sizes.hpp"
#include "tools/inputs/input_files.hpp"
#include "tools/inputs/ports.hpp"
#include "tools/inputs/random_values.hpp"
#include "tools/inputs/sound_inputs.hpp"

namespace tindra {
namespace {

// numpy makes float64 and int64 unless told otherwise. Between integers and floats nothing is converted: such a tensor
// is more likely the wrong one, or pixels that still need scaling.
void convert_to_declared_type(const GraphPort& port, Tensor& tensor, std::vector<std::string>& notes) {
  const DType from = tensor.type();
  const DType to = port.type.element;
  const auto is_whole = [](DType type) { return is_integer(type) || type == DType::kBool; };
  if (from != to && ((is_float(from) && is_float(to)) || (is_whole(from) && is_whole(to)))) {
    Tensor converted = convert(tensor, to, /*saturate=*/false);
    const Difference change = measure_difference(converted, tensor);
    const bool kept = is_float(to) ? change.unmatched() == 0 : change.unequal == 0;
    TINDRA_REQUIRE(kept, kInvalidArgument, "input '{}' has type {}, with values that do not fit the model's {}",
                   printable(port.name), name_of(from), name_of(to));
    tensor = std::move(converted);
    notes.push_back(
        fmt::format("input '{}': converted from {} to {}", printable(port.name), name_of(from), name_of(to)));
  }
  if (from == DType::kMap && port.type.outermost() == DType::kMap) {
    const MapEntries map = entries_of(tensor);
    Tensor values = map.values;
    convert_to_declared_type(port, values, notes);
    tensor = Tensor::map(map.keys, std::move(values));
  }
  if (port.type.outermost() == DType::kOptional && from != DType::kOptional) {
    Tensor present(DType::kOptional, {1});
    *present.mutable_data<Tensor>() = std::move(tensor);
    tensor = std::move(present);
  }
}

void make_up(const Graph& graph, std::span<const GraphPort> ports, const std::optional<DecoderPorts>& decoder,
             std::int64_t seed, Inputs& inputs) {
  // A decoder has dozens of caches, so one note speaks for all those that are alike.
  struct Note {
    std::string name;
    std::string values;
    bool is_of_cache = false;
    int others = 0;
  };
  std::vector<Note> notes;
  for (const GraphPort& port : ports) {
    std::optional<MadeValues> special = decoder ? make_decoder_values(*decoder, graph, port, seed) : std::nullopt;
    MadeValues made = special ? std::move(*special) : make_values(graph, port, seed);
    inputs.tensors.emplace(port.name, std::move(made.tensor));
    Note note{printable(port.name), fmt::format("{}, {}", to_string(port.type), made.description),
              decoder && is_cache(*decoder, port.name)};
    const auto is_alike = [&](const Note& other) { return other.is_of_cache && other.values == note.values; };
    const auto alike = note.is_of_cache ? std::ranges::find_if(notes, is_alike) : notes.end();
    if (alike == notes.end()) {
      notes.push_back(std::move(note));
    } else {
      ++alike->others;
    }
  }
  for (const Note& note : notes) {
    const std::string others = note.others > 0 ? fmt::format(" and {} like it", note.others) : "";
    inputs.notes.push_back(fmt::format("input '{}'{}: {}", note.name, others, note.values));
  }
}

}  // namespace

Inputs make_inputs(const Model& model, const InputOptions& options) {
  const std::vector<GraphPort>& declared = model.graph.inputs();
  Inputs inputs{.tensors = options.tensors};
  std::vector<GraphPort> ports = declared;
  fix_input_axes(ports, options.shapes);
  load_input_files(options.files, ports, model, inputs);
  give_stated_rate(ports, model.metadata, inputs);
  for (auto& [name, tensor] : inputs.tensors) {
    const GraphPort& port = require_port(declared, name);
    tensor = unwrap_scalar(port, tensor);
    convert_to_declared_type(port, tensor, inputs.notes);
  }
  ports = declared;
  fix_input_axes(ports, options.shapes, inputs.tensors);

  const auto must_be_made = [&](const GraphPort& port) {
    return !inputs.tensors.contains(port.name) && (is_required(port) || options.shapes.shapes.contains(port.name));
  };
  if (std::ranges::any_of(ports, must_be_made)) {
    const Graph graph = with_default_sizes(model.graph, ports, inputs.tensors);
    std::vector<GraphPort> missing;
    std::ranges::copy_if(graph.inputs(), std::back_inserter(missing), must_be_made);
    make_up(graph, missing, find_decoder(model.graph), options.seed, inputs);
  }
  match_inputs(declared, inputs.tensors);
  return inputs;
}

}  // namespace tindra

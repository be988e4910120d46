#include "tools/bench/workload.hpp"

#include <algorithm>
#include <cstring>
#include <exception>
#include <optional>

#include "base/error.hpp"
#include "base/text.hpp"
#include "graph/model.hpp"
#include "runtime/run/inputs.hpp"
#include "tensor/dtype.hpp"
#include "tensor/shape.hpp"
#include "tools/inputs/batch_axes.hpp"
#include "tools/inputs/decoder_inputs.hpp"
#include "tools/inputs/ports.hpp"

namespace tindra {
namespace {

Tensor repeated_along(const Tensor& tensor, int axis, std::int64_t size) {
  Shape shape = tensor.shape();
  const std::int64_t old_size = std::exchange(shape[axis], size);
  TINDRA_REQUIRE(old_size > 0, kInvalidArgument, "an input without samples cannot fill a batch");
  Tensor repeated(tensor.type(), shape);
  const std::int64_t block = row_major_strides(shape)[axis];
  const auto width = static_cast<std::int64_t>(size_of(tensor.type()));
  for (std::int64_t i = 0; i * block < repeated.size(); ++i) {
    const std::int64_t from = (i / size * old_size + i % size % old_size) * block;
    if (tensor.type() == DType::kString) {
      std::copy_n(tensor.data<std::string>() + from, block, repeated.mutable_data<std::string>() + i * block);
    } else {
      std::memcpy(static_cast<std::byte*>(repeated.mutable_raw()) + i * block * width,
                  tensor.bytes().data() + from * width, block * width);
    }
  }
  return repeated;
}

// The tensors that were made for `from`, under the names of `to`, if `to` takes them.
std::optional<NamedTensors> carried_over(const NamedTensors& tensors, const std::vector<GraphPort>& from,
                                         const std::vector<GraphPort>& to) {
  NamedTensors carried = tensors;
  if (!std::ranges::all_of(tensors, [&](const auto& item) { return find_port(to, item.first) != nullptr; })) {
    carried.clear();
    auto target = to.begin();
    for (const GraphPort& port : from) {
      if (!tensors.contains(port.name)) continue;
      target = std::find_if(target, to.end(), is_required);
      if (target == to.end()) return std::nullopt;
      carried.emplace((target++)->name, tensors.at(port.name));
    }
  }
  try {
    match_inputs(to, carried);
  } catch (const Error&) {
    return std::nullopt;
  }
  return carried;
}

}  // namespace

std::int64_t Workload::samples() const {
  for (std::size_t i = 0; i < ports.size(); ++i) {
    const GraphPort& port = ports[i];
    const int axis = batch_axes[i];
    const auto tensor = tensors.find(port.name);
    if (axis >= 0 && port.type.containers.empty() && tensor != tensors.end()) return tensor->second.shape()[axis];
  }
  return 1;
}

Workload Workload::with_batch(std::int64_t batch) const {
  Workload resized = *this;
  bool has_batch = false;
  for (auto& [name, tensor] : resized.tensors) {
    const GraphPort& port = require_port(ports, name);
    const DeclaredType& type = port.type;
    const int axis = batch_axes[&port - ports.data()];
    if (axis < 0 || type.shape[axis].size >= 0 || !type.containers.empty()) continue;
    tensor = repeated_along(tensor, axis, batch);
    has_batch = true;
  }
  TINDRA_REQUIRE(has_batch || batch == samples(), kInvalidArgument,
                 "the batch cannot be {}, as no input has a dynamic batch axis. The model takes {}", batch,
                 list_ports(ports));
  return resized;
}

Workloads make_workloads(std::span<const ModelSource> models, const InputOptions& options) {
  std::vector<Model> graphs;
  for (const ModelSource& model : models) graphs.push_back(model.read());

  const bool are_decoders =
      std::ranges::all_of(graphs, [](const Model& model) { return find_decoder(model.graph).has_value(); });
  Workloads separate{.are_shared = false, .are_decoders = are_decoders};
  // Options may rightly suit only one of the models, as --dim does when another has that axis fixed.
  std::exception_ptr first_failure;
  for (std::size_t i = 0; i < models.size(); ++i) {
    const std::vector<GraphPort>& ports = graphs[i].graph.inputs();
    Inputs inputs;
    try {
      inputs = make_inputs(graphs[i], options);
    } catch (Error& error) {
      if (models.size() > 1) error.add_context(models[i].label());
      if (!first_failure) first_failure = std::current_exception();
      continue;
    }
    Workloads shared{.notes = inputs.notes, .are_decoders = are_decoders};
    for (const Model& other : graphs) {
      if (auto tensors = carried_over(inputs.tensors, ports, other.graph.inputs())) {
        shared.by_model.push_back({other.graph.inputs(), batch_axes_of(other.graph), std::move(*tensors)});
      }
    }
    if (shared.by_model.size() == models.size()) return shared;
    separate.by_model.push_back({ports, batch_axes_of(graphs[i].graph), std::move(inputs.tensors)});
    for (const std::string& note : inputs.notes) separate.notes.push_back(models[i].label() + ": " + note);
  }
  if (first_failure) std::rethrow_exception(first_failure);
  return separate;
}

}  // namespace tindra

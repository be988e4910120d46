#include "runtime/run/inputs.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "base/text.hpp"
#include "tensor/dtype.hpp"
#include "tensor/map.hpp"
#include "tensor/shape.hpp"

namespace tindra {
namespace {

std::string declared_shape_text(const DeclaredType& type) {
  const auto show = [](const DeclaredType::Axis& axis) {
    return axis.size >= 0 ? std::to_string(axis.size) : axis.name.empty() ? "?" : printable(axis.name);
  };
  return "[" + join(type.shape, ", ", show) + "]";
}

// `depth` counts the containers around `tensor`.
void require_type(const GraphPort& port, const PlacedTensor& tensor, std::size_t depth) {
  const std::vector<DType>& containers = port.type.containers;
  const DType wanted = depth < containers.size() ? containers[depth] : port.type.element;
  TINDRA_REQUIRE(tensor, kInvalidArgument, "input '{}' {} an empty Tensor object", printable(port.name),
                 depth == 0 ? "is" : "holds");
  TINDRA_REQUIRE(wanted == DType::kUnknown || tensor.type() == wanted, kInvalidArgument,
                 "input '{}' has {}type {}, but the model takes {}", printable(port.name),
                 depth == 0 ? "" : "an item of ", name_of(tensor.type()), name_of(wanted));
  if (depth == containers.size()) return;
  if (wanted == DType::kMap) {
    const MapEntries map = entries_of(tensor.on_host());
    TINDRA_REQUIRE(map.keys.type() == port.type.key, kInvalidArgument,
                   "input '{}' has keys of type {}, but the model takes {}", printable(port.name),
                   name_of(map.keys.type()), name_of(port.type.key));
    return require_type(port, map.values, depth + 1);
  }
  for (const Tensor& item : tensor.on_host().values<Tensor>()) require_type(port, item, depth + 1);
}

void require_match(const GraphPort& port, const PlacedTensor& tensor) {
  const DeclaredType& type = port.type;
  require_type(port, tensor, 0);
  if (!type.has_shape || !type.containers.empty()) return;
  const Shape& shape = tensor.shape();
  TINDRA_REQUIRE(shape.size() == type.shape.size(), kInvalidArgument,
                 "input '{}' has shape {}, of rank {}, but the model takes {}, of rank {}", printable(port.name),
                 to_string(shape), shape.size(), declared_shape_text(type), type.shape.size());
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    const std::int64_t fixed = type.shape[axis].size;
    TINDRA_REQUIRE(fixed < 0 || shape[axis] == fixed, kInvalidArgument,
                   "input '{}' has shape {}, but the model takes {}: axis {} must be {}", printable(port.name),
                   to_string(shape), declared_shape_text(type), axis, fixed);
    TINDRA_REQUIRE(fixed >= 0 || shape[axis] <= kMaxInputDimension, kLimitExceeded,
                   "axis {} of input '{}' is {}, above the limit of {}", axis, printable(port.name), shape[axis],
                   kMaxInputDimension);
  }
}

template <class AnyTensor>
AnyTensor as_scalar_if_wanted(const GraphPort& port, const AnyTensor& tensor) {
  const DeclaredType& type = port.type;
  const bool takes_scalar = type.has_shape && type.shape.empty() && type.containers.empty();
  const bool is_wrapped = takes_scalar && !tensor.shape().empty() && element_count(tensor.shape()) == 1;
  if (!is_wrapped || is_container(tensor.type())) return tensor;
  if constexpr (std::is_same_v<AnyTensor, Tensor>) {
    return tensor.reshaped({});
  } else {
    return tensor.part(0, {});
  }
}

template <class Named>
void require_known_names(std::span<const GraphPort> ports, const Named& given) {
  for (const auto& [name, tensor] : given) {
    TINDRA_REQUIRE(std::ranges::find(ports, name, &GraphPort::name) != ports.end(), kInvalidArgument,
                   "the model has no input named '{}'. It takes {}", printable(name), list_ports(ports));
  }
}

}  // namespace

Tensor unwrap_scalar(const GraphPort& port, const Tensor& tensor) { return as_scalar_if_wanted(port, tensor); }

std::string to_string(const DeclaredType& type) {
  std::string text;
  for (const DType container : type.containers) text += fmt::format("{} of ", name_of(container));
  if (type.has_map()) return fmt::format("{}{} to {}", text, name_of(type.key), name_of(type.element));
  text += name_of(type.element);
  return type.has_shape ? text + " " + declared_shape_text(type) : text;
}

std::string list_ports(std::span<const GraphPort> ports) {
  constexpr std::size_t kMostShown = 12;
  std::vector<std::string> shown;
  for (const GraphPort& port : ports) {
    if (!port.fallback) shown.push_back(fmt::format("'{}' ({})", printable(port.name), to_string(port.type)));
  }
  if (shown.size() > kMostShown) {
    shown[kMostShown] = fmt::format("and {} more", shown.size() - kMostShown);
    shown.resize(kMostShown + 1);
  }
  return shown.empty() ? "no inputs" : join(shown);
}

std::vector<Tensor> match_inputs(std::span<const GraphPort> ports, const NamedTensors& given) {
  return all_on_host(match_inputs(ports, given, {}));
}

std::vector<PlacedTensor> match_inputs(std::span<const GraphPort> ports, const NamedTensors& on_host,
                                       const NamedDeviceTensors& on_device) {
  std::vector<PlacedTensor> tensors;
  tensors.reserve(ports.size());
  std::size_t used = 0;
  for (const GraphPort& port : ports) {
    if (const auto entry = on_host.find(port.name); entry != on_host.end()) {
      tensors.emplace_back(as_scalar_if_wanted(port, entry->second));
    } else if (const auto resident = on_device.find(port.name); resident != on_device.end()) {
      tensors.emplace_back(as_scalar_if_wanted(port, resident->second));
    } else {
      const bool is_optional = !port.fallback && port.type.outermost() == DType::kOptional;
      tensors.emplace_back(is_optional ? Tensor(DType::kOptional, {0}) : port.fallback);
      continue;
    }
    require_match(port, tensors.back());
    ++used;
  }
  // A misspelt name is both an unknown and a missing input, and the first says more.
  if (used < on_host.size() + on_device.size()) {
    require_known_names(ports, on_host);
    require_known_names(ports, on_device);
  }
  for (std::size_t i = 0; i < ports.size(); ++i) {
    TINDRA_REQUIRE(tensors[i], kInvalidArgument, "input '{}' is missing. The model takes {}", printable(ports[i].name),
                   list_ports(ports));
  }
  return tensors;
}

}  // namespace tindra

#pragma once

#include "formats/onnx/wire.hpp"
#include "graph/attributes.hpp"

namespace tindra {

struct ParsedType {
  DeclaredType type;
  bool is_exotic = false;  // A sparse tensor, an opaque type or a map of containers: valid, but left unknown.
};

ParsedType read_type(Message type_proto);

// What each axis of a tensor's type stands for, such as "DATA_BATCH". Most have no denotation.
std::vector<std::string_view> read_denotations(Message type_proto);

}  // namespace tindra

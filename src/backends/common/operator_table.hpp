#pragma once

#include <map>
#include <string_view>
#include <utility>

#include "graph/graph.hpp"

namespace tindra {

// What a back end has for each operator. An operator of ONNX's goes by its name, and a fused one by its type.
template <class Entry>
class OperatorTableOf {
 public:
  Entry& operator[](std::string_view onnx_op) { return entries_[{onnx_op, {}}]; }
  Entry& in(std::string_view domain, std::string_view op) { return entries_[{op, domain}]; }

  template <class Op>
  Entry& of() {
    return entries_[{Op::kName.name, Op::kName.domain}];
  }

  // Null if there is none.
  const Entry* find(const Node& node) const {
    const auto entry = entries_.find({node.op->name, node.op->domain});
    return entry != entries_.end() ? &entry->second : nullptr;
  }

 private:
  std::map<std::pair<std::string_view, std::string_view>, Entry> entries_;
};

}  // namespace tindra

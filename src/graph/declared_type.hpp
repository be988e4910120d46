#pragma once

#include "graph/attributes.hpp"
#include "graph/tensor_info.hpp"

namespace tindra {

// A declaration of what is known. A size that follows from the inputs is named by its expression. Nothing is known of
// what a container holds, so its element stays unknown.
DeclaredType to_declared_type(const TensorInfo& info);

// Whether the two provably disagree: in type, in rank, or in an axis that both give as a number.
bool contradicts(const DeclaredType& declared, const TensorInfo& info);

}  // namespace tindra

#pragma once

#include <span>
#include <string_view>

#include "ops/validate.hpp"

namespace tindra {

// What someone who has only the file can do about operators that Tindra lacks.
struct Remedy {
  std::string_view advice;
  bool may_be_cut_off = false;  // Such operators often only prepare the inputs or finish the outputs.
};

// For the gravest of them. There must be one.
Remedy remedy_for(std::span<const UnsupportedOperator> operators);

}  // namespace tindra

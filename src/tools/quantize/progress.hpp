#pragma once

#include <cstdint>
#include <functional>
#include <string_view>

namespace tindra::quantizing {

// Is told what is being done, and how much of that is done, from 0 to 1. It may throw to stop the work.
using Progress = std::function<void(std::string_view phase, double done)>;

inline void tell(const Progress& progress, std::string_view phase, std::int64_t done, std::int64_t all) {
  if (progress) progress(phase, static_cast<double>(done) / static_cast<double>(all));
}

}  // namespace tindra::quantizing

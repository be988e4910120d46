#pragma once

#include <filesystem>
#include <memory>
#include <span>

#include "backends/backend.hpp"

// The back end for NVIDIA GPUs. Lowering and binding need no GPU, and nothing is loaded until a device is used.

namespace tindra::cuda {

// Of convolutions and matrix products. All sums, and all other arithmetic, are in float32.
enum class Precision : std::uint8_t { kFloat32, kTf32, kFloat16 };

inline constexpr std::string_view kUnprovenWarning =
    "the cuda back end has never been run on a real GPU, only against stand-ins for NVIDIA's libraries";

std::unique_ptr<Backend> make_backend(int ordinal, Precision precision);

// Throws, naming the first that is missing of the driver, that GPU and the libraries.
void require_gpu(int ordinal);

// Python's package folders, in which to look for NVIDIA's wheels.
void look_for_wheels_in(std::span<const std::filesystem::path> folders);

}  // namespace tindra::cuda

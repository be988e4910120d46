// All there is of the back end in a build with TINDRA_BUILD_CUDA off.

#include "backends/cuda/cuda_backend.hpp"

namespace tindra::cuda {
namespace {

[[noreturn]] void refuse() { fail(ErrorCode::kUnsupported, "this build of Tindra has no cuda back end"); }

}  // namespace

std::unique_ptr<Backend> make_backend(int /*ordinal*/, Precision /*precision*/) { refuse(); }
void require_gpu(int /*ordinal*/) { refuse(); }
void look_for_wheels_in(std::span<const std::filesystem::path> /*folders*/) {}

}  // namespace tindra::cuda

#include "backends/cuda/nvidia/gpu.hpp"

#include <array>
#include <bit>
#include <map>
#include <utility>

#include "base/error.hpp"
#include "base/text.hpp"

namespace tindra::cuda {

void Gpu::require(int ordinal) {
  const int count = Libraries::get().gpu_count;
  TINDRA_REQUIRE(ordinal >= 0 && ordinal < count, kInvalidArgument,
                 "there is no GPU {}: the NVIDIA driver finds {}, numbered from 0", ordinal, count);
}

Gpu& Gpu::open(int ordinal) {
  require(ordinal);
  static auto* const mutex = new std::mutex;
  static auto* const gpus = new std::map<int, Gpu*>;
  const std::scoped_lock lock(*mutex);
  Gpu*& gpu = (*gpus)[ordinal];
  if (gpu == nullptr) gpu = new Gpu(ordinal);
  return *gpu;
}

Gpu::Gpu(int number) : ordinal(number) {
  int device = 0;
  driver.cuDeviceGet(&device, ordinal);
  std::array<char, 256> text{};
  driver.cuDeviceGetName(text.data(), static_cast<int>(text.size()) - 1, device);
  name = text.data();
  int major = 0;
  int minor = 0;
  driver.cuDeviceGetAttribute(&major, kCapabilityMajor, device);
  driver.cuDeviceGetAttribute(&minor, kCapabilityMinor, device);
  architecture = 10 * major + minor;
  driver.cuDevicePrimaryCtxRetain(&context_, device);
}

Gpu::Scope::Scope(const Gpu& gpu) : driver_(gpu.driver) { driver_.cuCtxPushCurrent_v2(gpu.context_); }

Gpu::Scope::~Scope() {
  Handle popped = nullptr;
  static_cast<void>(driver_.cuCtxPopCurrent_v2.attempt(&popped));
}

Owned Gpu::in_context(Owned object) const {
  Handle handle = object.get();
  return {handle, [this, object = std::move(object)](Handle) mutable {
            // As the process ends the driver may have gone first, and taken the object with it.
            const bool has_context = driver.cuCtxPushCurrent_v2.attempt(context_) == 0;
            object.reset();
            Handle popped = nullptr;
            if (has_context) static_cast<void>(driver.cuCtxPopCurrent_v2.attempt(&popped));
          }};
}

std::shared_ptr<std::byte> Gpu::allocate(std::size_t bytes) const {
  const Scope scope(*this);
  DevicePointer address = 0;
  const Status status = driver.cuMemAlloc_v2.attempt(&address, bytes);
  if (status == kDriverOutOfMemory) {
    std::size_t free = 0;
    std::size_t total = 0;
    driver.cuMemGetInfo_v2(&free, &total);
    throw Error(ErrorCode::kLimitExceeded,
                fmt::format("the GPU is out of memory: {} more are needed, and {} of its {} are free",
                            format_bytes(bytes), format_bytes(free), format_bytes(total)),
                "A maximum batch runs a large batch in slices");
  }
  driver.cuMemAlloc_v2.check(status);
  Owned memory(std::bit_cast<void*>(static_cast<std::uintptr_t>(address)),
               [this](void* doomed) { static_cast<void>(driver.cuMemFree_v2.attempt(as_device_pointer(doomed))); });
  return std::static_pointer_cast<std::byte>(in_context(std::move(memory)));
}

}  // namespace tindra::cuda

#pragma once

#include <functional>
#include <memory>
#include <string>

#include "backends/step.hpp"
#include "base/function_ref.hpp"

namespace tindra {

class PlanBuilder;

// A processor with memory of its own, which the host must not touch. Its steps and copies join one queue, and are
// certain to be done only after finish(). One thread at a time may use the queue.
class Device {
 public:
  virtual ~Device() = default;

  // At bind, which needs no hardware: the step of PlanBuilder::copy. The views' float types may differ.
  virtual void emit_copy(PlanBuilder& plan, const View& from, const View& to, const std::string& kernel) = 0;

  // The relative error by which its results may differ from the host's.
  virtual double tolerance() const = 0;

  // Like all that follows, it opens the device if need be, and throws with what is missing if it cannot.
  virtual std::string name() = 0;

  // Aligned to kDeviceAlignment. It may outlive the device. Throws kLimitExceeded if there is no room.
  virtual std::shared_ptr<std::byte> allocate(std::size_t bytes) = 0;

  // Throws kInvalidArgument unless these bytes lie in its memory.
  virtual void require_own(const void* first, std::size_t bytes) = 0;

  // Either side may be the host's memory or the device's.
  virtual void copy(void* to, const void* from, std::size_t bytes) = 0;

  // Keeps what `steps` would queue, without doing it. The result queues it all at once, on the same addresses.
  virtual std::function<void()> record(FunctionRef<void()> steps) = 0;

  // Throws what went wrong with any of the queue's work.
  virtual void finish() = 0;

  // Waits for what other libraries in the process have given the device: on its default queue, or on any.
  enum class Queues : std::uint8_t { kDefault, kAll };
  virtual void wait_for_others(Queues queues) = 0;
};

inline constexpr std::size_t kDeviceAlignment = 256;

}  // namespace tindra

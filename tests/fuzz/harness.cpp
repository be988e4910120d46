#include "harness.hpp"

#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <new>

#include "base/cancellation.hpp"
#include "base/memory.hpp"
#include "tensor/convert.hpp"
#include "tensor/dtype.hpp"
#include "tindra/error.hpp"

// A small machine, on which a huge tensor is an error and not a long wait.
constexpr std::size_t kLargestBlock = std::size_t{4} << 20U;

void* operator new(std::size_t size) {
  void* block = size <= 8 * kLargestBlock ? std::malloc(size) : nullptr;
  if (block == nullptr) throw std::bad_alloc();
  return block;
}
void* operator new(std::size_t size, const std::nothrow_t& /*tag*/) noexcept { return std::malloc(size); }
void operator delete(void* block) noexcept { std::free(block); }
void operator delete(void* block, std::size_t /*size*/) noexcept { std::free(block); }

namespace tindra::fuzzing {
namespace {

Tensor make_input(const Port& port, std::int64_t dynamic_size) {
  Shape shape;
  for (const Dimension& axis : port.shape.value_or(std::vector<Dimension>()))
    shape.push_back(axis.size.value_or(dynamic_size));
  Tensor tensor(port.type, shape);
  if (is_plain(port.type)) {
    std::vector<std::int64_t> values(tensor.size());
    for (std::size_t i = 0; i < values.size(); ++i) values[i] = static_cast<std::int64_t>((i + dynamic_size) % 3);
    assign(tensor, values);
  }
  return port.onnx_type.starts_with("seq") ? Tensor::of<Tensor>({2}, {tensor, tensor}) : tensor;
}

}  // namespace

void run_twice(const Session& session) {
  for (const std::int64_t dynamic_size : {4, 9}) {
    NamedTensors inputs;
    for (const Port& port : session.inputs()) inputs[port.name] = make_input(port, dynamic_size);
    session.run(inputs);
  }
}

}  // namespace tindra::fuzzing

extern "C" int LLVMFuzzerTestOneInput(const std::byte* data, std::size_t size) {
  using namespace tindra;
  pretend_physical_memory(kLargestBlock);
  // A valid model may take for ever, but it must notice being stopped.
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::milliseconds(100);
  const auto is_late = [&] { return std::chrono::steady_clock::now() > deadline; };
  const StopScope scope(is_late);
  try {
    fuzzing::try_input({data, size});
  } catch (const Error& error) {
    if (error.code() != ErrorCode::kInternal) return 0;
    std::fprintf(stderr, "%s\n", error.what());
    std::abort();
  } catch (const std::bad_alloc&) {
    return 0;
  }
  return 0;
}

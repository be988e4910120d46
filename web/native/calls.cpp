#include "calls.hpp"

#include <algorithm>
#include <new>
#include <stdexcept>
#include <string_view>
#include <utility>

#include "base/error.hpp"
#include "wire.hpp"

namespace tindra::web {
namespace {

constexpr std::pair<std::string_view, void (*)()> kCalls[] = {
    {"open", open_call},       {"inspect", inspect_call}, {"sampleInputs", sample_inputs_call},
    {"run", run_call},         {"release", release_call}, {"describeUpscaler", describe_upscaler_call},
    {"upscale", upscale_call}, {"bicubic", bicubic_call},
};

int failure(ErrorCode code, std::string_view message) {
  give_text(message);
  return static_cast<int>(code);
}

}  // namespace

// Makes the call that the first argument names. Returns 0, or an ErrorCode after giving its message.
extern "C" __attribute__((export_name("call"))) int tindra_call() {
  try {
    const std::string name = take_text();
    const auto* const call = std::ranges::find_if(kCalls, [&](const auto& entry) { return entry.first == name; });
    TINDRA_REQUIRE(call != std::end(kCalls), kInternal, "the wasm file has no call '{}': it is of another version",
                   name);
    call->second();
    return 0;
  } catch (const Error& error) {
    return failure(error.code(), error.what());
  } catch (const std::bad_alloc&) {
    return failure(ErrorCode::kLimitExceeded, "out of memory");
  } catch (const std::length_error&) {
    return failure(ErrorCode::kLimitExceeded, "out of memory");
  } catch (const std::exception& error) {
    return failure(ErrorCode::kInternal, error.what());
  }
}

}  // namespace tindra::web

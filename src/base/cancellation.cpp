#include "base/cancellation.hpp"

#include <utility>

#include "base/error.hpp"

namespace tindra {
namespace {

thread_local const StopScope* innermost_scope = nullptr;

}  // namespace

StopScope::StopScope(FunctionRef<bool()> should_stop)
    : should_stop_(should_stop), outer_(std::exchange(innermost_scope, this)) {}

StopScope::~StopScope() { innermost_scope = outer_; }

void throw_if_stopped() {
  for (const StopScope* scope = innermost_scope; scope != nullptr; scope = scope->outer_) {
    TINDRA_REQUIRE(!scope->should_stop_(), kCancelled, "the run was cancelled");
  }
}

}  // namespace tindra

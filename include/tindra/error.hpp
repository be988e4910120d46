#pragma once

#include <cstdint>
#include <exception>
#include <string>

#include "tindra/export.hpp"

namespace tindra {

enum class ErrorCode : std::uint8_t {
  kInvalidArgument = 1,  // A wrong call: an option, or an input's name, type or shape.
  kFileAccess,           // A file is missing, or cannot be read or written.
  kInvalidFile,          // A file is damaged, or is not what it should be.
  kInvalidModel,         // The model breaks ONNX's rules.
  kUnsupported,          // Valid, but Tindra does not implement it.
  kLimitExceeded,        // Beyond a stated limit, or out of memory.
  kRunFailed,            // A node cannot work on the shapes or values that reached it.
  kCancelled,
  kInternal,  // A bug in Tindra.
};

// The one exception type. what() reads "outer context: inner context: cause. Remedy".
class TINDRA_API Error : public std::exception {
 public:
  Error(ErrorCode code, std::string cause, const std::string& remedy = {});

  ErrorCode code() const noexcept { return code_; }
  const char* what() const noexcept override { return message_.c_str(); }

  // Says where it happened, such as a file or a node. Called on the way up, innermost first.
  Error& add_context(const std::string& context);

 private:
  ErrorCode code_;
  std::string message_;
};

}  // namespace tindra

#pragma once

#include <cstdint>
#include <memory>

#include "console.hpp"
#include "options.hpp"

namespace tindra::cli {

enum class ExitStatus : std::uint8_t {
  kDone = 0,
  kFailed = 1,    // The model failed the check or comparison.
  kUnusable = 2,  // A wrong call or unusable input. Any exception ends the program with it.
};

class Command {
 public:
  virtual ~Command() = default;

  // Ties arguments and options to members. It is called for every command, so it does nothing else.
  virtual void declare(Options& options) = 0;

  virtual ExitStatus run() = 0;
};

#define TINDRA_COMMAND(name, summary) std::unique_ptr<Command> make_##name##_command();
#include "commands.inc"
#undef TINDRA_COMMAND

}  // namespace tindra::cli

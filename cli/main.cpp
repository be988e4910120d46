#include <pthread.h>

#include <csignal>
#include <exception>
#include <new>
#include <thread>

#include "base/error.hpp"
#include "base/files.hpp"
#include "command.hpp"
#include "tindra/tindra.hpp"

namespace tindra::cli {
namespace {

// A signal handler may not take the lock on the list of unfinished files, so a thread waits for the signals instead.
// Threads inherit the mask, which is why this comes before any other is started.
void clean_up_on_interrupt() {
  sigset_t signals;
  sigemptyset(&signals);
  for (const int number : {SIGINT, SIGTERM, SIGHUP}) {
    struct sigaction inherited{};
    sigaction(number, nullptr, &inherited);
    if (inherited.sa_handler != SIG_IGN) sigaddset(&signals, number);  // As under nohup.
  }
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  std::thread([signals] {
    int number = 0;
    if (sigwait(&signals, &number) != 0) return;
    abandon_unfinished_files();
    // Dying of the signal, rather than exiting, is what stops a shell's loop.
    pthread_sigmask(SIG_UNBLOCK, &signals, nullptr);
    std::raise(number);
  }).detach();
}

ExitStatus dispatch(int argc, const char* const* argv) {
  ProgramSpec program{.summary = "Runs, checks, optimises and times ONNX models.",
                      .footer =
                          "A model is a file, or a folder or Hugging Face cache entry with one in it.\n"
                          "'tindra help COMMAND' lists a command's options.",
                      .version = fmt::format("tindra {}", version())};
  std::vector<std::unique_ptr<Command>> commands;
  std::vector<NamedFiles> files;
  const auto add = [&](const char* name, const char* summary, std::unique_ptr<Command> command) {
    Options options(program.commands.emplace_back(CommandSpec{name, summary}), files.emplace_back());
    commands.emplace_back(std::move(command))->declare(options);
  };
#define TINDRA_COMMAND(name, summary) add(#name, summary, make_##name##_command());
#include "commands.inc"
#undef TINDRA_COMMAND

  const ParseResult call = parse_command_line(program, argc, argv);
  if (!call.command) {
    print(call.text);
    return ExitStatus::kDone;
  }
  files[*call.command].find_models();
  files[*call.command].require_safe();
  return FileWatch().run([&] { return commands[*call.command]->run(); });
}

ExitStatus run_program(int argc, const char* const* argv) {
  // Without these signals a failed write is an error like any other, and unwinding removes temporary files.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  try {
    clean_up_on_interrupt();
    return dispatch(argc, argv);
  } catch (const OutputClosed&) {
    return ExitStatus::kUnusable;
  } catch (const std::bad_alloc&) {
    print_error("out of memory");
  } catch (const std::exception& error) {
    print_error(error.what());
  }
  return ExitStatus::kUnusable;
}

}  // namespace
}  // namespace tindra::cli

int main(int argc, char** argv) { return static_cast<int>(tindra::cli::run_program(argc, argv)); }

#include <nlohmann/json.hpp>

#include "command.hpp"
#include "tools/compile/compile.hpp"

namespace tindra::cli {
namespace {

class CompileCommand final : public Command {
 public:
  void declare(Options& options) override {
    options.model("IN", "", model_path_, "The model to compile: ONNX, or a .tindra file to bring up to date");
    options.written_model(OutputKind::kCompiled, output_path_, "The .tindra file to write, which may be IN");
    options.shapes(shapes_);
    options.preparation(session_);
    options.threads(session_.threads);
    options.json(json_);
    options.footer(
        "--shape and --dim fix axes of the written model; all others stay dynamic. The file opens at once with this "
        "release, this instruction set and the same --backend, --exclude-ops and --disable. Anywhere else it still "
        "opens, and is prepared again.");
  }

  ExitStatus run() override {
    print_report(compile(ModelSource(model_path_), output_path_, shapes_, session_), json_);
    return ExitStatus::kDone;
  }

 private:
  std::filesystem::path model_path_;
  std::filesystem::path output_path_;
  ShapeChoices shapes_;
  SessionOptions session_;
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> make_compile_command() { return std::make_unique<CompileCommand>(); }

}  // namespace tindra::cli

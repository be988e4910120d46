#include <nlohmann/json.hpp>

#include "command.hpp"
#include "tools/extract/extract.hpp"

namespace tindra::cli {
namespace {

class ExtractCommand final : public Command {
 public:
  void declare(Options& options) override {
    options.model("IN", "", model_path_, "The model to cut");
    options.written_model(OutputKind::kOnnx, output_path_, "Where to write the part, which may be IN");
    options.list("--inputs", "A,B", options_.inputs, "The tensors to start from (default: the model's inputs)");
    options.list("--outputs", "C,D", options_.outputs, "The tensors to end at (default: the model's outputs)");
    options.shapes(options_.shapes);
    options.json(json_);
  }

  ExitStatus run() override {
    const ExtractReport report = extract(ModelSource(model_path_), output_path_, options_);
    print_report(report, json_);
    return ExitStatus::kDone;
  }

 private:
  std::filesystem::path model_path_;
  std::filesystem::path output_path_;
  ExtractOptions options_;
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> make_extract_command() { return std::make_unique<ExtractCommand>(); }

}  // namespace tindra::cli

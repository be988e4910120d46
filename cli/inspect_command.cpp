#include <nlohmann/json.hpp>

#include "command.hpp"
#include "tools/inspect/inspect.hpp"

namespace tindra::cli {
namespace {

class InspectCommand final : public Command {
 public:
  void declare(Options& options) override {
    options.model("MODEL", "", model_path_, "The model to describe");
    options.flag("--plan", options_.plan, "List the steps that would run");
    options.shapes(options_.shapes);
    options.session(options_.session);
    options.saved_result(result_path_);
    options.json(json_);
  }

  ExitStatus run() override {
    const InspectReport report = inspect(ModelSource(model_path_), options_);
    save_result(result_path_, report);
    print_report(report, json_);
    return ExitStatus::kDone;
  }

 private:
  std::filesystem::path model_path_;
  InspectOptions options_;
  std::filesystem::path result_path_;
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> make_inspect_command() { return std::make_unique<InspectCommand>(); }

}  // namespace tindra::cli

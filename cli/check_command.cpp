#include <nlohmann/json.hpp>

#include "command.hpp"
#include "tools/check/check.hpp"

namespace tindra::cli {
namespace {

class CheckCommand final : public Command {
 public:
  void declare(Options& options) override {
    options.model("MODEL", "", model_path_, "The model to check");
    options.shapes(shapes_);
    options.saved_result(result_path_);
    options.json(json_);
    options.footer("The exit status is 1 if there is any problem.");
  }

  ExitStatus run() override {
    const CheckReport report = check(ModelSource(model_path_), shapes_);
    save_result(result_path_, report);
    print_report(report, json_);
    return report.passed() ? ExitStatus::kDone : ExitStatus::kFailed;
  }

 private:
  std::filesystem::path model_path_;
  ShapeChoices shapes_;
  std::filesystem::path result_path_;
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> make_check_command() { return std::make_unique<CheckCommand>(); }

}  // namespace tindra::cli

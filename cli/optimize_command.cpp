#include <nlohmann/json.hpp>

#include "command.hpp"
#include "tools/optimize/optimize.hpp"

namespace tindra::cli {
namespace {

class OptimizeCommand final : public Command {
 public:
  void declare(Options& options) override {
    options.model("IN", "", model_path_, "The model to optimise");
    options.written_model(OutputKind::kOnnx, output_path_, "Where to write it, which may be IN");
    options.inputs(optimize_.inputs);
    options.disabled_rules(optimize_.disabled_rules);
    options.number("--tolerance", "ERROR", tolerance_, "Largest relative L2 error to accept (1e-4 for float32)");
    options.flag("--standard", optimize_.standard, "Replace all of onnxruntime's own operators, not only its fusions");
    options.flag("--no-compare", skips_comparison_, "Write the result without comparing it with the original");
    options.flag("--external-data", optimize_.external_data, "Put the weights in a second file, even below 2 GB");
    options.threads(optimize_.threads);
    options.json(json_);
    options.footer(
        "--shape and --dim fix axes of the written model; all others stay dynamic. Both models are run on the inputs "
        "given, or on seeded random ones, and if they differ nothing is written and the exit status is 1.");
  }

  ExitStatus run() override {
    optimize_.compare = !skips_comparison_;
    if (tolerance_ >= 0) optimize_.tolerance = tolerance_;
    const OptimizeReport report = optimize(ModelSource(model_path_), output_path_, optimize_);
    print_warnings(report.warnings);
    if (json_) {
      print_json(to_json(report));
    } else {
      print(to_text(report));
    }
    return report.comparison.passed() ? ExitStatus::kDone : ExitStatus::kFailed;
  }

 private:
  std::filesystem::path model_path_;
  std::filesystem::path output_path_;
  OptimizeOptions optimize_;
  double tolerance_ = -1;  // Negative unless given.
  bool skips_comparison_ = false;
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> make_optimize_command() { return std::make_unique<OptimizeCommand>(); }

}  // namespace tindra::cli

#include "command.hpp"
#include "tools/parse.hpp"
#include "tools/report/report.hpp"
#include "tools/verify/verify.hpp"

namespace tindra::cli {
namespace {

class VerifyCommand final : public Command {
 public:
  void declare(Options& options) override {
    Tolerance& tolerance = options_.tolerance;
    options.model("MODEL", "", model_, "The model to verify");
    options.path("--expect", "DIR|FILE", options_.expect, "Compare with stored outputs, not with the float64 run");
    options.model("--against", "OTHER", against_, "Compare with another model, run in float64");
    options.add("--rtol", "X", "Allow each element atol + rtol * |expected|",
                [&tolerance](const std::string& text) { tolerance.rtol = parse_amount(text); });
    options.add("--atol", "X", "Of these two, the one not given is 0",
                [&tolerance](const std::string& text) { tolerance.atol = parse_amount(text); });
    options.add("--decimal", "N", "Allow each element less than 1.5 * 10^-N", [&tolerance](const std::string& text) {
      tolerance.decimal = static_cast<int>(parse_integer(text, 0, 99));
    });
    options.budget(tolerance.budget);
    options.output("--save-case", "DIR", OutputKind::kTestCase, options_.save_case,
                   "Write the first step that diverges as a test case");
    options.output("--report", "OUT.html", OutputKind::kPage, page_path_, "Write the result as a self-contained page");
    options.inputs(options_.inputs);
    options.session(options_.session);
    options.saved_result(result_path_, &page_path_);
    options.json(json_);
    options.footer(
        "Without a tolerance or a budget, the float64 run decides whether a difference is rounding or a fault.");
  }

  ExitStatus run() override {
    if (!page_path_.empty()) options_.time_runs = true;
    if (!against_.empty()) options_.against = ModelSource(against_);
    const VerifyReport report = compare();
    print_notes(report.notes);
    if (!page_path_.empty()) write_page(page_path_, report);
    save_result(result_path_, report);
    print_report(report, json_);
    return report.passed() ? ExitStatus::kDone : ExitStatus::kFailed;
  }

 private:
  VerifyReport compare() const {
    ProgressBar bar("verifying");
    VerifyOptions options = options_;
    options.progress = [&bar](double done) { bar.update(done); };
    return verify(ModelSource(model_), options);
  }

  std::filesystem::path model_;
  std::filesystem::path against_;
  std::filesystem::path page_path_;
  VerifyOptions options_;
  std::filesystem::path result_path_;
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> make_verify_command() { return std::make_unique<VerifyCommand>(); }

}  // namespace tindra::cli

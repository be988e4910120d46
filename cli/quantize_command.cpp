#include "command.hpp"
#include "tools/quantize/quantize.hpp"
#include "tools/report/report.hpp"

namespace tindra::cli {
namespace {

class QuantizeCommand final : public Command {
 public:
  void declare(Options& options) override {
    options.model("IN", "", model_path_, "The float32 model");
    options.written_model(OutputKind::kOnnx, output_path_, "Where to write the smaller one, which may be IN");
    options.add("--to", "TYPE", "int8 (default), int4 or float16",
                [this](const std::string& text) { options_.goal = quantizing::parse_goal(text); });
    options.samples(data_);
    options.budget(options_.budget);
    options.number("--time-limit", "SECONDS", options_.time_limit,
                   "For timing each model (default: 1); 0 leaves it out");
    options.flag("--external-data", options_.external_data, "Put the weights in a second file, even below 2 GB");
    options.output("--report", "OUT.html", OutputKind::kPage, page_path_, "Write the result as a self-contained page");
    options.threads(options_.threads);
    options.json(json_);
    options.footer(
        "Without a budget, the cosine must be at least 0.99 for int8, 0.98 for int4 and 0.9999 for float16. If no "
        "smaller model meets the budget, nothing is written and the exit status is 1.");
  }

  ExitStatus run() override {
    const QuantizeReport report = quantize_with_progress();
    print_notes(report.notes);
    if (!page_path_.empty()) write_page(page_path_, report);
    print_report(report, json_);
    return report.passed() ? ExitStatus::kDone : ExitStatus::kFailed;
  }

 private:
  QuantizeReport quantize_with_progress() const {
    QuantizeOptions options = options_;
    if (!data_.files.empty()) options.data = {{.files = data_.files}};
    options.fitting = {.shapes = data_.shapes, .seed = data_.seed};
    ProgressBar bar("reading");
    options.progress = [&bar](std::string_view phase, double done) {
      bar.set_label(phase);
      bar.update(done);
    };
    return quantize(ModelSource(model_path_), output_path_, options);
  }

  std::filesystem::path model_path_;
  std::filesystem::path output_path_;
  std::filesystem::path page_path_;
  InputOptions data_;
  QuantizeOptions options_;
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> make_quantize_command() { return std::make_unique<QuantizeCommand>(); }

}  // namespace tindra::cli

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "base/thread_pool.hpp"
#include "command.hpp"
#include "graph/sym.hpp"
#include "tools/bench/bench.hpp"
#include "tools/parse.hpp"
#include "tools/report/report.hpp"

namespace tindra::cli {
namespace {

class BenchCommand final : public Command {
 public:
  void declare(Options& options) override {
    options.model("MODEL", "", first_, "The model to time");
    options.more_models("OTHER", others_, "Models to compare with it");
    options.inputs(options_.inputs);
    options.add("--threads", "N,...", "Thread counts to try (default: every available core)",
                list_of(options_.threads, 0, kMaxThreads), Occurs::kRepeated);
    options.add("--batch", "N,...", "Batch sizes to try", list_of(options_.batches, 1, kMaxInputDimension),
                Occurs::kRepeated);
    options.integer("--prompt", options_.prompt_tokens, 1, kMostDecodedTokens,
                    fmt::format("For a decoder: the tokens of the prompt (default: {})", kUsualPromptTokens));
    options.integer("--tokens", options_.new_tokens, 1, kMostDecodedTokens,
                    fmt::format("For a decoder: the tokens timed after it (default: {})", kUsualNewTokens));
    options.number("--time-limit", "SECONDS", options_.time_limit, "For each model at each setting (default: 5)");
    options.integer("--runs", options_.runs, 1, kMostCountedRuns, "Time exactly N runs, however long they take");
    options.integer("--warm-up", options_.warm_up_runs, 0, kMostCountedRuns,
                    "With --runs: untimed runs before them (default: 0)");
    options.flag("--profile", options_.profile, "Time every step, against this machine's measured peaks");
    options.integer("--top", most_steps_, 0, kMaxInputDimension,
                    fmt::format("List only the N slowest steps (default: {}; 0 for all)", kProfileStepsShown));
    options.add("--simulate", "N,...", "Simulate these numbers of cores, from the time of each task on one",
                list_of(options_.simulated_cores, 1, kMaxThreads), Occurs::kRepeated);
    options.output("--trace", "OUT.json", OutputKind::kTrace, trace_path_,
                   "Profile, and write a trace that Perfetto opens");
    options.output("--report", "OUT.html", OutputKind::kPage, page_path_,
                   "Profile, and write the result as a self-contained page");
    options.engine(options_.session);
    options.saved_result(result_path_, &page_path_);
    options.json(json_);
  }

  ExitStatus run() override {
    if (!trace_path_.empty() || !page_path_.empty()) options_.profile = true;
    const BenchReport report = measure();
    print_notes(report.notes);
    print_warnings(report.warnings);
    if (!trace_path_.empty()) write_trace(trace_path_, report);
    if (!page_path_.empty()) write_page(page_path_, report);
    save_result(result_path_, report);
    print(json_ ? to_text(to_json(report)) : to_text(report, static_cast<std::size_t>(most_steps_)));
    return ExitStatus::kDone;
  }

 private:
  template <class Integer>
  static Options::Store list_of(std::vector<Integer>& target, std::int64_t lowest, std::int64_t highest) {
    return [=, &target](const std::string& text) {
      for (const std::string& item : parse_list(text)) {
        target.push_back(static_cast<Integer>(parse_integer(item, lowest, highest)));
      }
    };
  }

  BenchReport measure() const {
    std::vector<ModelSource> models = {ModelSource(first_)};
    for (const std::filesystem::path& path : others_) models.emplace_back(path);
    ProgressBar bar("timing");
    BenchOptions options = options_;
    options.progress = [&bar](double done) { bar.update(done); };
    return run_bench(models, options);
  }

  std::filesystem::path first_;
  std::vector<std::filesystem::path> others_;
  BenchOptions options_;
  std::int64_t most_steps_ = kProfileStepsShown;
  std::filesystem::path trace_path_;
  std::filesystem::path page_path_;
  std::filesystem::path result_path_;
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> make_bench_command() { return std::make_unique<BenchCommand>(); }

}  // namespace tindra::cli

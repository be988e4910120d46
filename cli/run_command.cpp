#include <nlohmann/json.hpp>

#include "base/error.hpp"
#include "base/text.hpp"
#include "command.hpp"
#include "formats/tensor_files/tensor_files.hpp"
#include "graph/model.hpp"
#include "tools/stopwatch.hpp"
#include "tools/table.hpp"
#include "tools/tensor_summary.hpp"

namespace tindra::cli {
namespace {

class RunCommand final : public Command {
 public:
  void declare(Options& options) override {
    options.model("MODEL", "", model_path_, "The model to run");
    options.inputs(input_options_);
    options.output("-o,--output", "OUT", OutputKind::kTensors, output_path_,
                   "Save the outputs as .npy, .npz, .pb or a folder/ of .pb files");
    options.session(session_options_);
    options.json(json_);
    options.footer("Inputs that are not given are seeded random values that suit the model.");
  }

  ExitStatus run() override {
    const ModelSource model(model_path_);
    const Stopwatch loading;
    const Session session = open_and_warn(model, session_options_);
    load_seconds_ = loading.seconds();
    if (!output_path_.empty()) require_fitting_format(session.outputs().size());
    const Inputs inputs = make_inputs(model.read(), input_options_);
    print_notes(inputs.notes);

    const Stopwatch running;
    const std::vector<Tensor> tensors = session.run(inputs.tensors);
    run_seconds_ = running.seconds();

    std::vector<NamedTensor> outputs;
    outputs.reserve(tensors.size());
    for (std::size_t i = 0; i < tensors.size(); ++i) outputs.push_back({session.outputs()[i].name, tensors[i]});
    if (!output_path_.empty()) write_tensors(output_path_, outputs);
    if (json_) {
      print_json(result_json(inputs.tensors, outputs));
    } else {
      print(result_text(outputs));
    }
    return ExitStatus::kDone;
  }

 private:
  // Checked before the run, which may be long.
  void require_fitting_format(std::size_t output_count) const {
    const std::optional<TensorFormat> format = tensor_format_by_name(output_path_);
    TINDRA_REQUIRE(format, kInvalidArgument,
                   "cannot tell how to write '{}'. End the name in .npy, .npz or .pb, or in / for a folder",
                   output_path_.string());
    const bool holds_many = format == TensorFormat::kNpz || format == TensorFormat::kFolder;
    TINDRA_REQUIRE(holds_many || output_count == 1, kInvalidArgument,
                   "'{}' can hold one tensor, but the model has {} outputs. Write a .npz file or a folder",
                   output_path_.string(), output_count);
  }

  std::string result_text(const std::vector<NamedTensor>& outputs) const {
    std::string text;
    for (const auto& [name, tensor] : outputs) {
      text += styled(Style::kBold, printable(name)) + "  " + to_text(summarize(tensor, name));
    }
    text += fmt::format("Loaded in {}, ran once in {}.", format_seconds(load_seconds_), format_seconds(run_seconds_));
    if (!output_path_.empty()) text += fmt::format(" Wrote {}", printable(output_path_.string()));
    return text;
  }

  Json result_json(const NamedTensors& inputs, const std::vector<NamedTensor>& outputs) const {
    Json json = {{"model", model_path_.string()}, {"inputs", shapes_json(inputs)}, {"outputs", Json::array()}};
    for (const auto& [name, tensor] : outputs) {
      json["outputs"].emplace_back(Json{{"name", name}}).update(to_json(summarize(tensor, name)));
    }
    json["load_seconds"] = load_seconds_;
    json["run_seconds"] = run_seconds_;
    json["written"] = output_path_.empty() ? Json() : Json(output_path_.string());
    return json;
  }

  std::filesystem::path model_path_;
  std::filesystem::path output_path_;
  InputOptions input_options_;
  SessionOptions session_options_;
  bool json_ = false;
  double load_seconds_ = 0;
  double run_seconds_ = 0;
};

}  // namespace

std::unique_ptr<Command> make_run_command() { return std::make_unique<RunCommand>(); }

}  // namespace tindra::cli

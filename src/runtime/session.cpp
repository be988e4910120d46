#include "tindra/session.hpp"

#include "formats/onnx/reader.hpp"
#include "runtime/load.hpp"
#include "runtime/reference_run.hpp"

namespace tindra {

class Engine {
 public:
  Model model;
  int threads = 0;
  std::vector<Port> inputs;
  std::vector<Port> optional_inputs;
  std::vector<Port> outputs;
};

Session open_session(Model model, const SessionOptions& options) {
  auto engine = std::make_shared<Engine>(Engine{std::move(model), options.threads});
  for (const GraphPort& port : engine->model.graph.inputs()) {
    (port.fallback ? engine->optional_inputs : engine->inputs).push_back(to_public(port));
  }
  for (const GraphPort& port : engine->model.graph.outputs()) engine->outputs.push_back(to_public(port));
  return Session(std::move(engine));
}

Session::Session(const std::filesystem::path& path, const SessionOptions& options)
    : Session(open_session(read_onnx(path), options)) {}

Session Session::from_bytes(std::span<const std::byte> bytes, const SessionOptions& options) {
  const auto copy = std::make_shared<const std::vector<std::byte>>(bytes.begin(), bytes.end());
  return open_session(read_onnx(*copy, copy), options);
}

const std::vector<Port>& Session::inputs() const { return engine_->inputs; }
const std::vector<Port>& Session::optional_inputs() const { return engine_->optional_inputs; }
const std::vector<Port>& Session::outputs() const { return engine_->outputs; }
const ModelMetadata& Session::metadata() const { return engine_->model.metadata; }
const std::vector<std::string>& Session::warnings() const { return engine_->model.warnings; }

std::vector<Tensor> Session::run(const NamedTensors& inputs) const {
  return run_reference(engine_->model, inputs, {.threads = engine_->threads});
}

}  // namespace tindra

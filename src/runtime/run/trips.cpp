// The trips of a loop. A small body takes less time than finding its plan and its memory, so those are kept for as long
// as the shapes stay the same.

#include <algorithm>

#include "base/cancellation.hpp"
#include "runtime/run/executor.hpp"

namespace tindra {

class Executor::Trips {
 public:
  explicit Trips(const Executor& body)
      : body_(body), can_keep_plan_(!body.machinery_.device && body.program_.cache_count() == 0) {}

  void run(std::span<const Tensor> inputs, std::span<Tensor> outputs) {
    throw_if_stopped();  // The body may have no step at all.
    const auto is_like = [](const Tensor& tensor, const Form& form) {
      return tensor.type() == form.type && tensor.shape() == form.shape;
    };
    if (!std::ranges::equal(inputs, forms_, is_like)) {
      forms_.clear();
      for (const Tensor& input : inputs) forms_.push_back({input.type(), input.shape()});
      plan_ = nullptr;
      state_ = nullptr;
    } else if (plan_ == nullptr && can_keep_plan_ && !inputs.empty()) {
      keep_plan(inputs);
    }
    if (plan_ == nullptr) {
      const std::vector<PlacedTensor> placed(inputs.begin(), inputs.end());
      std::ranges::move(body_.results_in(body_.compute(placed, nullptr, nullptr)), outputs.begin());
      return;
    }

    for (const auto& [buffer, input] : entering_)
      locations_.on_host[buffer] = static_cast<std::byte*>(const_cast<void*>(inputs[input].raw()));
    const std::vector<GraphPort>& ports = body_.graph().outputs();
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      const Source source = sources_[i];
      switch (source.kind) {
        case Source::kBuffer:
          outputs[i] = Tensor(plan_->buffers[source.index].type, plan_->buffers[source.index].shape);
          locations_.on_host[source.index] = static_cast<std::byte*>(outputs[i].mutable_raw());
          break;
        case Source::kInput: outputs[i] = inputs[source.index]; break;
        case Source::kEarlierOutput: outputs[i] = outputs[source.index]; break;
        case Source::kConstant: outputs[i] = body_.host_tensor_of(ports[i].value, state_->live); break;
      }
    }
    body_.perform_all(*plan_, locations_, *state_);
  }

 private:
  struct Form {
    DType type;
    Shape shape;
  };

  struct Source {
    enum Kind : std::uint8_t { kBuffer, kInput, kEarlierOutput, kConstant };
    Kind kind;
    std::size_t index;
  };

  // For a body that is one stretch, and has just run on inputs like these.
  void keep_plan(std::span<const Tensor> inputs) {
    const std::vector<PlacedTensor> placed(inputs.begin(), inputs.end());
    std::shared_ptr<const Plan> plan = body_.exact_plan(placed);
    can_keep_plan_ = plan->end == body_.program_.node_count();
    if (!can_keep_plan_) return;
    state_ = std::make_unique<RunState>(body_, body_.name_inputs(placed));
    locations_ = body_.locate_buffers(*plan, *state_);
    for (const auto& [id, tensor] : plan->constants) state_->live[id] = {.tensor = tensor};
    plan_ = std::move(plan);
    find_sources();
  }

  void find_sources() {
    const std::vector<PlannedBuffer>& buffers = plan_->buffers;
    entering_.clear();
    for (std::size_t i = 0; i < buffers.size(); ++i) {
      if (buffers[i].kind == PlannedBuffer::Kind::kIncoming)
        entering_.emplace_back(i, body_.program_.input_position(buffers[i].value));
    }
    sources_.clear();
    const std::vector<GraphPort>& ports = body_.graph().outputs();
    for (const GraphPort& port : ports) {
      const auto first = std::ranges::find(ports, port.value, &GraphPort::value) - ports.begin();
      const auto buffer = std::ranges::find_if(buffers, [&](const PlannedBuffer& planned) {
        return planned.kind == PlannedBuffer::Kind::kOutgoing && planned.value == port.value;
      });
      const std::ptrdiff_t input = body_.program_.input_position(port.value);
      const auto add = [&](Source::Kind kind, std::ptrdiff_t index) {
        sources_.push_back({kind, static_cast<std::size_t>(index)});
      };
      if (first < std::ssize(sources_)) {
        add(Source::kEarlierOutput, first);
      } else if (buffer != buffers.end()) {
        add(Source::kBuffer, buffer - buffers.begin());
      } else {
        add(input >= 0 ? Source::kInput : Source::kConstant, input);
      }
    }
  }

  const Executor& body_;
  bool can_keep_plan_;
  std::vector<Form> forms_;  // Of the last inputs.

  std::shared_ptr<const Plan> plan_;
  std::unique_ptr<RunState> state_;
  Locations locations_;
  std::vector<std::pair<std::size_t, std::size_t>> entering_;  // A buffer, and the input that it is.
  std::vector<Source> sources_;                                // By output.
};

SubgraphRunner::Repeated Executor::repeated(const Graph& subgraph) const {
  return [trips = std::make_shared<Trips>(*subgraphs_.at(&subgraph))](
             std::span<const Tensor> inputs, std::span<Tensor> outputs) { trips->run(inputs, outputs); };
}

}  // namespace tindra

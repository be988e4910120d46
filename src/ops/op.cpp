#include "ops/op.hpp"

#include <algorithm>

#include "tensor/convert.hpp"
#include "tensor/dtype.hpp"

namespace tindra {
namespace {

bool always_fits(Sym element, DType type) {
  const int bits = type == DType::kBool ? 1 : bits_of(type);
  const bool is_signed = kind_of(type) == TypeKind::kSigned;
  if (bits == 64) return is_signed || element.lowest() >= 0;
  const std::int64_t limit = std::int64_t{1} << (is_signed ? bits - 1 : bits);
  return element.lowest() >= (is_signed ? -limit : 0) && element.highest() < limit;
}

}  // namespace

const TensorInfo& InferContext::input(int i) const {
  TINDRA_REQUIRE(has_input(i), kInvalidModel, "input {} is missing", i);
  return *inputs_[i];
}

const SymShape& InferContext::shape(int i) const {
  const std::optional<SymShape>& known = input(i).shape;
  if (!known) fail(ErrorCode::kInternal, "internal error: the rank of input {} is unknown", i);
  return *known;
}

std::optional<Ints> InferContext::constant_ints(int i) const {
  const TensorInfo& info = input(i);
  if (!info.constant) return std::nullopt;
  TINDRA_REQUIRE(is_integer(info.type), kInvalidModel, "input {} must hold integers, not {}", i, name_of(info.type));
  return to_int64s(info.constant);
}

void InferContext::set_output(int i, DType type, std::optional<SymShape> shape) {
  if (!has_output(i)) return;
  outputs_[i].type = type;
  outputs_[i].shape = std::move(shape);
}

void InferContext::set_output(int i, TensorInfo info) {
  if (has_output(i)) outputs_[i] = std::move(info);
}

void InferContext::set_elements(int i, std::vector<Sym> elements) {
  if (!has_output(i)) return;
  TensorInfo& info = outputs_[i];
  std::optional<Shape> fixed = info.fixed_shape();
  if (!fixed || std::ssize(elements) > kMaxSymbolicElements) return;
  if (!is_integer(info.type) && info.type != DType::kBool) return;
  for (Sym& element : elements) {
    if (!always_fits(element, info.type)) element = Sym::unknown();
  }
  if (const std::optional<Shape> values = to_constants(elements)) {
    info.constant = Tensor(info.type, std::move(*fixed));
    assign(info.constant, *values);
  } else if (std::ranges::any_of(elements, &Sym::is_known)) {
    info.symbolic = std::move(elements);
  }
}

void InferContext::fails_if_zero(std::span<const Sym> sizes) const {
  if (always_runs_) std::ranges::for_each(sizes, rule_out_zero);
}

const Tensor& ComputeContext::input(int i) const {
  TINDRA_REQUIRE(has_input(i), kInvalidModel, "input {} is missing", i);
  return inputs_[i];
}

Tensor& ComputeContext::output(int i) {
  TINDRA_REQUIRE(has_output(i), kInvalidModel, "output {} is missing", i);
  TINDRA_ASSERT(static_cast<bool>(outputs_[i]));
  return outputs_[i];
}

void ComputeContext::set_output(int i, Tensor tensor) {
  if (has_output(i)) outputs_[i] = std::move(tensor);
}

SubgraphRunner::Repeated SubgraphRunner::repeated(const Graph& graph) const {
  return [this, &graph](std::span<const Tensor> inputs, std::span<Tensor> outputs) {
    std::ranges::move(run(graph, inputs), outputs.begin());
  };
}

SubgraphCall ComputeContext::subgraph(std::string_view attribute, std::size_t arguments) const {
  TINDRA_ASSERT(resources_.subgraphs != nullptr);
  const Graph& graph = attributes().get_graph(attribute);
  TINDRA_REQUIRE(arguments == graph.inputs().size(), kInvalidModel, "the graph '{}' takes {} inputs, but gets {}",
                 attribute, graph.inputs().size(), arguments);
  std::span<const Tensor> captured = inputs_.subspan(input_count());
  for (const Attribute& earlier : attributes()) {
    if (earlier.name == attribute) break;
    if (const auto* other = std::get_if<std::shared_ptr<Graph>>(&earlier.value)) {
      captured = captured.subspan((*other)->captures().size());
    }
  }
  captured = captured.first(graph.captures().size());
  std::vector<Tensor> inputs(arguments);
  inputs.insert(inputs.end(), captured.begin(), captured.end());
  return {resources_.subgraphs->repeated(graph), std::move(inputs), graph.outputs().size()};
}

}  // namespace tindra

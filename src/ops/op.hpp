#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "base/error.hpp"
#include "base/thread_pool.hpp"
#include "graph/graph.hpp"

// What an operator is: a signature, a shape rule and a reference implementation.

namespace tindra {

// What a shape rule sees of one node, and where it writes what it finds.
//
// A rule runs at load with symbolic dimensions and at bind with constant ones. It throws for whatever is provably
// wrong, so that with constant shapes it vouches for all that kernels then take for granted. It leaves unset what it
// cannot know. With constant input shapes, and constant values wherever it asks for them, it must give each output a
// type and a constant shape unless the operator has kShapeFromData.
class InferContext {
 public:
  // One entry for each of node.inputs, null for an omitted one, and one for each of node.outputs. `always_runs` is
  // for a node of the graph that owns the symbols, as opposed to one in a branch that may not be taken.
  InferContext(const Node& node, std::span<const TensorInfo* const> inputs, std::span<TensorInfo> outputs,
               bool always_runs = false)
      : node_(node), inputs_(inputs), outputs_(outputs), always_runs_(always_runs) {}

  const Node& node() const { return node_; }
  const Attributes& attributes() const { return node_.attributes; }
  int opset() const { return node_.op->opset; }

  int input_count() const { return node_.input_count(); }
  bool has_input(int i) const { return i < input_count() && inputs_[i] != nullptr; }
  const TensorInfo& input(int i) const;  // Throws if it is omitted.
  DType type(int i) const { return input(i).type; }
  const SymShape& shape(int i) const;  // Throws if the rank is unknown, which only kAcceptsUnknownRank lets through.
  int rank(int i) const { return static_cast<int>(shape(i).size()); }
  std::span<const TensorInfo* const> inputs() const { return inputs_; }
  std::span<const TensorInfo* const> captures() const { return inputs_.subspan(input_count()); }

  // The elements of an integer input, of any size, if all are constant.
  std::optional<Ints> constant_ints(int i) const;

  int output_count() const { return static_cast<int>(outputs_.size()); }
  bool has_output(int i) const { return node_.output(i) != ValueId::kNone; }

  // Each does nothing for an output that the node omits.
  void set_output(int i, DType type, std::optional<SymShape> shape);
  void set_output(int i, TensorInfo info);

  // The elements of a small integer or boolean output whose type and shape are set. If all are constant, the output
  // becomes a constant. Elements that might not fit the type become unknown.
  void set_elements(int i, std::vector<Sym> elements);

  // The node fails if one of these sizes is 0, so the rules of later nodes need not provide for that.
  void fails_if_zero(std::span<const Sym> sizes) const;

 private:
  const Node& node_;
  std::span<const TensorInfo* const> inputs_;
  std::span<TensorInfo> outputs_;
  bool always_runs_;
};

// Runs the graph attributes of control-flow nodes. The runtime provides it.
class SubgraphRunner {
 public:
  virtual ~SubgraphRunner() = default;

  // `inputs` are the graph's own followed by its captures. Throws kCancelled if the run was cancelled.
  virtual std::vector<Tensor> run(const Graph& graph, std::span<const Tensor> inputs) const = 0;

  // The same for one caller's runs of one graph, which may keep what they have in common. It fills `outputs`.
  using Repeated = std::function<void(std::span<const Tensor> inputs, std::span<Tensor> outputs)>;
  virtual Repeated repeated(const Graph& graph) const;
};

// A graph attribute, ready to run any number of times.
class SubgraphCall {
 public:
  SubgraphCall(SubgraphRunner::Repeated run, std::vector<Tensor> inputs, std::size_t outputs)
      : run_(std::move(run)), inputs_(std::move(inputs)), outputs_(outputs) {}

  Tensor& argument(std::size_t i) { return inputs_[i]; }  // Keeps its value from run to run.

  // The results may be moved from, and last until the next run.
  std::span<Tensor> run() {
    run_(inputs_, outputs_);
    return outputs_;
  }

 private:
  SubgraphRunner::Repeated run_;
  std::vector<Tensor> inputs_;  // The arguments, and then the captures.
  std::vector<Tensor> outputs_;
};

// What a reference implementation may draw on.
struct ComputeResources {
  Threads threads;
  const SubgraphRunner* subgraphs = nullptr;
};

// What a reference implementation sees of one node. The shape rule has passed on these very inputs and, unless the
// operator has kShapeFromData, some output has elements.
class ComputeContext {
 public:
  // An omitted input is an empty Tensor. Outputs whose shape the rule gave are allocated and uninitialised.
  ComputeContext(const Node& node, std::span<const Tensor> inputs, std::span<Tensor> outputs,
                 const ComputeResources& resources)
      : node_(node), inputs_(inputs), outputs_(outputs), resources_(resources) {}

  const Node& node() const { return node_; }
  const Attributes& attributes() const { return node_.attributes; }
  int opset() const { return node_.op->opset; }
  const Threads& threads() const { return resources_.threads; }

  int input_count() const { return node_.input_count(); }
  bool has_input(int i) const { return i < input_count() && static_cast<bool>(inputs_[i]); }
  const Tensor& input(int i) const;                           // Throws if it is omitted.
  std::span<const Tensor> inputs() const { return inputs_; }  // Followed by the captures.

  int output_count() const { return static_cast<int>(outputs_.size()); }
  bool has_output(int i) const { return node_.output(i) != ValueId::kNone; }
  Tensor& output(int i = 0);  // To be filled in place. Throws if the node omits it.

  // For operators with kShapeFromData. It may share an input's elements. Does nothing for an omitted output.
  void set_output(int i, Tensor tensor);

  // The graph attribute of that name, which must take so many arguments.
  SubgraphCall subgraph(std::string_view attribute, std::size_t arguments) const;

 private:
  const Node& node_;
  std::span<const Tensor> inputs_;
  std::span<Tensor> outputs_;
  const ComputeResources& resources_;
};

enum OpTrait : std::uint16_t {
  // Shapes or types of outputs may depend on more than the shape rule can see, so compute() sets the outputs.
  // Control flow and the operators on sequences and optionals have it.
  kShapeFromData = 1U << 0U,
  kRandom = 1U << 1U,  // Never folded or merged.
  // Each output element depends on the same element of each input, after numpy-style broadcasting.
  kElementwise = 1U << 2U,
  kCommutative = 1U << 3U,
  // Output 0 is input 0's elements in their order, under another shape. It needs no compute().
  kReshapes = 1U << 4U,
  kReadsOnlyShapes = 1U << 5U,  // The inputs' elements do not matter. The shape rule gives the output's.
  // Without it the shape rule runs only when every input's type and rank are known.
  kAcceptsUnknownRank = 1U << 6U,
  // The outputs' elements are those of input 0 or, for Concat, of all inputs. Only their places or their type change.
  kPassesElementsOn = 1U << 7U,
  // An optimiser for onnxruntime made it of standard operators, and `optimize` writes its expansion in its place.
  kFusion = 1U << 14U,
  // ONNX has withdrawn it or lacks it in this opset, but onnxruntime runs it. No rule adds one.
  kNonStandard = 1U << 15U,
};

class BatchContext;
class Expansion;
struct Quantization;

struct OpDef {
  std::string_view name;
  int since = 1;  // The first opset that has it. A later entry of the same name takes over from its own `since`.

  // "inputs -> outputs | attributes", such as
  //   "data, axes?@13- -> reduced | axes:ints@-12, keepdims:int=1, noop_with_empty_axes:int=0@13-".
  // `?` marks an optional input or output and `...` one or more (`?...`: any number). An attribute is optional unless
  // its type (int, float, string, tensor, graph, type, sparse, ints, floats, strings) ends in `!`. `@A-B` limits an
  // item to those opsets, and either end may be left open.
  //
  // `=` gives an attribute's default, with spaces between the items of a list. In an opset that lacks the attribute, a
  // node may not have it, but reading it gives the first default that the signature states.
  std::string_view signature;

  void (*infer)(InferContext&) = nullptr;
  void (*compute)(ComputeContext&) = nullptr;
  unsigned traits = 0;

  // Floating-point operations, from the shapes of inputs and outputs. Null means one for each output element of an
  // elementwise operator, and otherwise none.
  Sym (*flops)(const Node&, std::span<const TensorInfo* const> inputs, std::span<const TensorInfo> outputs) = nullptr;

  std::string_view domain = {};

  // Whether a node gives each sample of a batch a result that depends on that sample alone (ops/batch.hpp). Null means
  // that it does not, unless the operator has kElementwise or kReshapes, which say enough.
  bool (*keeps_samples_apart)(const BatchContext&) = nullptr;

  // Which operands of a node are quantised (ops/quantization.hpp). Null means none.
  Quantization (*quantization)(const Node&) = nullptr;

  // Says the same in standard operators (ops/expansion.hpp), which take the node's place when a model is loaded. It
  // runs after the shape rule, and like that, only on known types and ranks unless there is kAcceptsUnknownRank.
  void (*expand)(Expansion&) = nullptr;

  // For a loop: what is true of its body's inputs in every iteration.
  std::vector<TensorInfo> (*body_inputs)(const InferContext&) = nullptr;

  bool has(OpTrait trait) const { return (traits & trait) != 0; }
};

}  // namespace tindra

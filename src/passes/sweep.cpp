#include "passes/sweep.hpp"

#include <algorithm>
#include <exception>
#include <functional>

#include "ops/evaluate.hpp"
#include "ops/expansion.hpp"
#include "passes/constant_loops.hpp"
#include "passes/edits.hpp"
#include "passes/equality.hpp"
#include "passes/standardize.hpp"
#include "passes/subgraphs.hpp"
#include "tensor/dtype.hpp"

namespace tindra {
namespace {

class Sweep {
 public:
  Sweep(Graph& graph, SweepMode mode, const SweepContext& context)
      : graph_(graph), mode_(mode), context_(context), constants_(graph), nodes_(graph), symbolic_values_(graph) {
    for (std::size_t i = 0; i < enabled_.size(); ++i) enabled_[i] = context.options.allows(kSweepStepNames[i]);
  }

  bool run() {
    merge_initializers(0);
    visit_in_running_order();
    graph_.remove_dead_code();
    for (const auto& [id, error] : failures_) {
      if (graph_.is_live(id)) std::rethrow_exception(error);
    }
    for (std::size_t i = 0; i < fired_.size(); ++i) {
      if (fired_[i] > 0) context_.counts[std::string(kSweepStepNames[i])] += fired_[i];
    }
    return std::ranges::any_of(fired_, [](std::int64_t count) { return count > 0; });
  }

 private:
  // A folded node stays until the sweep ends, so that its duplicates need not be computed. That holds on to its
  // constants, so beyond this many bytes it goes at once.
  static constexpr std::size_t kMostRetainedBytes = std::size_t{16} << 20U;

  // Files are nearly always sorted already, and sorting would be one more pass over far more than fits in the cache.
  void visit_in_running_order() {
    const std::size_t end = graph_.node_id_limit();
    for (std::size_t next = 0; next < end; ++next) {
      const auto is_to_come = [&](NodeId id) { return index_of(id) >= next && index_of(id) < end; };
      const auto is_made_later = [&](ValueId id) {
        return id != ValueId::kNone && is_to_come(graph_.value(id).producer);
      };
      const auto id = static_cast<NodeId>(next);
      if (!graph_.is_live(id)) continue;
      if (std::ranges::any_of(graph_.node(id).inputs, is_made_later)) {
        std::vector<NodeId> rest = graph_.sorted_nodes();
        std::erase_if(rest, std::not_fn(is_to_come));
        schedule(rest);
        return visit_pending();
      }
      visit(id);
      visit_pending();
    }
  }

  void visit_pending() {
    while (!pending_.empty()) {
      const NodeId id = pending_.back();
      pending_.pop_back();
      visit(id);
    }
  }

  void schedule(const std::vector<NodeId>& order) { pending_.insert(pending_.end(), order.rbegin(), order.rend()); }

  void visit(NodeId id) {
    const Node& node = graph_.node(id);
    if (node.op->def == nullptr) return;
    if (node.inputs.empty() && node.is("Constant")) return take_constant(id);
    if (has_subgraphs(node)) return visit_control_flow(id);
    if (enabled_[kRemoveIdentity] && node.is("Identity") && node.input(0) != ValueId::kNone) return bypass(id);

    const bool is_pure = !node.op->def->has(kRandom);
    if (is_pure && enabled_[kMergeNodes] && merge_node(id)) return;
    if (mode_ != SweepMode::kTidy && !infer(id)) return;
    if (mode_ != SweepMode::kTidy && enabled_[kExpand] && expand(id)) return;
    if (is_pure && enabled_[kFoldConstants] && fold(id)) return;
    if (mode_ != SweepMode::kTidy && enabled_[kStandardize] && respell(id)) return;
    for (const ValueId output : node.outputs) {
      if (output != ValueId::kNone) settle(output);
    }
  }

  bool expand(NodeId id) {
    const Node& node = graph_.node(id);
    const OpDef& def = *node.op->def;
    if (def.expand == nullptr || context_.expanding < (def.has(kFusion) ? Expanding::kFusions : Expanding::kEverything))
      return false;
    // Any other expander counts on its operator's shape rule.
    if (!is_defined_by_expansion(def) && !is_inferred(graph_, node)) return false;
    const std::size_t first_new_node = graph_.node_id_limit();
    const std::size_t first_new_value = graph_.value_id_limit();
    try {
      Expansion::replace(graph_, id, {context_.options.opset, context_.options.target == Target::kPortable});
    } catch (const Error&) {
      return false;  // It runs as it is, or fails its shape rule once more is known.
    }
    ++fired_[kExpand];
    merge_initializers(first_new_value);
    for (std::size_t i = graph_.node_id_limit(); i-- > first_new_node;) pending_.push_back(static_cast<NodeId>(i));
    return true;
  }

  bool respell(NodeId id) {
    const std::size_t first_new_value = graph_.value_id_limit();
    const std::optional<std::vector<NodeId>> added = standardize(graph_, id, context_.options);
    if (!added) return false;
    ++fired_[kStandardize];
    merge_initializers(first_new_value);
    schedule(*added);
    return true;
  }

  void visit_control_flow(NodeId id) {
    if (mode_ == SweepMode::kTidy) return;
    const std::size_t first_new_value = graph_.value_id_limit();
    if (const auto branch = enabled_[kInlineIf] ? inline_taken_branch(graph_, id) : std::nullopt) {
      ++fired_[kInlineIf];
      merge_initializers(first_new_value);
      return schedule(*branch);
    }
    const bool shares_tensors = context_.options.target == Target::kRuntime;
    id = edit_subgraphs(graph_, id, shares_tensors ? SIZE_MAX : kSmallConstantBytes, context_.simplify_subgraph);
    if (infer(id) && shares_tensors && enabled_[kFoldConstants]) fold_loop(id);
  }

  // What follows such a loop could otherwise have no known rank, and so stay on the reference back end.
  void fold_loop(NodeId id) {
    const Node& node = graph_.node(id);
    const std::vector<Tensor> results = evaluate_constant_loop(graph_, node);
    for (int slot = 0; slot < std::ssize(results); ++slot) {
      if (is_unread(graph_, node.outputs[slot]) || is_container(results[slot].type())) continue;
      make_output_constant(id, slot, results[slot]);
      ++fired_[kFoldConstants];
    }
  }

  void make_output_constant(NodeId id, int slot, const Tensor& value) {
    const ValueId output = graph_.node(id).outputs[slot];
    graph_.set_output(id, slot, graph_.add_value());
    set_stand_in(graph_.node(id).outputs[slot], make_constant(output, value));
  }

  bool infer(NodeId id) {
    try {
      infer_in_graph(graph_, id);
      return true;
    } catch (const Error& error) {
      // What Tindra alone cannot run is still fit to be written for another runtime.
      const bool passes_through =
          error.code() == ErrorCode::kUnsupported && context_.options.target == Target::kPortable;
      if (mode_ == SweepMode::kInfer && !passes_through) failures_.emplace_back(id, std::current_exception());
      return false;
    }
  }

  void bypass(NodeId id) {
    Node& node = graph_.node(id);
    const NodeId source = graph_.value(node.input(0)).producer;
    if (source != NodeId::kNone) absorb(graph_, graph_.node(source), node);
    if (node.output() != ValueId::kNone) graph_.replace_uses(node.output(), node.input(0));
    graph_.remove_node(id);
    ++fired_[kRemoveIdentity];
  }

  void merge_initializers(std::size_t first) {
    for (std::size_t i = first; i < graph_.value_id_limit(); ++i) {
      const auto id = static_cast<ValueId>(i);
      if (is_unread(graph_, id) || !graph_.constant(id) || graph_.producer(id) != nullptr) continue;
      if (merge_constant(id, graph_.constant(id)) != id) graph_.set_info(id, {});
    }
  }

  // Hands the readers of `id` to an earlier constant that equals `tensor`, if there is one, and returns that.
  ValueId merge_constant(ValueId id, const Tensor& tensor) {
    const ValueId earlier = enabled_[kMergeConstants] ? constants_.find_or_add(id, tensor) : id;
    if (earlier == id) return id;
    graph_.replace_uses(id, earlier);
    ++fired_[kMergeConstants];
    return earlier;
  }

  ValueId make_constant(ValueId id, const Tensor& tensor) {
    const ValueId kept = merge_constant(id, tensor);
    graph_.set_info(id, kept == id ? TensorInfo::of(tensor) : TensorInfo());
    return kept;
  }

  void take_constant(NodeId id) {
    const Node& node = graph_.node(id);
    if (node.output() != ValueId::kNone) {
      const auto* tensor = std::get_if<Tensor>(node.attributes.find("value"));
      if (tensor == nullptr && !infer(id)) return;
      make_constant(node.output(), tensor != nullptr ? *tensor : graph_.constant(node.output()));
    }
    graph_.remove_node(id);
  }

  bool merge_node(NodeId id) {
    const NodeId earlier_id = nodes_.find_or_add(id);
    if (earlier_id == id) return false;
    Node& node = graph_.node(id);
    Node& earlier = graph_.node(earlier_id);
    const auto was_released = [&](ValueId output) {
      return stand_in_for(output) != output && !graph_.info(stand_in_for(output)).shape;
    };
    if (std::ranges::any_of(earlier.outputs, was_released)) return false;
    for (std::size_t i = 0; i < node.outputs.size(); ++i) {
      if (node.outputs[i] != ValueId::kNone) graph_.replace_uses(node.outputs[i], stand_in_for(earlier.outputs[i]));
    }
    if (stand_in_for(earlier.output()) == earlier.output()) absorb(graph_, earlier, node);
    graph_.remove_node(id);
    ++fired_[kMergeNodes];
    return true;
  }

  bool fold(NodeId id) {
    const Node& node = graph_.node(id);
    const std::vector<Tensor> results = context_.folder.fold(graph_, node);
    if (results.empty()) return false;
    std::size_t bytes = 0;
    for (int slot = 0; slot < std::ssize(results); ++slot) {
      if (node.outputs[slot] == ValueId::kNone) continue;
      make_output_constant(id, slot, results[slot]);
      bytes += results[slot].byte_size();
    }
    ++fired_[kFoldConstants];

    for (const ValueId input : node.inputs) bytes += graph_.constant(input).byte_size();
    if (retained_bytes_ + bytes <= kMostRetainedBytes) {
      retained_bytes_ += bytes;
      return true;
    }
    const ValueList inputs = node.inputs;
    graph_.remove_node(id);
    for (const ValueId input : inputs) release_if_unread(graph_, input);
    return true;
  }

  // For the output of a node that stays.
  void settle(ValueId output) {
    const TensorInfo& info = graph_.info(output);
    if (info.constant.byte_size() > kSmallConstantBytes) {
      // Known, but not folded: its readers must not fold it after all.
      graph_.set_info(output, {.type = info.type, .shape = info.shape});
      return;
    }
    const ValueId earlier = enabled_[kMergeShapes] ? symbolic_values_.find_or_add(output) : output;
    if (earlier == output) return;
    graph_.replace_uses(output, earlier);
    set_stand_in(output, earlier);
    ++fired_[kMergeShapes];
  }

  ValueId stand_in_for(ValueId id) const {
    const bool has_one = index_of(id) < stand_ins_.size() && stand_ins_[index_of(id)] != ValueId::kNone;
    return has_one ? stand_ins_[index_of(id)] : id;
  }

  void set_stand_in(ValueId id, ValueId stand_in) {
    if (index_of(id) >= stand_ins_.size()) stand_ins_.resize(graph_.value_id_limit(), ValueId::kNone);
    stand_ins_[index_of(id)] = stand_in;
  }

  Graph& graph_;
  SweepMode mode_;
  const SweepContext& context_;
  std::array<bool, kSweepStepNames.size()> enabled_{};
  std::array<std::int64_t, kSweepStepNames.size()> fired_{};

  std::vector<NodeId> pending_;  // The next one last.
  EqualConstants constants_;
  EqualNodes nodes_;
  EqualSymbolicValues symbolic_values_;
  std::vector<ValueId> stand_ins_;  // By value: what took over the readers of an output that was folded or merged.
  std::size_t retained_bytes_ = 0;
  std::vector<std::pair<NodeId, std::exception_ptr>> failures_;
};

}  // namespace

bool sweep(Graph& graph, SweepMode mode, const SweepContext& context) { return Sweep(graph, mode, context).run(); }

}  // namespace tindra

#pragma once

#include <functional>
#include <map>

#include "backends/backend.hpp"
#include "backends/common/operator_table.hpp"
#include "backends/cpu/bind/tiles.hpp"
#include "base/fork_gate.hpp"
#include "kernels/conv/weight_survey.hpp"
#include "kernels/conv/window.hpp"
#include "ops/nn/window.hpp"

// A binder turns one node into steps for given shapes, or declines before it has done anything.

namespace tindra::cpu {

// Weights from which something has been derived: those at this address, of this shape, in so many groups.
struct WeightsKey {
  const void* packed;
  Shape shape;
  Index groups;

  auto operator<=>(const WeightsKey&) const = default;
};

// One of Winograd's ways to transform them.
struct WinogradKey {
  enum class Tiles : std::uint8_t { kSquares, kRows, kColumns, kIntegers };

  WeightsKey weights;
  Tiles tiles;
  Index outputs;  // Of F(outputs, kernel).
  Index kernel;
  Ints strides;

  auto operator<=>(const WinogradKey&) const = default;
};

// What all the plans of one session have in common.
struct SharedByPlans {
  bool uses_winograd = true;

  // These are derived on first need.
  Mutex mutex;
  std::map<WeightsKey, kernels::WeightSurvey> weight_surveys;
  std::map<WinogradKey, Tensor> winograd_weights;
};

using Binder = std::function<bool(NodeBinding&, SharedByPlans&)>;
using BinderTable = OperatorTableOf<Binder>;

void add_addressed_binders(BinderTable& table);
void add_along_axis_binders(BinderTable& table);
void add_attention_binders(BinderTable& table);
void add_byte_binders(BinderTable& table);
void add_byte_product_binders(BinderTable& table);
void add_cached_attention_binders(BinderTable& table);
void add_causal_conv_binders(BinderTable& table);
void add_classical_binders(BinderTable& table);
void add_col2im_binders(BinderTable& table);
void add_conv_binders(BinderTable& table);
void add_derived_reduction_binders(BinderTable& table);
void add_elementwise_binders(BinderTable& table);
void add_gather_binders(BinderTable& table);
void add_grouped_attention_binders(BinderTable& table);
void add_matmul_binders(BinderTable& table);
void add_narrow_binders(BinderTable& table);
void add_norm_binders(BinderTable& table);
void add_phase_binders(BinderTable& table);
void add_plain_product_binders(BinderTable& table);
void add_pool_binders(BinderTable& table);
void add_recurrence_binders(BinderTable& table);
void add_reduce_binders(BinderTable& table);
void add_resize_binders(BinderTable& table);
void add_rotary_embedding_binders(BinderTable& table);
void add_sampling_binders(BinderTable& table);
void add_typed_elementwise_binders(BinderTable& table);

// GatherND, and GatherElements of any type.
bool bind_addressed_gather(NodeBinding& binding, SharedByPlans& shared);

// Whether input 0 and output 0 have that type, the input is not empty, and the node has no other output.
bool is_simple_node(const NodeBinding& binding, DType type);
inline bool is_simple_float_node(const NodeBinding& binding) { return is_simple_node(binding, DType::kFloat32); }

kernels::Sweep sweep_of(const WindowAxis& axis);

// For windows of up to three axes.
kernels::ImageSweep sweep_of(Index batch, const Window& window);

// A step that calls `kernel(call, first, count, thread)` on ranges of rows that cost one core `cycles` each. The rows
// are its lines.
template <class Kernel>
void emit_by_rows(PlanBuilder& plan, std::string name, Index rows, double cycles, kernels::Demand demand,
                  std::initializer_list<View> operands, Kernel kernel) {
  const kernels::Pieces all(rows, kernels::worthwhile_tasks(cycles * static_cast<double>(rows), plan.threads()));
  demand.tasks = all.count();
  plan.emit(std::move(name), demand, operands, [all, kernel = std::move(kernel)](const StepCall& call) {
    const kernels::Pieces pieces = call.workspace().part_of(all);
    call.threads().run(pieces.count(),
                       [&](Index task, int thread) { kernel(call, pieces.start(task), pieces.size(task), thread); });
  });
}

}  // namespace tindra::cpu

// Small heads take one kernel, with a thread for each query. Larger ones are two batched products around a softmax.

#include "backends/common/attention_views.hpp"
#include "backends/cuda/bind/binders.hpp"

namespace tindra::cuda {
namespace {

// With an axis for each of the output's, of which the values may have more than the scores.
Shape scores_shape(const NodeBinding& binding) {
  Shape shape = binding.output_shape();
  const Shape values = binding.input_shape(fused::read<fused::Attention>(binding.node()).v);
  shape.back() = values[values.size() - 2];
  return shape;
}

double attention_flops(const NodeBinding& binding) {
  const Index widths = shape_of(binding.input_info(0)).back() + binding.output_shape().back();
  return 2 * static_cast<double>(element_count(scores_shape(binding))) * static_cast<double>(widths);
}

class AttentionBinder {
 public:
  AttentionBinder(NodeBinding& binding, CudaDevice& device)
      : binding_(binding),
        plan_(binding.plan()),
        device_(device),
        attention_(fused::read<fused::Attention>(binding.node())),
        views_(binding, attention_),
        scores_(scores_shape(binding)),
        head_axes_(static_cast<int>(scores_.size()) - 2),
        queries_(scores_[head_axes_]),
        keys_(scores_.back()),
        key_width_(views_.q.shape().back()),
        value_width_(binding.output_shape().back()),
        scale_(attention_.scale_for(key_width_)),
        masked_is_zero_(attention_.zeroed_rows == kernels::ZeroedRows::kFullyMasked),
        nan_is_zero_(attention_.zeroed_rows == kernels::ZeroedRows::kAll) {
    if (views_.mask) views_.mask = plan_.broadcast(views_.mask, scores_);
    for (View& bias : views_.biases) bias = plan_.broadcast(bias, scores_);
  }

  void bind() {
    constexpr Index kMostKeys = 256;
    constexpr Index kWidest = 32;
    keys_ <= kMostKeys&& std::max(key_width_, value_width_) <= kWidest ? emit_one_kernel() : emit_products();
  }

 private:
  View for_every_head(const View& view, Index rows, Index columns) {
    Shape shape = scores_;
    shape[head_axes_] = rows;
    shape.back() = columns;
    return plan_.broadcast(view, shape);
  }

  Position in_head(std::string row, std::string column) const {
    return {{fmt::format("row / {}u", queries_), head_axes_}, {std::move(row)}, {std::move(column)}};
  }
  Position for_query(std::string column) const {
    return in_head(fmt::format("row % {}u", queries_), std::move(column));
  }

  // Ends a function that has set `score` for `key`.
  void write_biases(KernelWriter& kernel) const {
    if (views_.mask) {
      kernel.line("if ({} {} 0.0f) score = {};", kernel.load(views_.mask, for_query("key")),
                  attention_.masking.keeps ? "==" : "!=", literal(attention_.masking.filler));
    }
    for (const View& bias : views_.biases) kernel.line("score += {};", kernel.load(bias, for_query("key")));
    if (attention_.is_causal)
      kernel.line("if (key > row % {}u + {}ll) score = -infinity();", queries_, views_.causal_offset);
    kernel.line("return score;\n}};");
  }

  void emit_one_kernel() {
    const View q = for_every_head(views_.q, queries_, key_width_);
    const View k = for_every_head(views_.k_transposed, key_width_, keys_);
    const View v = for_every_head(views_.v, keys_, value_width_);
    // The heads of a query lie side by side, since that is how the next product reads them.
    AxisOrder order = row_major_order(head_axes_ + 2);
    if (head_axes_ > 0) std::swap(order[head_axes_ - 1], order[head_axes_]);
    const View output = new_output(binding_, product_storage(device_), order);

    KernelWriter kernel(device_);
    kernel.line("[[maybe_unused]] const unsigned row = i;");
    kernel.line("float query[{0}];\n#pragma unroll\nfor (unsigned d = 0; d < {0}; ++d) query[d] = {1};", key_width_,
                kernel.load(q, for_query("d")));
    kernel.line("const auto score_of = [&]([[maybe_unused]] unsigned key) {{\nfloat score = 0.0f;");
    kernel.line("#pragma unroll\nfor (unsigned d = 0; d < {}; ++d) score += query[d] * {};", key_width_,
                kernel.load(k, in_head("d", "key")));
    kernel.line("score *= {};", literal(scale_));
    write_biases(kernel);
    kernel.line("const auto value_of = [&](unsigned key, unsigned d) {{ return {}; }};",
                kernel.load(v, in_head("key", "d")));
    kernel.line("attend<{}, {}, {}, {}>(score_of, value_of, [&](unsigned d, float value) {{ {}; }});", keys_,
                value_width_, masked_is_zero_, nan_is_zero_, kernel.store(output, for_query("d"), "value"));
    kernel.for_each_element(element_count(scores_) / keys_, KernelWriter::Work::kHeavy)
        .emit(plan_, "attention", output.shape(), attention_flops(binding_));
  }

  void emit_products() {
    const DType storage = product_storage(device_);
    const View scores = plan_.temporary(storage, scores_);
    emit_matmul(device_, plan_, {for_every_head(views_.q, queries_, key_width_), views_.k_transposed, scores, scale_});

    const View weights = plan_.temporary(storage, scores_);
    KernelWriter kernel(device_);
    kernel.line("const auto score_of = [&](unsigned key) {{\nfloat score = {};", kernel.load(scores, for_query("key")));
    write_biases(kernel);
    kernel.line("softmax<{}, false, {}>(score_of, [&](unsigned key, float weight) {{ {}; }});", keys_, masked_is_zero_,
                kernel.store(weights, for_query("key"), nan_is_zero_ ? "weight != weight ? 0.0f : weight" : "weight"));
    kernel.for_each_row(element_count(scores_) / keys_)
        .emit(plan_, "attention softmax", scores_, 16 * static_cast<double>(element_count(scores_)));

    emit_matmul(device_, plan_, {weights, views_.v, new_output(binding_, storage, row_major_order(head_axes_ + 2))});
  }

  NodeBinding& binding_;
  PlanBuilder& plan_;
  CudaDevice& device_;
  fused::Attention attention_;
  AttentionViews views_;
  Shape scores_;
  int head_axes_;
  Index queries_;
  Index keys_;
  Index key_width_;
  Index value_width_;
  float scale_;
  bool masked_is_zero_;
  bool nan_is_zero_;
};

Claim claim_attention(const NodeBinding& binding) {
  const auto attention = fused::read<fused::Attention>(binding.node());
  if (attention.softcap) return {"it caps its scores"};
  // A bias may broadcast a single key to many.
  if (binding.input_shape(attention.k_transposed).back() != scores_shape(binding).back())
    return {"its biases repeat its keys"};
  if (element_count(scores_shape(binding)) > kMostElements) return {"its scores have 2^31 elements or more"};
  return {.flops = attention_flops(binding)};
}

}  // namespace

void add_attention(OperatorTable& table) {
  table.of<fused::Attention>() = {[](NodeBinding& binding, CudaDevice& device) {
                                    AttentionBinder(binding, device).bind();
                                    return true;
                                  },
                                  claim_attention};
}

}  // namespace tindra::cuda

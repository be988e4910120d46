// Matrix products of 8-bit integers.

#include "backends/cpu/bind/byte_products.hpp"

namespace tindra::cpu {
namespace {

class ByteMatMulBinder : ByteProductBinder {
 public:
  explicit ByteMatMulBinder(NodeBinding& binding) : ByteProductBinder(binding) {}

  void bind() {
    op_.method == ByteProduct::Method::kMatMul ? multiply("matmul", checked_panels(), {}) : pack_and_multiply();
  }

 private:
  // `b_batch` is the leading axes of the second factor.
  void multiply(const std::string& name, const kernels::ByteShape& panels, const Shape& b_batch) {
    View a = binding_.input(op_.x);
    if (a.rank() == 1) a = a.reshaped({1, a.shape()[0]});
    if (is_signed_ || panels.padded_depth() != panels.depth()) {
      const Index rows = element_count(std::span(a.shape()).first(a.rank() - 1));
      const RowsView flat = plan_.rows(a.reshaped({rows, 1, panels.depth()}), row_major_order(3));
      a = padded_copy(flat, row_major_order(3), {{rows, 0, rows}, {1, 0, 1}}).reshaped(a.shape());
    }
    const MatrixBatch batch(plan_, a, b_batch);
    kernels::ByteGemmProblem problem{.weights = panels, .rows = batch.rows, .row_walk = batch.row_walk};
    problem.instances.resize(batch.matrices);
    problem.instances_share_rows = false;
    for (Index i = 0; i < batch.matrices; ++i)
      problem.instances[i] = {kernels::offset_at(batch.a_matrices, i), kernels::offset_at(batch.b_matrices, i),
                              i * batch.rows};
    emit_gemm(name, problem, batch.a);
  }

  void pack_and_multiply() {
    View b = binding_.input(op_.weights);
    const Shape b_batch(b.shape().begin(), b.shape().end() - 2);
    const kernels::ByteShape panels(kernels::byte_format_for_any_weights().dot, element_count(b_batch),
                                    b.shape().back(), 1, b.shape()[b.rank() - 2]);
    // They are packed from rows or from columns, whichever lie ready.
    const bool by_columns = b.layout.memory_order().back() == b.rank() - 2;
    AxisOrder order = row_major_order(b.rank());
    if (by_columns) std::swap(order[b.rank() - 2], order.back());
    b = plan_.rows(b, order, b.rank());
    const View given_zero =
        std::exchange(views_[kWeightsZero], plan_.temporary(DType::kInt32, {panels.padded_columns()}));
    views_[kColumnSums] = plan_.temporary(DType::kInt32, {panels.padded_columns()});
    views_[kWeights] = plan_.temporary(DType::kInt8, {panels.bytes()});
    const auto pack = [panels, by_columns, is_signed = b.type == DType::kInt8,
                       zero_points = given_zero ? given_zero.layout.size() : 0](const StepCall& call, Index first,
                                                                                Index count, int thread) {
      const kernels::ByteSource source{call.at<std::uint8_t>(0),
                                       is_signed,
                                       by_columns,
                                       1,
                                       {call.at<std::uint8_t>(1), static_cast<std::size_t>(zero_points)}};
      for (Index panel = first; panel < first + count; ++panel) {
        pack_byte_panel(panels, source, panel,
                        {call.at<std::int8_t>(4), call.at<std::int32_t>(2), call.at<std::int32_t>(3)},
                        call.workspace().scratch(thread));
      }
    };
    emit_by_rows(plan_, "pack bytes", panels.panels(), static_cast<double>(panels.packing_floats()) + 500,
                 {.thread_floats = panels.packing_floats()},
                 {b, given_zero, views_[kColumnSums], views_[kWeightsZero], views_[kWeights]}, pack);
    multiply("matmul of activations", panels, b_batch);
  }
};

}  // namespace

void bind_byte_matmul(NodeBinding& binding) { ByteMatMulBinder(binding).bind(); }

}  // namespace tindra::cpu

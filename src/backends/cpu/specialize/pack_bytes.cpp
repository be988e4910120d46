// Quantised convolutions and matrix products become ByteProduct, with their constant weights packed.

#include <algorithm>
#include <cmath>
#include <map>

#include "backends/cpu/byte_operators.hpp"
#include "backends/cpu/specialize/stages.hpp"
#include "backends/cpu/weight_packing.hpp"
#include "base/files.hpp"
#include "kernels/conv/byte_window.hpp"
#include "passes/operands.hpp"

namespace tindra::cpu {
namespace {

using Method = ByteProduct::Method;

std::span<const std::uint8_t> bytes_in(const Tensor& tensor) {
  return {static_cast<const std::uint8_t*>(tensor ? tensor.raw() : nullptr), tensor ? tensor.byte_size() : 0};
}

class BytePacker {
 public:
  BytePacker(Graph& graph, const Threads& threads) : graph_(graph), threads_(threads) {}

  void plan(NodeId id) {
    const Node& node = graph_.node(id);
    if (fused::is<fused::Conv>(node)) {
      const auto conv = fused::read<fused::Conv>(node);
      if (conv.quantization.is_present) plan_conv(id, unpacked(conv, Method::kConv, conv.window));
    } else if (fused::is<fused::MatMul>(node)) {
      const auto product = fused::read<fused::MatMul>(node);
      if (product.quantization.is_present) plan_matmul(id, unpacked(product, Method::kMatMul));
    }
  }

  // One block for all, since only a large one gets huge pages. Each source is let go as soon as it is packed.
  void run() {
    Tensor block(DType::kInt8, {block_bytes_});
    std::map<Key, ByteProduct> packed;
    for (Job& job : jobs_) {
      const auto [entry, is_new] = packed.try_emplace(job.key, job.product);
      if (is_new) pack(entry->second, job, block);
      ByteProduct product = entry->second;
      product.x = job.product.x;
      product.x_zero = job.product.x_zero;
      product.window = job.product.window;
      product.epilogue = job.product.epilogue;
      replace_node(graph_, job.node, fused::parts_of(std::move(product)));
    }
    if (!jobs_.empty()) graph_.remove_dead_code();
  }

 private:
  // Weights that several nodes share stay shared, if all this is the same for them.
  struct Key {
    ValueId source;
    ValueId zero_points;
    bool has_columns_outermost;
    Index groups;
    Ints dilations;

    auto operator<=>(const Key&) const = default;
  };

  struct Job {
    NodeId node;
    ByteProduct product;
    Key key;
  };

  struct Place {
    const kernels::ByteFormat* format;
    Index offset;
  };

  template <class Op>
  static ByteProduct unpacked(const Op& op, Method method, const fused::ConvWindow& window = {}) {
    const fused::Quantization& given = op.quantization;
    return {method,
            op.x,
            given.x_zero,
            op.weights,
            given.weights_zero,
            {},
            window,
            {given.scale, given.x_scale, op.epilogue}};
  }

  bool has_constant_weights(const ByteProduct& product) const {
    const Tensor& weights = graph_.constant(product.weights);
    return weights && weights.size() != 0 &&
           (product.weights_zero == ValueId::kNone || graph_.constant(product.weights_zero));
  }

  void plan_conv(NodeId id, ByteProduct product) {
    if (!has_constant_weights(product)) return;
    product.weight_shape = graph_.constant(product.weights).shape();
    if (pack_channelwise(product)) return replace_node(graph_, id, fused::parts_of(std::move(product)));
    plan_panels(id, std::move(product), true);
  }

  void plan_matmul(NodeId id, const ByteProduct& given) {
    ByteProduct product = given;
    const Node* producer = graph_.producer(product.weights);
    const bool is_transposed =
        producer != nullptr && producer->is("Transpose") && permutation_of(graph_, *producer) == Ints{1, 0};
    if (is_transposed) product.weights = producer->input(0);
    if (!has_constant_weights(product) || graph_.constant(product.weights).rank() != 2) {
      product.weights = given.weights;
      product.method = Method::kOfActivations;
      return replace_node(graph_, id, fused::parts_of(std::move(product)));
    }
    product.weight_shape = graph_.constant(product.weights).shape();
    if (is_transposed) std::ranges::reverse(product.weight_shape);
    plan_panels(id, std::move(product), is_transposed);
  }

  kernels::ByteSource source_of(const Job& job) const {
    const Tensor& weights = graph_.constant(job.key.source);
    return {bytes_in(weights).data(), weights.type() == DType::kInt8, job.key.has_columns_outermost,
            element_count(std::span(weights.shape()).subspan(2)), bytes_in(graph_.constant(job.key.zero_points))};
  }

  void plan_panels(NodeId id, ByteProduct product, bool has_columns_outermost) {
    Key key{product.weights, product.weights_zero, has_columns_outermost, product.window.groups,
            product.window.dilations};
    const Job& job = jobs_.emplace_back(Job{id, std::move(product), std::move(key)});
    if (places_.contains(job.key)) return;
    const auto shape_for = [&](kernels::ByteDot dot) { return job.product.panels(dot); };
    const kernels::ByteFormat& format = kernels::byte_format_for(source_of(job), shape_for);
    places_[job.key] = {&format, block_bytes_};
    block_bytes_ = checked_add(block_bytes_, round_up(shape_for(format.dot).bytes(), kernels::kMaxBytePanelWidth));
    release_mapped_pages(graph_.constant(job.key.source).bytes());
  }

  void pack(ByteProduct& product, const Job& job, Tensor& block) {
    const auto [format, offset] = places_.at(job.key);
    const kernels::ByteShape shape = product.panels(format->dot);
    Tensor sums(DType::kInt32, {shape.padded_columns()});
    Tensor zero_points(DType::kInt32, {shape.padded_columns()});
    auto* const panels = static_cast<std::int8_t*>(block.mutable_raw()) + offset;
    const kernels::UnsafeWeights unsafe = kernels::pack_bytes(
        shape, source_of(job), {panels, sums.mutable_data<std::int32_t>(), zero_points.mutable_data<std::int32_t>()},
        threads_);
    release_mapped_pages(graph_.constant(job.key.source).bytes());
    product.format = format;
    product.weights = add_weights(block.part(offset, {shape.bytes()}), job.key.source);
    product.column_sums = graph_.add_constant(sums);
    const bool are_centred = std::ranges::count(zero_points.values<std::int32_t>(), 0) == zero_points.size();
    product.weights_zero = are_centred ? ValueId::kNone : graph_.add_constant(zero_points);
    if (unsafe.index.empty()) return;
    product.extra_index = graph_.add_constant(Tensor::of({std::ssize(unsafe.index)}, unsafe.index));
    product.extra_weights = graph_.add_constant(Tensor::of({std::ssize(unsafe.weights)}, unsafe.weights));
  }

  // Small groups leave a matrix product's vectors nearly empty. They slide a window instead, if its sums are exact.
  bool pack_channelwise(ByteProduct& product) {
    const Shape& shape = product.weight_shape;
    if (!runs_channelwise(shape, product.window.groups) ||
        shape[1] > std::max<Index>(kernels::tile_shape().lanes / 2, 1))
      return false;
    const Tensor& given = graph_.constant(product.weights);
    const std::span zero_points = bytes_in(graph_.constant(product.weights_zero));
    const int flip = given.type() == DType::kInt8 ? 128 : 0;
    const Index terms = given.size() / shape[0];
    Floats centred(given.size());
    for (Index channel = 0; channel < shape[0]; ++channel) {
      const int zero_point = (zero_points.empty() ? 0 : zero_points[channel % std::ssize(zero_points)]) ^ flip;
      double sizes = 0;
      for (Index i = channel * terms; i < (channel + 1) * terms; ++i) {
        centred[i] = static_cast<float>((bytes_in(given)[i] ^ flip) - zero_point);
        sizes += std::abs(centred[i]);
      }
      if (sizes > kernels::ByteWindow::kLargestSumOfWeights) return false;
    }
    const WeightPacking packing = WeightPacking::of_conv(product.window, shape);
    Tensor packed(DType::kFloat32, {packing.floats()});
    packing.pack(0, centred.data(), packed.mutable_raw());
    product.method = Method::kChannelwise;
    product.weights = add_weights(packed, product.weights);
    product.weights_zero = ValueId::kNone;
    return true;
  }

  ValueId add_weights(const Tensor& packed, ValueId named_after) {
    const ValueId id = graph_.add_value(graph_.value(named_after).name);
    graph_.set_info(id, TensorInfo::of(packed));
    return id;
  }

  Graph& graph_;
  const Threads& threads_;
  std::vector<Job> jobs_;
  std::map<Key, Place> places_;
  Index block_bytes_ = 0;
};

}  // namespace

void pack_byte_weights(Graph& graph, const OwnNodes& own, const Threads& threads) {
  BytePacker packer(graph, threads);
  for (const NodeId id : graph.sorted_nodes()) {
    if (own.contains(id)) packer.plan(id);
  }
  packer.run();
}

}  // namespace tindra::cpu

#include "backends/cpu/lower/quantized_operand.hpp"

#include <algorithm>

#include "base/checked.hpp"
#include "tensor/convert.hpp"

namespace tindra::cpu {
namespace {

using kernels::Index;

bool has_byte_types(const Graph& graph, const QuantizedOperand& operand) {
  const DType type = graph.info(operand.values).type;
  return (type == DType::kUInt8 || type == DType::kInt8) && graph.info(operand.values).shape &&
         (operand.scale == ValueId::kNone || graph.info(operand.scale).type == DType::kFloat32);
}

// Weights as [outer, depth, inner], less their zero points.
class CentredWeights {
 public:
  CentredWeights(const Graph& graph, const QuantizedOperand& weights, int column_axis)
      : bytes_(graph.constant(weights.values)),
        columns_are_outer_(column_axis == 0),
        outer_(columns_are_outer_ ? bytes_.shape()[0] : 1),
        depth_(bytes_.shape()[depth_axis()]),
        inner_(bytes_.size() / outer_ / depth_),
        zero_points_(weights.zero_point != ValueId::kNone ? to_int64s(graph.constant(weights.zero_point)) : Ints{0}) {
    zero_points_.resize(bytes_.shape()[column_axis], zero_points_[0]);
  }

  // Calls visit(value, column, word, place in the word) for each weight.
  template <class Visit>
  void for_each(Index per_word, const Visit& visit) const {
    const auto* byte = reinterpret_cast<const std::uint8_t*>(bytes_.bytes().data());
    const int flip = bytes_.type() == DType::kInt8 ? 128 : 0;
    for (Index o = 0; o < outer_; ++o) {
      for (Index d = 0, word = o * ceil_div(depth_, per_word) * inner_, place = 0; d < depth_; ++d) {
        for (Index i = 0; i < inner_; ++i) {
          const Index column = columns_are_outer_ ? o : i;
          visit((*byte++ ^ flip) - flip - static_cast<int>(zero_points_[column]), column, word + i, place);
        }
        if (++place < per_word) continue;
        place = 0;
        word += inner_;
      }
    }
  }

  template <class Element>
  Tensor words() const {
    constexpr auto kPerWord = static_cast<Index>(sizeof(float) / sizeof(Element));
    Shape shape = bytes_.shape();
    shape[depth_axis()] = ceil_div(depth_, kPerWord);
    Tensor words = Tensor::zeros(DType::kFloat32, shape);
    auto* elements = static_cast<Element*>(words.mutable_raw());
    for_each(kPerWord, [&](int value, Index, Index word, Index place) {
      elements[word * kPerWord + place] = static_cast<Element>(value);
    });
    return words;
  }

  Index columns() const { return std::ssize(zero_points_); }

 private:
  int depth_axis() const { return columns_are_outer_ ? 1 : 0; }

  Tensor bytes_;
  bool columns_are_outer_;
  Index outer_;
  Index depth_;
  Index inner_;
  Ints zero_points_;
};

}  // namespace

bool has_one_element(const Graph& graph, ValueId value) {
  const std::optional<SymShape>& shape = graph.info(value).shape;
  return value == ValueId::kNone || (shape && shape->size() <= 1 && product(*shape) == 1);
}

bool is_per_tensor_byte(const Graph& graph, const QuantizedOperand& operand) {
  return has_byte_types(graph, operand) && has_one_element(graph, operand.scale) &&
         has_one_element(graph, operand.zero_point);
}

bool is_byte_weight(const Graph& graph, const QuantizedOperand& operand, int column_axis) {
  const Tensor& values = graph.constant(operand.values);
  if (!has_byte_types(graph, operand) || values.size() == 0 || values.rank() < 2) return false;
  return std::ranges::all_of(std::array{operand.scale, operand.zero_point}, [&](ValueId id) {
    const Tensor& given = graph.constant(id);
    return id == ValueId::kNone ||
           (given && (has_one_element(graph, id) || given.shape() == Shape{values.shape()[column_axis]}));
  });
}

WordWeights to_words(const Graph& graph, const QuantizedOperand& weights, int column_axis) {
  const CentredWeights centred(graph, weights, column_axis);
  if (kernels::has_byte_products()) {
    Tensor sums = Tensor::zeros(DType::kInt32, {centred.columns()});
    auto* sum = static_cast<std::uint32_t*>(sums.mutable_raw());  // They wrap, as the products' sums do.
    int lowest = 0;
    int highest = 0;
    centred.for_each(1, [&](int value, Index column, Index, Index) {
      sum[column] += static_cast<std::uint32_t>(value);
      lowest = std::min(lowest, value);
      highest = std::max(highest, value);
    });
    if (lowest >= -128 && highest <= 127) return {kernels::Arithmetic::kQuads, centred.words<std::int8_t>(), sums};
  }
  return {kernels::Arithmetic::kPairs, centred.words<std::int16_t>(), {}};
}

}  // namespace tindra::cpu

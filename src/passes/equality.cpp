#include "passes/equality.hpp"

#include <algorithm>
#include <cstring>

#include "base/hash.hpp"
#include "ops/op.hpp"
#include "tensor/dtype.hpp"

namespace tindra {
namespace {

// The start of a weight shares a page with its header, which the reader has touched already.
constexpr std::size_t kSampleBytes = 512;

bool same_bytes(std::span<const std::byte> a, std::span<const std::byte> b) {
  return a.size() == b.size() && (a.empty() || a.data() == b.data() || std::memcmp(a.data(), b.data(), a.size()) == 0);
}

std::span<const std::byte> sample_of(const Tensor& tensor) {
  return tensor.bytes().first(std::min(tensor.byte_size(), kSampleBytes));
}

bool same_form(const Tensor& a, const Tensor& b) { return a.type() == b.type() && a.shape() == b.shape(); }

std::uint64_t hash_form(const Tensor& tensor) {
  auto hash = static_cast<std::uint64_t>(tensor.type());
  for (const std::int64_t size : tensor.shape()) hash = hash_combine(hash, static_cast<std::uint64_t>(size));
  return hash;
}

// The bytes of a value that consists of nothing else. Floats so compare by their bits: 0 is not -0, and NaN is NaN.
std::optional<std::span<const std::byte>> plain_bytes(const AttributeValue& value) {
  if (const auto* number = std::get_if<std::int64_t>(&value)) return std::as_bytes(std::span(number, 1));
  if (const auto* list = std::get_if<Ints>(&value)) return std::as_bytes(std::span(*list));
  if (const auto* number = std::get_if<float>(&value)) return std::as_bytes(std::span(number, 1));
  if (const auto* list = std::get_if<Floats>(&value)) return std::as_bytes(std::span(*list));
  if (const auto* text = std::get_if<std::string>(&value)) return std::as_bytes(std::span(*text));
  const auto* tensor = std::get_if<Tensor>(&value);
  if (tensor != nullptr && is_plain(tensor->type())) return tensor->bytes();
  return std::nullopt;
}

// Absent for the rare kinds, such as graphs, which keep a node from being merged.
std::optional<std::uint64_t> hash_attribute(const AttributeValue& value) {
  if (const auto bytes = plain_bytes(value)) return hash_bytes(*bytes);
  const auto* texts = std::get_if<Strings>(&value);
  if (texts == nullptr) return std::nullopt;
  std::uint64_t hash = 0;
  for (const std::string& text : *texts) hash = hash_combine(hash, hash_text(text));
  return hash;
}

bool same_attribute(const AttributeValue& a, const AttributeValue* b) {
  if (b == nullptr || a.index() != b->index()) return false;
  if (const auto* texts = std::get_if<Strings>(&a)) return *texts == std::get<Strings>(*b);
  const auto* tensor = std::get_if<Tensor>(&a);
  if (tensor != nullptr && !same_form(*tensor, std::get<Tensor>(*b))) return false;
  const auto left = plain_bytes(a);
  const auto right = plain_bytes(*b);
  return left && right && same_bytes(*left, *right);
}

bool operands_commute(const Node& node) { return node.inputs.size() == 2 && node.op->def->has(kCommutative); }

bool same_node(const Node& a, const Node& b) {
  if (b.op == nullptr || a.op->def != b.op->def || a.op->opset != b.op->opset) return false;
  const bool is_swapped =
      operands_commute(a) && b.inputs.size() == 2 && a.inputs[0] == b.inputs[1] && a.inputs[1] == b.inputs[0];
  if (a.inputs != b.inputs && !(is_swapped && a.attributes.empty())) return false;
  const auto both_or_neither = [](ValueId x, ValueId y) { return (x == ValueId::kNone) == (y == ValueId::kNone); };
  const auto is_in_b = [&](const Attribute& own) { return same_attribute(own.value, b.attributes.find(own.name)); };
  return std::ranges::equal(a.outputs, b.outputs, both_or_neither) &&
         std::ranges::distance(a.attributes) == std::ranges::distance(b.attributes) &&
         std::ranges::all_of(a.attributes, is_in_b);
}

}  // namespace

ValueId EqualConstants::find_or_add(ValueId id, const Tensor& tensor) {
  if (!is_plain(tensor.type())) return id;
  const auto stored = [&](std::int32_t other) -> const Tensor& { return graph_.constant(ValueId{other}); };
  const auto starts_alike = [&](std::int32_t other) {
    return same_form(tensor, stored(other)) && same_bytes(sample_of(tensor), sample_of(stored(other)));
  };
  const auto is_equal = [&](std::int32_t other) {
    return same_form(tensor, stored(other)) && same_bytes(tensor.bytes(), stored(other).bytes());
  };
  const auto own = static_cast<std::int32_t>(id);
  const std::uint64_t form = hash_form(tensor);
  const std::int32_t first =
      by_sample_.find_or_add(hash_combine(form, hash_bytes(sample_of(tensor))), own, starts_alike);
  if (first == own || tensor.byte_size() <= kSampleBytes || is_equal(first)) return ValueId{first};
  // Comparing each pair of those that only start alike would take quadratic time.
  return ValueId{by_content_.find_or_add(hash_combine(form, hash_bytes(tensor.bytes())), own, is_equal)};
}

NodeId EqualNodes::find_or_add(NodeId id) {
  const Node& node = graph_.node(id);
  auto hash = hash_combine(reinterpret_cast<std::uintptr_t>(node.op->def), node.outputs.size());
  if (operands_commute(node)) {
    const auto [low, high] = std::minmax(node.inputs[0], node.inputs[1]);
    hash = hash_combine(hash_combine(hash, index_of(low)), index_of(high));
  } else {
    for (const ValueId input : node.inputs) hash = hash_combine(hash, index_of(input));
  }
  for (const Attribute& attribute : node.attributes) {
    const std::optional<std::uint64_t> part = hash_attribute(attribute.value);
    if (!part) return id;
    hash += hash_combine(*part, attribute.name.size());  // A sum, as their order does not matter.
  }
  return NodeId{index_.find_or_add(hash, static_cast<std::int32_t>(id),
                                   [&](std::int32_t other) { return same_node(node, graph_.node(NodeId{other})); })};
}

ValueId EqualSymbolicValues::find_or_add(ValueId id) {
  const TensorInfo& info = graph_.info(id);
  if (info.symbolic.empty() || !std::ranges::all_of(info.symbolic, &Sym::is_known)) return id;
  std::uint64_t hash = hash_combine(static_cast<std::uint64_t>(info.type), static_cast<std::uint64_t>(info.rank()));
  for (const Sym element : info.symbolic) hash = hash_combine(hash, element.hash());
  return ValueId{index_.find_or_add(hash, static_cast<std::int32_t>(id), [&](std::int32_t other) {
    const TensorInfo& earlier = graph_.info(ValueId{other});
    return earlier.type == info.type && earlier.shape == info.shape && earlier.symbolic == info.symbolic;
  })};
}

}  // namespace tindra

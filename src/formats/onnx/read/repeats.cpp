#include "formats/onnx/read/repeats.hpp"

#include <algorithm>
#include <array>
#include <cstring>

#include "base/hash.hpp"
#include "ops/op.hpp"

namespace tindra {
namespace {

// What identifies a node, as bytes. It is short, so that a weight is never read for it.
class NodeKey {
 public:
  void add(const void* bytes, std::size_t count) {
    if (size_ + count <= bytes_.size()) std::memcpy(bytes_.data() + size_, bytes, count);
    size_ += count;
  }
  void add(std::size_t number) { add(&number, sizeof number); }

  bool fits() const { return size_ <= bytes_.size(); }
  std::string_view text() const { return {bytes_.data(), size_}; }

 private:
  std::array<char, 320> bytes_;
  std::size_t size_ = 0;
};

bool is_graph(const Attribute& attribute) { return std::holds_alternative<std::shared_ptr<Graph>>(attribute.value); }

}  // namespace

NodeId RepeatedNodes::find_or_add(const OpType& op, std::span<const ValueId> inputs, std::size_t output_count,
                                  std::span<const Message> attributes) {
  if (op.def == nullptr || op.def->has(kRandom)) return NodeId::kNone;
  NodeKey key;
  key.add(reinterpret_cast<std::uintptr_t>(&op));
  key.add(output_count);
  key.add(inputs.size());
  for (const ValueId input : inputs) key.add(&input, sizeof input);
  for (const Message attribute : attributes) {
    key.add(attribute.size());
    key.add(attribute.data(), attribute.size());
  }
  if (!key.fits()) return NodeId::kNone;

  const auto own = static_cast<std::int32_t>(entries_.size());
  const std::int32_t first = index_.find_or_add(hash_text(key.text()), own, [&](std::int32_t other) {
    return key.text() == std::string_view(keys_).substr(entries_[other].key_start, entries_[other].key_size);
  });
  if (first == own) {
    entries_.push_back({keys_.size(), key.text().size(), static_cast<NodeId>(graph_.node_id_limit())});
    keys_ += key.text();
    return NodeId::kNone;
  }
  // A subgraph may draw random numbers.
  const NodeId earlier = entries_[first].node;
  return std::ranges::any_of(graph_.node(earlier).attributes, is_graph) ? NodeId::kNone : earlier;
}

}  // namespace tindra

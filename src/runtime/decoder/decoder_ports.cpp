#include "runtime/decoder/decoder_ports.hpp"

#include <algorithm>
#include <array>
#include <initializer_list>
#include <utility>

#include "base/error.hpp"
#include "base/text.hpp"
#include "tensor/dtype.hpp"

namespace tindra {
namespace {

constexpr std::string_view kPastPrefix = "past";

// The port with the first of these names that any has.
const Port* port_named(std::span<const Port> ports, std::initializer_list<std::string_view> names) {
  for (const std::string_view name : names) {
    const auto port = std::ranges::find(ports, name, &Port::name);
    if (port != ports.end()) return &*port;
  }
  return nullptr;
}

const Port* find_ids(std::span<const Port> inputs) {
  return port_named(inputs, {"decoder_input_ids", "input_ids", "ids", "tokens"});
}

bool contains(std::string_view text, std::string_view part) { return text.find(part) != std::string_view::npos; }
bool is_past(const Port& port) { return port.name.starts_with(kPastPrefix); }
bool is_of_encoder(const Port& port) { return contains(port.name, "encoder") || contains(port.name, "cross"); }

const std::vector<Dimension>& axes_of(const Port& port) {
  if (!port.shape) fail(ErrorCode::kInvalidArgument, "its input '{}' has no declared shape", printable(port.name));
  return *port.shape;
}

const Port* find_present(const Port& past, std::span<const Port> outputs) {
  constexpr std::array<std::string_view, 2> kPrefixes = {"past_key_values", kPastPrefix};
  for (const std::string_view prefix : kPrefixes) {
    if (!past.name.starts_with(prefix)) continue;
    if (const Port* present = port_named(outputs, {"present" + past.name.substr(prefix.size())})) return present;
  }
  return nullptr;
}

// The first dynamic axis whose name has one of the words, or else `usual`.
int axis_named(std::span<const Dimension> axes, std::initializer_list<std::string_view> words, int usual) {
  for (const std::string_view word : words) {
    const auto axis =
        std::ranges::find_if(axes, [&](const Dimension& each) { return !each.size && contains(each.name, word); });
    if (axis != axes.end()) return static_cast<int>(axis - axes.begin());
  }
  return usual;
}

CachePorts describe_cache(const Port& past, const Port& present) {
  const std::vector<Dimension>& axes = axes_of(past);
  const int rank = static_cast<int>(axes.size());
  TINDRA_REQUIRE(rank >= 3 && is_float(past.type), kInvalidArgument,
                 "its input '{}' is no cache: that would hold floats along three axes or more", printable(past.name));
  // GPT-2's older exports stack the keys and the values along a first axis of 2.
  CachePorts cache{.past = past.name,
                   .present = present.name,
                   .type = past.type,
                   .sizes = Shape(axes.size()),
                   .batch_axis = axis_named(axes, {"batch"}, rank == 5 ? 1 : 0),
                   .length_axis = axis_named(axes, {"past", "seq", "len"}, rank - 2)};
  const bool can_grow = !axes[cache.length_axis].size && cache.length_axis != cache.batch_axis;
  TINDRA_REQUIRE(can_grow, kInvalidArgument, "its input '{}' has no dynamic axis along which a cache could grow",
                 printable(past.name));
  for (int i = 0; i < rank; ++i) {
    if (i == cache.batch_axis || i == cache.length_axis) continue;
    std::optional<std::int64_t> size = axes[i].size;
    if (!size && present.shape && present.shape->size() == axes.size()) size = (*present.shape)[i].size;
    if (!size) {
      fail(ErrorCode::kInvalidArgument, "the size of axis {} of its input '{}' is neither declared nor implied", i,
           printable(past.name));
    }
    cache.sizes[i] = *size;
  }
  return cache;
}

// Hands out the inputs one by one, so that what is left over is known.
class UnclaimedInputs {
 public:
  explicit UnclaimedInputs(std::span<const Port> inputs) : ports_(inputs.begin(), inputs.end()) {}

  std::optional<Port> claim(std::initializer_list<std::string_view> names, std::size_t lowest_rank,
                            std::size_t highest_rank) {
    const Port* found = port_named(ports_, names);
    if (found == nullptr) return std::nullopt;
    Port port = *found;
    ports_.erase(ports_.begin() + (found - ports_.data()));
    const std::size_t rank = axes_of(port).size();
    TINDRA_REQUIRE(rank >= lowest_rank && rank <= highest_rank, kInvalidArgument,
                   "its input '{}' has rank {}, where {} is usual", printable(port.name), rank, highest_rank);
    return port;
  }

  const std::vector<Port>& rest() const { return ports_; }

 private:
  std::vector<Port> ports_;
};

void add_logits(DecoderPorts& ports, std::span<const Port> outputs) {
  const auto is_candidate = [](const Port& port) { return !port.name.starts_with("present"); };
  const Port* logits = port_named(outputs, {"logits"});
  if (const auto first = std::ranges::find_if(outputs, is_candidate); logits == nullptr && first != outputs.end())
    logits = &*first;
  TINDRA_REQUIRE(logits != nullptr && is_float(logits->type), kInvalidArgument, "it gives no logits");
  ports.logits = logits->name;
  if (!logits->shape || logits->shape->size() < 2) return;
  const std::vector<Dimension>& axes = *logits->shape;
  // Another first output may be hidden states, whose size says nothing of the tokens.
  if (contains(logits->name, "logits")) ports.vocabulary = axes.back().size;
  ports.gives_only_last_logits = axes.size() == 2 || axes[1].size == 1;
}

}  // namespace

Shape CachePorts::shape(std::int64_t batch, std::int64_t length) const {
  Shape result = sizes;
  result[batch_axis] = batch;
  result[length_axis] = length;
  return result;
}

bool looks_like_decoder(std::span<const Port> inputs) {
  return find_ids(inputs) != nullptr && std::ranges::any_of(inputs, is_past);
}

DecoderPorts find_decoder_ports(std::span<const Port> inputs, std::span<const Port> outputs) {
  const Port* ids = find_ids(inputs);
  TINDRA_REQUIRE(ids != nullptr, kInvalidArgument, "it has no input for token ids, such as 'input_ids'");
  const std::vector<Dimension>& id_axes = axes_of(*ids);
  TINDRA_REQUIRE(is_integer(ids->type) && id_axes.size() == 2, kInvalidArgument,
                 "its input '{}' does not take integers of shape [batch, tokens]", printable(ids->name));
  TINDRA_REQUIRE(id_axes[1].size.value_or(1) == 1, kInvalidArgument, "its input '{}' takes exactly {} tokens",
                 printable(ids->name), id_axes[1].size.value_or(1));

  UnclaimedInputs unclaimed(inputs);
  unclaimed.claim({ids->name}, 2, 2);
  DecoderPorts ports{.ids = *ids,
                     .mask = unclaimed.claim({"decoder_attention_mask", "attention_mask"}, 2, 2),
                     .positions = unclaimed.claim({"decoder_position_ids", "position_ids"}, 2, 2),
                     .cache_position = unclaimed.claim({"cache_position"}, 1, 1),
                     .use_cache_branch = unclaimed.claim({"use_cache_branch"}, 0, 1),
                     .takes_one_token = id_axes[1].size.has_value()};
  for (const Port& input : unclaimed.rest()) {
    // Without the branch that makes them, the caches of the encoder's states are the caller's to give.
    if (!is_past(input) || (is_of_encoder(input) && !ports.use_cache_branch)) {
      ports.other_inputs.push_back(input);
      continue;
    }
    const Port* present = find_present(input, outputs);
    TINDRA_REQUIRE(present != nullptr, kInvalidArgument, "it has no output for the present of its input '{}'",
                   printable(input.name));
    (is_of_encoder(input) ? ports.encoder_caches : ports.caches).push_back(describe_cache(input, *present));
  }
  TINDRA_REQUIRE(!ports.caches.empty(), kInvalidArgument,
                 "it has no inputs for a cache, such as 'past_key_values.0.key'. Use a file that has them, often named "
                 "decoder_model_merged.onnx, or export it with its past");
  const auto is_encoder_cache = [](const Port& port) { return is_past(port) && is_of_encoder(port); };
  ports.takes_one_token |= std::ranges::any_of(ports.other_inputs, is_encoder_cache);
  ports.takes_one_token_after_past = ports.takes_one_token || ports.use_cache_branch.has_value();
  add_logits(ports, outputs);
  return ports;
}

}  // namespace tindra

// Sequences and optionals. Nothing is known of their items before they are computed.

#include <algorithm>

#include "base/checked.hpp"
#include "ops/control/pieces.hpp"
#include "ops/control/subgraph_shapes.hpp"
#include "ops/families.hpp"
#include "ops/nn/arrays.hpp"
#include "ops/nn/expect.hpp"
#include "ops/registry.hpp"
#include "tensor/convert.hpp"
#include "tensor/dtype.hpp"
#include "tensor/sequence.hpp"
#include "tensor/shape.hpp"

namespace tindra {
namespace {

// Splitting an empty tensor costs nothing to ask for, but each piece takes memory.
constexpr std::int64_t kMaxSplitPieces = std::int64_t{1} << 24;

void expect_sequence(InferContext& context) { expect_type(context, 0, {DType::kSequence}); }

void infer_new_sequences(InferContext& context) {
  for (int i = 0; i < context.output_count(); ++i) context.set_output(i, DType::kSequence, std::nullopt);
}

void infer_edited_sequence(InferContext& context) {
  expect_sequence(context);
  infer_new_sequences(context);
}

void require_fitting_item(const Tensor& item, const Tensor& first) {
  TINDRA_REQUIRE(item && !is_container(item.type()), kRunFailed, "a sequence can hold only tensors");
  TINDRA_REQUIRE(item.type() == first.type(), kRunFailed, "a sequence cannot hold both {} and {}",
                 name_of(first.type()), name_of(item.type()));
}

void write_sequence(ComputeContext& context, std::vector<Tensor> items, int output = 0) {
  for (const Tensor& item : items) require_fitting_item(item, items[0]);
  context.set_output(output, make_container(DType::kSequence, std::move(items)));
}

// The position at that input, or the last one allowed. `extra` is 1 where that is just past the end.
std::int64_t sequence_position(const ComputeContext& context, int input, std::int64_t extra) {
  const std::int64_t length = context.input(0).size();
  const std::int64_t position = context.has_input(input) ? scalar_int(context.input(input)) : length + extra - 1;
  TINDRA_REQUIRE(position >= -length && position < length + extra, kRunFailed,
                 "the position {} is outside a sequence of {}", position, length);
  return position < 0 ? position + length : position;
}

std::vector<Tensor> copied(std::span<const Tensor> items) { return {items.begin(), items.end()}; }

void compute_sequence_construct(ComputeContext& context) { write_sequence(context, copied(context.inputs())); }

void compute_sequence_insert(ComputeContext& context) {
  const std::span<const Tensor> given = items_of(context.input(0));
  const Tensor& item = context.input(1);
  const std::int64_t position = sequence_position(context, 2, 1);
  if (position == std::ssize(given)) {
    require_fitting_item(item, given.empty() ? item : given.front());
    return context.set_output(0, with_item_appended(context.input(0), item));
  }
  std::vector<Tensor> items = copied(given);
  items.insert(items.begin() + position, item);
  write_sequence(context, std::move(items));
}

void compute_sequence_erase(ComputeContext& context) {
  std::vector<Tensor> items = copied(items_of(context.input(0)));
  items.erase(items.begin() + sequence_position(context, 1, 0));
  write_sequence(context, std::move(items));
}

void compute_sequence_at(ComputeContext& context) {
  context.set_output(0, items_of(context.input(0))[sequence_position(context, 1, 0)]);
}

void infer_sequence_length(InferContext& context) {
  expect_sequence(context);
  context.set_output(0, DType::kInt64, SymShape());
}

void compute_sequence_length(ComputeContext& context) {
  context.set_output(0, Tensor::of<std::int64_t>({}, {context.input(0).size()}));
}

void compute_concat_from_sequence(ComputeContext& context) {
  const auto join = context.attributes().get_flag("new_axis") ? stack_pieces : concatenate_pieces;
  context.set_output(0, join(items_of(context.input(0)), context.attributes().get_int("axis")));
}

Ints split_lengths(const ComputeContext& context, std::int64_t size) {
  if (context.has_input(1) && context.input(1).rank() > 0) {
    Ints lengths = to_int64s(context.input(1));
    std::int64_t total = 0;
    for (const std::int64_t length : lengths) {
      TINDRA_REQUIRE(length >= 0, kRunFailed, "a piece cannot have the length {}", length);
      total = checked_add(total, length);
    }
    expect_equal(total, size, "the sum of the lengths and the size of the axis");
    return lengths;
  }
  const std::int64_t length = context.has_input(1) ? scalar_int(context.input(1)) : 1;
  TINDRA_REQUIRE(length > 0, kRunFailed, "a piece cannot have the length {}", length);
  TINDRA_REQUIRE(size / length <= kMaxSplitPieces, kLimitExceeded, "{} pieces are above the limit of {}", size / length,
                 kMaxSplitPieces);
  Ints lengths(size / length, length);
  if (size % length != 0) lengths.push_back(size % length);
  return lengths;
}

void compute_split_to_sequence(ComputeContext& context) {
  const Tensor& input = context.input(0);
  const int axis = normalize_axis(context.attributes().get_int("axis"), input.rank());
  const bool keeps_axis = context.has_input(1) || context.attributes().get_flag("keepdims");
  std::vector<Tensor> pieces;
  std::int64_t first = 0;
  for (const std::int64_t length : split_lengths(context, input.shape()[axis])) {
    pieces.push_back(keeps_axis ? cut_piece(input, axis, first, length) : pick_piece(input, axis, first));
    first += length;
  }
  write_sequence(context, std::move(pieces));
}

void infer_sequence_map(InferContext& context) {
  expect_ports(context.node(), "body", context.input_count(), context.output_count());
  infer_edited_sequence(context);
}

void compute_sequence_map(ComputeContext& context) {
  const std::int64_t length = context.input(0).size();
  std::vector<std::vector<Tensor>> outputs(context.output_count());
  SubgraphCall body = context.subgraph("body", context.input_count());
  for (std::int64_t position = 0; position < length; ++position) {
    for (int i = 0; i < context.input_count(); ++i) {
      const Tensor& input = context.input(i);
      const bool is_sequence = input.type() == DType::kSequence;
      if (is_sequence) expect_equal(input.size(), length, "the lengths of the sequences");
      body.argument(i) = is_sequence ? items_of(input)[position] : input;
    }
    const std::span<Tensor> results = body.run();
    for (std::size_t i = 0; i < outputs.size(); ++i) outputs[i].push_back(std::move(results[i]));
  }
  for (int i = 0; i < context.output_count(); ++i) write_sequence(context, std::move(outputs[i]), i);
}

void infer_optional(InferContext& context) {
  TINDRA_REQUIRE(context.has_input(0) || context.attributes().has("type"), kInvalidModel,
                 "an empty optional needs the attribute 'type'");
  TINDRA_REQUIRE(!context.has_input(0) || context.type(0) != DType::kOptional, kInvalidModel,
                 "an optional cannot hold another");
  context.set_output(0, DType::kOptional, std::nullopt);
}

void compute_optional(ComputeContext& context) {
  context.set_output(0, make_container(DType::kOptional,
                                       context.has_input(0) ? std::vector{context.input(0)} : std::vector<Tensor>()));
}

// A tensor or a sequence counts as an optional that holds it.
Tensor optional_item(const ComputeContext& context) {
  if (!context.has_input(0)) return {};
  const Tensor& input = context.input(0);
  if (input.type() != DType::kOptional) return input;
  return input.size() == 0 ? Tensor() : items_of(input, DType::kOptional)[0];
}

void infer_has_element(InferContext& context) { context.set_output(0, DType::kBool, SymShape()); }

void compute_has_element(ComputeContext& context) {
  context.set_output(0, Tensor::of<bool>({}, {static_cast<bool>(optional_item(context))}));
}

void infer_get_element(InferContext& context) {
  if (context.type(0) != DType::kOptional) context.set_output(0, common_info(context.input(0), context.input(0)));
}

void compute_get_element(ComputeContext& context) {
  Tensor item = optional_item(context);
  TINDRA_REQUIRE(static_cast<bool>(item), kRunFailed, "the optional is empty");
  context.set_output(0, std::move(item));
}

}  // namespace

void register_containers(OpRegistry& registry) {
  const auto add = [&](OpDef def) {
    def.traits = kShapeFromData | kAcceptsUnknownRank;
    registry.add(def);
  };
  add({"SequenceEmpty", 11, "-> output | dtype:int", infer_new_sequences, compute_sequence_construct});
  add({"SequenceConstruct", 11, "inputs... -> output_sequence", infer_new_sequences, compute_sequence_construct});
  add({"SequenceInsert", 11, "input_sequence, tensor, position? -> output_sequence", infer_edited_sequence,
       compute_sequence_insert});
  add({"SequenceErase", 11, "input_sequence, position? -> output_sequence", infer_edited_sequence,
       compute_sequence_erase});
  add({"SequenceAt", 11, "input_sequence, position -> tensor", expect_sequence, compute_sequence_at});
  add({"SequenceLength", 11, "input_sequence -> length", infer_sequence_length, compute_sequence_length});
  add({"ConcatFromSequence", 11, "input_sequence -> concat_result | axis:int!, new_axis:int=0", expect_sequence,
       compute_concat_from_sequence});
  add({"SplitToSequence", 11, "input, split? -> output_sequence | axis:int=0, keepdims:int=1", infer_new_sequences,
       compute_split_to_sequence});
  add({"SequenceMap", 17, "input_sequence, additional_inputs?... -> out_sequence... | body:graph!", infer_sequence_map,
       compute_sequence_map});
  add({"Optional", 15, "input? -> output | type:type", infer_optional, compute_optional});
  add({"OptionalHasElement", 15, "input@-17, input?@18- -> output", infer_has_element, compute_has_element});
  add({"OptionalGetElement", 15, "input -> output", infer_get_element, compute_get_element});
}

}  // namespace tindra

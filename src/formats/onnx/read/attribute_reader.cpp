#include <algorithm>
#include <bit>

#include "base/text.hpp"
#include "formats/onnx/read/graph_reader.hpp"
#include "formats/onnx/read/type_reader.hpp"
#include "formats/onnx/schema.hpp"

namespace tindra {
namespace {

template <class T>
std::vector<T> read_number_list(Message message, std::uint32_t field) {
  std::vector<T> values;
  for (Fields fields(message); fields.next(field);) fields.each<T>([&](T value) { values.push_back(value); });
  return values;
}

constexpr std::uint32_t kValueFieldBits = [] {
  std::uint32_t bits = 0;
  for (const std::uint8_t field : proto::attribute::kFieldOfType) bits |= 1U << field;
  return bits;
}();

}  // namespace

struct GraphReader::AttributeFields {
  explicit AttributeFields(Message encoded) : message(encoded) {
    namespace field = proto::attribute;
    for (Fields fields(encoded); fields.next();) {
      if (fields.number() < 32) filled |= (1U << fields.number()) & kValueFieldBits;
      switch (fields.number()) {
        case field::kName: name = fields.text(); break;
        case field::kReference: reference = fields.text(); break;
        case field::kType: type = fields.integer(); break;
        case field::kInt: integer = fields.integer(); break;
        case field::kFloat: real = fields.real<float>(); break;
        case field::kString:
        case field::kTensor:
        case field::kGraph:
        case field::kSparse:
        case field::kTypeProto: payload = fields.text(); break;
        default: fields.skip();
      }
    }
  }

  // The number of the field that holds the value. A value of zero, or an empty list, may be left out of the file.
  std::uint32_t value_field(Findings& findings) const {
    TINDRA_REQUIRE(std::popcount(filled) <= 1, kInvalidModel, "it has values of more than one type");
    if (type == 0) {
      TINDRA_REQUIRE(filled != 0, kInvalidModel, "it has neither a type nor a value");
      if (findings.checking()) findings.tolerate("the attribute '{}' declares no type", printable(name));
      return std::countr_zero(filled);
    }
    TINDRA_REQUIRE(type > 0 && type < std::ssize(proto::attribute::kFieldOfType), kUnsupported,
                   "attribute type {} is not supported", type);
    const std::uint32_t field = proto::attribute::kFieldOfType[type];
    TINDRA_REQUIRE(filled == 0 || filled == 1U << field, kInvalidModel, "its value is not of the type it declares");
    return field;
  }

  Message message;
  std::string_view name;
  std::string_view reference;
  std::int64_t type = 0;
  std::uint32_t filled = 0;  // One bit for each field that holds a value.
  std::int64_t integer = 0;
  float real = 0;
  std::string_view payload;
};

std::optional<BoundAttribute> GraphReader::bind_attribute(const AttributeFields& fields, NameScope& scope) {
  TINDRA_REQUIRE(!fields.name.empty(), kInvalidModel, "an attribute has no name");
  if (fields.reference.empty()) return BoundAttribute{fields.message, &scope};
  TINDRA_REQUIRE(scope.call != nullptr, kInvalidModel, "the attribute '{}' is a reference, but is not in a function",
                 printable(fields.name));
  const auto bound = scope.call->attributes.find(fields.reference);
  if (bound == scope.call->attributes.end()) return std::nullopt;
  tensors_.charge(bound->second.message.size(), "the model's functions");
  return bound->second;
}

// An attribute that the call already has keeps its value.
void GraphReader::bind_call_attributes(std::span<const Message> attributes, NameScope& scope, FunctionCall& call) {
  for (const Message message : attributes) {
    const AttributeFields fields(message);
    if (const std::optional<BoundAttribute> bound = bind_attribute(fields, scope)) {
      call.attributes.emplace(fields.name, *bound);
    }
  }
}

void GraphReader::read_attribute(Message message, NameScope& scope, Attributes& attributes, ValueList& inputs) {
  AttributeFields fields(message);
  const std::optional<BoundAttribute> bound = bind_attribute(fields, scope);
  if (!bound) return;
  const std::string_view name = fields.name;
  TINDRA_REQUIRE(!attributes.has(name), kInvalidModel, "the attribute '{}' is given twice", printable(name));
  if (!fields.reference.empty()) fields = AttributeFields(bound->message);
  attributes.set(name, with_context([&] { return fmt::format("the attribute '{}'", printable(name)); },
                                    [&] { return read_value(fields, *bound->scope, scope.open, inputs); }));
}

AttributeValue GraphReader::read_value(const AttributeFields& fields, NameScope& scope, OpenGraph& open,
                                       ValueList& inputs) {
  namespace field = proto::attribute;
  switch (fields.value_field(findings_)) {
    case field::kInt: return fields.integer;
    case field::kFloat: return fields.real;
    case field::kString: return std::string(fields.payload);
    case field::kTensor: return tensors_.read(fields.payload);
    case field::kSparse: return tensors_.read_sparse(fields.payload);
    case field::kInts: return read_number_list<std::int64_t>(fields.message, field::kInts);
    case field::kFloats: return read_number_list<float>(fields.message, field::kFloats);
    case field::kTypeProto: return std::make_shared<const DeclaredType>(read_type(fields.payload).type);
    case field::kStrings: {
      Strings strings;
      for (Fields list(fields.message); list.next(field::kStrings);) strings.emplace_back(list.text());
      return strings;
    }
    case field::kGraph: {
      const Nested nested(depth_);
      constexpr std::size_t kEmptyGraphBytes = 4096;  // Far more than the few bytes that encode one.
      if (scope.call != nullptr) tensors_.charge(kEmptyGraphBytes, "the model's functions");
      auto graph = std::make_shared<Graph>();
      OpenGraph inner(*graph, &open);
      NameScope inner_scope{inner, &scope, scope.call};
      read_graph(fields.payload, inner_scope);
      for (const ValueId captured : inner.captured()) inputs.push_back(captured);
      return graph;
    }
    default: fail(ErrorCode::kUnsupported, "lists of tensors, graphs or types are not supported");
  }
}

}  // namespace tindra

#include "passes/pattern.hpp"

#include <algorithm>
#include <cmath>

#include "ops/op.hpp"
#include "tensor/convert.hpp"
#include "tensor/dtype.hpp"

namespace tindra {

struct Pattern::Term {
  enum class Kind : std::uint8_t { kValue, kOmitted, kNode, kEither };
  Kind kind = Kind::kValue;
  std::vector<Pattern> parts;  // A node's inputs, or the alternatives.
  std::string_view domain;
  std::string_view op;
  std::string_view name;
  std::vector<Test> tests;
  bool is_shared = false;
};

namespace {

using TermKind = Pattern::Term::Kind;

double rounding_of(DType type) {
  if (type == DType::kFloat16) return 1e-3;
  return type == DType::kBFloat16 ? 8e-3 : 1e-5;
}

}  // namespace

ValueId Captures::operator[](std::string_view name) const {
  for (const auto& [captured, value] : values_) {
    if (captured == name) return value;
  }
  return ValueId::kNone;
}

const Node& Captures::node(std::string_view name) const {
  const Node* producer = graph_.producer((*this)[name]);
  TINDRA_ASSERT(producer != nullptr);
  return *producer;
}

const SymShape& Captures::shape(ValueId value) const {
  const std::optional<SymShape>& known = graph_.info(value).shape;
  if (!known) fail(ErrorCode::kInternal, "internal error: a rule asks for a shape that is unknown");
  return *known;
}

double Captures::scalar(std::string_view name) const {
  const std::optional<double> value = scalar_of(graph_, (*this)[name]);
  if (!value) fail(ErrorCode::kInternal, "internal error: the capture '{}' is no scalar", name);
  return *value;
}

Pattern::Pattern(Term term) : term_(std::make_shared<const Term>(std::move(term))) {}

Pattern Pattern::exactly(double value) {
  return pattern::any().where([value](const Graph& graph, ValueId id) { return scalar_of(graph, id) == value; });
}

Pattern Pattern::named(std::string_view name) const {
  if (!term_->name.empty()) return pattern::either({*this}).named(name);
  Term term = *term_;
  term.name = name;
  return Pattern(std::move(term));
}

Pattern Pattern::where(Test test) const {
  Term term = *term_;
  term.tests.push_back(std::move(test));
  return Pattern(std::move(term));
}

Pattern Pattern::shared() const {
  Term term = *term_;
  term.is_shared = true;
  if (term.kind == TermKind::kEither) {
    for (Pattern& alternative : term.parts) alternative = alternative.shared();
  }
  return Pattern(std::move(term));
}

bool Pattern::match(ValueId value, Captures& captures, FunctionRef<bool()> accept) const {
  const Term& term = *term_;
  if (value == ValueId::kNone && term.kind != TermKind::kEither) return term.kind == TermKind::kOmitted && accept();
  if (term.kind == TermKind::kOmitted) return false;
  if (term.kind == TermKind::kNode) {
    const Node* node = captures.graph().producer(value);
    if (node == nullptr || !node->is(term.domain, term.op) || node->output() != value) return false;
    if (!is_inferred(captures.graph(), *node)) return false;
  }
  const ValueId earlier = term.name.empty() ? ValueId::kNone : captures[term.name];
  if (earlier != ValueId::kNone && earlier != value) return false;
  const auto passes = [&](const Test& test) { return test(captures.graph(), value); };
  if (value != ValueId::kNone && !std::ranges::all_of(term.tests, passes)) return false;

  const std::size_t captured = captures.values_.size();
  if (!term.name.empty()) captures.values_.emplace_back(term.name, value);
  const auto matches = [&](const Pattern& alternative) { return alternative.match(value, captures, accept); };
  const bool accepted = term.kind == TermKind::kValue  ? accept()
                        : term.kind == TermKind::kNode ? match_node(value, captures, accept)
                                                       : std::ranges::any_of(term.parts, matches);
  captures.values_.resize(captured);
  return accepted;
}

bool Pattern::match_node(ValueId value, Captures& captures, FunctionRef<bool()> accept) const {
  const NodeId id = captures.graph().value(value).producer;
  const Node& node = captures.graph().node(id);
  const auto listed = static_cast<int>(term_->parts.size());
  for (int slot = listed; listed > 0 && slot < node.input_count(); ++slot) {
    if (node.input(slot) != ValueId::kNone) return false;
  }
  const bool commutes = listed == 2 && node.op->def->has(kCommutative) && node.input(0) != node.input(1);
  captures.nodes_.push_back({id, term_->is_shared});
  const bool accepted =
      match_operands(node, 0, false, captures, accept) || (commutes && match_operands(node, 0, true, captures, accept));
  captures.nodes_.pop_back();
  return accepted;
}

bool Pattern::match_operands(const Node& node, int first, bool swapped, Captures& captures,
                             FunctionRef<bool()> accept) const {
  if (first == std::ssize(term_->parts)) return accept();
  return term_->parts[first].match(node.input(swapped ? 1 - first : first), captures,
                                   [&] { return match_operands(node, first + 1, swapped, captures, accept); });
}

std::vector<std::string_view> Pattern::root_operators() const {
  if (term_->kind == TermKind::kNode) return {term_->op};
  std::vector<std::string_view> names;
  for (const Pattern& alternative : term_->parts) {
    for (const std::string_view name : alternative.root_operators()) {
      if (std::ranges::find(names, name) == names.end()) names.push_back(name);
    }
  }
  return names;
}

namespace pattern {

Pattern any(std::string_view name) { return Pattern({.name = name}); }

Pattern constant(std::string_view name) {
  return any(name).where([](const Graph& graph, ValueId id) { return static_cast<bool>(graph.constant(id)); });
}

Pattern scalar(std::string_view name) {
  return any(name).where([](const Graph& graph, ValueId id) { return scalar_of(graph, id).has_value(); });
}

Pattern near(double value) {
  return any().where([value](const Graph& graph, ValueId id) {
    const std::optional<double> actual = scalar_of(graph, id);
    return actual && std::abs(*actual - value) <= rounding_of(graph.info(id).type) * std::abs(value);
  });
}

Pattern op(std::string_view name, std::vector<Pattern> inputs) { return op("", name, std::move(inputs)); }

Pattern op(std::string_view domain, std::string_view name, std::vector<Pattern> inputs) {
  return Pattern({.kind = TermKind::kNode, .parts = std::move(inputs), .domain = domain, .op = name});
}

Pattern either(std::vector<Pattern> alternatives) {
  return Pattern({.kind = TermKind::kEither, .parts = std::move(alternatives)});
}

Pattern optional(const Pattern& input) { return input | Pattern({.kind = TermKind::kOmitted}); }

Pattern maybe(std::string_view wrapper, const Pattern& inner, std::vector<Pattern> others) {
  others.insert(others.begin(), inner);
  return op(wrapper, std::move(others)) | inner;
}

Pattern product(const Pattern& a, const Pattern& b, const Pattern& c) {
  return either({a * b * c, a * c * b, b * c * a});
}

}  // namespace pattern

std::optional<double> scalar_of(const Graph& graph, ValueId value) {
  const Tensor& tensor = graph.constant(value);
  if (!tensor || tensor.size() != 1 || !(is_float(tensor.type()) || is_integer(tensor.type()))) return std::nullopt;
  double number = 0;
  widen(tensor.type(), tensor.bytes().data(), 1, &number);
  return number;
}

bool is_inferred(const Graph& graph, const Node& node) {
  const auto has_rank = [&](ValueId id) { return id == ValueId::kNone || graph.info(id).shape.has_value(); };
  if (node.op->def == nullptr || !graph.info(node.output()).shape) return false;
  // Before opset 7 an attribute could align the operands otherwise than every rule assumes.
  if (node.op->def->has(kElementwise) && node.inputs.size() == 2 && node.attributes.has("axis")) return false;
  return std::ranges::all_of(node.inputs, has_rank);
}

}  // namespace tindra

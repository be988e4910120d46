#pragma once

#include <functional>
#include <memory>
#include <string_view>
#include <utility>
#include <vector>

#include "base/function_ref.hpp"
#include "graph/graph.hpp"

// Patterns read like the arithmetic they match:
//
//   using namespace pattern;
//   const Pattern x = any("x");
//   const Pattern gelu = x * (erf(x / near(std::numbers::sqrt2)) + 1) * near(0.5);
//
// All names are string literals.

namespace tindra {

// What a pattern captured. A name stands for a value and, if a node makes that value, for the node too.
class Captures {
 public:
  explicit Captures(const Graph& graph) : graph_(graph) {}

  const Graph& graph() const { return graph_; }

  // kNone for a name in an alternative that was not taken, or for an omitted input.
  ValueId operator[](std::string_view name) const;
  bool has(std::string_view name) const { return (*this)[name] != ValueId::kNone; }

  const Node& node(std::string_view name) const;
  const TensorInfo& info(std::string_view name) const { return graph_.info((*this)[name]); }
  const SymShape& shape(std::string_view name) const { return shape((*this)[name]); }
  const SymShape& shape(ValueId value) const;  // Known for the inputs and first output of every matched node.
  const Tensor& constant(std::string_view name) const { return info(name).constant; }
  double scalar(std::string_view name) const;

  struct MatchedNode {
    NodeId id;
    bool is_shared;
  };
  // The root first. A node that the pattern reaches twice is listed twice.
  const std::vector<MatchedNode>& matched_nodes() const { return nodes_; }

 private:
  friend class Pattern;
  const Graph& graph_;
  std::vector<std::pair<std::string_view, ValueId>> values_;
  std::vector<MatchedNode> nodes_;
};

class Pattern {
 public:
  using Test = std::function<bool(const Graph&, ValueId)>;
  struct Term;

  explicit Pattern(Term term);

  // A one-element constant that is exactly `value`.
  template <class Number>
    requires std::is_arithmetic_v<Number>
  Pattern(Number value) : Pattern(exactly(static_cast<double>(value))) {}

  // Captures the value. A name that occurs twice must stand for the same value both times.
  Pattern named(std::string_view name) const;

  // A further test of the value, tried before its operands are.
  Pattern where(Test test) const;

  // The node may have other readers. It then stays for them, so this suits nodes that cost nothing.
  Pattern shared() const;

  // Tries each way in which `value` matches, until `accept` takes one.
  bool match(ValueId value, Captures& captures, FunctionRef<bool()> accept) const;

  // The names of the operators that can make a matching value.
  std::vector<std::string_view> root_operators() const;

 private:
  static Pattern exactly(double value);
  bool match_node(ValueId value, Captures& captures, FunctionRef<bool()> accept) const;
  bool match_operands(const Node& node, int first, bool swapped, Captures& captures, FunctionRef<bool()> accept) const;

  std::shared_ptr<const Term> term_;
};

namespace pattern {

// Values. Each is captured if it has a name.
Pattern any(std::string_view name = {});
Pattern constant(std::string_view name = {});
Pattern scalar(std::string_view name = {});  // A numeric constant with one element, of any rank.
Pattern near(double value);                  // A scalar that is `value` but for rounding to its type or to 6 digits.

// The first output of a node with these inputs and no others, in either order if the operator is commutative. Without
// a list, with any inputs. Only a node that has passed its shape rule matches.
Pattern op(std::string_view name, std::vector<Pattern> inputs = {});
Pattern op(std::string_view domain, std::string_view name, std::vector<Pattern> inputs);

Pattern either(std::vector<Pattern> alternatives);  // Tried in order.
Pattern optional(const Pattern& input);             // An input that may be omitted.

// `inner`, with or without the operator `wrapper` around it. `others` are the wrapper's further inputs.
Pattern maybe(std::string_view wrapper, const Pattern& inner, std::vector<Pattern> others = {});

// a * b * c, however it is ordered and bracketed.
Pattern product(const Pattern& a, const Pattern& b, const Pattern& c);

inline Pattern erf(const Pattern& x) { return op("Erf", {x}); }
inline Pattern sqrt(const Pattern& x) { return op("Sqrt", {x}); }
inline Pattern tanh(const Pattern& x) { return op("Tanh", {x}); }
inline Pattern sigmoid(const Pattern& x) { return op("Sigmoid", {x}); }
inline Pattern pow(const Pattern& x, const Pattern& exponent) { return op("Pow", {x, exponent}); }
inline Pattern matmul(const Pattern& a, const Pattern& b) { return op("MatMul", {a, b}); }

}  // namespace pattern

inline Pattern operator+(const Pattern& a, const Pattern& b) { return pattern::op("Add", {a, b}); }
inline Pattern operator-(const Pattern& a, const Pattern& b) { return pattern::op("Sub", {a, b}); }
inline Pattern operator*(const Pattern& a, const Pattern& b) { return pattern::op("Mul", {a, b}); }
inline Pattern operator/(const Pattern& a, const Pattern& b) { return pattern::op("Div", {a, b}); }
inline Pattern operator|(const Pattern& a, const Pattern& b) { return pattern::either({a, b}); }

// The value of a numeric constant with one element.
std::optional<double> scalar_of(const Graph& graph, ValueId value);

// Whether the node's shape rule has run and given its first output a rank, so that its attributes and the shapes of
// its inputs are known to fit together.
bool is_inferred(const Graph& graph, const Node& node);

}  // namespace tindra

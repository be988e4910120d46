// Storage of Syms, and their ring arithmetic.

#include "graph/sym.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "base/hash.hpp"
#include "graph/sym_expr.hpp"

namespace tindra {
namespace {

constexpr std::int64_t kNoLowerBound = std::numeric_limits<std::int64_t>::min();
constexpr std::int64_t kNoUpperBound = std::numeric_limits<std::int64_t>::max();
constexpr int kMaxSymWeight = 400;

const SymExpr* unknown_expr() {
  static const SymExpr expr;
  return &expr;
}

// Interval arithmetic, in which the ends of int64 stand for infinity.
struct Interval {
  std::int64_t lowest;
  std::int64_t highest;
};

Interval interval_of(Sym sym) { return {sym.lowest(), sym.highest()}; }

Interval interval_sum(Interval a, Interval b) {
  const auto add = [](std::int64_t x, std::int64_t y, std::int64_t unbounded) {
    std::int64_t sum = 0;
    return x == unbounded || y == unbounded || __builtin_add_overflow(x, y, &sum) ? unbounded : sum;
  };
  return {add(a.lowest, b.lowest, kNoLowerBound), add(a.highest, b.highest, kNoUpperBound)};
}

Interval interval_product(Interval a, Interval b) {
  const auto times = [](std::int64_t x, std::int64_t y) -> std::int64_t {
    if (x == 0 || y == 0) return 0;
    std::int64_t product = 0;
    const bool infinite = x == kNoLowerBound || x == kNoUpperBound || y == kNoLowerBound || y == kNoUpperBound;
    if (infinite || __builtin_mul_overflow(x, y, &product)) return (x < 0) == (y < 0) ? kNoUpperBound : kNoLowerBound;
    return product;
  };
  const auto [lowest, highest] = std::minmax(
      {times(a.lowest, b.lowest), times(a.lowest, b.highest), times(a.highest, b.lowest), times(a.highest, b.highest)});
  return {lowest, highest};
}

bool leads(const SymTerm& a, const SymTerm& b) {
  if (a.factors.size() != b.factors.size()) return a.factors.size() > b.factors.size();
  return std::ranges::lexicographical_compare(a.factors, b.factors, {}, &SymAtom::id, &SymAtom::id);
}

// False on overflow.
bool merge_like_terms(Polynomial& terms) {
  std::ranges::sort(terms, leads);
  for (std::size_t i = 1; i < terms.size(); ++i) {
    if (terms[i].factors != terms[i - 1].factors) continue;
    if (__builtin_add_overflow(terms[i].coefficient, terms[i - 1].coefficient, &terms[i].coefficient)) return false;
    terms[i - 1].coefficient = 0;
  }
  std::erase_if(terms, [](const SymTerm& term) { return term.coefficient == 0; });
  return std::ranges::none_of(terms, [](const SymTerm& term) { return term.coefficient == kNoLowerBound; });
}

SymExpr measure(Polynomial terms) {
  SymExpr expr{.terms = std::move(terms), .only_inputs = true};
  Interval total{0, 0};
  for (const SymTerm& term : expr.terms) {
    Interval part{term.coefficient, term.coefficient};
    for (const SymAtom* atom : term.factors) {
      part = interval_product(part, {atom->lowest, atom->highest});
      ++expr.weight;
      if (atom->kind == SymAtom::Kind::kSymbol && !atom->source) expr.only_inputs = false;
      for (const Sym operand : atom->operands) {
        expr.weight += operand.is_constant() ? 0 : operand.expr()->weight;
        expr.only_inputs = expr.only_inputs && depends_only_on_inputs(operand);
      }
    }
    total = interval_sum(total, part);
  }
  expr.lowest = total.lowest;
  expr.highest = total.highest;
  return expr;
}

Sym polynomial_sum(Sym a, Sym b) {
  Polynomial terms = terms_of(a);
  for (SymTerm& term : terms_of(b)) terms.push_back(std::move(term));
  return make_sym(pool_of(a, b), std::move(terms));
}

Sym polynomial_product(Sym a, Sym b) {
  const Polynomial right = terms_of(b);
  Polynomial terms;
  for (const SymTerm& x : terms_of(a)) {
    if (terms.size() > kMaxSymWeight) return Sym::unknown();
    for (const SymTerm& y : right) {
      SymTerm& term = terms.emplace_back();
      if (__builtin_mul_overflow(x.coefficient, y.coefficient, &term.coefficient)) return Sym::unknown();
      std::ranges::merge(x.factors, y.factors, std::back_inserter(term.factors), {}, &SymAtom::id, &SymAtom::id);
    }
  }
  return make_sym(pool_of(a, b), std::move(terms));
}

Sym remembered(bool is_product, Sym a, Sym b) {
  SymPool::Tables& pool = pool_of(a, b);
  const auto is_same = [&](std::int32_t i) {
    return pool.results[i].is_product == is_product && pool.results[i].a == a && pool.results[i].b == b;
  };
  // Listed before it is indexed, so that running out of memory leaves no index without an entry.
  const auto own = static_cast<std::int32_t>(pool.results.size());
  pool.results.push_back({is_product, a, b, Sym::unknown()});
  const std::int32_t first =
      pool.result_index.find_or_add(hash_combine(hash_combine(0, a.hash()), b.hash()), own, is_same);
  if (first != own) {
    pool.results.pop_back();
    return pool.results[first].result;
  }
  return pool.results[own].result = is_product ? polynomial_product(a, b) : polynomial_sum(a, b);
}

}  // namespace

Sym Sym::unknown() { return Sym(*unknown_expr()); }
bool Sym::is_known() const { return expr_ == nullptr || expr_->pool != nullptr; }
std::int64_t Sym::lowest() const { return is_constant() ? constant_ : expr_->lowest; }
std::int64_t Sym::highest() const { return is_constant() ? constant_ : expr_->highest; }

std::int64_t Sym::value() const {
  TINDRA_REQUIRE(is_constant(), kRunFailed, "the size {} is not a number", to_string(*this));
  return constant_;
}

std::uint64_t Sym::hash() const {
  return is_constant() ? hash_combine(1, static_cast<std::uint64_t>(constant_)) : hash_combine(2, ~expr_->id);
}

const SymAtom* as_atom(Sym sym) {
  if (sym.is_constant() || sym.expr()->terms.size() != 1) return nullptr;
  const SymTerm& term = sym.expr()->terms[0];
  return term.coefficient == 1 && term.factors.size() == 1 ? term.factors[0] : nullptr;
}

Polynomial terms_of(Sym sym) {
  if (!sym.is_constant()) return sym.expr()->terms;
  return sym == 0 ? Polynomial{} : Polynomial{{sym.value(), {}}};
}

SymPool::Tables& pool_of(Sym a, Sym b) {
  TINDRA_ASSERT(a.is_constant() || b.is_constant() || a.expr()->pool == b.expr()->pool);
  return *(a.is_constant() ? b : a).expr()->pool;
}

Sym make_sym(SymPool::Tables& pool, Polynomial terms) {
  if (!merge_like_terms(terms)) return Sym::unknown();
  if (terms.empty()) return 0;
  if (terms[0].factors.empty()) return terms[0].coefficient;
  std::uint64_t hash = 0;
  for (const SymTerm& term : terms) {
    hash = hash_combine(hash, static_cast<std::uint64_t>(term.coefficient));
    for (const SymAtom* atom : term.factors) hash = hash_combine(hash, ~atom->id);
  }
  for (auto [entry, end] = pool.expr_index.equal_range(hash); entry != end; ++entry) {
    if (entry->second->terms == terms) return Sym(*entry->second);
  }
  SymExpr expr = measure(std::move(terms));
  if (expr.weight > kMaxSymWeight) return Sym::unknown();
  expr.pool = &pool;
  expr.id = pool.exprs.size();
  return Sym(*pool.expr_index.emplace(hash, &pool.exprs.emplace_back(std::move(expr)))->second);
}

Sym make_atom(SymPool::Tables& pool, SymAtom atom) {
  const auto alone = [&](const SymAtom* stored) { return make_sym(pool, {{1, {stored}}}); };
  atom.id = pool.atoms.size();
  if (atom.kind == SymAtom::Kind::kSymbol) return alone(&pool.atoms.emplace_back(std::move(atom)));
  auto hash = static_cast<std::uint64_t>(atom.kind);
  for (const Sym operand : atom.operands) {
    if (!operand.is_known()) return Sym::unknown();
    hash = hash_combine(hash, operand.hash());
  }
  for (auto [entry, end] = pool.atom_index.equal_range(hash); entry != end; ++entry) {
    if (entry->second->kind == atom.kind && entry->second->operands == atom.operands) return alone(entry->second);
  }
  return alone(pool.atom_index.emplace(hash, &pool.atoms.emplace_back(std::move(atom)))->second);
}

Sym tighten(Sym sym, std::int64_t lowest, std::int64_t highest) {
  if (sym.is_constant() || !sym.is_known()) return sym;
  const SymExpr& expr = *sym.expr();
  expr.lowest = std::max(expr.lowest, lowest);
  expr.highest = std::min(expr.highest, highest);
  return expr.lowest == expr.highest && expr.lowest != kNoLowerBound && expr.lowest != kNoUpperBound ? expr.lowest
                                                                                                     : sym;
}

Sym operator+(Sym a, Sym b) {
  if (a.is_constant() && b.is_constant()) {
    std::int64_t sum = 0;
    return __builtin_add_overflow(a.value(), b.value(), &sum) ? Sym::unknown() : sum;
  }
  if (!a.is_known() || !b.is_known()) return Sym::unknown();
  if (a == 0 || b == 0) return a == 0 ? b : a;
  const Interval bounds = interval_sum(interval_of(a), interval_of(b));
  return tighten(remembered(false, a, b), bounds.lowest, bounds.highest);
}

Sym operator*(Sym a, Sym b) {
  if (a.is_constant() && b.is_constant()) {
    std::int64_t product = 0;
    return __builtin_mul_overflow(a.value(), b.value(), &product) ? Sym::unknown() : product;
  }
  if (!a.is_known() || !b.is_known()) return Sym::unknown();
  if (a == 1 || b == 1) return a == 1 ? b : a;
  const Interval bounds = interval_product(interval_of(a), interval_of(b));
  return tighten(remembered(true, a, b), bounds.lowest, bounds.highest);
}

Sym operator-(Sym a) { return a * -1; }

Sym operator-(Sym a, Sym b) {
  if (!a.is_constant() || !b.is_constant()) return a + -b;
  std::int64_t difference = 0;
  return __builtin_sub_overflow(a.value(), b.value(), &difference) ? Sym::unknown() : difference;
}

bool depends_only_on_inputs(Sym sym) { return sym.is_constant() || sym.expr()->only_inputs; }

bool depends_on(Sym sym, Sym symbol) {
  if (sym.is_constant()) return false;
  if (!sym.is_known()) return true;
  for (const SymTerm& term : sym.expr()->terms) {
    for (const SymAtom* atom : term.factors) {
      if (atom == as_atom(symbol)) return true;
      if (std::ranges::any_of(atom->operands, [&](Sym operand) { return depends_on(operand, symbol); })) return true;
    }
  }
  return false;
}

Sym product(std::span<const Sym> syms) {
  Sym total = 1;
  for (const Sym sym : syms) total = total * sym;
  return total;
}

SymShape to_syms(std::span<const std::int64_t> values) { return {values.begin(), values.end()}; }

std::optional<Shape> to_constants(std::span<const Sym> syms) {
  if (!std::ranges::all_of(syms, &Sym::is_constant)) return std::nullopt;
  Shape values(syms.size());
  std::ranges::transform(syms, values.begin(), &Sym::value);
  return values;
}

SymPool::SymPool() : tables_(std::make_unique<Tables>()) {}
SymPool::~SymPool() = default;

Sym SymPool::input_dimension(std::string_view name, InputAxis source) {
  return make_atom(*tables_, {SymAtom::Kind::kSymbol, {}, 0, kMaxInputDimension, std::string(name), source});
}

Sym SymPool::data_dependent_dimension() {
  return make_atom(*tables_, {SymAtom::Kind::kSymbol, {}, 0, kNoUpperBound, fmt::format("?{}", tables_->atoms.size())});
}

}  // namespace tindra

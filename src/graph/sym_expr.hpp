#pragma once

#include <deque>
#include <unordered_map>

#include "base/hash_index.hpp"
#include "graph/sym.hpp"

// How Syms are stored. For the sym*.cpp files only.

namespace tindra {

// What a polynomial cannot express. Everything else is rewritten in terms of these, so that identities such as
// min(h, 4) + max(h - 4, 0) = h and h + (8 - h % 8) % 8 = 8 * ((h + 7) // 8) fall out of the canonical form.
struct SymAtom {
  enum class Kind : std::uint8_t { kSymbol, kFloorDiv, kPositivePart, kBroadcast, kOrElse };
  Kind kind;
  std::vector<Sym> operands;
  std::int64_t lowest;
  std::int64_t highest;
  std::string name;                 // Of a symbol.
  std::optional<InputAxis> source;  // Of a symbol, unless it depends on data.
  std::size_t id = 0;               // In order of creation.
};

struct SymTerm {
  std::int64_t coefficient;
  std::vector<const SymAtom*> factors;  // By id.
  bool operator==(const SymTerm&) const = default;
};

// Terms in graded lexicographic order, leading term first and any constant last.
using Polynomial = std::vector<SymTerm>;

struct SymExpr {
  Polynomial terms;
  SymPool::Tables* pool = nullptr;
  std::size_t id = 0;
  int weight = 0;  // Atoms in the expression written out in full. Limiting it bounds all recursion.
  bool only_inputs = false;

  // Tightened whenever the way the expression was built proves more than its terms do.
  mutable std::int64_t lowest = std::numeric_limits<std::int64_t>::min();
  mutable std::int64_t highest = std::numeric_limits<std::int64_t>::max();
};

// A sum or a product that has been worked out. The layers of a network ask for the same few over and over.
struct SymResult {
  bool is_product;
  Sym a;
  Sym b;
  Sym result;
};

struct SymPool::Tables {
  std::deque<SymAtom> atoms;
  std::deque<SymExpr> exprs;
  std::unordered_multimap<std::uint64_t, const SymAtom*> atom_index;
  std::unordered_multimap<std::uint64_t, const SymExpr*> expr_index;
  std::vector<SymResult> results;
  HashIndex result_index;
  std::vector<Sym> non_zero;  // The factors of what rule_out_zero() was told.
};

// The atom, if `sym` is exactly one.
const SymAtom* as_atom(Sym sym);

Polynomial terms_of(Sym sym);

// Sorts and merges the terms, and finds or stores the expression. Unknown if it overflows or is too large.
Sym make_sym(SymPool::Tables& pool, Polynomial terms);

// Finds or stores the atom.
Sym make_atom(SymPool::Tables& pool, SymAtom atom);

// The pool of two known Syms, not both constant.
SymPool::Tables& pool_of(Sym a, Sym b);

// Long division of polynomials, if it leaves nothing over. `b` is known and not constant.
std::optional<Sym> divide_exactly(Sym a, Sym b);

// Records bounds that are known to hold, and returns a constant if they meet.
Sym tighten(Sym sym, std::int64_t lowest, std::int64_t highest);

}  // namespace tindra

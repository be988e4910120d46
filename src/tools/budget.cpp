#include "tools/budget.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <nlohmann/json.hpp>

#include "base/error.hpp"
#include "base/text.hpp"
#include "tensor/dtype.hpp"
#include "tools/inputs/ports.hpp"
#include "tools/tensor_summary.hpp"

namespace tindra {
namespace {

Json figure_json(const std::optional<double>& figure) { return figure ? Json(*figure) : Json(); }

// With enough digits to show how far it is from 1.
std::string cosine_text(double cosine) {
  const double zeros = cosine < 1 ? -std::log10(1 - cosine) : 0;
  return fmt::format("{:.{}f}", cosine, std::clamp(static_cast<int>(zeros) + 3, 4, 12));
}

}  // namespace

bool Budget::applies_to(const Closeness& closeness) const {
  return (min_cosine && closeness.cosine) || (max_error && closeness.error) || (min_top1 && closeness.top1);
}

std::string Budget::shortfall(const Closeness& closeness) const {
  // Each comparison is negated, so that NaN misses.
  if (min_cosine && closeness.cosine && !(*closeness.cosine >= *min_cosine))
    return fmt::format("a cosine of {}, below {}", cosine_text(*closeness.cosine), *min_cosine);
  if (max_error && closeness.error && !(*closeness.error <= *max_error))
    return fmt::format("a relative error of {:.3g}, above {}", *closeness.error, *max_error);
  if (min_top1 && closeness.top1 && !(*closeness.top1 >= *min_top1))
    return fmt::format("a top-1 agreement of {:.4g}%, below {:g}%", 100 * *closeness.top1, 100 * *min_top1);
  return {};
}

void require_valid(const Budget& budget) {
  const auto is_share = [](const std::optional<double>& limit) { return !limit || (*limit >= 0 && *limit <= 1); };
  TINDRA_REQUIRE(is_share(budget.min_cosine), kInvalidArgument, "the least cosine must be from 0 to 1, not {}",
                 *budget.min_cosine);
  TINDRA_REQUIRE(is_share(budget.min_top1), kInvalidArgument,
                 "the least top-1 agreement must be a share from 0 to 1, not {}", *budget.min_top1);
  TINDRA_REQUIRE(!budget.max_error || (std::isfinite(*budget.max_error) && *budget.max_error >= 0), kInvalidArgument,
                 "the largest error must be 0 or more, not {}", *budget.max_error);
}

void require_applicable(const Budget& budget, const Closeness& any) {
  TINDRA_REQUIRE(!budget.min_top1 || any.top1, kInvalidArgument,
                 "top-1 agreement means nothing here, as no output holds labels or the scores of classes. Limit the "
                 "cosine or the error instead");
  TINDRA_REQUIRE((!budget.min_cosine && !budget.max_error) || any.cosine, kInvalidArgument,
                 "a cosine or a relative error means nothing here, as no output holds real numbers. Limit the top-1 "
                 "agreement instead");
}

Closeness worst_of(const Closeness& a, const Closeness& b) {
  using Figure = std::optional<double>;
  const auto lower = [](const Figure& x, const Figure& y) { return x && y ? std::min(x, y) : x ? x : y; };
  return {lower(a.cosine, b.cosine), std::max(a.error, b.error), lower(a.top1, b.top1)};
}

std::int64_t class_count(const Tensor& output, std::string_view name, const Budget& budget) {
  Shape shape = output.shape();
  while (shape.size() > 2 && shape.back() == 1) shape.pop_back();
  if (!is_float(output.type()) || shape.empty() || shape.size() > 3 || shape.back() < 2) return 0;
  const auto is_mentioned = [&](std::string_view word) { return name_mentions(name, word); };
  if (std::ranges::any_of(std::array{"logit", "score", "prob", "class"}, is_mentioned)) return shape.back();
  return !is_named_like_features(name) && (shape.size() < 3 || budget.min_top1) ? shape.back() : 0;
}

std::string to_string(const Budget& budget) {
  std::vector<std::string> parts;
  if (budget.min_cosine) parts.push_back(fmt::format("cosine at least {}", *budget.min_cosine));
  if (budget.max_error) parts.push_back(fmt::format("error at most {}", *budget.max_error));
  if (budget.min_top1) parts.push_back(fmt::format("top-1 at least {:g}%", 100 * *budget.min_top1));
  return join(parts);
}

std::string to_string(const Closeness& closeness) {
  std::vector<std::string> parts;
  if (closeness.cosine) parts.push_back("cosine " + cosine_text(*closeness.cosine));
  if (closeness.error) parts.push_back(fmt::format("error {:.3g}", *closeness.error));
  if (closeness.top1) parts.push_back(fmt::format("top-1 {:.4g}%", 100 * *closeness.top1));
  return join(parts);
}

Json to_json(const Budget& budget) {
  if (!budget.is_given()) return nullptr;
  return {{"min_cosine", figure_json(budget.min_cosine)},
          {"min_top1", figure_json(budget.min_top1)},
          {"max_error", figure_json(budget.max_error)}};
}

Json to_json(const Closeness& closeness) {
  return {{"cosine", figure_json(closeness.cosine)},
          {"relative_l2", figure_json(closeness.error)},
          {"top1", figure_json(closeness.top1)}};
}

}  // namespace tindra

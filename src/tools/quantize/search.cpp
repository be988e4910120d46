#include "tools/quantize/search.hpp"

#include <algorithm>
#include <map>
#include <numeric>

namespace tindra::quantizing {
namespace {

// No model is run to settle less than this share of what a rung saves.
constexpr double kFinestShare = 0.015;

// A layer that saves this much and does not fit may leave room for smaller ones after it.
constexpr double kLargeShare = 0.1;
constexpr int kMostLayersPassedOver = 2;

class Search {
 public:
  Search(const std::vector<Layer>& layers, const SearchTools& tools) : layers_(layers), tools_(tools) {
    all_seconds_ = std::reduce(tools.seconds.begin(), tools.seconds.end());
    for (const Layer& layer : layers) all_bytes_ += bytes_of(layer, Form::kFloat32);
  }

  SearchResult run() {
    int rung = 0;
    while (rung < kRungs - 1 && !meets_budget(all_on(rung))) ++rung;
    SearchResult result{all_on(rung), tools_.damage(all_on(0))};
    for (std::size_t i = 0; i < layers_.size(); ++i) {
      const auto& ladder = layers_[i].ladder;
      const bool has_choice = ladder[0] != Form::kFloat32;
      result.cost.push_back(has_choice ? result.damage[i] / saving(i, ladder[0] != ladder[1] ? 0 : 1) : 0);
    }
    while (rung-- > 0) move_down(result.forms, rung, damage_on(rung, result.damage));
    return result;
  }

 private:
  Forms all_on(int rung) const {
    Forms forms;
    for (const Layer& layer : layers_) forms.push_back(layer.ladder[rung]);
    return forms;
  }

  bool meets_budget(const Forms& forms) {
    if (!verdicts_.contains(forms)) verdicts_[forms] = tools_.meets_budget(forms);
    return verdicts_.at(forms);
  }

  // As a share of the whole. Bytes for activations save time, and every other step saves space.
  double saving(std::size_t i, int rung) const {
    const Layer& layer = layers_[i];
    const double share =
        multiplies_bytes(layer.ladder[rung])
            ? tools_.seconds[i] / std::max(all_seconds_, 1e-9)
            : (bytes_of(layer, layer.ladder[rung + 1]) - bytes_of(layer, layer.ladder[rung])) / all_bytes_;
    return std::max(share, 1e-6);
  }

  std::vector<double> damage_on(int rung, const std::vector<double>& on_lowest) const {
    const auto is_known = [&](std::size_t i) { return layers_[i].ladder[rung] == layers_[i].ladder[0]; };
    Forms unknown = all_on(rung);
    for (std::size_t i = 0; i < unknown.size(); ++i) {
      if (is_known(i)) unknown[i] = Form::kFloat32;
    }
    std::vector<double> damage = tools_.damage(unknown);
    for (std::size_t i = 0; i < damage.size(); ++i) {
      if (is_known(i)) damage[i] = on_lowest[i];
    }
    return damage;
  }

  void move_down(Forms& forms, int rung, const std::vector<double>& damage) {
    std::vector<std::size_t> queue;
    double whole = 0;
    for (std::size_t i = 0; i < layers_.size(); ++i) {
      if (forms[i] != layers_[i].ladder[rung + 1] || forms[i] == layers_[i].ladder[rung]) continue;
      queue.push_back(i);
      whole += saving(i, rung);
    }
    std::ranges::stable_sort(queue, {}, [&](std::size_t i) { return damage[i] / saving(i, rung); });
    for (int passed_over = 0; !queue.empty(); ++passed_over) {
      const std::size_t count = longest_start_within_budget(forms, queue, rung, kFinestShare * whole);
      forms = moved(forms, std::span(queue).first(count), rung);
      if (count == queue.size() || passed_over == kMostLayersPassedOver ||
          saving(queue[count], rung) < kLargeShare * whole)
        return;
      queue.erase(queue.begin(), queue.begin() + static_cast<std::ptrdiff_t>(count) + 1);
    }
  }

  Forms moved(Forms forms, std::span<const std::size_t> indices, int rung) const {
    for (const std::size_t i : indices) forms[i] = layers_[i].ladder[rung];
    return forms;
  }

  // Each trial halves the saving that is still in doubt.
  std::size_t longest_start_within_budget(const Forms& forms, std::span<const std::size_t> queue, int rung,
                                          double finest) {
    if (meets_budget(moved(forms, queue, rung))) return queue.size();
    std::vector<double> saved = {0};
    for (const std::size_t i : queue) saved.push_back(saved.back() + saving(i, rung));
    std::size_t met = 0;
    std::size_t missed = queue.size();
    while (missed - met > 1 && (met == 0 || saved[missed] - saved[met] > finest)) {
      const std::size_t halfway = std::ranges::lower_bound(saved, (saved[met] + saved[missed]) / 2) - saved.begin();
      const std::size_t count = std::clamp(halfway, met + 1, missed - 1);
      (meets_budget(moved(forms, queue.first(count), rung)) ? met : missed) = count;
    }
    return met;
  }

  const std::vector<Layer>& layers_;
  const SearchTools& tools_;
  double all_seconds_ = 0;
  double all_bytes_ = 0;
  std::map<Forms, bool> verdicts_;
};

}  // namespace

SearchResult search_forms(const std::vector<Layer>& layers, const SearchTools& tools) {
  return Search(layers, tools).run();
}

}  // namespace tindra::quantizing

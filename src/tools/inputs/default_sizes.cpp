#include "tools/inputs/default_sizes.hpp"

#include <algorithm>
#include <array>
#include <map>
#include <optional>

#include "base/error.hpp"
#include "tensor/dtype.hpp"
#include "tools/inputs/batch_axes.hpp"
#include "tools/inputs/decoder_inputs.hpp"
#include "tools/inputs/ports.hpp"
#include "tools/inputs/random_values.hpp"
#include "tools/inputs/size_repair.hpp"

namespace tindra {
namespace {

struct SizeGuess {
  std::int64_t channels;
  std::int64_t side;
  std::int64_t length;
};

// The usual sizes, then smaller ones for heavy models, then those that some fixed layer may insist on.
constexpr std::array<SizeGuess, 12> kSizeGuesses = {{
    {3, 224, 128},
    {3, 128, 64},
    {3, 64, 32},
    {1, 224, 128},
    {1, 64, 32},
    {3, 32, 16},
    {1, 28, 8},
    {3, 256, 77},
    {3, 299, 256},
    {3, 384, 512},
    {3, 512, 16000},
    {4, 64, 1},
}};
constexpr SizeGuess kChunkOfSound = {3, 224, 512};
constexpr std::int64_t kShortLength = 16;
constexpr double kFlopsOfAShortRun = 50e9;
constexpr std::int64_t kSmallSide = 64;

std::int64_t guessed_size(const DeclaredType& type, int axis, const SizeGuess& guess) {
  const std::string& name = type.shape[axis].name;
  const auto rank = std::ssize(type.shape);
  // A decoder starts with an empty cache. A name such as "past + sequence" is the total, though.
  if (name_mentions(name, "past") && !name_mentions(name, "+")) return 0;
  if (name_mentions(name, "channel")) return guess.channels;
  if (name_mentions(name, "height") || name_mentions(name, "width")) return guess.side;
  if (rank < 4 || name_mentions(name, "seq") || name_mentions(name, "len")) return guess.length;
  const std::int64_t last = type.shape.back().size;
  const bool channels_last = last >= 1 && last <= 4;
  return axis == 1 && !channels_last ? guess.channels : guess.side;
}

std::vector<GraphPort> sized_ports(std::vector<GraphPort> ports, std::span<const int> batch_axes,
                                   const SizeGuess& guess, const std::optional<DecoderPorts>& decoder) {
  if (decoder) fix_decoder_axes(*decoder, guess.length, ports);
  std::map<std::string, std::int64_t> size_by_name;
  for (std::size_t input = 0; input < ports.size(); ++input) {
    GraphPort& port = ports[input];
    if (!is_required(port)) continue;
    const DeclaredType declared = port.type;
    for (int i = 0; i < std::ssize(declared.shape); ++i) {
      const DeclaredType::Axis& axis = declared.shape[i];
      if (axis.size >= 0) continue;
      const std::int64_t size = i == batch_axes[input] ? 1 : guessed_size(declared, i, guess);
      port.type.shape[i] = {.size = axis.name.empty() ? size : size_by_name.emplace(axis.name, size).first->second};
    }
  }
  return ports;
}

// The small inputs whose values are known, since they are given or are settings.
NamedTensors known_values(const Graph& graph, std::span<const GraphPort> ports, const NamedTensors& given) {
  NamedTensors values;
  for (const GraphPort& port : ports) {
    if (const auto tensor = given.find(port.name); tensor != given.end()) {
      if (is_plain(tensor->second.type()) && tensor->second.size() <= kMaxSymbolicElements) values.insert(*tensor);
    } else if (std::optional<MadeValues> setting = is_required(port) ? make_setting(graph, port) : std::nullopt) {
      values.emplace(port.name, std::move(setting->tensor));
    }
  }
  return values;
}

class SizeSearch {
 public:
  SizeSearch(const Graph& graph, std::vector<GraphPort> ports, const NamedTensors& given)
      : open_ports_(ports),
        ports_(std::move(ports)),
        batch_axes_(batch_axes_of(graph)),
        decoder_(find_decoder(graph)),
        // Each branch of a merged decoder takes other lengths, which fix_decoder_axes() sees to.
        trials_(graph, decoder_ ? NamedTensors() : known_values(graph, ports_, given), !decoder_) {
    share_unnamed_sizes(graph, ports_);
  }

  Graph find() {
    std::vector<SizeGuess> guesses(kSizeGuesses.begin(), kSizeGuesses.end());
    if (std::ranges::any_of(ports_, is_rate_port)) guesses.insert(guesses.begin(), kChunkOfSound);
    // If nothing works, the first guess stands, and the run says what is wrong with it.
    std::optional<SizeTrial> best;
    for (const SizeGuess& guess : guesses) {
      std::optional<SizeTrial> trial = try_once(guess);
      if (!trial) continue;
      if (works(trial) && (trial->flops <= kFlopsOfAShortRun || guess.side <= kSmallSide))
        return shortened(*std::move(trial), guess);
      if (!best || trial->verdict > best->verdict) best = std::move(trial);
    }
    TINDRA_ASSERT(best);
    std::optional<SizeTrial> repaired =
        works(best) || decoder_ ? std::nullopt : repair_sizes(trials_, open_ports_, *best);
    return std::move(repaired ? repaired->graph : best->graph);
  }

 private:
  static bool works(const std::optional<SizeTrial>& trial) {
    return trial && trial->verdict == SizeTrial::Verdict::kWorks;
  }

  std::optional<SizeTrial> try_once(const SizeGuess& guess) {
    std::vector<GraphPort> candidate = sized_ports(ports_, batch_axes_, guess, decoder_);
    const auto is_candidate = [&](const std::vector<GraphPort>& earlier) {
      return std::ranges::equal(earlier, candidate, {}, &GraphPort::type, &GraphPort::type);
    };
    if (std::ranges::any_of(tried_, is_candidate)) return std::nullopt;
    tried_.push_back(candidate);
    return trials_.run(std::move(candidate));
  }

  // A model that turns tokens into speech does far more than its shapes tell, so it gets few of them.
  Graph shortened(SizeTrial trial, SizeGuess guess) {
    const auto takes_tokens = [](const GraphPort& port) {
      return port.type.element == DType::kInt64 && port.type.shape.size() > 1;
    };
    if (!trial.has_unsized_work || decoder_ || std::ranges::none_of(ports_, takes_tokens))
      return std::move(trial.graph);
    guess.length = std::min(guess.length, kShortLength);
    std::optional<SizeTrial> shorter = try_once(guess);
    return std::move(works(shorter) ? shorter->graph : trial.graph);
  }

  std::vector<GraphPort> open_ports_;
  std::vector<GraphPort> ports_;  // With the sizes that they probably share.
  std::vector<int> batch_axes_;
  std::optional<DecoderPorts> decoder_;
  SizeTrials trials_;
  std::vector<std::vector<GraphPort>> tried_;
};

}  // namespace

Graph with_default_sizes(const Graph& graph, const std::vector<GraphPort>& ports, const NamedTensors& given) {
  return SizeSearch(graph, ports, given).find();
}

}  // namespace tindra

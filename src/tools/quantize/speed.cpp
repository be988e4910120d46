#include "tools/quantize/speed.hpp"

#include "base/error.hpp"
#include "tools/bench/decoding.hpp"
#include "tools/bench/turns.hpp"

namespace tindra::quantizing {
namespace {

constexpr std::int64_t kPromptTokens = 32;
constexpr std::int64_t kNewTokens = 8;

// Empty if the model cannot be run so, as when its lengths are fixed.
std::vector<Contender> token_runs(std::span<const Session> sessions, const NamedTensors& inputs, std::int64_t seed) {
  std::vector<Contender> runs;
  try {
    for (const Session& session : sessions) {
      const auto loop = std::make_shared<DecodingLoop>(session, inputs, kPromptTokens, kNewTokens, seed);
      loop->warm_up();
      runs.emplace_back([loop] { loop->run_token(); });
    }
  } catch (const Error& error) {
    if (error.code() == ErrorCode::kCancelled) throw;
    runs.clear();
  }
  return runs;
}

}  // namespace

SpeedChange compare_speed(const Session& before, const Session& after, const NamedTensors& inputs, bool are_decoders,
                          const QuantizeOptions& options) {
  std::vector<Contender> runs;
  if (are_decoders) runs = token_runs(std::array{before, after}, inputs, options.fitting.seed);
  const bool is_per_token = !runs.empty();
  if (!is_per_token) runs = {[&] { before.run(inputs); }, [&] { after.run(inputs); }};
  const BenchProgress progress = [&](double done) {
    if (options.progress) options.progress("timing", done);
  };
  TurnClock clock;
  const std::vector<TurnSamples> turns = take_turns(runs, options.time_limit, progress, clock).samples;
  return {is_per_token, summarize_times(turns[0]), summarize_times(turns[1]), compare_times(turns[0], turns[1])};
}

}  // namespace tindra::quantizing

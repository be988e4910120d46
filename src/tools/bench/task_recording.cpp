#include "tools/bench/task_recording.hpp"

#include <algorithm>

#include "base/cancellation.hpp"
#include "base/dispatcher.hpp"
#include "base/task_sharing.hpp"
#include "tools/bench/statistics.hpp"

namespace tindra {
namespace {

class TaskRecorder final : public Dispatcher {
 public:
  bool try_run(int threads, std::int64_t first, std::int64_t end, Threads::Task task) override {
    RecordedCall& call = begin_call(threads);
    call.tasks.resize(static_cast<std::size_t>(end - first));
    Dispatcher alone;
    const DispatchScope scope(alone);
    for (int place = 0; place < threads; ++place) {
      throw_if_stopped();
      lap();
      const std::int64_t share_end = start_of_share(place + 1, threads, end - first);
      for (std::int64_t i = start_of_share(place, threads, end - first); i < share_end; ++i) {
        task(first + i, place);
        call.tasks[i] = lap();
      }
    }
    return end_call(call);
  }

  bool try_run_branches(int threads, std::span<const double> weights, Branch branch) override {
    RecordedCall& call = begin_call(threads);
    call.weights.assign(weights.begin(), weights.end());
    for (std::size_t i = 0; i < weights.size(); ++i) call.branches.push_back(record_tasks([&] { branch(i); }));
    return end_call(call);
  }

  Recording finish() {
    begin_call(1);
    return std::move(calls_);
  }

 private:
  double lap() {
    const auto before = std::exchange(now_, std::chrono::steady_clock::now());
    return std::chrono::duration<double>(now_ - before).count();
  }

  RecordedCall& begin_call(int threads) {
    const double serial_seconds = lap();
    return calls_.emplace_back(RecordedCall{.serial_seconds = serial_seconds, .start = now_, .threads = threads});
  }

  bool end_call(RecordedCall& call) {
    lap();
    call.seconds = std::chrono::duration<double>(now_ - call.start).count();
    return true;
  }

  Recording calls_;
  std::chrono::steady_clock::time_point now_ = std::chrono::steady_clock::now();
};

bool have_same_calls(const Recording& a, const Recording& b) {
  return std::ranges::equal(a, b, [](const RecordedCall& x, const RecordedCall& y) {
    return x.tasks.size() == y.tasks.size() && x.branches.size() == y.branches.size();
  });
}

}  // namespace

Recording record_tasks(FunctionRef<void()> work) {
  TaskRecorder recorder;
  const DispatchScope scope(recorder);
  work();
  return recorder.finish();
}

Recording typical_recording(std::span<const Recording* const> recordings) {
  Recording typical = *recordings.front();
  std::vector<const Recording*> alike(recordings.begin(), recordings.end());
  std::erase_if(alike, [&](const Recording* other) { return !have_same_calls(typical, *other); });
  for (std::size_t i = 0; i < typical.size(); ++i) {
    const auto of_each = [&](const auto& read) {
      std::vector<decltype(read(typical[i]))> values(alike.size());
      std::ranges::transform(alike, values.begin(), [&](const Recording* other) { return read((*other)[i]); });
      return values;
    };
    RecordedCall& call = typical[i];
    call.serial_seconds = lower_quartile(of_each([](const RecordedCall& other) { return other.serial_seconds; }));
    for (std::size_t k = 0; k < call.tasks.size(); ++k)
      call.tasks[k] = lower_quartile(of_each([k](const RecordedCall& other) { return other.tasks[k]; }));
    for (std::size_t k = 0; k < call.branches.size(); ++k)
      call.branches[k] = typical_recording(of_each([k](const RecordedCall& other) { return &other.branches[k]; }));
  }
  return typical;
}

double serial_seconds_in(const Recording& recording) {
  double seconds = 0;
  for (const RecordedCall& call : recording) {
    seconds += call.serial_seconds;
    for (const Recording& branch : call.branches) seconds += serial_seconds_in(branch);
  }
  return seconds;
}

double task_seconds_in(const Recording& recording) {
  double seconds = 0;
  for (const RecordedCall& call : recording) {
    for (const double task : call.tasks) seconds += task;
    for (const Recording& branch : call.branches) seconds += task_seconds_in(branch);
  }
  return seconds;
}

}  // namespace tindra

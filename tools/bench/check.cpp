// `sidelane check`: tries each way in which Sidelane can run here, and prints a summary for a bug report.
#include <bit>
#include <condition_variable>
#include <thread>

#include "base/text.hpp"
#include "bench/job_description.hpp"
#include "bench/measure.hpp"
#include "bench/tasks.hpp"
#include "mpi/bindings/life_cycle.hpp"
#include "transport/fabric/discovery.hpp"

namespace sidelane::bench {
namespace {

using core::Collective;

struct CheckedPath {
  std::string name;
  std::vector<std::pair<const char*, std::string>> settings;  // on top of the user's
  bool must_start = false;
};

class ScopedSettings {
 public:
  explicit ScopedSettings(const CheckedPath& path) {
    for (const auto& [name, value] : path.settings) {
      const char* before = std::getenv(name);
      before_.emplace_back(name, before != nullptr ? before : "");  // which means the default
      setenv(name, value.c_str(), 1);
    }
  }
  ScopedSettings(const ScopedSettings&) = delete;
  ~ScopedSettings() {
    for (const auto& [name, value] : before_) setenv(name, value.c_str(), 1);
  }

 private:
  std::vector<std::pair<const char*, std::string>> before_;
};

// SIDELANE_TIMEOUT ends a stalled collective. This ends what it cannot, such as a provider that hangs.
std::jthread end_process_after(std::chrono::seconds limit, std::string path) {
  return std::jthread([limit, path = std::move(path)](const std::stop_token& stop) {
    std::mutex mutex;
    std::unique_lock lock(mutex);
    if (std::condition_variable_any().wait_for(lock, stop, limit, [&] { return stop.stop_requested(); }))
      return;
    core::say(fmt::format("check: '{}' has not ended after {} s", path, limit.count()));
    std::_Exit(EXIT_FAILURE);
  });
}

// Those of rank 0's host. One that another host lacks cannot start, and says so.
std::vector<std::string> providers(const core::Bootstrap& job, const core::Settings& settings) {
  std::vector<std::string_view> names;
  core::Discovery found;
  try {
    const core::ProviderStartUp start_up;
    if (job.rank() == 0) found = core::discover(core::with_one_interface(settings, 0));
  } catch (const Error& error) {
    core::say(fmt::format("check: no provider to try: {}", error.what()));
  }
  for (const core::Candidate& candidate : found.candidates) {
    if (std::ranges::count(names, candidate.provider) == 0) names.emplace_back(candidate.provider);
  }
  const std::string list = job.gather_text(core::join(names, " "))[0];
  names = core::split(list, " ");
  return {names.begin(), names.end()};
}

std::vector<CheckedPath> paths_to_check(const core::Bootstrap& job, const core::Settings& settings,
                                        int hosts) {
  std::vector<CheckedPath> paths{{"your settings", {}, true}};
  const auto add = [&](std::string name, const char* engine, bool must_start) -> CheckedPath& {
    return paths.emplace_back(
        CheckedPath{std::move(name), {{"SIDELANE_OFFLOAD", "all"}, {"SIDELANE_ENGINE", engine}}, must_start});
  };
  add("engine thread", "thread", false);
  add("engine node", "node", false);
  if (job.size() > 1) add("engine nic", "nic", false);
  if (job.gather(settings.dpu.size())[0] > 0) add("engine dpu", "dpu", true);
  for (const std::string& provider : job.size() > 1 ? providers(job, settings) : std::vector<std::string>()) {
    CheckedPath& path = add("provider " + provider, "thread", false);
    path.settings.emplace_back("SIDELANE_PROVIDER", provider);
    if (hosts == 1) path.settings.emplace_back("SIDELANE_TRANSPORT", "fabric");
  }
  return paths;
}

// Throws on all ranks if any has a wrong result.
void check_call(const core::Bootstrap& job, Exercise& exercise, Contender contender, bool blocks) {
  std::array<MPI_Request, 2> requests{MPI_REQUEST_NULL, MPI_REQUEST_NULL};
  exercise.fill();
  exercise.call(contender, blocks ? nullptr : requests.data());
  for (MPI_Request& request : requests) MPI_Wait(&request, MPI_STATUS_IGNORE);
  job.run_or_fail_all([&] { exercise.check(contender); });
  exercise.move_root();
}

// One size within a frame, one beyond the eager limits, and one of several segments.
void check_results(const core::Bootstrap& job, std::uint64_t large, std::span<const Contender> contenders) {
  const auto check_both_forms = [&](Collective collective, std::uint64_t bytes) {
    Exercise exercise(collective, bytes);
    for (const Contender contender : contenders) {
      for (const bool blocks : {false, true}) check_call(job, exercise, contender, blocks);
    }
  };
  for (std::size_t i = 0; i < core::collective_count; ++i) {
    for (const std::uint64_t bytes : {std::uint64_t{24}, std::min(large, 70 * core::KiB)})
      check_both_forms(static_cast<Collective>(i), bytes);
  }
  for (const Collective collective :
       {Collective::bcast, Collective::allreduce, Collective::alltoall, exchange}) {
    check_both_forms(collective, large);
  }
}

std::string speeds(std::uint64_t large, int iterations) {
  const auto cell = [](const Comparison& times) {
    return fmt::format("{:>22}",
                       fmt::format("{:.1f} / {:.1f}", times.sidelane.exposed, times.library.exposed));
  };
  Exercise small(Collective::allreduce, 8);
  Exercise bulk(Collective::alltoall, large);
  const Comparison blocking = compare_blocking(small, iterations);
  const Comparison alone = compare(bulk, {iterations});
  Worker sleeper(Work::sleep);
  const double work_us = 1.2 * std::max(alone.library.exposed, alone.sidelane.exposed);
  return cell(blocking) + cell(alone) +
         cell(compare(bulk, {.iterations = iterations, .worker = &sleeper, .work_us = work_us}));
}

class Checker {
 public:
  Checker(const Options& options, const core::Bootstrap& job)
      : job_(job), iterations_(options.iterations > 0 ? options.iterations : 7) {}

  void print_heading() const {
    print(fmt::format(
        "\nMicroseconds, Sidelane / library. The all-to-all has {} a peer, and is exposed beside sleep.\n"
        "{:<24}{:<9}{:>22}{:>22}{:>22}  transports\n",
        core::format_bytes(large_), "path", "results", "8-byte allreduce", "all-to-all", "exposed"));
  }

  // False if the path is at fault.
  bool check(const CheckedPath& path) {
    const std::jthread time_limit = end_process_after(std::chrono::minutes(5), path.name);
    const ScopedSettings settings(path);
    print(fmt::format("{:<24}", path.name));  // first, in case it crashes
    mpi::LifeCycle::restart();
    mpi::Offloader* offloader = mpi::LifeCycle::offloader();
    if (offloader == nullptr || offloader->context.placement() != core::Settings::from_environment().engine) {
      print("cannot start\n");
      return !path.must_start;
    }
    std::string card;
    try {
      if (offloader->context.placement() == core::Placement::nic) card = check_card(offloader->context, job_);
      constexpr std::array contenders{Contender::library, Contender::sidelane};
      check_results(job_, large_, std::span(contenders).last(std::exchange(is_first_, false) ? 2 : 1));
    } catch (const Error& error) {
      print(fmt::format("WRONG    {}\n", error.what()));
      return false;
    }
    print(fmt::format("{:<9}{}  {}\n", "right", speeds(large_, iterations_),
                      offloader->context.engine().transports() + card));
    return true;
  }

  void print(std::string_view text) const {
    if (job_.rank() != 0) return;
    fmt::print("{}", text);
    std::fflush(stdout);
  }

 private:
  const core::Bootstrap& job_;
  int iterations_;
  // At most 64 MiB in a rank's buffer.
  std::uint64_t large_ =
      std::clamp<std::uint64_t>(std::bit_floor(64 * core::MiB / job_.size()), 8, core::MiB);
  bool is_first_ = true;
};

}  // namespace

bool check(const Options& options, const core::Bootstrap& job) {
  MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);  // a failed call then shows as a wrong result
  const core::Settings settings = core::Settings::from_environment();
  const int hosts = count_hosts(job);
  Checker checker(options, job);
  checker.print(describe_job(job, hosts));
  const std::vector<CheckedPath> paths = paths_to_check(job, settings, hosts);
  if (settings.timeout.count() == 0) setenv("SIDELANE_TIMEOUT", "60", 1);
  setenv("SIDELANE_STRICT", "0", 1);
  checker.print_heading();
  std::vector<std::string_view> failed;
  for (const CheckedPath& path : paths) {
    if (!checker.check(path)) failed.emplace_back(path.name);
  }
  checker.print(failed.empty() ? "\nEvery path that started gave right results.\n"
                               : fmt::format("\nFAILED: {}. Please put all of this into a bug report.\n",
                                             core::join(failed)));
  return failed.empty();
}

}  // namespace sidelane::bench

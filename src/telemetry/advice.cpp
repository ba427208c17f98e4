#include <fmt/core.h>

#include <cmath>
#include <functional>

#include "telemetry/advice.hpp"

namespace sidelane::mpi {
namespace {

using Column = Profile::Column;
using Row = Profile::Row;
using Total = Profile::Total;

// Shares of the run. A setting is cheap to try; anything else must be worth the trouble.
constexpr double worth_a_setting = 0.01;
constexpr double worth_a_change = 0.1;
constexpr double least_time_per_rank = 0.01;
// What MPI_THREAD_MULTIPLE may add to a call, in seconds.
constexpr double cost_of_locking = 0.3e-6;

bool is_large(const Row& row) { return row.size_class >= Profile::first_large_class; }

// Without a profile there are no sizes, and all time in a call counts as that of moving large data. A barrier
// is left out: it has no data to send early, and only shows that ranks are out of step.
Profile profile_of(const Counters& totals) {
  using Measure = Counters::Measure;
  Profile profile;
  for (std::size_t i = 1; i < core::call_count; ++i) {
    const auto collective = static_cast<core::Collective>(i);
    Row row{kind_of(collective), false, Profile::first_large_class};
    profile.add(row, Column::moving_ns, totals.get(collective, Measure::blocking_ns));
    row.is_nonblocking = true;
    profile.add(row, Column::at_once_ns, totals.get(collective, Measure::waited_at_once_ns));
    if (totals.get(Counters::JobMeasure::ranks_sharing_a_core) > 0)
      profile.add(Total::shared_core_ns, totals.get(collective, Measure::hidden_ns));
  }
  return profile;
}

class Adviser {
 public:
  Adviser(const Counters& totals, const Profile* profile, int ranks)
      : totals_(totals),
        is_profiled_(profile != nullptr),
        profile_(is_profiled_ ? *profile : profile_of(totals)),
        ranks_(ranks) {}

  std::vector<Advice> advise() {
    advise_offload();
    advise_progress();
    advise_cores();
    if (is_profiled_) explain_moving();
    explain_lateness();
    advise_code();
    return std::move(advice_);
  }

  [[nodiscard]] std::string summary() const {
    const double saved = profile_.net_saved_seconds();
    const std::string effect =
        is_notable(std::abs(saved), worth_a_setting)
            ? fmt::format("{} about {}", saved > 0 ? "Sidelane saved" : "Background progress cost",
                          amount(std::abs(saved)))
            : "Sidelane made no difference worth mentioning";
    return fmt::format(
        "The program spent {} in MPI: about {:.0f}% moving data and {:.0f}% waiting for late ranks. {}.",
        amount(profile_.sum_seconds(Column::mpi_ns)), percent(profile_.sum_seconds(Column::moving_ns)),
        percent(profile_.sum_seconds(Column::late_ns)), effect);
  }

 private:
  // Several threads of a rank can wait at the same time.
  [[nodiscard]] double percent(double seconds) const {
    return 100 * std::min(1.0, seconds / std::max(totals_.run_seconds(), 1e-9));
  }
  [[nodiscard]] std::string amount(double seconds) const {
    return fmt::format("{:.0f}% of the run ({:.2f} s a rank)", percent(seconds), seconds / ranks_);
  }
  [[nodiscard]] bool is_notable(double seconds, double share) const {
    return seconds >= share * totals_.run_seconds() && seconds >= least_time_per_rank * ranks_;
  }
  [[nodiscard]] std::string_view largest(Column column, const auto& is_wanted) const {
    std::array<double, call_kind_count> times{};
    Profile::for_each_row([&](const Row& row) {
      if (is_wanted(row)) times[static_cast<std::size_t>(row.kind)] += profile_.seconds(row, column);
    });
    return name(static_cast<CallKind>(std::max_element(times.begin(), times.end()) - times.begin()));
  }
  [[nodiscard]] bool any_passed_for(Reason reason) const {
    for (std::size_t i = 0; i < core::collective_count; ++i) {
      if (totals_.get(static_cast<core::Collective>(i), reason) > 0) return true;
    }
    return false;
  }
  void add(std::string_view kind, std::string text) { advice_.push_back({kind, std::move(text)}); }

  void advise_offload() {
    const double gain = profile_.seconds(Total::offload_would_ns);
    if (!is_notable(gain, worth_a_setting)) return;
    constexpr std::array remedies{
        std::pair(Reason::offload_off, "Unset SIDELANE_OFFLOAD"),
        std::pair(Reason::gpu_aware_library, "If no collective uses GPU memory, set SIDELANE_BUFFERS=host"),
        std::pair(Reason::no_engine,
                  "Mend what kept the engine from starting, which the job's first lines name")};
    for (const auto& [reason, remedy] : remedies) {
      if (!any_passed_for(reason)) continue;
      return add("offload",
                 fmt::format("{}. Large nonblocking collectives then run while the program computes, "
                             "which could save about {}.",
                             remedy, amount(gain)));
    }
  }

  void advise_progress() {
    double gain = profile_.seconds(Total::progress_would_ns);
    if (!advice_.empty()) gain -= profile_.seconds(Total::offload_would_ns);
    Profile::for_each_row([&](const Row& row) {
      gain -= cost_of_locking * static_cast<double>(profile_.get(row, Column::calls));
    });
    if (is_notable(gain, worth_a_setting)) {
      add("progress",
          fmt::format("Set SIDELANE_PROGRESS=on. Large messages now wait for the program's next MPI call; "
                      "moving them while it computes could save about {}.",
                      amount(gain)));
    } else if (is_notable(-profile_.net_saved_seconds(), worth_a_setting)) {
      add("no_progress", fmt::format("Try SIDELANE_PROGRESS=off. Its thread took {}, and hid less than that.",
                                     amount(profile_.seconds(Total::progress_cpu_ns))));
    }
  }

  void advise_cores() {
    const double taken = profile_.seconds(Total::shared_core_ns);
    if (!is_notable(taken, worth_a_change)) return;
    add("shared_core",
        fmt::format(
            "Leave a core free for Sidelane: start fewer ranks on each host, and bind them to cores. Its "
            "work in the background now shares the program's cores, and takes up to {}.",
            amount(taken)));
  }

  void explain_moving() {
    const double large = profile_.sum_seconds(Column::moving_ns, is_large);
    const double moving = profile_.sum_seconds(Column::moving_ns);
    const bool is_on_wire = 2 * profile_.seconds(Total::between_hosts_ns) > moving;
    const double beyond_settings = large - profile_.seconds(Total::progress_would_ns);
    if (is_notable(beyond_settings, worth_a_change)) {
      add(is_on_wire ? "wire_bound" : "copy_bound",
          fmt::format("No setting can gain the {} in which the program waits for large transfers, most of it "
                      "in {}: {}",
                      amount(beyond_settings), largest(Column::moving_ns, is_large),
                      is_on_wire ? "it is bound by the wire. A faster network or fewer hosts would help."
                                 : "it is bound by the speed of copying between ranks."));
    }
    if (is_notable(moving - large, worth_a_change)) {
      add("latency_bound",
          fmt::format(
              "Small calls take {}, most of it in {}, and their latency cannot be hidden. {} would help.",
              amount(moving - large), largest(Column::moving_ns, std::not_fn(is_large)),
              is_on_wire ? "Fewer hosts, or a network with lower latency," : "More work for each rank"));
    }
  }

  void explain_lateness() {
    const double late = profile_.sum_seconds(Column::late_ns);
    if (!is_notable(late, worth_a_change)) return;
    add("late_ranks", fmt::format("Ranks wait for each other for {}, most of it in {}. Check that each has a "
                                  "core of its own and an "
                                  "equal share of the work.",
                                  amount(late), largest(Column::late_ns, [](const Row&) { return true; })));
  }

  // Only the moving of large data is worth a change of code: overlap does not make a late rank earlier.
  void advise_code() {
    const auto blocks = [](const Row& row) {
      return is_large(row) && is_collective(row.kind) && !row.is_nonblocking;
    };
    if (const double time = profile_.sum_seconds(Column::moving_ns, blocks);
        is_notable(time, worth_a_change)) {
      add("blocking", fmt::format("If you can change the program: large blocking collectives take {}. Post "
                                  "{}{} as soon as its data is ready, and wait when the result is needed.",
                                  amount(time), is_profiled_ ? "MPI_I" : "a nonblocking ",
                                  largest(Column::moving_ns, blocks)));
    }
    if (const double time = profile_.sum_seconds(Column::at_once_ns, is_large);
        is_notable(time, worth_a_change)) {
      add("waits_at_once", fmt::format("If you can change the program: for {} it waits right after a post, "
                                       "most of it for {}. Put work "
                                       "that does not need the result between the post and the wait.",
                                       amount(time), largest(Column::at_once_ns, is_large)));
    }
  }

  const Counters& totals_;
  bool is_profiled_;
  Profile profile_;
  int ranks_;
  std::vector<Advice> advice_;
};

}  // namespace

std::vector<Advice> advise(const Counters& totals, const Profile* profile, int ranks) {
  return Adviser(totals, profile, ranks).advise();
}

std::string summarise(const Counters& totals, const Profile& profile, int ranks) {
  return Adviser(totals, &profile, ranks).summary();
}

}  // namespace sidelane::mpi

#include "telemetry/advice.hpp"

#include <fmt/core.h>

namespace sidelane::mpi {
namespace {

using Total = Profile::Total;

// Shares of the run. A setting is cheap to try; anything else must be worth the trouble.
constexpr double worth_a_setting = 0.03;
constexpr double worth_a_change = 0.1;
constexpr double least_seconds = 0.01;
// What MPI_THREAD_MULTIPLE may add to a call, in seconds.
constexpr double cost_of_locking = 0.3e-6;

// Times are those of one rank. A job is as slow as its slowest rank, so a wait counts only if every rank has
// it.
class Adviser {
 public:
  Adviser(const Counters& totals, const JobProfile& profile)
      : totals_(totals), profile_(profile), run_(std::max(totals.run_seconds() / profile.ranks, 1e-9)) {}

  std::vector<Advice> advise() && {
    advise_offload();
    if (advice_.empty()) advise_progress();
    advise_balance();
    advise_code();
    return std::move(advice_);
  }

  // Several threads of a rank can wait at the same time.
  [[nodiscard]] std::string amount(double seconds) const {
    return fmt::format("{:.0f}% of the run ({:.2f} s)", 100 * std::min(1.0, seconds / run_), seconds);
  }

 private:
  [[nodiscard]] bool is_notable(double seconds, double share) const {
    return seconds >= share * run_ && seconds >= least_seconds;
  }
  [[nodiscard]] bool any_passed_for(Reason reason) const {
    for (std::size_t i = 0; i < core::collective_count; ++i) {
      if (totals_.get(static_cast<core::Collective>(i), reason) > 0) return true;
    }
    return false;
  }
  void add(std::string_view kind, std::string text) { advice_.push_back({kind, std::move(text)}); }

  void advise_offload() {
    const double waited = profile_.least.seconds(Total::not_offloaded_ns);
    const bool is_off = any_passed_for(Reason::offload_off);
    if (!is_notable(waited, worth_a_setting) || (!is_off && !any_passed_for(Reason::no_engine))) return;
    add("offload",
        fmt::format("{}. For {}, every rank waited for large nonblocking collectives that could have run "
                    "while it computed.",
                    is_off ? "Try without SIDELANE_OFFLOAD=off"
                           : "Mend what kept the engine from starting, which the job's first lines name",
                    amount(waited)));
  }

  void advise_progress() {
    const double waited = profile_.least.seconds(Total::unprogressed_ns);
    double locking = 0;
    Profile::for_each_row([&](const Profile::Row& row) {
      locking += cost_of_locking * static_cast<double>(profile_.sum.get(row, Profile::Column::calls)) /
                 profile_.ranks;
    });
    if (!is_notable(waited - locking, worth_a_setting)) return;
    add("progress", fmt::format("Try SIDELANE_PROGRESS=on. For {}, every rank waited for large messages that "
                                "could have moved while it computed.",
                                amount(waited)));
  }

  void advise_balance() {
    const double excess = 1e-9 * static_cast<double>(profile_.most_outside_ns) -
                          profile_.sum.seconds(Total::outside_ns) / profile_.ranks;
    if (!is_notable(excess, worth_a_change)) return;
    add("late_ranks", fmt::format("The busiest rank computed for {} longer than the average one. Check that "
                                  "each rank has a core of its own and an equal share of the work.",
                                  amount(excess)));
  }

  // A transfer can hide only behind work.
  void advise_code() {
    const double work = profile_.least.seconds(Total::outside_ns);
    if (const double waited = profile_.least.seconds(Total::blocking_ns);
        is_notable(std::min(waited, work), worth_a_change)) {
      add("blocking",
          fmt::format("If you can change the program: every rank spent {} in large blocking collectives. Use "
                      "their nonblocking forms, and do other work before you wait.",
                      amount(waited)));
    }
    if (const double waited = profile_.least.seconds(Total::at_once_ns);
        is_notable(std::min(waited, work), worth_a_change)) {
      add("waits_at_once",
          fmt::format("If you can change the program: for {}, every rank waited for a large collective right "
                      "after posting it. Do other work between the post and the wait.",
                      amount(waited)));
    }
  }

  const Counters& totals_;
  const JobProfile& profile_;
  double run_;
  std::vector<Advice> advice_;
};

}  // namespace

std::vector<Advice> advise(const Counters& totals, const JobProfile& profile) {
  return Adviser(totals, profile).advise();
}

std::string summarise(const Counters& totals, const JobProfile& profile) {
  return fmt::format(
      "The average rank spent {} in MPI. One run cannot show a gain or a loss; 'sidelane compare' measures "
      "that.",
      Adviser(totals, profile).amount(profile.sum.mpi_seconds() / profile.ranks));
}

}  // namespace sidelane::mpi

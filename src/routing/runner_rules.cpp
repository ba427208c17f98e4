// Who runs a call: first whether Sidelane does, and then which of its back ends.
//
// A receiver may have more room than is sent, so the ranks of a broadcast, gather or scatter may know unlike
// sizes. The defaults therefore give each of those one runner for all sizes.
#include "routing/rules.hpp"

namespace sidelane::core {
namespace {

class RunnerRules {
 public:
  RunnerRules(const JobFacts& job, const TeamFacts& team, Collective collective, CallForm form)
      : job_(job),
        team_(team),
        collective_(collective),
        blocks_(form == CallForm::blocking),
        is_for_card_(form == CallForm::persistent && job.has_card) {}

  std::vector<Rule<Route>> list() && {
    if (job_.client == Client::native) {
      take({}, "there is no library");
    } else if (job_.offload == Offload::all) {
      take({}, "SIDELANE_OFFLOAD is all");
    } else {
      add_fixed_rules();
      add_tuned_rules();
      blocks_ ? add_blocking_defaults() : add_nonblocking_defaults();
    }
    return std::move(rules_);
  }

 private:
  void leave(Bounds bytes, Reason reason, std::string_view why) {
    rules_.push_back({bytes, {.runner = Runner::library, .reason = reason, .why = why}});
  }

  void take(Bounds bytes, std::string_view why) {
    if (const auto direct = blocks_ ? sizes_without_executor() : std::nullopt) {
      const Runner runner = team_.sharing == Sharing::all ? Runner::shared_memory : Runner::hierarchical;
      const Bounds both{std::max(bytes.least, direct->least), std::min(bytes.most, direct->most)};
      if (both.least <= both.most) rules_.push_back({both, {.runner = runner, .why = why}});
    }
    rules_.push_back({bytes, {.runner = Runner::executor, .why = why}});
  }

  // The blocking calls that go through shared memory.
  [[nodiscard]] std::optional<Bounds> sizes_without_executor() const {
    if (kind_.pattern > Pattern::reduce_scatter || team_.sharing == Sharing::none) return std::nullopt;
    if (job_.client == Client::mpi) return team_.sharing == Sharing::all ? Bounds() : hierarchical_sizes();
    // A peer may have posted the call. Only a host's own ranks can find that out, and only by waiting for
    // all, so this is for calls that do so anyway: above 64 KiB, the executor's sends wait for their
    // receivers too.
    if (team_.sharing != Sharing::all) return std::nullopt;
    if (kind_.pattern == Pattern::barrier) return Bounds();
    return Bounds{kind_.rooted() || kind_.form != Form::regular ? 64 * KiB + 1 : 1};
  }

  // Beyond these, a leader's copies and its one link cost more than the messages that are saved.
  [[nodiscard]] std::optional<Bounds> hierarchical_sizes() const {
    constexpr std::uint64_t largest_vector = 32 * KiB;
    constexpr std::uint64_t largest_block = 2 * KiB;
    const std::uint64_t ranks = team_.ranks;
    const std::uint64_t fits_a_leader = 4 * MiB / ranks;
    switch (kind_.pattern) {
      case Pattern::barrier: return Bounds();
      case Pattern::reduce:
      case Pattern::allreduce: return Bounds{0, largest_vector};
      case Pattern::reduce_scatter: return Bounds{0, largest_vector / ranks};
      case Pattern::allgather: return Bounds{0, std::min(largest_block, fits_a_leader)};
      default:
        if (collective_ != Collective::alltoall) return std::nullopt;
        return Bounds{0, std::min(largest_block, fits_a_leader / (ranks / team_.hosts))};
    }
  }

  // No tuning table overrides these.
  void add_fixed_rules() {
    if (job_.offload == Offload::off) leave({}, Reason::offload_off, "SIDELANE_OFFLOAD is off");
    if (job_.network == NetworkKind::slower_than_library && team_.hosts > 1)
      leave({}, Reason::slower_network, "the hosts have RDMA, and the engine has only TCP");
    if (blocks_ && job_.offload == Offload::nonblocking)
      leave({}, Reason::blocking, "SIDELANE_OFFLOAD is nonblocking");
    // The libraries let several threads use MPI_COMM_SELF at once.
    if (team_.ranks == 1) leave({}, Reason::small, "one rank has nobody to exchange with");
    if (kind_.has_agreed_size()) leave({0, 0}, Reason::small, "a rank may leave out a call without data");
  }

  void add_tuned_rules() {
    const Offloaded this_form = blocks_ ? Offloaded::blocking : Offloaded::nonblocking;
    for (const TuningRule& rule : job_.rules) {
      if (!rule.offloaded || !applies(rule, team_, collective_)) continue;
      if (rule.offloaded == Offloaded::all || rule.offloaded == this_form) {
        take(rule.bytes, "the tuning table says so");
      } else {
        leave(rule.bytes, blocks_ ? Reason::blocking : Reason::tuned, "the tuning table says so");
      }
    }
  }

  void add_nonblocking_defaults() {
    if (is_for_card_) return take({}, "the card runs it if it fits");
    const bool all_know_one_size =
        kind_.pattern == Pattern::barrier || (kind_.has_agreed_size() && !kind_.allows_spare_room());
    if (team_.ranks == 2 && all_know_one_size) {
      const std::uint64_t eager_limit = team_.hosts == 1 ? 4 * KiB : 8 * KiB;  // about the libraries' lowest
      leave({0, eager_limit - 1}, Reason::small, "the library sends it as it is posted");
    }
    take({}, "it runs while the program computes");
  }

  void add_blocking_defaults() {
    if (collective_ == Collective::gatherv || collective_ == Collective::scatterv)
      return leave({}, Reason::blocking, "a rank without data may leave out the call");
    const std::optional<Bounds> direct = sizes_without_executor();
    if (direct && team_.sharing == Sharing::all) return take(*direct, "shared memory is faster");
    if (team_.hosts > 1 && job_.network == NetworkKind::rdma)
      return leave({}, Reason::blocking, "no gain has been measured on RDMA");
    if (direct) take(*direct, "one rank of each host uses the network");
    if (team_.hosts > 1 && kind_.pattern <= Pattern::reduce_scatter) add_between_hosts();
    leave({}, Reason::blocking, "no gain has been measured");
  }

  // What the libraries too send straight to its place, or where they combine no less than the executor would.
  [[nodiscard]] std::optional<Bounds> sizes_without_gain() const {
    const Bounds eager{0, job_.costs.eager_limit};
    const auto below = [&](int ranks, Bounds sizes) {
      return team_.ranks < ranks ? std::optional(sizes) : std::nullopt;
    };
    switch (kind_.pattern) {
      case Pattern::gather: return below(4, {});
      case Pattern::scatter: return below(least_ranks_for_trees, {});
      case Pattern::reduce: return below(4, eager);
      case Pattern::alltoall: return kind_.has_agreed_size() ? below(8, eager) : Bounds();
      case Pattern::reduce_scatter: return Bounds{0, 16 * KiB};
      default: return std::nullopt;
    }
  }

  void add_between_hosts() {
    constexpr Bounds large{128 * KiB + 1};
    if (team_.ranks == 2) {
      if (collective_ == Collective::allreduce) take(large, "both directions of the link stay busy");
      return leave({}, Reason::blocking, "two ranks have no round and no byte to save");
    }
    if (const std::optional<Bounds> level = sizes_without_gain())
      leave(*level, Reason::blocking, "the library takes no more rounds");
    if (!job_.is_engine_elsewhere || collective_ == Collective::bcast)
      return take({}, "it takes fewer rounds, and keeps the links busier");
    if (kind_.has_agreed_size() && !kind_.allows_spare_room()) take(large, "it keeps the links busier");
    leave({}, Reason::blocking, "the way to the engine would cost more than it saves");
  }

  const JobFacts& job_;
  const TeamFacts& team_;
  Collective collective_;
  const CollectiveTraits& kind_ = traits(collective_);
  bool blocks_;
  bool is_for_card_;
  std::vector<Rule<Route>> rules_;
};

}  // namespace

std::vector<Rule<Route>> runner_rules(const JobFacts& job, const TeamFacts& team, Collective collective,
                                      CallForm form) {
  return RunnerRules(job, team, collective, form).list();
}

}  // namespace sidelane::core

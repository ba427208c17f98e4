// A rank's wait for a flag, after spinning: it keeps the MPI library going, yields, and in time finds out
// what is wrong.
#include <algorithm>

#include "base/error.hpp"
#include "engine/shm_collectives/slot_channel.hpp"

namespace sidelane::core {
namespace {

using namespace std::chrono_literals;

constexpr Clock::duration first_check_after = 200us;
constexpr Clock::duration longest_check_interval = 100ms;
constexpr Clock::duration liveness_after = 400ms;
constexpr Clock::duration silent_after = 500ms;
constexpr Clock::duration longest_step = 600ms;  // more means that this process was suspended

}  // namespace

class SlotChannel::StallCheck {
 public:
  StallCheck(SlotChannel& channel, FunctionRef<bool()> is_ready, int awaited)
      : channel_(channel), is_ready_(is_ready), awaited_(awaited), peers_(channel.size()) {}

  // Throws if the call cannot succeed.
  void run(Clock::duration passed) {
    channel_.own_->heartbeat.fetch_add(1, std::memory_order_relaxed);
    if (channel_.segment_->is_closed()) throw cancelled();
    passed = std::min(passed, longest_step);
    quiet_ += passed;
    for (int peer = 0; peer < channel_.size(); ++peer) look_at(peer, passed);
    for (int peer = 0; peer < channel_.size(); ++peer) check(peer);
    report_if_due();
  }

 private:
  struct PeerState {
    CallState state = CallState::absent;
    std::uint64_t position = 0;
    std::uint64_t heartbeat = 0;
    Clock::duration silence{};
  };

  void look_at(int peer, Clock::duration passed) {
    const ControlBlock& block = *channel_.blocks_[peer];
    const std::uint64_t call = block.call.load(std::memory_order_acquire);
    const std::uint64_t position = block.position.load(std::memory_order_acquire);
    const std::uint64_t heartbeat = block.heartbeat.load(std::memory_order_relaxed);
    // After the two above, so that a rank that has failed is never taken for one that has finished.
    channel_.throw_failure_of(peer);
    const std::optional<Signature> signature = channel_.recall(peer, channel_.call_);
    if (signature && !signature->agrees_with(channel_.signature_))
      channel_.throw_unlike_calls(peer, *signature);
    if (call < channel_.call_) return;

    PeerState& known = peers_[peer];
    if (call == channel_.call_ && (known.state == CallState::absent || position != known.position))
      quiet_ = {};
    known.position = position;
    known.silence = std::exchange(known.heartbeat, heartbeat) == heartbeat ? known.silence + passed : 0s;
    if (call > channel_.call_ || position == ControlBlock::finished) {
      known.state = signature ? CallState::finished : CallState::passed;
    } else {
      known.state = known.silence > silent_after ? CallState::silent : CallState::waiting;
    }
  }

  // Each verdict holds only if the flag is still missing, as the peer may have set it before it went.
  void check(int peer) const {
    const CallState state = peers_[peer].state;
    if (peer == awaited_ && (state == CallState::passed || state == CallState::finished) && !is_ready_()) {
      throw SkippedCall(SIDELANE_MISMATCH,
                        fmt::format("rank {} calls {}, but rank {} has made another call in its place",
                                    channel_.team_rank(channel_.rank_), channel_.signature_.text(),
                                    channel_.team_rank(peer)));
    }
    const bool is_missed = state == CallState::absent || state == CallState::silent;
    const Peer of_job = (*channel_.descriptor_->team->peers)[channel_.team_rank(peer)];
    if (is_missed && quiet_ >= liveness_after && channel_.segment_->is_gone(of_job) && !is_ready_() &&
        !channel_.has_reached(peer, channel_.call_, ControlBlock::finished)) {
      core::fail(SIDELANE_PEER_FAILED, "lost rank {} of the job: its process has ended or closed its context",
                 index(of_job));
    }
  }

  void report_if_due() const {
    const Descriptor& call = *channel_.descriptor_;
    const StallLimits limits = channel_.limits_.with_timeout(call.timeout);
    const auto has_passed = [&](Clock::duration limit) { return limit > 0s && quiet_ >= limit; };
    if (call.may_wait_forever || (!has_passed(limits.warn_after) && !has_passed(limits.timeout))) return;

    // Ranks on other hosts are left out, by counting as finished.
    std::vector<CallState> states(call.team->peers->size(), CallState::finished);
    for (int peer = 0; peer < channel_.size(); ++peer) {
      // Its engine then watches the call, and knows which hosts are missing.
      if (channel_.blocks_[peer]->is_between_hosts.load(std::memory_order_relaxed)) return;
      states[channel_.team_rank(peer)] = peers_[peer].state;
    }
    const Diagnosis diagnosis(states, *call.team->peers, quiet_, limits);
    const std::uint64_t report = 2 * channel_.call_ + (diagnosis.fails ? 1 : 0);
    std::atomic<std::uint64_t>& reported = channel_.blocks_[0]->reported;
    std::uint64_t last = reported.load(std::memory_order_relaxed);
    // A rank that loses this race gets the error from the one that wins it.
    if (last == report || (last > report && !diagnosis.fails) ||
        !reported.compare_exchange_strong(last, report))
      return;
    say(fmt::format("{} {}: {}{}",
                    call.function != nullptr ? call.function : traits(call.shape.collective).name,
                    call.place(), diagnosis.text, diagnosis.outcome));
    if (diagnosis.fails) throw Error(SIDELANE_TIMED_OUT, diagnosis.text);
  }

  SlotChannel& channel_;
  FunctionRef<bool()> is_ready_;
  int awaited_;
  std::vector<PeerState> peers_;
  Clock::duration quiet_{};  // since any rank of the host moved on in this call
};

void SlotChannel::wait_until(FunctionRef<bool()> is_ready, int awaited) {
  std::optional<StallCheck> check;
  const Backoff::Profile& profile = is_oversubscribed_ ? backoff::oversubscribed : backoff::on_memory;
  Clock::duration checked{};
  for (Backoff backoff; !is_ready(); relax_core()) {
    backoff.count_poll(*policy_);
    backoff.pause(profile, *policy_);
    if (backoff.is_spinning(profile)) continue;
    const Clock::duration waited = backoff.waited();
    if (waited - checked < std::clamp(waited / 2, first_check_after, longest_check_interval)) continue;
    if (!check) check.emplace(*this, is_ready, awaited);
    check->run(waited - std::exchange(checked, waited));
  }
}

}  // namespace sidelane::core

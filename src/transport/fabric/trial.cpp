#include "transport/fabric/trial.hpp"

#include <algorithm>
#include <cstring>
#include <thread>

#include "base/error.hpp"

namespace sidelane::core {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t trial_write_bytes = 32 * KiB;
constexpr Token trial_signal{0xfedcba98};  // all four bytes must come through
constexpr Clock::duration longest_trial_sleep = 5ms;
constexpr Clock::duration time_for_the_signal = 2s;  // after the writer has had its completion

std::byte trial_byte(std::size_t at) { return static_cast<std::byte>(1 + at % 251); }

void fill_for_trial(std::span<std::byte> memory) {
  for (std::size_t at = 0; at < memory.size(); ++at) memory[at] = trial_byte(at);
}

bool is_filled_for_trial(std::span<const std::byte> memory) {
  for (std::size_t at = 0; at < memory.size(); ++at) {
    if (memory[at] != trial_byte(at)) return false;
  }
  return true;
}

}  // namespace

Trial::Trial(FabricTransport& transport, Peer previous, Peer next)
    : transport_(transport),
      abilities_(transport.abilities()),
      previous_(previous),
      next_(next),
      source_(trial_write_bytes),
      target_(trial_write_bytes) {
  fill_for_trial(source_.span());
  if (!abilities_.writer->register_memory(source_.span(), Writer::Role::source, source_registration_) ||
      !abilities_.writer->register_memory(target_.span(), Writer::Role::target, target_registration_))
    fail(SIDELANE_UNAVAILABLE, "registering {} bytes (see ulimit -l)", trial_write_bytes);
}

void Trial::run(Clock::duration limit) {
  deadline_ = Clock::now() + limit;
  unsent_.push({Kind::ping, 2});
  const auto is_over = [&] {
    return has_tried_next_ && has_answered_previous_ && unsent_.empty() && !transport_.has_backlog();
  };
  for (send_notes(); !is_over() && Clock::now() < deadline_; send_notes()) {
    wait_and_poll();
    check_write();
  }
  if (is_writing_) record(Failure::write, fmt::format("a write to rank {} does not end", index(next_)));
  if (!has_tried_next_ || !has_answered_previous_) {
    record(Failure::messages, fmt::format("rank {} has not answered in {:g} s",
                                          index(has_tried_next_ ? previous_ : next_), seconds(limit)));
  }
  // The last frame may need polling to leave. Its completion may need the neighbour, which has gone on.
  for (const Clock::time_point end = Clock::now() + 10ms; transport_.is_sending() && Clock::now() < end;) {
    if (!transport_.poll(*this)) std::this_thread::yield();
  }
}

// Frames are put down to the last sleep before them, as a provider may need several polls to hand them over.
void Trial::wait_and_poll() {
  const Waitable::Watch watch = transport_.prepare_to_sleep(true);
  const Clock::duration limit = std::min(watch.limit, longest_trial_sleep);
  if (limit > 0s) {
    pollfd watched{watch.descriptor, watch.events, 0};
    const timespec timeout{0, static_cast<long>(limit / 1ns)};
    const int ready = ppoll(&watched, 1, &timeout, nullptr);
    const bool has_timed_out = ready == 0 && watch.descriptor >= 0 && limit == longest_trial_sleep;
    last_sleep_ = ready > 0 ? Sleep::woken : has_timed_out ? Sleep::timed_out : Sleep::says_nothing;
  }
  bool any = false;
  while (Clock::now() < deadline_ && transport_.poll(*this)) any = true;
  // On a crowded core a yield takes long, and a frame that came meanwhile would seem slept through.
  if (!any && limit == 0s && last_sleep_ != Sleep::timed_out) std::this_thread::yield();
}

// Small ones are injected, the target's fills a frame, and the last has a completion to wait for.
std::size_t Trial::bytes_of(Kind kind) const {
  if (kind == Kind::target) return abilities_.frame_bytes;
  return kind == Kind::checked ? KiB : sizeof(Note);
}

void Trial::send_notes() {
  for (; !unsent_.empty(); unsent_.pop()) {
    const Note& note = unsent_.front();
    const Peer peer = note.kind == Kind::ping || note.kind == Kind::written ? next_ : previous_;
    const std::size_t bytes = bytes_of(note.kind);
    std::byte* frame = transport_.reserve(peer, bytes);
    if (frame == nullptr) return;
    std::memcpy(frame, &note, sizeof note);
    fill_for_trial({frame + sizeof note, bytes - sizeof note});
    transport_.commit(peer, bytes);
  }
}

void Trial::on_frame(Peer from, std::span<const std::byte> frame) {
  woken_ += last_sleep_ == Sleep::woken ? 1 : 0;
  missed_ += last_sleep_ == Sleep::timed_out ? 1 : 0;
  last_sleep_ = Sleep::says_nothing;
  Note note{};
  std::memcpy(static_cast<void*>(&note), frame.data(), std::min(frame.size(), sizeof note));
  if (frame.size() != bytes_of(note.kind) || !is_filled_for_trial(frame.subspan(sizeof note)))
    return record(Failure::messages,
                  fmt::format("a message from rank {} came with wrong bytes", index(from)));
  on_note(note);
}

void Trial::on_note(const Note& note) {
  switch (note.kind) {
    case Kind::ping:
      unsent_.push(
          {note.pings_left > 0 ? Kind::echo : Kind::target, note.pings_left, target_registration_.remote});
      break;
    case Kind::echo: unsent_.push({Kind::ping, note.pings_left - 1}); break;
    case Kind::target:
      is_writing_ = true;
      abilities_.writer->write(
          {next_, source_.span(), source_registration_.descriptor, note.target, trial_signal, Token{}});
      break;
    case Kind::written: signal_due_ = Clock::now() + time_for_the_signal; break;
    case Kind::checked: has_tried_next_ = true; break;
  }
}

void Trial::on_written(Token /*cookie*/) {
  is_writing_ = false;
  unsent_.push({Kind::written});
}

// The bytes must all be there when the signal is.
void Trial::on_signal(Token signal) {
  has_signal_ = true;
  if (signal != trial_signal || !is_filled_for_trial(target_.span()))
    record(Failure::write, fmt::format("a write from rank {} came with wrong bytes", index(previous_)));
}

void Trial::check_write() {
  if (has_answered_previous_ || !signal_due_) return;
  if (!has_signal_ && Clock::now() < std::min(*signal_due_, deadline_)) return;
  if (!has_signal_)
    record(Failure::write, fmt::format("a write from rank {} came without its signal", index(previous_)));
  has_answered_previous_ = true;
  unsent_.push({Kind::checked});
}

void Trial::on_lost(Peer peer, const std::string& reason) {
  const bool is_write = is_writing_ && peer == next_;
  record(is_write ? Failure::write : Failure::messages,
         fmt::format("a {} to rank {} failed: {}", is_write ? "write" : "message", index(peer), reason));
  has_tried_next_ |= peer == next_;
  has_answered_previous_ |= peer == previous_;
}

void Trial::record(Failure failure, std::string reason) {
  if (failure_ != Failure::none) return;
  failure_ = failure;
  reason_ = std::move(reason);
  // The verdict is certain now. Staying a little only saves the neighbours from waiting out their time.
  deadline_ = std::min(deadline_, Clock::now() + 500ms);
}

}  // namespace sidelane::core

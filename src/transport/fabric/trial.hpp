// Providers list abilities that they lack, so a transport is believed only after it has carried messages and
// a write. The ranks form a ring: each tries the way to the next, and answers the previous.
//
//   ping, echo, ping, echo, ping ->   <- target   the write ->   written ->   <- checked
//
// A rank stops polling when run() returns. By then its neighbours need nothing more of it.
#pragma once

#include "transport/fabric/fabric_transport.hpp"

namespace sidelane::core {

class Trial final : TransportEvents {
 public:
  enum class Failure : std::uint8_t { none, messages, write };

  // After a failure, the transport must be disconnected before this is destroyed.
  Trial(FabricTransport& transport, Peer previous, Peer next);
  void run(Clock::duration limit);

  [[nodiscard]] Failure failure() const { return failure_; }
  [[nodiscard]] const std::string& reason() const { return reason_; }
  // Whether frames came and the wait descriptor did not say so. It can look so once by chance.
  [[nodiscard]] bool slept_through_frames() const { return missed_ >= 2 && missed_ > woken_; }

 private:
  enum class Kind : std::uint32_t { ping, echo, target, written, checked };
  enum class Sleep { says_nothing, woken, timed_out };
  struct Note {
    Kind kind;
    int pings_left = 0;
    RemoteMemory target{};
  };

  void on_frame(Peer from, std::span<const std::byte> frame) override;
  void on_signal(Token signal) override;
  void on_written(Token cookie) override;
  void on_lost(Peer peer, const std::string& reason) override;
  void on_cut_off(Peer peer, const std::string& reason) override { on_lost(peer, reason); }

  void on_note(const Note& note);
  [[nodiscard]] std::size_t bytes_of(Kind kind) const;
  void send_notes();
  void check_write();
  void wait_and_poll();
  void record(Failure failure, std::string reason);

  FabricTransport& transport_;
  Transport::Abilities abilities_;
  Peer previous_;
  Peer next_;
  Mapping source_;
  Mapping target_;
  Registration source_registration_;
  Registration target_registration_;
  Fifo<Note> unsent_;
  Clock::time_point deadline_;

  bool is_writing_ = false;
  bool has_tried_next_ = false;
  std::optional<Clock::time_point> signal_due_;
  bool has_signal_ = false;
  bool has_answered_previous_ = false;

  Sleep last_sleep_ = Sleep::says_nothing;
  int woken_ = 0;
  int missed_ = 0;
  Failure failure_ = Failure::none;
  std::string reason_;
};

}  // namespace sidelane::core

// What the message layer's user gives it, and what the layer asks in return.
#pragma once

#include <sidelane/types.hpp>

#include <atomic>
#include <functional>
#include <list>
#include <optional>
#include <vector>

#include "messaging/wire.hpp"

namespace sidelane::core {

// How much is copied for one message before the others get a turn.
inline constexpr std::uint64_t slice_bytes = 512 * KiB;

using Continuation = std::function<void()>;

// A frame that has come before its receive was posted.
struct UnexpectedMessage {
  Peer peer{};
  std::vector<std::byte> frame;
};
using UnexpectedQueue = std::list<UnexpectedMessage>;

// A group of messages that succeed or fail together.
struct MessageContext {
  // The most whole elements that fit.
  [[nodiscard]] std::uint64_t whole(std::uint64_t bytes) const {
    return element == 1 ? bytes : bytes - bytes % element;
  }
  [[nodiscard]] bool has_member(int member, Peer peer) const {
    return member >= 0 && member < std::ssize(peers) && peers[member] == peer;
  }

  ContextId id{};
  SignatureBytes signature{};
  int rank = 0;
  PeerSpan peers;                                 // by rank
  std::uint32_t element = 1;                      // bytes that are never split between frames
  const std::atomic<bool>* is_awaited = nullptr;  // a hint: a thread waits for this and does nothing else
  std::optional<Error> error;
  bool has_requested = false;  // to send
  bool has_moved = true;       // set with every byte moved; the user may clear it
};

// A send or a receive. Its key is the context, the peer and the tag. It stays in place until it is complete.
struct Message {
  // A posted or streamed receive is one that nothing but frames writes to, so it can be withdrawn at once.
  // A requested send has had no answer to its request to send.
  enum class Phase : std::uint8_t { inactive, posted, streamed, requested, transferring, done };

  [[nodiscard]] bool awaits_frames() const { return phase == Phase::posted || phase == Phase::streamed; }
  [[nodiscard]] Envelope envelope(FrameKind kind, std::uint64_t offset) const {
    return {kind, context->rank, tag, context->id, context->signature, bytes, offset};
  }

  MessageContext* context = nullptr;
  Peer peer{};
  std::uint32_t tag = 0;
  std::uint64_t bytes = 0;
  bool is_remote = false;  // its bytes take a round trip to read or to write

  // The layer's.
  Phase phase = Phase::inactive;
  Token token{};               // of its transfer; for a stream, the sending side's
  std::uint64_t written = 0;   // of a stream into remote memory
  std::uint64_t received = 0;  // all bytes before this offset have arrived, each once
  UnexpectedQueue unexpected;
};

// Memory that several messages use, with one registration for all of them.
struct Region {
  [[nodiscard]] bool covers(std::span<const std::byte> part, Writer::Role use) const {
    return (role == use || role == Writer::Role::both) && part.data() >= memory.data() &&
           part.data() + part.size() <= memory.data() + memory.size();
  }
  // Registers it unless that is done, and describes it from `address` on. False if it cannot be registered.
  bool lend(Writer& writer, const std::byte* address, Registration& result);

  std::span<const std::byte> memory;
  Writer::Role role{};
  std::uint64_t traffic = 0;  // the bytes of all its messages
  bool is_lasting = false;    // later contexts will use it too
  bool is_refused = false;
  std::optional<Registration> registration{};
};

// None of these may call the layer, except to send control frames.
class MessageUser {
 public:
  // A send's source or a receive's target, if the network may use it where it lies. Otherwise null.
  virtual std::byte* address(Message& message) = 0;
  // For a message that has an address and goes to a Writer. It must last until the message is complete.
  virtual Region* region_of(Message& /*message*/) { return nullptr; }
  virtual void read(Message& send, std::uint64_t offset, std::span<std::byte> into) = 0;
  virtual void write(Message& receive, std::uint64_t offset, std::span<const std::byte> data) = 0;

  // These take the place of read() and write() for a remote message, and call `done` later. A chunk is the
  // user's until then, and a frame is copied. A receive may be complete while its writes are under way.
  virtual void start_read(Message& /*send*/, std::uint64_t /*offset*/, std::span<std::byte> /*chunk*/,
                          Continuation&& /*done*/) {}
  virtual void write_chunk(Message& /*receive*/, std::uint64_t /*offset*/, std::span<std::byte> /*chunk*/,
                           Continuation&& /*done*/) {}
  virtual void write_frame(Message& /*receive*/, std::uint64_t /*offset*/,
                           std::span<const std::byte> /*data*/, Continuation&& /*done*/) {}
  // The sender has been asked for these bytes.
  virtual void expect_chunk(Message& /*receive*/, std::uint64_t /*offset*/, std::uint64_t /*bytes*/) {}

  // Nothing touches the message's buffer any more. It has succeeded unless its context has an error.
  virtual void on_complete(Message& message) = 0;
  // The user sets the context's error, and in time withdraws its messages.
  virtual void on_error(MessageContext& context, const Error& error) = 0;

  // The receive, posted or not, that a member's frame is for. If the frame fits none, the user fails the
  // context and returns null.
  virtual Message* find_receive(MessageContext& context, const Envelope& envelope) = 0;
  // For a frame whose context is not open: whether that has ended here, as opposed to not begun.
  virtual bool is_late(Peer from, const Envelope& envelope) = 0;
  // A query or an answer.
  virtual void on_control(Peer from, std::span<const std::byte> frame) = 0;
  // Receives that await frames from this peer will get none. If it is only cut off, transfers will not end
  // either, but a write of its may yet land.
  virtual void on_peer_lost(Peer peer, const Error& error, bool is_cut_off) = 0;

 protected:
  ~MessageUser() = default;
};

}  // namespace sidelane::core

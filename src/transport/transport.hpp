// How bytes reach a peer's engine. Only one thread at a time may use a transport.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>

#include "base/rank_span.hpp"
#include "base/waiting.hpp"

namespace sidelane::core {

// A rank of the whole job, as opposed to a rank of some team.
enum class Peer : std::int32_t {};
constexpr std::size_t index(Peer peer) { return static_cast<std::size_t>(peer); }
// A team's ranks in the job.
using PeerSpan = RankSpan<Peer>;

// Names one transfer to the side that chose it. It fits the 4 bytes of completion data that verbs carries.
enum class Token : std::uint32_t {};

// What a peer needs to reach some memory. `address` advances with the bytes; the key is the transport's own.
struct RemoteMemory {
  std::uint64_t address = 0;
  std::array<std::uint64_t, 4> key{};

  [[nodiscard]] RemoteMemory advanced(std::uint64_t bytes) const { return {address + bytes, key}; }
};

// Memory that the network may use for as long as this lives.
struct Registration {
  RemoteMemory remote;
  void* descriptor = nullptr;
  std::unique_ptr<void, void (*)(void*)> owned{nullptr, nullptr};  // empty within a lasting registration
};

class TransportEvents {
 public:
  // The frame is valid during the call. A peer's frames come in the order in which it committed them.
  virtual void on_frame(Peer from, std::span<const std::byte> frame) = 0;
  // A peer's write has landed here.
  virtual void on_signal(Token signal) = 0;
  // A write from here no longer needs its source, whether or not it succeeded.
  virtual void on_written(Token cookie) = 0;
  // Nothing more will come from this peer.
  virtual void on_lost(Peer peer, const std::string& reason) = 0;
  // The peer cannot be reached. Unlike a lost one, it may yet finish a write that it has been granted.
  virtual void on_cut_off(Peer peer, const std::string& reason) = 0;

 protected:
  ~TransportEvents() = default;
};

// Large messages where the receiver can fetch them.
class Reader {
 public:
  virtual RemoteMemory describe(const std::byte* local) = 0;
  // A peer's memory in this address space, or null unless all `bytes` lie in a shared buffer. Valid until
  // the next call.
  virtual const std::byte* view(const RemoteMemory& remote, std::uint64_t bytes) = 0;
  // Whether read() is allowed, and faster than frames for a message of this size.
  virtual bool should_read(Peer peer, std::uint64_t bytes) = 0;
  virtual bool read(Peer peer, const RemoteMemory& remote, std::span<std::byte> into) = 0;
  // False once the peer has taken its buffers back unasked. What was fetched before a true answer is good.
  virtual bool is_connected(Peer peer) = 0;

 protected:
  ~Reader() = default;
};

// Large messages where the sender pushes them.
class Writer {
 public:
  enum class Role { source, target, both };
  struct Write {
    Peer peer;
    std::span<const std::byte> source;
    void* descriptor;
    RemoteMemory target;
    Token signal;  // reaches the peer behind the data
    Token cookie;  // comes back in on_written()
  };

  // False if the memory cannot be registered.
  virtual bool register_memory(std::span<const std::byte> memory, Role role, Registration& result) = 0;
  // Whether that would take longer than copying some hundred KiB.
  virtual bool is_costly_to_register(std::span<const std::byte> /*memory*/, Role /*role*/) { return false; }
  [[nodiscard]] virtual std::uint64_t largest_write() const = 0;
  virtual void write(const Write& write) = 0;
  // The target as memory of this process, if it is that. Bytes that are put there need only their signal.
  virtual std::byte* view_target(const RemoteMemory& /*target*/) { return nullptr; }
  // A signal for a write that a peer will make here. Whoever can connect can send one, so it is random.
  virtual Token draw_signal() { return Token{random_word()}; }
  // A peer has been cleared to write here (1), or that write is over (-1). From any thread.
  virtual void expect_writes(int /*change*/) {}

 protected:
  ~Writer() = default;
};

class Transport : public Waitable {
 public:
  struct Abilities {
    std::size_t frame_bytes = 0;
    std::uint64_t eager_limit = 0;
    Reader* reader = nullptr;
    Writer* writer = nullptr;
  };

  virtual ~Transport() = default;
  virtual Abilities abilities() = 0;

  // Room for a frame, or null until the peer has taken earlier ones. commit() must follow before any other
  // call.
  virtual std::byte* reserve(Peer peer, std::size_t bytes) = 0;
  virtual void commit(Peer peer, std::size_t bytes) = 0;

  // Returns whether anything happened.
  virtual bool poll(TransportEvents& events) = 0;
  // Whether committed frames still need poll() to get under way.
  [[nodiscard]] virtual bool has_backlog() const { return false; }
  // Asks whether a silent peer is still there. If it is not, a later poll() says so.
  virtual void probe(Peer peer) = 0;

  // Chores, for a few times a second.
  virtual void housekeep() {}

  // Delivers what has been sent, waiting no longer than `deadline`.
  virtual void drain(TransportEvents& /*events*/, Clock::time_point /*deadline*/) {}
  // Afterwards no transfer touches this side's memory, peers find it gone, and it may only be destroyed.
  virtual void disconnect() = 0;
};

}  // namespace sidelane::core

// Runs a transport on a thread of its own, so that several can serve one executor, each for its share of the
// peers. The two sides talk through queues, and the executor waits for the thread only to register memory.
#pragma once

#include <atomic>
#include <functional>
#include <map>
#include <mutex>
#include <thread>
#include <variant>

#include "base/fifo.hpp"
#include "transport/transport.hpp"

namespace sidelane::core {

class ThreadedTransport final : public Transport, Writer {
 public:
  // `inner` must have a Writer.
  ThreadedTransport(Transport& inner, std::size_t ranks);
  ~ThreadedTransport() override { stop(); }

  Abilities abilities() override { return {abilities_.frame_bytes, abilities_.eager_limit, nullptr, this}; }
  std::byte* reserve(Peer peer, std::size_t bytes) override;
  void commit(Peer peer, std::size_t bytes) override;
  bool poll(TransportEvents& events) override;
  [[nodiscard]] bool has_backlog() const override { return unsent_ > 0 || inner_has_backlog_; }
  void probe(Peer peer) override { submit(Probe{peer}); }
  void housekeep() override { submit(Housekeep{}); }
  void drain(TransportEvents& events, Clock::time_point deadline) override;
  void disconnect() override;
  Watch prepare_to_sleep(bool expecting) override { return to_executor_.alarm.prepare_to_sleep(expecting); }

 private:
  struct Frame {
    Peer peer;
    std::vector<std::byte> bytes;
  };
  struct Probe {
    Peer peer;
  };
  struct Housekeep {};
  using Command = std::variant<Frame, Write, Probe, Housekeep>;
  using Event = std::function<void(TransportEvents&)>;

  template <class T>
  struct Queue {
    void put(T item);
    std::vector<T> take();

    std::mutex mutex;
    std::vector<T> items;
    std::atomic<bool> has_items = false;
    Alarm alarm;  // readable while there are items
  };
  class Recorder;

  bool register_memory(std::span<const std::byte> memory, Role role, Registration& result) override;
  bool is_costly_to_register(std::span<const std::byte> memory, Role role) override;
  void expect_writes(int change) override { abilities_.writer->expect_writes(change); }
  [[nodiscard]] std::uint64_t largest_write() const override { return largest_write_; }
  void write(const Write& write) override { submit(write); }

  void submit(Command command);
  void run();
  bool step();
  bool send_frames();
  void stop();

  Transport& inner_;
  std::mutex inner_mutex_;
  Abilities abilities_;
  std::uint64_t largest_write_;
  Queue<Command> to_thread_;
  Queue<Event> to_executor_;
  std::vector<std::byte> reserved_;
  std::vector<std::atomic<std::uint8_t>> unsent_to_;
  std::atomic<int> unsent_ = 0;
  std::atomic<bool> inner_has_backlog_ = false;
  std::map<Peer, Fifo<std::vector<std::byte>>> waiting_;  // the thread's
  std::atomic<bool> is_stopping_ = false;
  std::thread thread_;
};

}  // namespace sidelane::core

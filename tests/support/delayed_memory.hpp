// A rank's own buffers, reached as a DPU reaches them: each transfer takes a while.
#pragma once

#include <deque>

#include "engine/executor/rank_memory.hpp"

namespace sidelane::test {

class DelayedMemory final : public core::RankMemory {
 public:
  struct Options {
    bool is_send_remote = true;
    bool is_receive_remote = true;
    std::size_t most_in_flight = 16;
  };

  explicit DelayedMemory(Options options) : options_(options) {}
  virtual ~DelayedMemory() = default;

  // Lets the time of one transfer pass, and returns whether any was under way. They end last to first.
  bool tick() {
    if (in_flight_.empty()) return !due_.empty();
    for (Transfer& transfer : std::exchange(in_flight_, {})) due_.push_front(std::move(transfer));
    return !due_.empty();
  }

  [[nodiscard]] std::size_t transfers() const { return waiting_.size() + in_flight_.size(); }

  std::byte* address(const core::Operation& operation, core::Range range) override {
    return is_remote(operation, range.space) ? nullptr : local_.address(operation, range);
  }
  void read(const core::Operation& operation, core::Range range, std::byte* into) override {
    if (range.bytes > 0 && is_remote(operation, range.space)) std::abort();  // it would have to wait
    local_.read(operation, range, into);
  }
  void write(const core::Operation& operation, core::Range range, const std::byte* from) override {
    if (range.bytes > 0 && is_remote(operation, range.space)) std::abort();
    local_.write(operation, range, from);
  }
  [[nodiscard]] std::uint64_t stride() const override { return local_.stride(); }

  [[nodiscard]] bool is_remote(const core::Operation& /*operation*/, core::Space space) const override {
    return space == core::Space::send ? options_.is_send_remote : options_.is_receive_remote;
  }
  void start_read(const core::Operation& operation, core::Range range, std::byte* chunk,
                  core::Continuation&& done) override {
    waiting_.push_back({false, &operation, range, chunk, std::move(done)});
    issue();
  }
  void start_write(const core::Operation& operation, core::Range range, std::byte* chunk,
                   core::Continuation&& done) override {
    waiting_.push_back({true, &operation, range, chunk, std::move(done)});
    issue();
  }
  bool poll() override {
    if (due_.empty()) return false;
    const std::deque<Transfer> due = std::exchange(due_, {});
    for (const Transfer& transfer : due) {
      transfer.is_write ? local_.write(*transfer.operation, transfer.range, transfer.chunk)
                        : local_.read(*transfer.operation, transfer.range, transfer.chunk);
      transfer.done();
    }
    issue();
    return true;
  }

 private:
  struct Transfer {
    bool is_write;
    const core::Operation* operation;
    core::Range range;
    std::byte* chunk;
    core::Continuation done;
  };

  void issue() {
    for (; !waiting_.empty() && in_flight_.size() < options_.most_in_flight; waiting_.pop_front())
      in_flight_.push_back(std::move(waiting_.front()));
  }

  Options options_;
  core::LocalMemory local_;
  std::deque<Transfer> waiting_;
  std::deque<Transfer> in_flight_;
  std::deque<Transfer> due_;
};

}  // namespace sidelane::test

// What a job and its ranks use.
#pragma once

#include <atomic>
#include <optional>

#include "base/error.hpp"
#include "base/text.hpp"
#include "remote/daemon/service.hpp"

namespace sidelane::daemon {

// For `sidelane status`. On a DPU they lie in a page that the job's process shares with the service.
struct JobCounters {
  std::atomic<std::uint64_t> in_flight = 0;
  std::atomic<std::uint64_t> completed = 0;
  std::atomic<std::uint64_t> bytes = 0;
  std::atomic<std::uint64_t> memory = 0;
};

// One rank's use of --max-memory.
class MemoryAccount {
 public:
  // Counts for as long as it lives.
  class Charge {
   public:
    explicit Charge(MemoryAccount& account, std::uint64_t bytes = 0) : account_(&account) { set(bytes); }
    Charge(Charge&& other) noexcept : account_(other.account_), bytes_(std::exchange(other.bytes_, 0)) {}
    ~Charge() { set(0); }

    void set(std::uint64_t bytes) { account_->used_ += bytes - std::exchange(bytes_, bytes); }
    [[nodiscard]] std::uint64_t bytes() const { return bytes_; }

   private:
    MemoryAccount* account_;
    std::uint64_t bytes_ = 0;
  };

  explicit MemoryAccount(std::uint64_t limit) : limit_(limit) {}

  [[nodiscard]] std::uint64_t used() const { return used_; }
  [[nodiscard]] bool has_room(std::uint64_t bytes) const {
    return used_ <= limit_ && bytes <= limit_ - used_;
  }
  // `need` says who would need what.
  [[nodiscard]] Error refusal(std::string_view need) const {
    return {SIDELANE_NO_MEMORY, fmt::format("{}, past the limit of {} that sidelaned --max-memory sets", need,
                                            format_bytes(limit_))};
  }

 private:
  std::uint64_t limit_;
  std::uint64_t used_ = 0;
};

}  // namespace sidelane::daemon

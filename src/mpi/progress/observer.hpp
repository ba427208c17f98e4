// Follows the program's calls and open requests, for background progress and for the report. A job that has
// neither has no observer.
#pragma once

#include <memory_resource>
#include <unordered_map>

#include "mpi/objects/optional_mutex.hpp"
#include "mpi/profile/profiler.hpp"
#include "mpi/progress/progress_thread.hpp"

namespace sidelane::mpi {

class Observer {
 public:
  // Either may be null. `allows_threads` if the program's callbacks may run on any thread.
  Observer(std::unique_ptr<ProgressThread> thread, std::unique_ptr<Profiler> profiler, bool allows_threads);
  Observer(const Observer&) = delete;
  ~Observer();

  static Observer* current() { return instance.load(std::memory_order_acquire); }
  // Null if a call that opens no request need not be seen.
  static Observer* if_watching() {
    Observer* found = current();
    const bool watches =
        found != nullptr && (found->profiler_ || found->active_.load(std::memory_order_relaxed) > 0);
    return watches ? found : nullptr;
  }

  // Lasts for one call of the program's.
  class Call {
   public:
    // `observer` may be null. `began` counts only if there is a report or a trace.
    Call(Observer* observer, core::Clock::time_point began) : observer_(observer), began_(began) {
      if (observer != nullptr) [[unlikely]]
        enter();
    }
    explicit Call(Observer& observer)
        : Call(&observer, observer.profiler_ ? core::Clock::now() : core::Clock::time_point()) {}
    Call(const Call&) = delete;
    ~Call() {
      if (observer_ != nullptr) [[unlikely]]
        leave();
    }

    [[nodiscard]] core::Clock::time_point began() const { return began_; }
    [[nodiscard]] bool is_seen() const { return observer_ != nullptr; }
    [[nodiscard]] bool is_timed() const { return is_seen() && observer_->profiler_ != nullptr; }
    // One of these once the library has returned success, or none.
    void count_blocking(const Transfer& transfer, core::Clock::time_point ended = core::Clock::now()) const;
    void opened(MPI_Request request, const Transfer& transfer, Mode mode) const;
    void started(std::span<const MPI_Request> requests) const;

   private:
    friend class Completion;
    void enter();
    void leave() const;
    [[nodiscard]] core::Clock::duration end() const;

    Observer* observer_;
    bool is_nested_ = false;  // the library or a callback makes it, within another
    core::Clock::time_point began_;
  };

  // If not, its posting call need not be seen.
  [[nodiscard]] bool follows(const Transfer& transfer) const {
    return profiler_ || needs_progress(transfer) || must_pause_for(transfer);
  }
  [[nodiscard]] bool follows_any() const { return known_.load(std::memory_order_relaxed) > 0; }
  void forget(MPI_Request request);

  // Null if the program's callbacks need no protection from it.
  ProgressThread* thread_to_pause() { return allows_threads_ ? nullptr : thread_.get(); }
  // Before the library ends. The observer goes on counting.
  void stop_progress();

 private:
  friend class Completion;

  struct Request {
    Profiler::Flight flight;
    bool is_persistent = false;
    bool is_active = false;
  };

  // Libraries send less as it is posted.
  static constexpr std::uint64_t least_large_bytes = 16 * core::KiB;

  [[nodiscard]] bool needs_progress(const Transfer& transfer) const {
    return thread_ && transfer.bytes >= least_large_bytes && !transfer.is_offloaded &&
           !must_pause_for(transfer);
  }
  // Whichever thread polls the library may run the operation.
  [[nodiscard]] bool must_pause_for(const Transfer& transfer) const {
    return thread_ && transfer.has_user_operation && !allows_threads_;
  }
  void activate(Request& request, core::Clock::duration posting);
  void deactivate(Request& request);

  static inline std::atomic<Observer*> instance = nullptr;

  std::unique_ptr<ProgressThread> thread_;
  std::unique_ptr<Profiler> profiler_;
  bool allows_threads_;
  bool is_stopped_ = false;
  OptionalMutex mutex_;  // never held across a call to the library that may call back
  std::pmr::unsynchronized_pool_resource memory_;  // so that repeated calls allocate nothing
  // Libraries give one handle to all sends that end as they are posted.
  std::pmr::unordered_multimap<MPI_Request, Request> requests_{&memory_};
  std::atomic<std::size_t> known_ = 0;
  std::atomic<std::size_t> active_ = 0;
};

}  // namespace sidelane::mpi

// Finds out, on a program's own calls, whether Sidelane or the MPI library runs a blocking collective
// faster on this machine. Only for calls whose result cannot depend on who computes it.
//
// All that it goes by is equal on all ranks: the count of calls of a kind, and times that they have agreed
// on.
#pragma once

#include <array>
#include <bit>
#include <map>

#include "base/system.hpp"
#include "schedule/collective.hpp"

namespace sidelane::core {

enum class Path : std::uint8_t { sidelane, library };

class PathTuner {
 public:
  // In a trial the paths take turns, two calls at a time, so that both meet a root that alternates.
  static constexpr std::size_t trial_calls = 8;
  using Times = std::array<float, trial_calls>;

  // Calls of one collective whose sizes are within a factor of two.
  class Kind {
   public:
    explicit Kind(Path first) : best_(first) {}

    [[nodiscard]] bool is_on_trial() const { return calls_ >= next_trial_; }
    [[nodiscard]] Path path() const { return is_on_trial() ? path_in_trial(calls_ - next_trial_) : best_; }
    void count_call() { ++calls_; }
    // In place of count_call(). Returns the trial's times once it is over. The ranks then replace each by the
    // longest that any has measured, and call conclude().
    Times* count_trial_call(Clock::duration time, std::uint64_t bytes);
    void conclude();

   private:
    static Path path_in_trial(std::size_t call) { return call / 2 % 2 == 0 ? Path::library : Path::sidelane; }

    Path best_;
    std::uint64_t calls_ = 0;
    std::uint64_t next_trial_ = 8;  // a few calls are not worth a trial
    std::uint64_t interval_ = 16;
    Times times_{};  // for a byte
  };

  // `first` is the path until a trial has been made.
  Kind& kind_of(Collective collective, std::uint64_t bytes, Path first) {
    return kinds_.try_emplace({collective, std::bit_width(bytes)}, first).first->second;
  }

 private:
  std::map<std::pair<Collective, int>, Kind> kinds_;
};

}  // namespace sidelane::core

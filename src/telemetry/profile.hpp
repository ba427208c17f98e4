// A rank's time in MPI, by kind of call and size, whoever ran the call.
#pragma once

#include <algorithm>
#include <array>
#include <span>

#include "base/system.hpp"
#include "schedule/collective.hpp"
#include "telemetry/tallies.hpp"

namespace sidelane::mpi {

// The collectives, send and receive have their numbers in Collective. These follow.
enum class CallKind : std::uint8_t { sendrecv = core::call_count, probe, one_sided, file, other_wait };
inline constexpr std::size_t call_kind_count = static_cast<std::size_t>(CallKind::other_wait) + 1;

constexpr CallKind kind_of(core::Collective collective) { return static_cast<CallKind>(collective); }
constexpr bool is_collective(CallKind kind) {
  return static_cast<std::size_t>(kind) < core::collective_count;
}
constexpr std::string_view name(CallKind kind) {
  constexpr std::array others{"sendrecv", "probe", "one_sided", "file", "other_wait"};
  return kind < CallKind::sendrecv ? traits(static_cast<core::Collective>(kind)).name
                                   : others[static_cast<std::size_t>(kind) - core::call_count];
}

// The least size of each class.
inline constexpr std::array<std::uint64_t, 5> size_classes{0, core::KiB, 16 * core::KiB, 256 * core::KiB,
                                                           4 * core::MiB};
inline constexpr std::size_t row_count = call_kind_count * 2 * size_classes.size();
inline constexpr std::size_t column_count = 4;
inline constexpr std::size_t total_count = 9;

class Profile : public Tallies<row_count * column_count + total_count> {
 public:
  struct Row {
    CallKind kind;
    bool is_nonblocking;
    std::size_t size_class;
  };
  enum class Column { calls, bytes, mpi_ns, between_ns };
  enum class Total {
    outside_ns,  // of MPI
    // Waits for large transfers, where another thread could move their data at little cost to the program.
    unprogressed_ns,   // requests that nothing moved while the program computed
    not_offloaded_ns,  // the collectives among those
    blocking_ns,
    at_once_ns,  // right after the post
    ranks_with_progress,
    progressed_requests,
    progress_wake_ups,
    progress_cpu_ns
  };

  static std::size_t size_class_of(std::uint64_t bytes) {
    return std::upper_bound(size_classes.begin(), size_classes.end(), bytes) - size_classes.begin() - 1;
  }
  static void for_each_row(const auto& visit) {
    for (std::size_t i = 0; i < row_count; ++i) {
      const std::size_t call = i / size_classes.size();
      visit(Row{static_cast<CallKind>(call / 2), call % 2 == 1, i % size_classes.size()});
    }
  }

  void add(const Row& row, Column column, auto amount) { add_at(index(row, column), amount); }
  void add(Total total, auto amount) { add_at(index(total), amount); }

  [[nodiscard]] std::uint64_t get(auto... where) const { return get_at(index(where...)); }
  [[nodiscard]] double seconds(auto... where) const { return static_cast<double>(get(where...)) * 1e-9; }
  [[nodiscard]] double mpi_seconds() const {
    double sum = 0;
    for_each_row([&](const Row& row) { sum += seconds(row, Column::mpi_ns); });
    return sum;
  }

 private:
  static_assert(static_cast<std::size_t>(Column::between_ns) + 1 == column_count &&
                static_cast<std::size_t>(Total::progress_cpu_ns) + 1 == total_count);

  static std::size_t index(const Row& row, Column column) {
    const std::size_t call = 2 * static_cast<std::size_t>(row.kind) + (row.is_nonblocking ? 1 : 0);
    return (call * size_classes.size() + row.size_class) * column_count + static_cast<std::size_t>(column);
  }
  static std::size_t index(Total total) { return row_count * column_count + static_cast<std::size_t>(total); }
};

// Of all ranks.
struct JobProfile {
  // What ranks have spent in a collective beyond the quickest of them. Only where all have made the same
  // calls and need each other's data does that mean that they waited.
  [[nodiscard]] double late_seconds(const Profile::Row& row) const {
    using Column = Profile::Column;
    if (!is_collective(row.kind) || traits(static_cast<core::Collective>(row.kind)).rooted() ||
        least.get(row, Column::calls) * ranks != sum.get(row, Column::calls))
      return 0;
    return 1e-9 * static_cast<double>(sum.get(row, Column::mpi_ns) - ranks * least.get(row, Column::mpi_ns));
  }

  int ranks = 0;
  Profile sum;
  Profile least;  // each figure by itself
  std::uint64_t most_outside_ns = 0;
};

}  // namespace sidelane::mpi

// Who runs a call, and by which algorithm. Nothing else decides that for a team, so ranks cannot drift apart.
#pragma once

#include <map>
#include <memory>
#include <mutex>

#include "routing/facts.hpp"

namespace sidelane::core {

// A persistent call has the routes of a nonblocking one, unless a card may run it.
enum class CallForm : std::uint8_t { blocking, nonblocking, persistent };

enum class Runner : std::uint8_t { library, shared_memory, hierarchical, executor };

// Why a call went to the MPI library. Those after `slower_network` concern a job, a communicator or an
// operation, and are in no table.
enum class Reason : std::uint8_t {
  offload_off,
  blocking,
  tuned,
  small,
  slower_network,
  no_engine,
  gpu_aware_library,
  intercommunicator,
  unseen_communicator,
  other_job,
  user_operation,
  unusual_reduction
};
inline constexpr auto reason_names = std::to_array<std::string_view>(
    {"offload_off", "blocking", "tuned", "small", "slower_network", "no_engine", "gpu_aware_library",
     "intercommunicator", "unseen_communicator", "other_job", "user_operation", "unusual_reduction"});

struct Route {
  std::uint64_t up_to = Bounds::unlimited;  // in agreed bytes
  Runner runner = Runner::executor;
  Reason reason{};  // for the report, if the library runs it
  std::string_view why;
  const Algorithm* algorithm = nullptr;  // if the executor runs it

  friend bool operator==(const Route&, const Route&) = default;
};

class RouteTable {
 public:
  // A pure function.
  RouteTable(const JobFacts& job, const TeamFacts& team);

  // Ascending; the last has no limit.
  [[nodiscard]] const std::vector<Route>& rows(Collective collective, CallForm form) const {
    return rows_[static_cast<std::size_t>(collective)][static_cast<std::size_t>(form)];
  }
  [[nodiscard]] const Route& find(Collective collective, CallForm form, std::uint64_t agreed_bytes) const {
    const Route* route = rows(collective, form).data();
    while (agreed_bytes > route->up_to) ++route;
    return *route;
  }
  // Both forms have the same, since in the native API they match each other.
  [[nodiscard]] const Algorithm& algorithm_for(const Shape& shape) const {
    return *find(shape.collective, CallForm::nonblocking, shape.agreed_bytes()).algorithm;
  }
  [[nodiscard]] Schedule plan(const Shape& shape, const Topology& team) const {
    return algorithm_for(shape).plan({shape, team, costs_});
  }

 private:
  CostModel costs_;
  std::array<std::array<std::vector<Route>, 3>, collective_count> rows_;
};

// A job's tables. Teams with equal facts share one. Any thread may call.
class RouteTables {
 public:
  explicit RouteTables(JobFacts job = {}) : job_(std::move(job)) {}

  [[nodiscard]] const JobFacts& job() const { return job_; }
  std::shared_ptr<const RouteTable> of(const TeamFacts& team);

 private:
  JobFacts job_;
  std::mutex mutex_;
  std::map<TeamFacts, std::shared_ptr<const RouteTable>> tables_;
};

}  // namespace sidelane::core

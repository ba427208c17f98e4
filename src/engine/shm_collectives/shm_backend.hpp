// Runs the blocking collectives of a team on one host in the calling thread: no engine, lock or request.
#pragma once

#include "algorithms/selection.hpp"
#include "engine/backend.hpp"
#include "engine/shm_collectives/host_collectives.hpp"

namespace sidelane::core {

// In MPI a blocking collective matches only blocking ones. In the native API one rank may run a call that
// another posts.
enum class Matching { by_form, any_form };

class ShmBackend final : public CollectiveBackend {
 public:
  // With Matching::any_form, `executor` gets the calls that a peer turns out to have posted.
  ShmBackend(std::unique_ptr<HostCollectives> host, const Selection& selection, Matching matching,
             CollectiveBackend& executor)
      : host_(std::move(host)), selection_(selection), matching_(matching), executor_(executor) {}

  [[nodiscard]] Kind kind() const override { return Kind::shared_memory; }
  bool takes(const Descriptor& call, const WaitPolicy& policy) override;
  void run(Operation& call, const WaitPolicy& policy) override;
  void skip(SequenceNumber sequence) override { host_->channel().skip(sequence); }

 private:
  bool do_all_run_it();
  void move_data(const Descriptor& call);
  void reduce(const Descriptor& call);

  std::unique_ptr<HostCollectives> host_;
  const Selection& selection_;
  Matching matching_;
  CollectiveBackend& executor_;
};

}  // namespace sidelane::core

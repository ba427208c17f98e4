// Gives each communicator a team. The team is an attribute, so the library copies it in every form of
// MPI_Comm_dup and deletes it with the communicator.
#pragma once

#include <atomic>

#include "api/context.hpp"
#include "mpi/abi/library.hpp"

namespace sidelane::mpi {

// Operations keep it alive after the program has freed the communicator.
class Communicator {
 public:
  explicit Communicator(std::optional<core::Team> members) : team(std::move(members)) {}
  Communicator(const Communicator&) = delete;
  ~Communicator();

  // Calls the error handler that `handle` has, or had when it was freed.
  void raise(MPI_Comm handle, int error_class) const;
  void keep_error_handler(MPI_Comm handle);

  std::optional<core::Team> team;  // none if some ranks belong to another job

 private:
  std::optional<MPI_Errhandler> kept_handler_;
};

class Communicators {
 public:
  using Entry = std::shared_ptr<Communicator>;

  explicit Communicators(core::Context& context);
  Communicators(const Communicators&) = delete;
  ~Communicators();

  // MPI_COMM_WORLD and MPI_COMM_SELF, if the context spans the job.
  void add_predefined();
  // A communicator that has the context's ranks, in their order.
  const Entry* add_whole(MPI_Comm comm) const;
  void rename(MPI_Comm comm, const char* name) const;

  // Null for an intercommunicator, and for one whose creation was not seen.
  const Entry* find(MPI_Comm comm) const;
  // Collective over `created`, which may be null.
  void add_created(MPI_Comm parent, MPI_Comm created);

 private:
  const Entry* attach(MPI_Comm comm, std::optional<core::Team> team) const;
  [[nodiscard]] std::vector<int> world_ranks(MPI_Comm comm) const;

  core::Context& context_;
  int key_ = MPI_KEYVAL_INVALID;
  MPI_Group world_group_{};
  const Entry* world_ = nullptr;
  std::atomic<std::uint64_t> teams_named_ = 0;
};

// Held during a constructor that is no duplication. Open MPI's MPI_Comm_create_group copies attributes,
// although MPI says that it does not, and would so advance the parent's sequence on some of its ranks only.
class NotDuplicating {
 public:
  NotDuplicating() { active = true; }
  NotDuplicating(const NotDuplicating&) = delete;
  ~NotDuplicating() { active = false; }

  static inline thread_local bool active = false;
};

bool is_intercommunicator(MPI_Comm comm);

}  // namespace sidelane::mpi

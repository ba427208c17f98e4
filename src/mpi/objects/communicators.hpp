// Gives each communicator a team. The team is an attribute, so the library copies it in every form of
// MPI_Comm_dup and deletes it with the communicator.
#pragma once

#include <atomic>

#include "api/context.hpp"
#include "mpi/abi/library.hpp"
#include "mpi/objects/bound_buffers.hpp"
#include "mpi/objects/handle_cache.hpp"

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
  // Blocking calls on a communicator never overlap.
  BoundBuffers blocking_buffers;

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
  void add_predefined() const;
  // A communicator that has the context's ranks, in their order.
  void add_whole(MPI_Comm comm) const;
  void rename(MPI_Comm comm, const char* name) const;

  static const Entry* find_cached(MPI_Comm comm) { return cache.find(comm); }
  // Null for an intercommunicator, and for one whose creation was not seen.
  const Entry* find(MPI_Comm comm) const {
    const Entry* cached = cache.find(comm);
    return cached != nullptr ? cached : look_up(comm);
  }
  // Collective over `created`, which may be null.
  void add_created(MPI_Comm parent, MPI_Comm created);
  // For one without a parent. MPI_Init is collective, so all of the job's ranks in it have an engine.
  void add_created(MPI_Comm created);

 private:
  static int on_free(MPI_Comm comm, int key, void* value, void* extra);
  const Entry* look_up(MPI_Comm comm) const;
  void attach(MPI_Comm comm, std::optional<core::Team> team) const;
  // Of its first `count` ranks.
  [[nodiscard]] std::vector<int> world_ranks(MPI_Comm comm, int count) const;
  void add_within_job(MPI_Comm created);

  static inline constinit HandleCache<MPI_Comm, Entry> cache;

  core::Context& context_;
  int key_ = MPI_KEYVAL_INVALID;
  MPI_Group world_group_{};
  std::atomic<std::uint64_t> teams_named_ = 0;
};

// Held during a constructor. The team's attribute is copied only in a duplication that we see, of that very
// parent. Open MPI also copies attributes in MPI_Comm_create_group, which only some of the parent's ranks
// call, and that must not advance the parent's sequence.
class Constructing {
 public:
  // With the parent, for a duplication.
  explicit Constructing(std::optional<MPI_Comm> parent) : outer_(std::exchange(duplicated, parent)) {}
  Constructing(const Constructing&) = delete;
  ~Constructing() { duplicated = outer_; }

  // True once in a duplication of `parent`.
  static bool take(MPI_Comm parent) {
    return duplicated == parent && std::exchange(duplicated, std::nullopt);
  }

 private:
  static inline thread_local std::optional<MPI_Comm> duplicated;
  std::optional<MPI_Comm> outer_;  // the program's attribute functions may make communicators too
};

bool is_intercommunicator(MPI_Comm comm);
// Nothing if it has no topology.
std::optional<core::Neighbors> neighbors_of(MPI_Comm comm, int rank);

}  // namespace sidelane::mpi

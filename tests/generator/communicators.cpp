#include "communicators.hpp"

#include "verdict.hpp"

namespace generator {
namespace {

MPI_Comm derive(const Team& parent, const std::string& how) {
  MPI_Comm comm = MPI_COMM_NULL;
  if (how == "dup") {
    MPI_Comm_dup(parent.comm, &comm);
  } else if (how == "idup") {
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Comm_idup(parent.comm, &comm, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
  } else if (how == "reverse") {
    MPI_Comm_split(parent.comm, 0, -parent.rank, &comm);
  } else if (how == "interleave") {
    MPI_Comm_split(parent.comm, 0, parent.rank % 2, &comm);
  } else if (how == "odd_even") {
    MPI_Comm_split(parent.comm, parent.rank % 2, 0, &comm);
  } else if (how == "without_first") {
    MPI_Comm_split(parent.comm, parent.rank == 0 ? 0 : 1, 0, &comm);
  } else if (how == "host") {
    MPI_Comm_split_type(parent.comm, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &comm);
  } else if (how == "group") {
    MPI_Group group = MPI_GROUP_NULL;
    MPI_Comm_group(parent.comm, &group);
    MPI_Comm_create_group(parent.comm, group, 99, &comm);
    MPI_Group_free(&group);
  } else {
    fail("there is no way " + how);
  }
  return comm;
}

}  // namespace

Team Communicators::team_for(const Step& step) const {
  const std::string name = step.word("comm");
  if (name == "self") return Team(MPI_COMM_SELF);
  return Team(slots_.contains(name) ? slots_.at(name) : MPI_COMM_WORLD);
}

void Communicators::make(const Step& step) {
  MPI_Comm comm = derive(team_for(step), step.word("how", "dup"));
  const std::string slot = step.word("slot", "a");
  if (slots_.contains(slot)) retire(slots_[slot]);
  slots_[slot] = comm;
}

void Communicators::retire(MPI_Comm comm) {
  retired_.emplace(steps_ + mix(steps_, Team(MPI_COMM_WORLD).rank) % 3, comm);
}

void Communicators::end_step() {
  const auto [first, last] = retired_.equal_range(steps_++);
  for (auto entry = first; entry != last; ++entry) MPI_Comm_free(&entry->second);
  retired_.erase(first, last);
}

void Communicators::free_all() {
  for (auto& [slot, comm] : slots_) retire(comm);
  slots_.clear();
  while (!retired_.empty()) end_step();
}

}  // namespace generator

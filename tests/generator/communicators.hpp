// The communicators that outlive a step. Ranks free each at different times, as both libraries allow.
#pragma once

#include "call.hpp"

namespace generator {

class Communicators {
 public:
  // The step's `comm`: self, or a slot. An empty slot stands for the world.
  Team team_for(const Step& step) const;
  // Runs a `make` step, which fills its `slot` from its `comm`.
  void make(const Step& step);
  // Frees it within the next few steps.
  void retire(MPI_Comm comm);
  void end_step();
  void free_all();

 private:
  std::map<std::string, MPI_Comm> slots_;
  std::multimap<uint64_t, MPI_Comm> retired_;  // by the step at whose end they go
  uint64_t steps_ = 0;
};

}  // namespace generator

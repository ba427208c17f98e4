// One collective call with its buffers and its computed answer.
#pragma once

#include <memory>

#include "buffer.hpp"

namespace generator {

// A communicator, and this process's place in it.
struct Team {
  explicit Team(MPI_Comm comm) : comm(comm) {
    MPI_Comm_rank(comm, &rank);
    MPI_Comm_size(comm, &size);
  }
  // A step names ranks by any number, since it does not know the size.
  int named(const Step& step, const std::string& option) const { return step.number(option) % size; }
  int ahead(int distance) const { return (rank + distance % size + size) % size; }

  MPI_Comm comm;
  int rank = 0;
  int size = 0;
};

// In a neighbourhood collective each rank sends to the next one or two. `direction` is 1 for those, and -1
// for the ranks that it hears from.
std::vector<int> neighbours(const Team& team, int direction);

struct Arguments {
  const void* in = nullptr;
  void* out = nullptr;
  const Buffer& sent;
  const Buffer& received;
  int root = 0;
  MPI_Op op = MPI_OP_NULL;
};

// The step's form, or a simpler one where the library lacks that or gets it wrong.
std::string form_of(const Step& step);
// Calls the step's MPI function in the step's form. A blocking one gives a null request.
MPI_Request issue(const Step& step, const Arguments& arguments, MPI_Comm comm);

class Call {
 public:
  virtual ~Call() = default;
  // Different salts give different data.
  virtual void fill(uint64_t salt) = 0;
  virtual Arguments arguments() = 0;
  // Fails unless the buffers hold the answer and nothing else has changed. Returns a hash of the answer.
  virtual uint64_t check() = 0;
};

std::unique_ptr<Call> make_movement(const Step& step, const Team& team);
std::unique_ptr<Call> make_reduction(const Step& step, const Team& team);

inline bool is_reduction(const std::string& name) {
  return name.find("reduce") != std::string::npos || name.ends_with("scan");
}

// A rank may be absent only from a call of no data.
inline int count_of(const Step& step) { return step.has("absent") ? 0 : step.number("count", 1); }

}  // namespace generator

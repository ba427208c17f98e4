// SIDELANE_VERIFY: the library runs the call on the program's buffers, Sidelane on copies, and the two
// results are compared. The program gets the library's.
#pragma once

#include "api/meter.hpp"
#include "mpi/objects/user_buffer.hpp"

namespace sidelane::mpi {

class Verifier {
 public:
  Verifier() = default;
  Verifier(const Verifier&) = delete;
  ~Verifier();

  // Where the library puts its request for the same call.
  MPI_Request* request() { return &request_; }
  // Before the operation is posted, with its input in place.
  void begin(core::Context& context, const core::Operation& operation);
  bool is_done();
  // Counts a difference, and prints this process's first.
  void compare(const core::Operation& operation, StagedBuffer& received, core::Meter& meter) const;

 private:
  std::optional<std::string> find_difference(const core::Operation& operation, StagedBuffer& received) const;

  core::Context* context_ = nullptr;
  MPI_Request request_ = MPI_REQUEST_NULL;
  // A floating-point sum is repeated on absolute values, to know how far rounding can move it.
  core::Operation magnitudes_;
  std::vector<std::byte> magnitudes_in_;
  std::vector<std::byte> magnitudes_out_;
};

}  // namespace sidelane::mpi

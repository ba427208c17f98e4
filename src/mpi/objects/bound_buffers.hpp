// A call's two buffers as the engine gets them: the program's own, or packed copies where it cannot use
// those.
#pragma once

#include "mpi/describe.hpp"
#include "mpi/objects/overlap.hpp"

namespace sidelane::mpi {

class BoundBuffers {
 public:
  // Checks the arguments and completes the description, whose team and collective are set.
  void bind(const CallSite& site, const Arguments& arguments, std::pair<Type, Op> reduction,
            core::Descriptor& call, bool must_copy);
  // Before each start, and after each success.
  void stage_input(const core::Descriptor& call);
  void deliver_output(const core::Descriptor& call);
  void clear() {
    send_copy_.reset();
    receive_copy_.reset();
  }

  // Only with `must_copy` is there always one.
  StagedBuffer& receive_copy() { return *receive_copy_; }

 private:
  UserBlocks blocks_;
  OverlapCheck overlap_;
  std::unique_ptr<StagedBuffer> send_copy_;
  std::unique_ptr<StagedBuffer> receive_copy_;
};

}  // namespace sidelane::mpi

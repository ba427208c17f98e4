// One rank's buffers for a Case, in random datatypes, and the MPI call on them.
#pragma once

#include "mpi/random_types.hpp"
#include "support/model.hpp"

namespace sidelane::test {

class MpiCase {
 public:
  enum class Mode { blocking, nonblocking, persistent };
  static constexpr int unit = 12;  // ints; every datatype holds a divisor of it

  // `random` is the rank's own, so ranks use unlike types and counts. A `tame` case is one that the libraries
  // can run too: it reduces plain ints, and has no nested types or MPI_BOTTOM.
  MpiCase(const Case& model, int rank, std::mt19937_64& random, bool tame);

  // Frees the datatypes and spoils the argument arrays as soon as the call returns.
  MPI_Request call(MPI_Comm comm, Mode mode);
  void reset();
  // Also of what lies between the blocks.
  void check() const;

 private:
  struct Side {
    void lay_out(const std::vector<Values>& blocks, bool listed, bool typed, const IntType& common,
                 std::mt19937_64& random);
    void move_to_bottom();
    [[nodiscard]] Values filled(const Values& stream) const;
    void spoil();

    Values memory;
    std::vector<std::int64_t> positions;  // in memory, of each value of the stream
    void* address = nullptr;
    std::vector<IntType> types;
    std::vector<MPI_Datatype> handles;
    std::vector<int> counts;
    std::vector<int> offsets;
  };
  template <class Count, class Offset>
  int dispatch(MPI_Comm comm, Mode mode, MPI_Request* request);

  Case model_;
  int rank_;
  bool large_counts_;  // where the library has them
  Side send_;
  Side receive_;
  Values sent_;
  Values before_;
  Values after_;
};

}  // namespace sidelane::test

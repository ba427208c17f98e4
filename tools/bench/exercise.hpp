// One collective or exchange of one size, with its buffers, on the MPI library or on Sidelane.
#pragma once

#include <cstdlib>
#include <memory>
#include <vector>

#include "mpi/abi/library.hpp"
#include "schedule/collective.hpp"
#include "schedule/topology.hpp"

namespace sidelane::bench {

enum class Contender { library, sidelane };

enum class Memory { heap, mpi_alloc_mem };

// All blocks are equal, the first root is rank 0, reductions are sums of 64-bit integers, and neighbours form
// a ring.
class Exercise {
 public:
  static constexpr int per_cache_line = 8;

  Exercise(core::Collective collective, std::uint64_t bytes, Memory memory = Memory::heap);
  Exercise(const Exercise&) = delete;
  ~Exercise();

  // New values each time, so that they lie in this rank's cache as a program's would, and stale results show.
  // Both this and check() look at every `step`th value.
  void fill(int step = 1);
  void move_root() { root_ = root_ + 1 == size_ ? 0 : root_ + 1; }
  // The blocking form if `request` is null. Otherwise there must be room for request_count().
  void call(Contender contender, MPI_Request* request);
  [[nodiscard]] int request_count() const { return is_exchange() ? 2 : 1; }
  // Throws if the result is wrong.
  void check(Contender contender, int step = 1) const;
  [[nodiscard]] int ranks() const { return size_; }

  // What the busiest link must carry at the least, for the bus bandwidth.
  [[nodiscard]] double bus_bytes() const;

 private:
  // A block of the result is the sum of input block `source` over ranks [from, end).
  struct Terms {
    int source;
    int from;
    int end;
  };

  using Buffer = std::unique_ptr<std::int64_t, void (*)(void*)>;

  [[nodiscard]] bool is_exchange() const { return traits(collective_).is_message(); }
  [[nodiscard]] int previous() const { return (rank_ + size_ - 1) % size_; }
  [[nodiscard]] int blocks_of(core::Direction direction, int root) const {
    return is_exchange() ? 1 : team_.blocks(collective_, direction, root);
  }
  void exchange(bool ours, MPI_Request* requests);
  [[nodiscard]] Buffer allocate(core::Direction direction, Memory memory) const;
  [[nodiscard]] Terms terms_of(int block) const;
  [[nodiscard]] std::int64_t first_value(int rank, int block) const {
    return (round_ * 4099 + rank) * 4099 + block;
  }

  core::Collective collective_;
  int rank_ = 0;
  int size_ = 0;
  int root_ = 0;
  int count_;
  core::Topology team_;
  MPI_Comm comm_{};
  std::int64_t round_ = 0;
  Buffer send_{nullptr, std::free};
  Buffer receive_{nullptr, std::free};
  std::vector<int> counts_;
  std::vector<int> offsets_;
  std::vector<int> byte_offsets_;
  std::vector<MPI_Aint> wide_offsets_;
  std::vector<MPI_Datatype> types_;
};

}  // namespace sidelane::bench

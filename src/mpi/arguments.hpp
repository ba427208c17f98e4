// The arguments of any MPI collective, in one form. The arrays are the caller's and valid only during its
// call.
#pragma once

#include <cstdint>

#include "mpi/abi/library.hpp"
#include "schedule/collective.hpp"

namespace sidelane::mpi {

// An array of int, MPI_Aint or MPI_Count.
class Integers {
 public:
  Integers() = default;
  template <class T>
  Integers(const T* values)
      : values_(values),
        read_([](const void* all, int i) -> std::int64_t { return static_cast<const T*>(all)[i]; }) {}

  explicit operator bool() const { return values_ != nullptr; }
  std::int64_t operator[](int i) const { return read_(values_, i); }

 private:
  const void* values_ = nullptr;
  std::int64_t (*read_)(const void*, int) = nullptr;
};

struct BufferArguments {
  BufferArguments() = default;
  BufferArguments(const void* buffer, std::int64_t elements, MPI_Datatype datatype)
      : data(buffer), count(elements), type(datatype) {}
  BufferArguments(const void* buffer, Integers elements, Integers offsets, MPI_Datatype datatype)
      : data(buffer), type(datatype), counts(elements), displacements(offsets) {}
  BufferArguments(const void* buffer, Integers elements, Integers offsets, const MPI_Datatype* datatypes)
      : data(buffer), counts(elements), displacements(offsets), types(datatypes) {}

  const void* data = nullptr;
  std::int64_t count = 0;
  MPI_Datatype type{};
  Integers counts;
  Integers displacements;
  const MPI_Datatype* types = nullptr;
};

struct Arguments {
  // An aggregate would be cleared as a whole first, which costs as much as routing the call.
  Arguments(const BufferArguments& from = {}, const BufferArguments& to = {}, int root_rank = 0,
            MPI_Op operation = {})
      : send(from), receive(to), root(root_rank), op(operation) {}

  BufferArguments send;
  BufferArguments receive;
  int root;
  MPI_Op op;
};

enum class Mode { blocking, nonblocking, persistent };

struct CallSite {
  const char* function;
  core::Collective collective;
  Mode mode;
  MPI_Comm comm;
};

}  // namespace sidelane::mpi

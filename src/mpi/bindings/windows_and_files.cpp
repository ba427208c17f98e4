// The one-sided and file functions that open a request or may wait long. The library runs them all.
#include "mpi/bindings/observed.hpp"

using namespace sidelane::mpi;

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types and parameter lists
#define ORIGIN(Void, Count) Void *data, Count count, MPI_Datatype type
#define TARGET(Count) int peer, MPI_Aint offset, Count target_count, MPI_Datatype target_type
#define TARGET_NAMES peer, offset, target_count, target_type
#define ACCESSED message(CallKind::one_sided, target_count, target_type, peer, {})

// `c` is the suffix of the large-count forms.
#define ONE_SIDED(Count, c)                                                                               \
  WITH_REQUEST(MPI_Rput##c, nonblocking, (ORIGIN(const void, Count), TARGET(Count), MPI_Win window),      \
               (data, count, type, TARGET_NAMES, window), ACCESSED)                                       \
  WITH_REQUEST(MPI_Rget##c, nonblocking, (ORIGIN(void, Count), TARGET(Count), MPI_Win window),            \
               (data, count, type, TARGET_NAMES, window), ACCESSED)                                       \
  WITH_REQUEST(MPI_Raccumulate##c, nonblocking,                                                           \
               (ORIGIN(const void, Count), TARGET(Count), MPI_Op op, MPI_Win window),                     \
               (data, count, type, TARGET_NAMES, op, window), ACCESSED)                                   \
  WITH_REQUEST(MPI_Rget_accumulate##c, nonblocking,                                                       \
               (ORIGIN(const void, Count), void* into, Count room, MPI_Datatype room_type, TARGET(Count), \
                MPI_Op op, MPI_Win window),                                                               \
               (data, count, type, into, room, room_type, TARGET_NAMES, op, window), ACCESSED)

#define SYNCHRONISES(Name, parameters, names) BLOCKING(Name, parameters, names, {CallKind::one_sided})

#define IN_FILE \
  { CallKind::file, bytes_of(count, type) }
#define FILE_ACCESS(Blocking, Nonblocking, parameters, names) \
  WITH_STATUS(Blocking, parameters, names, IN_FILE)           \
  WITH_REQUEST(Nonblocking, nonblocking, parameters, names, IN_FILE)
#define AT_POINTER(Void, Count, Blocking, Nonblocking) \
  FILE_ACCESS(Blocking, Nonblocking, (MPI_File file, ORIGIN(Void, Count)), (file, data, count, type))
#define AT_OFFSET(Void, Count, Blocking, Nonblocking)                                         \
  FILE_ACCESS(Blocking, Nonblocking, (MPI_File file, MPI_Offset offset, ORIGIN(Void, Count)), \
              (file, offset, data, count, type))
#define FILE_FORMS(Void, Count, verb, c)                                             \
  AT_POINTER(Void, Count, MPI_File_##verb##c, MPI_File_i##verb##c)                   \
  AT_POINTER(Void, Count, MPI_File_##verb##_all##c, MPI_File_i##verb##_all##c)       \
  AT_POINTER(Void, Count, MPI_File_##verb##_shared##c, MPI_File_i##verb##_shared##c) \
  AT_OFFSET(Void, Count, MPI_File_##verb##_at##c, MPI_File_i##verb##_at##c)          \
  AT_OFFSET(Void, Count, MPI_File_##verb##_at_all##c, MPI_File_i##verb##_at_all##c)

// clang-format off
ONE_SIDED(int, )
SYNCHRONISES(MPI_Win_fence, (int assertion, MPI_Win window), (assertion, window))
SYNCHRONISES(MPI_Win_complete, (MPI_Win window), (window))
SYNCHRONISES(MPI_Win_wait, (MPI_Win window), (window))
SYNCHRONISES(MPI_Win_unlock, (int peer, MPI_Win window), (peer, window))
SYNCHRONISES(MPI_Win_unlock_all, (MPI_Win window), (window))
SYNCHRONISES(MPI_Win_flush, (int peer, MPI_Win window), (peer, window))
SYNCHRONISES(MPI_Win_flush_all, (MPI_Win window), (window))
FILE_FORMS(void, int, read, )
FILE_FORMS(const void, int, write, )

ONE_SIDED(MPI_Count, _c)
FILE_FORMS(void, MPI_Count, read, _c)
FILE_FORMS(const void, MPI_Count, write, _c)
// clang-format on
// NOLINTEND(bugprone-macro-parentheses)

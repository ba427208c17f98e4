// MPI's point-to-point functions. The library matches and moves all messages.
#include "mpi/bindings/observed.hpp"

using namespace sidelane::mpi;

namespace {

constexpr CallKind sending = kind_of(sidelane::core::message_send);
constexpr CallKind receiving = kind_of(sidelane::core::message_receive);

Transfer received(CallKind kind, const MPI_Status& status, MPI_Comm comm) {
  return {kind, received_bytes(status), comm, status.MPI_SOURCE};
}

Transfer larger(const Transfer& one, const Transfer& other) { return one.bytes >= other.bytes ? one : other; }

}  // namespace

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types and parameter lists
#define MESSAGE(Void, Count) Void *data, Count count, MPI_Datatype type, int peer, int tag, MPI_Comm comm
#define MESSAGE_NAMES data, count, type, peer, tag, comm
#define POSTED(kind) message(kind, count, type, peer, comm)

#define SEND_MODE(Count, Blocking, Nonblocking, Persistent)                                              \
  BLOCKING(Blocking, (MESSAGE(const void, Count)), (MESSAGE_NAMES), POSTED(sending))                     \
  WITH_REQUEST(Nonblocking, nonblocking, (MESSAGE(const void, Count)), (MESSAGE_NAMES), POSTED(sending)) \
  WITH_REQUEST(Persistent, persistent, (MESSAGE(const void, Count)), (MESSAGE_NAMES), POSTED(sending))

#define EXCHANGE(Count)                                                                        \
  const void *data, Count count, MPI_Datatype type, int peer, int tag, void *into, Count room, \
      MPI_Datatype room_type, int source, int source_tag, MPI_Comm comm
#define EXCHANGE_NAMES data, count, type, peer, tag, into, room, room_type, source, source_tag, comm
#define REPLACE(Count) \
  void *data, Count count, MPI_Datatype type, int peer, int tag, int source, int source_tag, MPI_Comm comm
#define REPLACE_NAMES data, count, type, peer, tag, source, source_tag, comm
#define EXCHANGED larger(POSTED(CallKind::sendrecv), received(CallKind::sendrecv, status, comm))
#define MATCHED(Count) void *data, Count count, MPI_Datatype type, MPI_Message *matched

// `c` is the suffix of the large-count forms.
#define POINT_TO_POINT(Count, c)                                                                             \
  SEND_MODE(Count, MPI_Send##c, MPI_Isend##c, MPI_Send_init##c)                                              \
  SEND_MODE(Count, MPI_Ssend##c, MPI_Issend##c, MPI_Ssend_init##c)                                           \
  SEND_MODE(Count, MPI_Bsend##c, MPI_Ibsend##c, MPI_Bsend_init##c)                                           \
  SEND_MODE(Count, MPI_Rsend##c, MPI_Irsend##c, MPI_Rsend_init##c)                                           \
  WITH_STATUS(MPI_Recv##c, (MESSAGE(void, Count)), (MESSAGE_NAMES), received(receiving, status, comm))       \
  WITH_REQUEST(MPI_Irecv##c, nonblocking, (MESSAGE(void, Count)), (MESSAGE_NAMES), POSTED(receiving))        \
  WITH_REQUEST(MPI_Recv_init##c, persistent, (MESSAGE(void, Count)), (MESSAGE_NAMES), POSTED(receiving))     \
  WITH_STATUS(MPI_Mrecv##c, (MATCHED(Count)), (data, count, type, matched), received(receiving, status, {})) \
  WITH_REQUEST(MPI_Imrecv##c, nonblocking, (MATCHED(Count)), (data, count, type, matched),                   \
               {receiving, bytes_of(count, type)})                                                           \
  WITH_STATUS(MPI_Sendrecv##c, (EXCHANGE(Count)), (EXCHANGE_NAMES), EXCHANGED)                               \
  WITH_STATUS(MPI_Sendrecv_replace##c, (REPLACE(Count)), (REPLACE_NAMES), EXCHANGED)

#define NONBLOCKING_EXCHANGES(Count, c)                                                               \
  WITH_REQUEST(                                                                                       \
      MPI_Isendrecv##c, nonblocking, (EXCHANGE(Count)), (EXCHANGE_NAMES),                             \
      larger(POSTED(CallKind::sendrecv), message(CallKind::sendrecv, room, room_type, source, comm))) \
  WITH_REQUEST(MPI_Isendrecv_replace##c, nonblocking, (REPLACE(Count)), (REPLACE_NAMES),              \
               {CallKind::sendrecv, bytes_of(count, type), comm})

#define PARTITIONED(Name, Void, kind)                                                          \
  WITH_REQUEST(Name, persistent,                                                               \
               (Void * data, int parts, MPI_Count count, MPI_Datatype type, int peer, int tag, \
                MPI_Comm comm, MPI_Info info),                                                 \
               (data, parts, count, type, peer, tag, comm, info),                              \
               message(kind, parts* count, type, peer, comm))

// clang-format off
POINT_TO_POINT(int, )
WITH_STATUS(MPI_Probe, (int peer, int tag, MPI_Comm comm), (peer, tag, comm), {CallKind::probe, 0, comm})
WITH_STATUS(MPI_Mprobe, (int peer, int tag, MPI_Comm comm, MPI_Message* matched), (peer, tag, comm, matched),
            {CallKind::probe, 0, comm})
WITH_STATUS(MPI_Iprobe, (int peer, int tag, MPI_Comm comm, int* flag), (peer, tag, comm, flag),
            {CallKind::probe, 0, comm})
WITH_STATUS(MPI_Improbe, (int peer, int tag, MPI_Comm comm, int* flag, MPI_Message* matched),
            (peer, tag, comm, flag, matched), {CallKind::probe, 0, comm})

POINT_TO_POINT(MPI_Count, _c)
NONBLOCKING_EXCHANGES(int, )
NONBLOCKING_EXCHANGES(MPI_Count, _c)
PARTITIONED(MPI_Psend_init, const void, sending)
PARTITIONED(MPI_Precv_init, void, receiving)
// clang-format on
// NOLINTEND(bugprone-macro-parentheses)

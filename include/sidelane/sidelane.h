/* Sidelane's C API. docs/api.md describes it; sidelane.hpp wraps it for C++20.
 * Every function may be called from any thread. Posts to one team must come in the same order on all ranks.
 */
#ifndef SIDELANE_SIDELANE_H
#define SIDELANE_SIDELANE_H

/* NOLINTBEGIN(modernize-*): this header is C. */
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
#define SIDELANE_ANY_VALUE : int /* so that a wrong value can be looked at and refused */
extern "C" {
#else
#define SIDELANE_ANY_VALUE
#endif

typedef enum sidelane_status SIDELANE_ANY_VALUE {
  SIDELANE_OK = 0,
  SIDELANE_PENDING = 1,          /* not complete within the time given; no error */
  SIDELANE_INVALID_ARGUMENT = 2, /* also a bad setting; nothing was sent */
  SIDELANE_MISMATCH = 3,         /* ranks disagree on a call or on a setting */
  SIDELANE_CANCELLED = 4,
  SIDELANE_PEER_FAILED = 5, /* another rank, an engine, or the way to it */
  SIDELANE_UNAVAILABLE = 6, /* the engine cannot start */
  SIDELANE_NO_MEMORY = 7,
  SIDELANE_INTERNAL = 8,
  SIDELANE_TIMED_OUT = 9 /* no progress for SIDELANE_TIMEOUT, or the team's own */
} sidelane_status;

typedef enum sidelane_type SIDELANE_ANY_VALUE {
  SIDELANE_BYTE = 0,
  SIDELANE_BOOL,
  SIDELANE_INT8,
  SIDELANE_INT16,
  SIDELANE_INT32,
  SIDELANE_INT64,
  SIDELANE_UINT8,
  SIDELANE_UINT16,
  SIDELANE_UINT32,
  SIDELANE_UINT64,
  SIDELANE_FLOAT16,
  SIDELANE_BFLOAT16,
  SIDELANE_FLOAT,
  SIDELANE_DOUBLE,
  SIDELANE_LONG_DOUBLE,
  SIDELANE_FLOAT128,
  SIDELANE_COMPLEX_FLOAT,
  SIDELANE_COMPLEX_DOUBLE,
  SIDELANE_COMPLEX_LONG_DOUBLE,
  SIDELANE_COMPLEX_FLOAT128,
  /* struct { value; index; } for SIDELANE_MINLOC and SIDELANE_MAXLOC */
  SIDELANE_INT16_INT32,
  SIDELANE_INT32_INT32,
  SIDELANE_INT64_INT32,
  SIDELANE_FLOAT_INT32,
  SIDELANE_DOUBLE_INT32,
  SIDELANE_LONG_DOUBLE_INT32,
  SIDELANE_FLOAT_FLOAT,
  SIDELANE_DOUBLE_DOUBLE
} sidelane_type;

typedef enum sidelane_op SIDELANE_ANY_VALUE {
  SIDELANE_SUM = 0,
  SIDELANE_PROD,
  SIDELANE_MIN,
  SIDELANE_MAX,
  SIDELANE_LAND,
  SIDELANE_LOR,
  SIDELANE_LXOR,
  SIDELANE_BAND,
  SIDELANE_BOR,
  SIDELANE_BXOR,
  SIDELANE_MINLOC,
  SIDELANE_MAXLOC,
  SIDELANE_AVG /* of floating-point types: the sum, divided by the team's size; not in scans */
} sidelane_op;

typedef enum sidelane_collective SIDELANE_ANY_VALUE {
  SIDELANE_BARRIER = 0,
  SIDELANE_BCAST,
  SIDELANE_GATHER,
  SIDELANE_GATHERV,
  SIDELANE_SCATTER,
  SIDELANE_SCATTERV,
  SIDELANE_ALLGATHER,
  SIDELANE_ALLGATHERV,
  SIDELANE_ALLTOALL,
  SIDELANE_ALLTOALLV,
  SIDELANE_ALLTOALLW,
  SIDELANE_REDUCE,
  SIDELANE_ALLREDUCE,
  SIDELANE_REDUCE_SCATTER,
  SIDELANE_REDUCE_SCATTER_BLOCK,
  SIDELANE_SCAN,
  SIDELANE_EXSCAN,
  SIDELANE_NEIGHBOR_ALLGATHER,
  SIDELANE_NEIGHBOR_ALLGATHERV,
  SIDELANE_NEIGHBOR_ALLTOALL,
  SIDELANE_NEIGHBOR_ALLTOALLV,
  SIDELANE_NEIGHBOR_ALLTOALLW
} sidelane_collective;

typedef enum sidelane_direction SIDELANE_ANY_VALUE { SIDELANE_SEND = 0, SIDELANE_RECEIVE } sidelane_direction;
#undef SIDELANE_ANY_VALUE

typedef struct sidelane_context sidelane_context;
typedef struct sidelane_team sidelane_team;
typedef struct sidelane_request sidelane_request;

/* One peer's part of a buffer in the v and w forms. */
typedef struct sidelane_block {
  int64_t offset; /* in elements of the buffer's type */
  int64_t count;
  sidelane_type type; /* of the counted elements in the w forms; otherwise ignored */
} sidelane_block;

/* A whole buffer. The regular forms divide it evenly among the peers. */
typedef struct sidelane_buffer {
  const void* data; /* a receive buffer is written through this pointer */
  int64_t count;
  sidelane_type type;
  const sidelane_block* blocks; /* the v and w forms; copied when the call is posted */
  int64_t block_count;
} sidelane_buffer;

/* Set what the collective uses and leave the rest zero. */
typedef struct sidelane_call {
  sidelane_collective collective;
  sidelane_buffer send;
  sidelane_buffer receive; /* also the one buffer of a bcast */
  int in_place;            /* as MPI_IN_PLACE */
  int root;
  sidelane_op op;
} sidelane_call;

/* One end of a message. The n-th send to a peer with a tag meets that peer's n-th receive from here with that
 * tag, and both must have the same number of bytes. */
typedef struct sidelane_message {
  sidelane_direction direction;
  sidelane_buffer buffer; /* all of it, or if it has blocks, those in their order */
  int peer;
  int64_t tag;
} sidelane_message;

/* Told how an operation has ended. After an error, sidelane_last_error() describes it. */
typedef void (*sidelane_callback)(sidelane_status status, void* user);
/* Returns other than 0 to end the wait of the thread that calls it. */
typedef int (*sidelane_interrupt)(void* user);

/* Gathers `bytes` from every rank into `all`, in rank order, and returns 0. Used only during creation. */
typedef int (*sidelane_allgather)(const void* mine, void* all, size_t bytes, void* user);

#define SIDELANE_FOREVER (-1) /* as a timeout */

#pragma GCC visibility push(default)

/* Describes the last error that a function returned on this thread. */
const char* sidelane_last_error(void);

/* Collective. Fails on all ranks or on none. */
sidelane_status sidelane_context_create(int rank, int size, sidelane_allgather allgather, void* user,
                                        sidelane_context** context);
/* The same, with settings such as "SIDELANE_ENGINE=node", which override the environment. */
sidelane_status sidelane_context_create_with(int rank, int size, sidelane_allgather allgather, void* user,
                                             const char* const* settings, size_t setting_count,
                                             sidelane_context** context);
/* A thread that waits calls `interrupt` about every 50 ms. If told to, sidelane_run cancels its call, and the
 * waits return SIDELANE_PENDING. Set it while no thread waits; NULL takes it away. */
sidelane_status sidelane_context_set_interrupt(sidelane_context* context, sidelane_interrupt interrupt,
                                               void* user);
/* Writes what SIDELANE_REPORT and SIDELANE_TRACE ask for, once, and is then a blocking collective of the
 * world team. If rank 0 has neither setting, it does nothing. */
sidelane_status sidelane_context_report(sidelane_context* context);
/* Cancels what is in flight. Teams, requests and buffers may be freed before or after. */
void sidelane_context_free(sidelane_context* context);
/* All ranks of the context. The context owns this team. */
sidelane_team* sidelane_context_world(sidelane_context* context);

/* Zeroed memory that peers on this host read directly and that stays registered with the network. */
sidelane_status sidelane_memory_allocate(sidelane_context* context, size_t bytes, void** memory);
void sidelane_memory_free(void* memory);

int sidelane_team_rank(const sidelane_team* team);
int sidelane_team_size(const sidelane_team* team);
/* Collective and blocking, as MPI_Comm_split. A negative color gives NULL. */
sidelane_status sidelane_team_split(sidelane_team* team, int color, int key, sidelane_team** part);
/* A team of the listed ranks of `parent`, in that order. Only they call this, with the same list and name,
 * and nobody waits. The name, which may be NULL, stands for the team in messages. */
sidelane_status sidelane_team_create(sidelane_team* parent, const int* ranks, int count, const char* name,
                                     sidelane_team** team);
/* In place of SIDELANE_TIMEOUT, for what this rank runs, posts or prepares on the team from now on. 0 brings
 * the setting back. With SIDELANE_FOREVER, no wait is reported as a stall either. */
sidelane_status sidelane_team_set_timeout(sidelane_team* team, int64_t timeout_ns);
/* Collective, without waiting: the same ranks, with edges for the neighbourhood collectives. */
sidelane_status sidelane_team_with_neighbors(sidelane_team* team, const int* sources, int source_count,
                                             const int* destinations, int destination_count,
                                             sidelane_team** graph);
void sidelane_team_free(sidelane_team* team);

/* Blocking. */
sidelane_status sidelane_run(sidelane_team* team, const sidelane_call* call);
/* Nonblocking. The call starts once `after` has completed, or at once if that is NULL. */
sidelane_status sidelane_post(sidelane_team* team, const sidelane_call* call, sidelane_request* after,
                              sidelane_request** request);
/* Persistent: prepare once, in order with the team's other calls; then start any number of times. */
sidelane_status sidelane_prepare(sidelane_team* team, const sidelane_call* call, sidelane_request** request);
sidelane_status sidelane_start(sidelane_request* request, sidelane_request* after);
/* As sidelane_post and sidelane_prepare, but in no order with the team's collectives. A persistent message
 * takes its place among those of its peer and tag at each start. */
sidelane_status sidelane_post_message(sidelane_team* team, const sidelane_message* message,
                                      sidelane_request* after, sidelane_request** request);
sidelane_status sidelane_prepare_message(sidelane_team* team, const sidelane_message* message,
                                         sidelane_request** request);

/* An event is a request that completes when the program signals it, once. */
sidelane_status sidelane_event_create(sidelane_context* context, sidelane_request** event);
sidelane_status sidelane_event_signal(sidelane_request* event);

/* These return SIDELANE_OK, SIDELANE_PENDING or the operation's error. A timeout of 0 tests. */
sidelane_status sidelane_wait(sidelane_request* request, int64_t timeout_ns);
/* Skips NULL entries. `index` is that of the first request that has completed or failed. */
sidelane_status sidelane_wait_any(sidelane_request* const* requests, size_t count, int64_t timeout_ns,
                                  size_t* index);
/* Waits for one block of an all-to-all's or allgather's receive buffer, which is then the program's. */
sidelane_status sidelane_wait_block(sidelane_request* request, int block, int64_t timeout_ns);
/* Has `callback` called once, when the operation has completed, failed or been cancelled: at once if it has,
 * and otherwise on a thread that the context keeps for callbacks. It may call any function, and free the
 * request. */
sidelane_status sidelane_on_completion(sidelane_request* request, sidelane_callback callback, void* user);
/* Cancels the operation if it is in flight, which fails it on the peers too. */
void sidelane_request_free(sidelane_request* request);

#pragma GCC visibility pop

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*) */

#endif

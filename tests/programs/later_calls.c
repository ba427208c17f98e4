// Uses the calls of later versions of MPI that the library has, and asks for them by weak references, as
// programs that are built for several versions do. It prints which it found.
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

#define OPTIONAL(own, name, parameters) extern int own parameters __asm__(#name) __attribute__((weak));
OPTIONAL(status_all, MPI_Request_get_status_all, (int, MPI_Request*, int*, MPI_Status*))
OPTIONAL(status_any, MPI_Request_get_status_any, (int, MPI_Request*, int*, int*, MPI_Status*))
OPTIONAL(status_some, MPI_Request_get_status_some, (int, MPI_Request*, int*, int*, MPI_Status*))
OPTIONAL(is_complete, MPIX_Request_is_complete, (MPI_Request))
OPTIONAL(to_int, MPI_Request_toint, (MPI_Request))
OPTIONAL(large_sum, MPI_Iallreduce_c,
         (const void*, void*, MPI_Count, MPI_Datatype, MPI_Op, MPI_Comm, MPI_Request*))
#define PERSISTENT_SUM (const void*, void*, int, MPI_Datatype, MPI_Op, MPI_Comm, MPI_Info, MPI_Request*)
OPTIONAL(standard_init, MPI_Allreduce_init, PERSISTENT_SUM)
OPTIONAL(extension_init, MPIX_Allreduce_init, PERSISTENT_SUM)
extern MPI_Request from_int(int) __asm__("MPI_Request_fromint") __attribute__((weak));

#define CHECK(condition) ((condition) ? (void)0 : (fprintf(stderr, "failed: %s\n", #condition), exit(1)))

enum { count = 5000, tag = 7 };
static int rank;
static int values[count];

static void fill(void) {
  for (int i = 0; i < count; ++i) values[i] = rank + i;
}

static void check_sum(void) {
  for (int i = 0; i < count; ++i) CHECK(values[i] == 1 + 2 * i);
}

// Before rank 1 has posted anything.
static void check_pending(MPI_Request* requests) {
  int flag = -1;
  int found = -1;
  int indices[3];
  if (is_complete) CHECK(!is_complete(requests[1]) && !is_complete(requests[2]));
  if (!status_all) return;
  CHECK(status_all(3, requests, &flag, MPI_STATUSES_IGNORE) == MPI_SUCCESS && !flag);
  CHECK(status_any(3, requests, &found, &flag, MPI_STATUS_IGNORE) == MPI_SUCCESS && !flag);
  CHECK(status_some(3, requests, &found, indices, MPI_STATUSES_IGNORE) == MPI_SUCCESS && found == 0);
}

// The collective ends, and the message is not yet sent.
static void await_collective(MPI_Request* requests) {
  int flag = 0;
  int found = -1;
  int indices[3];
  while (is_complete && !is_complete(requests[1]))
    MPI_Iprobe(1, 0, MPI_COMM_WORLD, &found, MPI_STATUS_IGNORE);
  if (is_complete) check_sum();
  if (!status_all) return;
  while (!flag) status_any(3, requests, &found, &flag, MPI_STATUS_IGNORE);
  CHECK(found == 1);
  check_sum();
  status_some(3, requests, &found, indices, MPI_STATUSES_IGNORE);
  CHECK(found == 1 && indices[0] == 1);
  status_all(3, requests, &flag, MPI_STATUSES_IGNORE);
  CHECK(!flag);
}

static void inspect_requests(void) {
  int message = 0;
  MPI_Request requests[3] = {MPI_REQUEST_NULL, MPI_REQUEST_NULL, MPI_REQUEST_NULL};
  MPI_Status statuses[3];
  fill();
  if (rank == 1) MPI_Recv(NULL, 0, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  large_sum ? large_sum(MPI_IN_PLACE, values, count, MPI_INT, MPI_SUM, MPI_COMM_WORLD, &requests[1])
            : MPI_Iallreduce(MPI_IN_PLACE, values, count, MPI_INT, MPI_SUM, MPI_COMM_WORLD, &requests[1]);
  if (to_int) requests[1] = from_int(to_int(requests[1]));
  MPI_Irecv(&message, 1, MPI_INT, rank, tag, MPI_COMM_WORLD, &requests[2]);
  if (rank == 0) {
    check_pending(requests);
    MPI_Send(NULL, 0, MPI_INT, 1, 0, MPI_COMM_WORLD);
  }
  await_collective(requests);
  MPI_Send(&rank, 1, MPI_INT, rank, tag, MPI_COMM_WORLD);
  for (int flag = 0; status_all && !flag;) status_all(3, requests, &flag, statuses);
  CHECK(!status_all || statuses[2].MPI_TAG == tag);
  CHECK(requests[1] != MPI_REQUEST_NULL && requests[2] != MPI_REQUEST_NULL);
  CHECK(MPI_Waitall(3, requests, statuses) == MPI_SUCCESS && message == rank);
  check_sum();
}

static void persist(void) {
  MPI_Request request = MPI_REQUEST_NULL;
  (standard_init ? standard_init : extension_init)(MPI_IN_PLACE, values, count, MPI_INT, MPI_SUM,
                                                   MPI_COMM_WORLD, MPI_INFO_NULL, &request);
  fill();
  MPI_Start(&request);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  check_sum();
  MPI_Request_free(&request);
}

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  if (rank == 0) {
    printf("found:%s%s%s%s%s%s\n", status_all ? " get_status_all" : "", is_complete ? " is_complete" : "",
           to_int ? " toint" : "", large_sum ? " Iallreduce_c" : "",
           standard_init ? " MPI_Allreduce_init" : "", extension_init ? " MPIX_Allreduce_init" : "");
  }
  inspect_requests();
  if (standard_init || extension_init) persist();
  return MPI_Finalize();
}

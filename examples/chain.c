/* The C API: an allreduce that starts on an event, and a persistent scan that starts when that completes. */
#include <sidelane/from_mpi.h>
#include <stdio.h>

static void check(sidelane_status status) {
  if (status == SIDELANE_OK) return;
  fprintf(stderr, "%s\n", sidelane_last_error());
  MPI_Abort(MPI_COMM_WORLD, 1);
}

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  sidelane_context* context = NULL;
  check(sidelane_context_from_mpi(MPI_COMM_WORLD, &context));
  sidelane_team* world = sidelane_context_world(context);

  int64_t value = 0;
  const sidelane_buffer buffer = {.data = &value, .count = 1, .type = SIDELANE_INT64};
  const sidelane_call sum = {
      .collective = SIDELANE_ALLREDUCE, .receive = buffer, .in_place = 1, .op = SIDELANE_SUM};
  const sidelane_call scan = {
      .collective = SIDELANE_SCAN, .receive = buffer, .in_place = 1, .op = SIDELANE_SUM};
  sidelane_request* filled = NULL;
  sidelane_request* summed = NULL;
  sidelane_request* scanned = NULL;
  check(sidelane_event_create(context, &filled));
  check(sidelane_post(world, &sum, filled, &summed));
  check(sidelane_prepare(world, &scan, &scanned));
  check(sidelane_start(scanned, summed));

  value = 1;
  check(sidelane_event_signal(filled));
  check(sidelane_wait(scanned, SIDELANE_FOREVER));
  const int64_t expected = (int64_t)sidelane_team_size(world) * (sidelane_team_rank(world) + 1);

  sidelane_request_free(scanned);
  sidelane_request_free(summed);
  sidelane_request_free(filled);
  sidelane_context_free(context);
  MPI_Finalize();
  return value == expected ? 0 : 1;
}

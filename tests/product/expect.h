/* For the C programs that use the compatibility headers. */
#pragma once

#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

#define EXPECT(condition) expect((condition), #condition, __LINE__)

enum { COUNT = 40000, MOST_RANKS = 4 };

struct Buffers {
  int sent[MOST_RANKS * COUNT];
  int received[2 * MOST_RANKS * COUNT];
};

static inline void expect(int holds, const char* condition, int line) {
  if (holds) return;
  fprintf(stderr, "FAILED on line %d: %s\n", line, condition);
  exit(1);
}

static inline int value(int round, int from, int to, int i) {
  return ((round * MOST_RANKS + from) * MOST_RANKS + to) * COUNT + i;
}

static inline void fill(struct Buffers* buffers, int round, int rank) {
  for (int i = 0; i < MOST_RANKS * COUNT; ++i) buffers->sent[i] = value(round, rank, i / COUNT, i % COUNT);
  for (int i = 0; i < 2 * MOST_RANKS * COUNT; ++i) buffers->received[i] = -1;
}

/* With a `stride` of 2, every other int must be untouched. */
static inline int has_arrived(const struct Buffers* buffers, int round, int rank, int ranks, int stride) {
  for (int at = 0; at < ranks * COUNT * stride; ++at) {
    const int i = at / stride;
    if (buffers->received[at] != (at % stride == 0 ? value(round, i / COUNT, rank, i % COUNT) : -1)) return 0;
  }
  return 1;
}

static inline MPI_Datatype every_other_int(void) {
  MPI_Datatype type = MPI_DATATYPE_NULL;
  MPI_Type_create_resized(MPI_INT, 0, 2 * sizeof(int), &type);
  MPI_Type_commit(&type);
  return type;
}

// Preloaded. Prints each call by which Sidelane's start or end would involve another process.
#include <dlfcn.h>
#include <mpi.h>
#include <stdio.h>

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are parameter lists
#define NOTE(name, parameters, names)                         \
  int name parameters {                                       \
    puts("called " #name);                                    \
    return ((int(*) parameters)dlsym(RTLD_NEXT, #name))names; \
  }
// NOLINTEND(bugprone-macro-parentheses)

NOTE(PMPI_Publish_name, (const char* name, MPI_Info info, const char* port), (name, info, port))
NOTE(PMPI_Allgather,
     (const void* in, int sent, MPI_Datatype in_type, void* out, int received, MPI_Datatype out_type,
      MPI_Comm comm),
     (in, sent, in_type, out, received, out_type, comm))
NOTE(PMPI_Isend,
     (const void* in, int count, MPI_Datatype type, int to, int tag, MPI_Comm comm, MPI_Request* request),
     (in, count, type, to, tag, comm, request))

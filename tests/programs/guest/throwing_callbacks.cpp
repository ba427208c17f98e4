// Exceptions of the program's own cross the layer: from an error handler that the library calls, from one
// that Sidelane calls, and from a user's operation.
#include <mpi.h>

#include <array>
#include <cstdio>
#include <exception>
#include <stdexcept>
#include <string_view>

namespace {

template <class Call>
void expect_exception(const char* name, const Call& call) try {
  call();
} catch (const std::runtime_error& error) {
  if (std::string_view(error.what()) == "ours" && std::uncaught_exceptions() == 0)
    std::printf("caught %s\n", name);
}

void on_error(MPI_Comm* /*comm*/, int* /*code*/, ...) { throw std::runtime_error("ours"); }

}  // namespace

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  MPI_Errhandler handler{};
  MPI_Comm_create_errhandler(on_error, &handler);
  MPI_Comm_set_errhandler(MPI_COMM_WORLD, handler);
  MPI_Op op{};
  MPI_Op_create([](void*, void*, int*, MPI_Datatype*) { throw std::runtime_error("ours"); }, 1, &op);
  std::array<int, 2> values{};
  MPI_Comm comm{};
  expect_exception("split", [&] { MPI_Comm_split_type(MPI_COMM_WORLD, -77, 0, MPI_INFO_NULL, &comm); });
  expect_exception("send", [&] { MPI_Send(values.data(), 1, MPI_INT, 77, 0, MPI_COMM_WORLD); });
  expect_exception("bcast", [&] { MPI_Bcast(values.data(), 1, MPI_INT, 77, MPI_COMM_WORLD); });
  expect_exception("sum",
                   [&] { MPI_Allreduce(MPI_IN_PLACE, values.data(), 2, MPI_INT, op, MPI_COMM_WORLD); });
  MPI_Finalize();
}

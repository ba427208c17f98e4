// Calls that only some libraries have.
#include <array>

#include "mpi/harness.hpp"

namespace sidelane::test {

// The library is the definition here. It is asked about one element at a time, since Open MPI's vector code
// saturates sums of bytes.
MPI_TEST(library_reductions) {
  constexpr int count = 1 << 14;
  const auto value = [](int rank, int i) {
    return static_cast<unsigned char>(rank == 0 ? i : i / 64 + i % 2);
  };
  for (MPI_Comm comm : {MPI_COMM_WORLD, MPI_COMM_SELF}) MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
  std::vector<unsigned char> own(count);
  for (int i = 0; i < count; ++i) own[i] = value(world.rank, i);
  for (MPI_Datatype type : {MPI_CHAR, MPI_CHARACTER, MPI_BYTE}) {
    for (MPI_Op op :
         {MPI_SUM, MPI_PROD, MPI_MIN, MPI_MAX, MPI_LAND, MPI_LOR, MPI_LXOR, MPI_BAND, MPI_BOR, MPI_BXOR}) {
      std::vector<unsigned char> expected(count);
      int result = MPI_SUCCESS;
      for (int i = 0; i < count && result == MPI_SUCCESS; ++i) {
        const unsigned char left = value(0, i);
        expected[i] = value(1, i);
        result = PMPI_Reduce_local(&left, &expected[i], 1, type, op);
      }
      CHECK(result == MPI_SUCCESS || type != MPI_CHAR);
      if (result != MPI_SUCCESS) continue;
      std::vector<unsigned char> got(count);
      MPI_Request request{};
      CHECK(MPI_Iallreduce(own.data(), got.data(), count, type, op, MPI_COMM_WORLD, &request) == MPI_SUCCESS);
      CHECK(finish(request) == MPI_SUCCESS && got == expected);
    }
  }
}

#if MPI_VERSION >= 4 || (defined(OPEN_MPI) && OMPI_MAJOR_VERSION >= 5)
MPI_TEST(from_group) {
  const auto check_and_free = [](MPI_Group group) {
    MPI_Comm comm{};
    MPI_Comm copy{};
    MPI_Comm_create_from_group(group, "sidelane.test", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
    MPI_Comm_dup(comm, &copy);
    for (MPI_Comm* made : {&comm, &copy}) {
      check_sum(*made, 1 << 14);
      MPI_Comm_free(made);
    }
    MPI_Group_free(&group);
  };
  MPI_Group all{};
  MPI_Group some{};
  MPI_Comm_group(MPI_COMM_WORLD, &all);
  const std::array members{2, 0};
  MPI_Group_incl(all, 2, members.data(), &some);
  if (world.rank != 1) check_and_free(some);
  check_and_free(all);

  MPI_Session session{};
  MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
  MPI_Group_from_session_pset(session, "mpi://WORLD", &all);
  check_and_free(all);
  MPI_Session_finalize(&session);
}
#endif

}  // namespace sidelane::test

// The MPI program behind `sidelane alltoall`, which has read the options. Its argument is the size of a
// rank's buffer in bytes; without one, it sends an int to each rank.
#include <dpa_all_to_all_core.h>

#include <cstdio>
#include <random>
#include <string>
#include <vector>

namespace {

enum Status { success = 0, failure = 1, usage_error = 2 };

struct Job {
  int rank = 0;
  int size = 0;
};

// A row at a time, so that rank 0 needs no room for the whole matrix.
void print_matrix(const Job& job, const char* title, std::vector<int> row) {
  const auto count = static_cast<int>(row.size());
  if (job.rank != 0) {
    MPI_Ssend(row.data(), count, MPI_INT, 0, 0, MPI_COMM_WORLD);
    return;
  }
  std::printf("%s\n", title);
  for (int from = 0; from < job.size; ++from) {
    if (from != 0) MPI_Recv(row.data(), count, MPI_INT, from, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    std::printf("rank %4d |", from);
    for (const int value : row) std::printf(" %4d", value);
    std::printf("\n");
  }
}

Status exchange(const Job& job, std::size_t bytes) {
  const std::size_t least = job.size * sizeof(int);
  if (bytes < least) {
    if (job.rank == 0)
      std::fprintf(stderr, "sidelane: --msgsize: %zu is too small; %d ranks need at least %zu bytes\n", bytes,
                   job.size, least);
    return usage_error;
  }
  const auto count = static_cast<int>(bytes / least);
  std::vector<int> sent(bytes / least * job.size);
  std::vector<int> received(sent.size(), -1);
  std::vector<int> expected(sent.size());
  std::mt19937 random(std::random_device{}() + job.rank);
  for (int& value : sent) value = std::uniform_int_distribution(0, 9999)(random);

  const doca_error_t result =
      dpa_alltoall(sent.data(), count, MPI_INT, received.data(), count, MPI_INT, MPI_COMM_WORLD);
  if (result == DOCA_ERROR_INITIALIZATION) return failure;  // which all ranks have
  if (result != DOCA_SUCCESS) MPI_Abort(MPI_COMM_WORLD, failure);
  MPI_Alltoall(sent.data(), count, MPI_INT, expected.data(), count, MPI_INT, MPI_COMM_WORLD);
  int wrong = received == expected ? 0 : 1;
  MPI_Allreduce(MPI_IN_PLACE, &wrong, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);

  print_matrix(job, "Send buffers", std::move(sent));
  print_matrix(job, "Receive buffers", std::move(received));
  if (job.rank == 0 && wrong == 0) std::printf("Every rank received the correct blocks.\n");
  if (job.rank == 0 && wrong != 0) std::fprintf(stderr, "sidelane: %d ranks received wrong blocks\n", wrong);
  return wrong == 0 ? success : failure;
}

}  // namespace

int main(int argc, char** argv) try {
  MPI_Init(&argc, &argv);
  Job job;
  MPI_Comm_rank(MPI_COMM_WORLD, &job.rank);
  MPI_Comm_size(MPI_COMM_WORLD, &job.size);
  const Status status = exchange(job, argc > 1 ? std::stoull(argv[1]) : job.size * sizeof(int));
  MPI_Finalize();
  return status;
} catch (const std::exception& error) {
  std::fprintf(stderr, "sidelane: alltoall: %s\n", error.what());
  return failure;
}

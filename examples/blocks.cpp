// The C++ API: an all-to-all on Sidelane's own buffers, whose blocks are used as they arrive.
#include <sidelane/from_mpi.hpp>

#include <cstdio>
#include <numeric>

namespace {

bool sum_of_blocks_is_right() {
  constexpr std::size_t count = 100000;
  sidelane::Context context = sidelane::from_mpi(MPI_COMM_WORLD);
  sidelane::Team& world = context.world();
  const auto send = context.allocate<long>(count * world.size());
  const auto receive = context.allocate<long>(count * world.size());
  std::fill(send.begin(), send.end(), world.rank() + 1);

  sidelane::Request request = world.post(sidelane::alltoall(send, receive));
  long sum = 0;
  for (int from = 0; from < world.size(); ++from) {
    request.wait_block(from);
    sum += std::reduce(&receive[from * count], &receive[from * count] + count);
  }
  request.wait();
  return sum == long{count} * world.size() * (world.size() + 1) / 2;
}

}  // namespace

int main(int argc, char** argv) try {
  MPI_Init(&argc, &argv);
  const bool is_right = sum_of_blocks_is_right();
  MPI_Finalize();
  return is_right ? 0 : 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}

// Sidelane beside what no library can beat.
//   mpirun -n 2 floors-openmpi copies;  mpirun -n 1 floors-openmpi kernels
//   floors copies    on two ranks: collectives on Sidelane's own buffers, and the bare copies that they need
//   floors kernels   a sum of doubles, MPI_Reduce_local, and memcpy
#include <fmt/core.h>
#include <sidelane/from_mpi.hpp>

#include <algorithm>
#include <chrono>
#include <cstring>
#include <functional>

#include "datatype/kernels.hpp"

namespace {

using namespace sidelane;

double microseconds() {
  return std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now().time_since_epoch())
      .count();
}

double slowest(double value) {
  PMPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
  return value;
}

// The contenders take turns.
std::vector<double> medians(int rounds, const std::vector<std::function<void()>>& contenders) {
  std::vector<std::vector<double>> times(contenders.size());
  for (int round = 0; round < rounds; ++round) {
    for (std::size_t i = 0; i < contenders.size(); ++i) {
      contenders[i]();  // so that each meets the caches as it leaves them
      PMPI_Barrier(MPI_COMM_WORLD);
      const double start = microseconds();
      contenders[i]();
      times[i].push_back(slowest(microseconds() - start));
    }
  }
  std::vector<double> result;
  for (std::vector<double>& each : times) {
    std::sort(each.begin(), each.end());
    result.push_back(each[each.size() / 2]);
  }
  return result;
}

void copies() {
  Context context = from_mpi(MPI_COMM_WORLD);
  Team& world = context.world();
  for (const std::size_t bytes : {1 << 20, 4 << 20, 16 << 20, 64 << 20}) {
    const Buffer<std::byte> send = context.allocate<std::byte>(2 * bytes);
    const Buffer<std::byte> receive = context.allocate<std::byte>(2 * bytes);
    const std::span block(send.data(), bytes);
    const auto copy = [&](std::size_t from, std::size_t to) {
      std::memcpy(receive.data() + to * bytes, send.data() + from * bytes, bytes);
    };
    const auto compare = [&](const char* name, const Call& call, const std::function<void()>& bare) {
      const auto times = medians(41, {[&] { world.run(call); }, bare});
      if (world.rank() == 0)
        fmt::print("{:<10} {:>3} MiB {:>9.1f} us, copies {:>9.1f} us: {:.2f}\n", name, bytes >> 20, times[0],
                   times[1], times[0] / times[1]);
    };
    compare("alltoall", alltoall(send, receive), [&] { copy(0, 0), copy(1, 1); });
    compare("allgather", allgather(block, receive), [&] { copy(0, 0), copy(1, 1); });
    compare("bcast", bcast(block, 0), [&] {
      if (world.rank() == 1) copy(0, 0);
    });
  }
}

void kernels() {
  const core::Reducer sum(Type::float64, Op::sum);
  for (const auto& [bytes, repeats] :
       {std::pair(8 << 10, 2000), std::pair(128 << 10, 100), std::pair(512 << 20, 1)}) {
    std::vector<std::byte> in(bytes);
    std::vector<std::byte> out(bytes);
    const auto repeated = [times = repeats](const auto& work) {
      return [=] {
        for (int i = 0; i < times; ++i) work();
      };
    };
    const auto times = medians(
        11, {repeated([&] { sum(in.data(), out.data(), out.data(), in.size()); }), repeated([&] {
               MPI_Reduce_local(in.data(), out.data(), static_cast<int>(in.size() / 8), MPI_DOUBLE, MPI_SUM);
             }),
             repeated([&] { std::memcpy(out.data(), in.data(), in.size()); })});
    // A sum reads two streams and writes one, and a copy reads one.
    const double moved = 1e-3 * bytes * repeats;
    fmt::print(
        "{:>7} KiB: GB/s read and written by Sidelane {:.1f}, MPI_Reduce_local {:.1f}, memcpy {:.1f}\n",
        bytes >> 10, 3 * moved / times[0], 3 * moved / times[1], 2 * moved / times[2]);
  }
}

}  // namespace

int main(int argc, char** argv) try {
  const std::string task = argc == 2 ? argv[1] : "";
  MPI_Init(&argc, &argv);
  if (task == "copies") {
    copies();
  } else if (task == "kernels") {
    kernels();
  } else {
    throw std::invalid_argument("usage: floors copies|kernels");
  }
  return MPI_Finalize();
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}

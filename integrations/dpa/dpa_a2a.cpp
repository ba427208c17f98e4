// The DPA sample's program, which `sidelane alltoall` runs too, and its checks of device names.
#include <climits>
#include <random>

#include "base/text.hpp"
#include "dpa/errors.hpp"
#include "transport/fabric/discovery.hpp"

using namespace sidelane;
using compat::guarded;

namespace {

struct Job {
  Job() {
    LIBRARY(MPI_Comm_rank)(MPI_COMM_WORLD, &rank);
    LIBRARY(MPI_Comm_size)(MPI_COMM_WORLD, &size);
  }

  int rank = 0;
  int size = 0;
};

using DeviceName = decltype(a2a_config::pf_device1_name);

std::vector<std::string> given(const DeviceName& first, const DeviceName& second) {
  std::vector<std::string> names;
  for (const char* name : {&first[0], &second[0]}) {
    std::string text(name, strnlen(name, sizeof first));
    if (!text.empty() && text != IB_DEVICE_DEFAULT_NAME) names.push_back(std::move(text));
  }
  return names;
}

bool device_exists(const char* function, const char* name) {
  return guarded(function, false, [&] {
    if (name == nullptr) core::reject("device_name is null");
    return std::string_view(name) == IB_DEVICE_DEFAULT_NAME || core::device_names().contains(name);
  });
}

// Collective. False on all ranks if `check` throws on any, which one rank reports.
bool all_accept(const Job& job, core::FunctionRef<void()> check) try {
  mpi::bootstrap_over(MPI_COMM_WORLD).run_or_fail_all(check);
  return true;
} catch (const Error& error) {
  if (job.rank == 0) core::say(error.what());
  return false;
}

// A row at a time, so that rank 0 needs no room for the whole matrix.
void print_matrix(const Job& job, MPI_Comm comm, const char* title, std::vector<int> row) {
  const auto count = static_cast<int>(row.size());
  if (job.rank != 0) {
    LIBRARY(MPI_Ssend)(row.data(), count, MPI_INT, 0, 0, comm);
    return;
  }
  std::printf("%s\n", title);
  for (int from = 0; from < job.size; ++from) {
    if (from != 0) LIBRARY(MPI_Recv)(row.data(), count, MPI_INT, from, 0, comm, MPI_STATUS_IGNORE);
    std::printf("rank %4d |", from);
    for (const int value : row) std::printf(" %4d", value);
    std::printf("\n");
  }
}

doca_error_t exchange(const Job& job, compat::Session& session, int count) {
  const std::size_t total = static_cast<std::size_t>(count) * job.size;
  std::vector<int> sent(total);
  std::vector<int> received(total, -1);
  std::mt19937 random(std::random_device{}() + job.rank);
  for (int& value : sent) value = std::uniform_int_distribution(0, 9999)(random);

  const int result = session.run({"dpa_a2a", sent.data(), count, MPI_INT, received.data(), count, MPI_INT});
  if (result != MPI_SUCCESS) return compat::to_doca(result);
  MPI_Comm comm = session.comm();
  std::vector<int> expected(total);
  LIBRARY(MPI_Alltoall)(sent.data(), count, MPI_INT, expected.data(), count, MPI_INT, comm);
  const std::vector<int> verdicts = mpi::bootstrap_over(comm).gather(received == expected ? 0 : 1);
  const auto wrong = std::count(verdicts.begin(), verdicts.end(), 1);

  print_matrix(job, comm, "Send buffers", std::move(sent));
  print_matrix(job, comm, "Receive buffers", std::move(received));
  if (job.rank == 0 && wrong == 0) std::printf("Every rank received the correct blocks.\n");
  if (job.rank == 0 && wrong != 0) core::say(fmt::format("{} ranks received wrong blocks", wrong));
  session.close();
  return wrong == 0 ? DOCA_SUCCESS : DOCA_ERROR_UNEXPECTED;
}

doca_error_t run_sample(const a2a_config* config) {
  const Job job;
  const int least = job.size * static_cast<int>(sizeof(int));
  const auto check_size = [&] {
    if (config == nullptr) core::reject("dpa_a2a: cfg is null");
    if (config->msgsize == MESSAGE_SIZE_DEFAULT_LEN) return;
    if (config->msgsize < least)
      core::reject("msgsize: {} is too small; {} ranks need at least {} bytes", config->msgsize, job.size,
                   least);
    if (config->msgsize % sizeof(int) != 0)
      core::reject("msgsize: {} is not a multiple of an int's {} bytes", config->msgsize, sizeof(int));
  };
  if (!all_accept(job, check_size) || config == nullptr) return DOCA_ERROR_INVALID_VALUE;

  const std::vector pf = given(config->pf_device1_name, config->pf_device2_name);
  const std::vector rdma = given(config->rdma_device1_name, config->rdma_device2_name);
  const auto check_devices = [&] {
    core::require_devices("PF device", pf);
    core::require_devices("RDMA device", rdma);
  };
  if (!all_accept(job, check_devices)) return DOCA_ERROR_NOT_FOUND;

  const std::vector<std::string>& devices = rdma.empty() ? pf : rdma;
  const auto session = compat::Session::open("dpa_a2a", MPI_COMM_WORLD, [&](core::Settings& settings) {
    if (!devices.empty())
      settings.interface = core::join(std::vector<std::string_view>(devices.begin(), devices.end()), ",");
  });
  if (!session) return DOCA_ERROR_INITIALIZATION;
  return exchange(job, *session, config->msgsize == MESSAGE_SIZE_DEFAULT_LEN ? 1 : config->msgsize / least);
}

}  // namespace

extern "C" {

doca_error_t dpa_a2a(int /*argc*/, char** /*argv*/, a2a_config* cfg) {
  return guarded(__func__, DOCA_ERROR_UNEXPECTED, [&] {
    compat::require_mpi();
    return run_sample(cfg);
  });
}

bool dpa_device_exists_check(const char* device_name) { return device_exists(__func__, device_name); }

bool rdma_device_exists_check(const char* device_name) { return device_exists(__func__, device_name); }

}  // extern "C"

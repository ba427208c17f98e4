// The DPA sample's calls. A communicator gets an engine at its first call, and keeps it until it is freed.
#include "api/handles.hpp"
#include "dpa/errors.hpp"

using namespace sidelane;
using compat::guarded;
using compat::to_doca;

namespace {

using SharedSession = std::shared_ptr<compat::Session>;

// Only the ranks of `comm` take part, since the others may never call.
SharedSession session_of(const char* function, MPI_Comm comm) {
  static const int key = compat::make_key([](MPI_Comm, int, void* value, void*) {
    const std::unique_ptr<SharedSession> session(static_cast<SharedSession*>(value));
    return guarded("MPI_Comm_free", int{MPI_ERR_OTHER}, [&] {
      (*session)->close();
      return MPI_SUCCESS;
    });
  });
  void* value = nullptr;
  int found = 0;
  LIBRARY(MPI_Comm_get_attr)(comm, key, &value, &found);
  if (found != 0) return *static_cast<SharedSession*>(value);
  SharedSession session = compat::Session::open(function, comm, [](core::Settings& /*as they are*/) {});
  if (session) LIBRARY(MPI_Comm_set_attr)(comm, key, new SharedSession(session));
  return session;
}

doca_error_t on_engine(const char* function, MPI_Comm comm,
                       core::FunctionRef<int(const SharedSession&)> body) {
  if (comm == MPI_COMM_NULL) return DOCA_SUCCESS;
  return guarded(function, DOCA_ERROR_INVALID_VALUE, [&] {
    compat::require_mpi();
    if (mpi::is_intercommunicator(comm)) {
      core::say(fmt::format("{}: comm is an intercommunicator", function));
      return DOCA_ERROR_NOT_SUPPORTED;
    }
    const SharedSession session = session_of(function, comm);
    return session && session->is_open() ? to_doca(body(session)) : DOCA_ERROR_INITIALIZATION;
  });
}

}  // namespace

struct a2a_resources {  // NOLINT(readability-identifier-naming): the sample's name
  struct Posted {
    SharedSession session;
    std::shared_ptr<compat::Exchange> exchange;
  };

  std::vector<Posted> posted;

  doca_error_t wait() {
    int result = MPI_SUCCESS;
    for (const auto& [session, exchange] : std::exchange(posted, {})) {
      if (session->wait(*exchange) != MPI_SUCCESS) result = exchange->result;
    }
    return to_doca(result);
  }
};

extern "C" {

doca_error_t dpa_alltoall(void* sendbuf, int sendcount, MPI_Datatype sendtype, void* recvbuf, int recvcount,
                          MPI_Datatype recvtype, MPI_Comm comm) {
  const compat::Alltoall call{__func__, sendbuf, sendcount, sendtype, recvbuf, recvcount, recvtype};
  return on_engine(__func__, comm, [&](const SharedSession& session) { return session->run(call); });
}

doca_error_t dpa_ialltoall(void* sendbuf, int sendcount, MPI_Datatype sendtype, void* recvbuf, int recvcount,
                           MPI_Datatype recvtype, MPI_Comm comm, dpa_a2a_request* req) {
  const compat::Alltoall call{__func__, sendbuf, sendcount, sendtype, recvbuf, recvcount, recvtype};
  return on_engine(__func__, comm, [&](const SharedSession& session) -> int {
    a2a_resources*& resources = core::required(req, "req").resources;
    auto exchange = session->post(call);
    if (exchange->result != MPI_SUCCESS) return exchange->result;
    if (resources == nullptr) resources = new a2a_resources();
    resources->posted.push_back({session, std::move(exchange)});
    return MPI_SUCCESS;
  });
}

doca_error_t dpa_a2a_req_wait(dpa_a2a_request* req) {
  return guarded(__func__, DOCA_ERROR_INVALID_VALUE, [&] {
    if (core::required(req, "req").resources != nullptr) return req->resources->wait();
    core::say("dpa_a2a_req_wait: the request has not been used");
    return DOCA_ERROR_UNEXPECTED;
  });
}

doca_error_t dpa_a2a_req_finalize(dpa_a2a_request* req) {
  return guarded(__func__, DOCA_ERROR_INVALID_VALUE, [&] {
    const std::unique_ptr<a2a_resources> resources(
        std::exchange(core::required(req, "req").resources, nullptr));
    return resources ? resources->wait() : DOCA_SUCCESS;
  });
}

const char* doca_error_get_descr(doca_error_t error) {
  switch (error) {
    case DOCA_SUCCESS: return "success";
    case DOCA_ERROR_NOT_SUPPORTED: return "not supported";
    case DOCA_ERROR_INVALID_VALUE: return "a bad argument, or ranks that disagree";
    case DOCA_ERROR_NO_MEMORY: return "out of memory";
    case DOCA_ERROR_INITIALIZATION: return "the engine could not start";
    case DOCA_ERROR_TIME_OUT: return "SIDELANE_TIMEOUT has passed";
    case DOCA_ERROR_NOT_FOUND: return "an unknown device";
    case DOCA_ERROR_IO_FAILED: return "a peer or the engine failed";
    case DOCA_ERROR_UNEXPECTED: return "an unused request, or a wrong result";
  }
  return "an unknown error";
}

}  // extern "C"

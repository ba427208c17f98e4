#include "compat/session.hpp"

#include <unistd.h>

#include "base/loaded_objects.hpp"

namespace sidelane::compat {
namespace {

// Opening is collective and blocks, so any two ranks have their common sessions in the same order.
class OpenSessions {
 public:
  // Never destroyed: a program may call MPI_Finalize from an exit handler.
  static OpenSessions& instance() {
    static auto* const sessions = new OpenSessions();
    return *sessions;
  }

  void add(std::shared_ptr<Session> session) {
    const std::lock_guard lock(mutex_);
    sessions_.push_back(std::move(session));
  }
  void remove(const Session* session) {
    const std::lock_guard lock(mutex_);
    std::erase_if(sessions_, [&](const auto& open) { return open.get() == session; });
  }

 private:
  // MPI_Finalize starts by deleting the attributes of MPI_COMM_SELF.
  OpenSessions() {
    const int key = make_key([](MPI_Comm, int, void*, void*) {
      for (const auto& session : std::exchange(instance().sessions_, {})) session->close();
      return MPI_SUCCESS;
    });
    mpi::check(LIBRARY(MPI_Comm_set_attr)(MPI_COMM_SELF, key, nullptr), "set an attribute");
  }

  std::mutex mutex_;
  std::vector<std::shared_ptr<Session>> sessions_;
};

// Right after the call that has returned `error_class`.
int result_of(int error_class) {
  return error_class == MPI_ERR_OTHER && mpi::last_failure() == SIDELANE_TIMED_OUT ? timed_out : error_class;
}

bool layer_is_loaded() {
  const auto objects = core::loaded_objects();
  return std::any_of(objects.begin(), objects.end(), [](const core::LoadedObject& object) {
    return object.file_name().starts_with("libsidelane-openmpi") ||
           object.file_name().starts_with("libsidelane-mpich");
  });
}

// Every session writes a report and a trace, and so does a drop-in layer. Only one of them may have the name
// as it is.
void name_outputs(core::Settings& settings) {
  static std::atomic<int> opened = 0;
  const int number = opened++;
  int world_rank = 0;
  LIBRARY(MPI_Comm_rank)(MPI_COMM_WORLD, &world_rank);
  if (number == 0 && world_rank == 0 && !layer_is_loaded()) return;
  for (std::string* file : {&settings.report, &settings.trace}) {
    if (!file->empty() && *file != "-") *file += fmt::format(".{}.{}", world_rank, number);
  }
}

}  // namespace

void require_mpi() {
  int started = 0;
  int ended = 0;
  LIBRARY(MPI_Initialized)(&started);
  LIBRARY(MPI_Finalized)(&ended);
  if (started == 0 || ended != 0) core::reject("call it between MPI_Init and MPI_Finalize");
}

int make_key(MPI_Comm_delete_attr_function* on_delete) {
  int key = 0;
  mpi::check(LIBRARY(MPI_Comm_create_keyval)(mpi::never_copy, on_delete, &key, nullptr),
             "create an attribute key");
  return key;
}

std::shared_ptr<Session> Session::open(const char* function, MPI_Comm comm, Adjust adjust) {
  // Unlike a duplicate, this calls none of the program's attribute functions.
  MPI_Comm own{};
  mpi::check(LIBRARY(MPI_Comm_split)(comm, 0, 0, &own), "copy the communicator");
  LIBRARY(MPI_Comm_set_errhandler)(own, MPI_ERRORS_RETURN);
  const core::Bootstrap bootstrap = mpi::bootstrap_over(own);
  try {
    core::Configuration settings = core::agree_on_settings(bootstrap);
    bootstrap.run_or_fail_all([&] { adjust(settings); });
    // The program asked for the engine by name, so nothing falls back to the library.
    settings.offload = core::Offload::all;
    settings.strict = true;
    name_outputs(settings);
    std::shared_ptr<Session> session(
        new Session(own, std::make_unique<mpi::Runtime>(bootstrap, own, std::move(settings),
                                                        mpi::Runtime::Serves::own_comm, [] {})));
    OpenSessions::instance().add(session);
    return session;
  } catch (const Error& error) {
    if (bootstrap.rank() == 0) core::say(fmt::format("{}: {}", function, error.what()));
    LIBRARY(MPI_Barrier)(own);  // or another rank's exit could end the job before that is said
    LIBRARY(MPI_Comm_free)(&own);
    return nullptr;
  }
}

void Session::close() {
  if (!is_open()) return;
  wait_until([&] { return in_flight_.empty(); });
  runtime_->stop();
  runtime_.reset();
  OpenSessions::instance().remove(this);
}

int Session::enter(const Alltoall& call, MPI_Request* request) {
  const mpi::Mode mode = request == nullptr ? mpi::Mode::blocking : mpi::Mode::nonblocking;
  // Only SIDELANE_VERIFY calls it.
  const auto library = [&](MPI_Request* check) {
    if (check == nullptr)
      return LIBRARY(MPI_Alltoall)(call.send, call.send_count, call.send_type, call.receive,
                                   call.receive_count, call.receive_type, comm_);
    return LIBRARY(MPI_Ialltoall)(call.send, call.send_count, call.send_type, call.receive,
                                  call.receive_count, call.receive_type, comm_, check);
  };
  return runtime_->router().route(
      {call.function, core::Collective::alltoall, mode, comm_},
      {{call.send, call.send_count, call.send_type}, {call.receive, call.receive_count, call.receive_type}},
      request, library);
}

int Session::run(const Alltoall& call) { return result_of(enter(call, nullptr)); }

std::shared_ptr<Exchange> Session::post(const Alltoall& call) {
  auto exchange = std::make_shared<Exchange>();
  MPI_Request handle = MPI_REQUEST_NULL;
  exchange->result = enter(call, &handle);
  if (exchange->result != MPI_SUCCESS) return exchange;
  exchange->request = runtime_->offloader()->requests.find(handle);
  if (exchange->request == nullptr) core::panic("a session's all-to-all went to the MPI library");
  return in_flight_.emplace_back(std::move(exchange));
}

std::vector<mpi::OffloadedRequest*> Session::requests_in_flight() const {
  std::vector<mpi::OffloadedRequest*> requests;
  requests.reserve(in_flight_.size());
  for (const auto& exchange : in_flight_) requests.push_back(exchange->request);
  return requests;
}

void Session::collect() {
  for (const auto& exchange : in_flight_) {
    if (!exchange->request->is_done()) continue;
    exchange->result = result_of(exchange->request->deliver());
    runtime_->offloader()->requests.release(*std::exchange(exchange->request, nullptr));
  }
  std::erase_if(in_flight_, [](const auto& exchange) { return exchange->is_over(); });
}

void Session::poll() {
  if (in_flight_.empty()) return;
  runtime_->offloader()->waiter.poll(requests_in_flight());
  collect();
}

void Session::wait_until(core::FunctionRef<bool()> done) {
  while (!in_flight_.empty() && !done()) {
    const std::vector<mpi::OffloadedRequest*> requests = requests_in_flight();
    const auto any_is_done = [&] {
      return std::any_of(requests.begin(), requests.end(),
                         [](mpi::OffloadedRequest* request) { return request->is_done(); });
    };
    runtime_->offloader()->waiter.wait(requests, any_is_done);
    collect();
  }
}

int Session::wait(const Exchange& exchange) {
  if (!exchange.is_over()) exchange.request->await();
  wait_until([&] { return exchange.is_over(); });
  return exchange.result;
}

}  // namespace sidelane::compat

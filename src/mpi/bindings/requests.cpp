// MPI's functions on requests.
#include "mpi/bindings/life_cycle.hpp"
#include "mpi/interpose/entry_point.hpp"
#include "mpi/progress/completion.hpp"
#include "mpi/requests/request_set.hpp"

using namespace sidelane::mpi;

namespace {

using Effect = RequestSet::Effect;

// A null result argument is the library's to report.
template <class... Results>
Offloader* offloader_if_given(Results*... results) {
  return ((results != nullptr) && ...) ? LifeCycle::with_requests() : nullptr;
}

OffloadedRequest* find_offloaded(const MPI_Request* request) {
  Offloader* offloader = offloader_if_given(request);
  return offloader == nullptr ? nullptr : offloader->requests.find(*request);
}

int refuse(const OffloadedRequest& offloaded, const char* function, std::string_view why,
           int error_class = MPI_ERR_REQUEST) {
  sidelane::core::say(fmt::format("{}: {}", function, why));
  offloaded.raise(error_class);
  return error_class;
}

int start(OffloadedRequest& offloaded, const char* function) {
  if (!offloaded.is_persistent()) return refuse(offloaded, function, "request is not persistent");
  if (offloaded.is_active()) return refuse(offloaded, function, "request is still active");
  try {
    offloaded.start(LifeCycle::runtime()->reporter().now());
  } catch (const std::exception&) {
    const MpiError error = current_mpi_error();
    return refuse(offloaded, function, error.what(), error.error_class());
  }
  LifeCycle::offloader()->waiter.library().poll_if_due();
  return offloaded.verifier() != nullptr ? LIBRARY(MPI_Start)(offloaded.verifier()->request()) : MPI_SUCCESS;
}

[[gnu::noinline]] int observe_completion(Observer& observer, int count, const MPI_Request* requests,
                                         MPI_Status* statuses, const Completion::Results& results,
                                         sidelane::core::FunctionRef<int(MPI_Status*)> call) {
  Completion completion(observer, count, requests);
  const int result = call(completion.statuses(statuses));
  completion.finish(result, results);
  return result;
}

// `call` takes the statuses to fill in.
inline int complete(int count, const MPI_Request* requests, MPI_Status* statuses,
                    const Completion::Results& results, const auto& call) {
  Observer* observer = Observer::if_watching();
  return observer == nullptr ? call(statuses)
                             : observe_completion(*observer, count, requests, statuses, results, call);
}

inline int start_observed(int count, const MPI_Request* requests, const auto& call) {
  Observer* observer = Observer::current();
  if (observer == nullptr || !observer->follows_any()) return call();
  const Observer::Call scope(*observer);
  const int result = call();
  if (result == MPI_SUCCESS) scope.started({requests, static_cast<std::size_t>(count)});
  return result;
}

int start_all(int count, MPI_Request* requests) {
  if (!RequestSet(offloader_if_given(), count, requests).has_ours())
    return LIBRARY(MPI_Startall)(count, requests);
  int result = MPI_SUCCESS;
  for (int i = 0; i < count && result == MPI_SUCCESS; ++i) {
    OffloadedRequest* offloaded = find_offloaded(&requests[i]);
    result = offloaded != nullptr ? start(*offloaded, "MPI_Startall") : LIBRARY(MPI_Start)(&requests[i]);
  }
  return result;
}

}  // namespace

ENTRY_POINT_WITH_PMPI(MPI_Wait, (MPI_Request * request, MPI_Status* status), (request, status)) {
  return complete(1, request, status, {}, [=](MPI_Status* filled) {
    RequestSet set(offloader_if_given(), 1, request);
    return set.has_ours() ? set.one(nullptr, filled) : LIBRARY(MPI_Wait)(request, filled);
  });
}

ENTRY_POINT_WITH_PMPI(MPI_Test, (MPI_Request * request, int* flag, MPI_Status* status),
                      (request, flag, status)) {
  return complete(1, request, status, {.flag = flag, .is_test = true}, [=](MPI_Status* filled) {
    RequestSet set(offloader_if_given(flag), 1, request);
    return set.has_ours() ? set.one(flag, filled) : LIBRARY(MPI_Test)(request, flag, filled);
  });
}

ENTRY_POINT_WITH_PMPI(MPI_Request_get_status, (MPI_Request request, int* flag, MPI_Status* status),
                      (request, flag, status)) {
  RequestSet set(offloader_if_given(flag), 1, &request, Effect::look);
  return set.has_ours() ? set.one(flag, status) : LIBRARY(MPI_Request_get_status)(request, flag, status);
}

ENTRY_POINT_WITH_PMPI(MPI_Waitall, (int count, MPI_Request* requests, MPI_Status* statuses),
                      (count, requests, statuses)) {
  return complete(count, requests, statuses, {}, [=](MPI_Status* filled) {
    RequestSet set(offloader_if_given(), count, requests);
    return set.has_ours() ? set.all(nullptr, filled) : LIBRARY(MPI_Waitall)(count, requests, filled);
  });
}

ENTRY_POINT_WITH_PMPI(MPI_Testall, (int count, MPI_Request* requests, int* flag, MPI_Status* statuses),
                      (count, requests, flag, statuses)) {
  return complete(count, requests, statuses, {.flag = flag, .is_test = true}, [=](MPI_Status* filled) {
    RequestSet set(offloader_if_given(flag), count, requests);
    return set.has_ours() ? set.all(flag, filled) : LIBRARY(MPI_Testall)(count, requests, flag, filled);
  });
}

ENTRY_POINT_WITH_PMPI(MPI_Waitany, (int count, MPI_Request* requests, int* index, MPI_Status* status),
                      (count, requests, index, status)) {
  return complete(count, requests, status, {.indices = index}, [=](MPI_Status* filled) {
    RequestSet set(offloader_if_given(index), count, requests);
    return set.has_ours() ? set.any(index, nullptr, filled)
                          : LIBRARY(MPI_Waitany)(count, requests, index, filled);
  });
}

ENTRY_POINT_WITH_PMPI(MPI_Testany,
                      (int count, MPI_Request* requests, int* index, int* flag, MPI_Status* status),
                      (count, requests, index, flag, status)) {
  return complete(count, requests, status, {.flag = flag, .indices = index, .is_test = true},
                  [=](MPI_Status* filled) {
                    RequestSet set(offloader_if_given(index, flag), count, requests);
                    return set.has_ours() ? set.any(index, flag, filled)
                                          : LIBRARY(MPI_Testany)(count, requests, index, flag, filled);
                  });
}

ENTRY_POINT_WITH_PMPI(MPI_Waitsome,
                      (int count, MPI_Request* requests, int* done, int* indices, MPI_Status* statuses),
                      (count, requests, done, indices, statuses)) {
  return complete(count, requests, statuses, {.count = done, .indices = indices}, [=](MPI_Status* filled) {
    RequestSet set(offloader_if_given(done, indices), count, requests);
    return set.has_ours() ? set.some(true, done, indices, filled)
                          : LIBRARY(MPI_Waitsome)(count, requests, done, indices, filled);
  });
}

ENTRY_POINT_WITH_PMPI(MPI_Testsome,
                      (int count, MPI_Request* requests, int* done, int* indices, MPI_Status* statuses),
                      (count, requests, done, indices, statuses)) {
  return complete(count, requests, statuses, {.count = done, .indices = indices, .is_test = true},
                  [=](MPI_Status* filled) {
                    RequestSet set(offloader_if_given(done, indices), count, requests);
                    return set.has_ours() ? set.some(false, done, indices, filled)
                                          : LIBRARY(MPI_Testsome)(count, requests, done, indices, filled);
                  });
}

ENTRY_POINT_WITH_PMPI(MPI_Request_get_status_all,
                      (int count, const MPI_Request* requests, int* flag, MPI_Status* statuses),
                      (count, requests, flag, statuses)) {
  RequestSet set(offloader_if_given(flag), count, requests, Effect::look);
  return set.has_ours() ? set.all(flag, statuses)
                        : LIBRARY(MPI_Request_get_status_all)(count, requests, flag, statuses);
}

ENTRY_POINT_WITH_PMPI(MPI_Request_get_status_any,
                      (int count, const MPI_Request* requests, int* index, int* flag, MPI_Status* status),
                      (count, requests, index, flag, status)) {
  RequestSet set(offloader_if_given(index, flag), count, requests, Effect::look);
  return set.has_ours() ? set.any(index, flag, status)
                        : LIBRARY(MPI_Request_get_status_any)(count, requests, index, flag, status);
}

ENTRY_POINT_WITH_PMPI(MPI_Request_get_status_some,
                      (int count, const MPI_Request* requests, int* done, int* indices, MPI_Status* statuses),
                      (count, requests, done, indices, statuses)) {
  RequestSet set(offloader_if_given(done, indices), count, requests, Effect::look);
  return set.has_ours() ? set.some(false, done, indices, statuses)
                        : LIBRARY(MPI_Request_get_status_some)(count, requests, done, indices, statuses);
}

#ifdef MPICH_VERSION
// MPICH's own, which returns a truth value. It may be called from within the library's progress, and makes
// none.
ENTRY_POINT_WITH_PMPI(MPIX_Request_is_complete, (MPI_Request request), (request)) {
  OffloadedRequest* offloaded = find_offloaded(&request);
  if (offloaded == nullptr) return LIBRARY(MPIX_Request_is_complete)(request);
  if (!offloaded->is_active()) return 1;
  if (!offloaded->is_done()) return 0;
  offloaded->deliver();  // an error is kept for the call that completes the request
  return 1;
}
#endif

ENTRY_POINT_WITH_PMPI(MPI_Start, (MPI_Request * request), (request)) {
  return start_observed(1, request, [=] {
    OffloadedRequest* offloaded = find_offloaded(request);
    return offloaded != nullptr ? start(*offloaded, "MPI_Start") : LIBRARY(MPI_Start)(request);
  });
}

ENTRY_POINT_WITH_PMPI(MPI_Startall, (int count, MPI_Request* requests), (count, requests)) {
  return start_observed(count, requests, [=] { return start_all(count, requests); });
}

// MPI forbids freeing an active collective, but a program that does so expects it to finish.
ENTRY_POINT_WITH_PMPI(MPI_Request_free, (MPI_Request * request), (request)) {
  Observer* observer = Observer::current();
  if (observer != nullptr && observer->follows_any() && request != nullptr) observer->forget(*request);
  OffloadedRequest* offloaded = find_offloaded(request);
  if (offloaded == nullptr) return LIBRARY(MPI_Request_free)(request);
  RequestTable& table = LifeCycle::offloader()->requests;
  offloaded->is_active() ? table.release_when_done(*offloaded) : table.release(*offloaded);
  *request = MPI_REQUEST_NULL;
  return MPI_SUCCESS;
}

ENTRY_POINT_WITH_PMPI(MPI_Cancel, (MPI_Request * request), (request)) {
  const OffloadedRequest* offloaded = find_offloaded(request);
  return offloaded != nullptr
             ? refuse(*offloaded, "MPI_Cancel", "request is a collective, which cannot be cancelled")
             : LIBRARY(MPI_Cancel)(request);
}

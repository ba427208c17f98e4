// For the MPI functions that the library always runs, and that we only observe. Without an observer each is a
// test and a jump.
#pragma once

#include "mpi/interpose/entry_point.hpp"
#include "mpi/progress/observer.hpp"

namespace sidelane::mpi {

// `library` takes the status to fill in, and `describe` the one that was filled in.
[[gnu::noinline]] int observe_blocking(Observer& observer, MPI_Status* status,
                                       core::FunctionRef<int(MPI_Status*)> library,
                                       core::FunctionRef<Transfer(const MPI_Status&)> describe);
[[gnu::noinline]] int observe_post(Observer& observer, Mode mode, const MPI_Request* request,
                                   core::FunctionRef<int()> library, core::FunctionRef<Transfer()> describe);

}  // namespace sidelane::mpi

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are names and parameter lists
#define LIST(...) __VA_ARGS__

// What follows `names` is the call's Transfer. It may use `status`.
#define OBSERVE_BLOCKING(Name, programs_status, parameters, names, ...)                      \
  OBSERVED_ENTRY_POINT(Name, parameters, names) {                                            \
    Observer* observer = Observer::if_watching();                                            \
    if (observer == nullptr) return LIBRARY(Name) names;                                     \
    return observe_blocking(                                                                 \
        *observer, programs_status,                                                          \
        [=]([[maybe_unused]] MPI_Status* status) { return LIBRARY(Name) names; },            \
        [=]([[maybe_unused]] const MPI_Status& status) -> Transfer { return __VA_ARGS__; }); \
  }
#define BLOCKING(Name, ...) OBSERVE_BLOCKING(Name, MPI_STATUS_IGNORE, __VA_ARGS__)
// Both add the last parameter.
#define WITH_STATUS(Name, parameters, names, ...) \
  OBSERVE_BLOCKING(Name, status, (LIST parameters, MPI_Status * status), (LIST names, status), __VA_ARGS__)
#define WITH_REQUEST(Name, mode, parameters, names, ...)                                        \
  OBSERVED_ENTRY_POINT(Name, (LIST parameters, MPI_Request * request), (LIST names, request)) { \
    Observer* observer = Observer::current();                                                   \
    if (observer == nullptr) return LIBRARY(Name)(LIST names, request);                         \
    return observe_post(                                                                        \
        *observer, Mode::mode, request, [=] { return LIBRARY(Name)(LIST names, request); },     \
        [=]() -> Transfer { return __VA_ARGS__; });                                             \
  }
// NOLINTEND(bugprone-macro-parentheses)

#include "mpi/requests/request_set.hpp"

namespace sidelane::mpi {
namespace {

// MPI's empty status. The error field belongs to the program, except where a call returns MPI_ERR_IN_STATUS.
void set_empty(MPI_Status* status) {
  if (status == MPI_STATUS_IGNORE) return;
  status->MPI_SOURCE = MPI_ANY_SOURCE;
  status->MPI_TAG = MPI_ANY_TAG;
  LIBRARY(MPI_Status_set_elements)(status, MPI_BYTE, 0);
  LIBRARY(MPI_Status_set_cancelled)(status, 0);
}

MPI_Status* status_at(MPI_Status* statuses, int index) {
  return statuses == MPI_STATUSES_IGNORE ? MPI_STATUS_IGNORE : statuses + index;
}

// What an error handler gets from a call on many requests. Open MPI gives it the request's own error.
std::optional<int> error_of_many() {
  static const bool is_summed_up = is_derived_from_mpich();
  return is_summed_up ? std::optional<int>(MPI_ERR_IN_STATUS) : std::nullopt;
}

// Folds one request's error into the result of a call on many, whose statuses must then all carry their
// errors.
class Outcome {
 public:
  Outcome(int library_result, MPI_Status* statuses, int count)
      : result_(library_result), statuses_(statuses), count_(count) {}

  void add(int index, int error) {
    const bool has_statuses = statuses_ != MPI_STATUSES_IGNORE;
    if (error != MPI_SUCCESS && result_ == MPI_SUCCESS) {
      result_ = MPI_ERR_IN_STATUS;
      for (int i = 0; has_statuses && i < std::max(count_, index); ++i) statuses_[i].MPI_ERROR = MPI_SUCCESS;
    }
    if (result_ != MPI_SUCCESS && has_statuses) statuses_[index].MPI_ERROR = error;
  }
  [[nodiscard]] int result() const { return result_; }

 private:
  int result_;
  MPI_Status* statuses_;
  int count_;
};

// The library's tests, in the form that completes requests or the one that only looks.
#define LIBRARY_TEST(form, ...)                                                  \
  (effect_ == Effect::look ? LIBRARY(MPI_Request_get_status_##form)(__VA_ARGS__) \
                           : LIBRARY(MPI_Test##form)(__VA_ARGS__))

}  // namespace

// NOLINTNEXTLINE(*-member-init): room_ is raw memory
RequestSet::RequestSet(Offloader* offloader, int count, const MPI_Request* requests, Effect effect)
    : offloader_(offloader), requests_(const_cast<MPI_Request*>(requests)), effect_(effect) {
  if (offloader == nullptr || requests == nullptr || count <= 0) return;
  // Most calls are about the library's requests alone, and must cost next to nothing.
  has_ours_ = std::any_of(requests, requests + count, [&](MPI_Request request) {
    return request != MPI_REQUEST_NULL && offloader->requests.find(request) != nullptr;
  });
  if (!has_ours_) return;
  theirs_.assign(requests, requests + count);
  for (int i = 0; i < count; ++i) {
    if (requests[i] == MPI_REQUEST_NULL) continue;
    OffloadedRequest* offloaded = offloader->requests.find(requests[i]);
    if (offloaded == nullptr) {
      their_positions_.push_back(i);
      continue;
    }
    theirs_[i] = MPI_REQUEST_NULL;
    if (!offloaded->is_active()) continue;
    active_.push_back(offloaded);
    positions_.push_back(i);
  }
}

void RequestSet::advance(bool wait, core::FunctionRef<bool()> done) {
  if (wait) {
    offloader_->waiter.wait(active_, done);
  } else if (!done()) {
    offloader_->waiter.poll(active_);
  }
}

void RequestSet::await_all() {
  for (OffloadedRequest* offloaded : active_) offloaded->await();
}

void RequestSet::copy_back() {
  if (effect_ == Effect::look) return;
  for (const int i : their_positions_) requests_[i] = theirs_[i];
}

// `reported` is what the error handler is given, once a call.
int RequestSet::finish(std::size_t index, MPI_Status* status, std::optional<int> reported) {
  OffloadedRequest& finished = *active_[index];
  const int error = finished.deliver();
  set_empty(status);
  if (error != MPI_SUCCESS && !std::exchange(raised_, true)) finished.raise(reported.value_or(error));
  if (effect_ == Effect::look) return error;
  if (finished.is_persistent()) {
    finished.deactivate();
  } else {
    requests_[positions_[index]] = MPI_REQUEST_NULL;
    offloader_->requests.release(finished);
  }
  return error;
}

int RequestSet::one(int* flag, MPI_Status* status) {
  const auto done = [&] { return active_.empty() || active_[0]->is_done(); };
  if (flag == nullptr) await_all();
  advance(flag == nullptr, done);
  if (flag != nullptr && (*flag = done() ? 1 : 0) == 0) return MPI_SUCCESS;
  if (!active_.empty()) return finish(0, status);
  set_empty(status);
  return MPI_SUCCESS;
}

// MPICH advances a file's request only while that request is tested, and a peer may need it to advance before
// it can post its part of ours. A test of all requests completes none while one is pending, so one is added.
int RequestSet::advance_theirs(MPI_Status* statuses) {
  int flag = 0;
  if (effect_ == Effect::look) return LIBRARY_TEST(all, size(), theirs_.data(), &flag, statuses);
  const auto query = [](void*, MPI_Status*) { return MPI_SUCCESS; };
  const auto free = [](void*) { return MPI_SUCCESS; };
  const auto cancel = [](void*, int) { return MPI_SUCCESS; };
  MPI_Request pending{};
  int result = LIBRARY(MPI_Grequest_start)(query, free, cancel, nullptr, &pending);
  if (result != MPI_SUCCESS) return result;
  theirs_.push_back(pending);
  std::pmr::vector<MPI_Status> all_statuses(theirs_.size(), &memory_);
  result = LIBRARY(MPI_Testall)(size(), theirs_.data(), &flag, all_statuses.data());
  theirs_.pop_back();
  LIBRARY(MPI_Grequest_complete)(pending);
  LIBRARY(MPI_Request_free)(&pending);
  if (result == MPI_SUCCESS) return result;
  // One has failed, and the library has completed what it could.
  copy_back();
  if (statuses == MPI_STATUSES_IGNORE) return result;
  std::copy_n(all_statuses.begin(), size(), statuses);
  for (const int i : positions_) statuses[i].MPI_ERROR = MPI_ERR_PENDING;
  return result;
}

int RequestSet::all(int* flag, MPI_Status* statuses) {
  std::size_t next = 0;
  const auto ours_done = [&] {
    while (next < active_.size() && active_[next]->is_done()) ++next;
    return next == active_.size();
  };
  int result = MPI_SUCCESS;
  if (flag == nullptr) {
    int theirs_done = 0;
    await_all();
    advance(true, [&] {
      if (ours_done()) return true;
      if (!their_positions_.empty() && theirs_done == 0 && result == MPI_SUCCESS)
        result = LIBRARY(MPI_Testall)(size(), theirs_.data(), &theirs_done, statuses);
      return false;
    });
    if (theirs_done == 0 && result == MPI_SUCCESS)
      result = LIBRARY(MPI_Waitall)(size(), theirs_.data(), statuses);
  } else {
    advance(false, ours_done);
    *flag = 0;
    if (!ours_done()) return their_positions_.empty() ? MPI_SUCCESS : advance_theirs(statuses);
    result = LIBRARY_TEST(all, size(), theirs_.data(), flag, statuses);
  }
  copy_back();
  if (flag != nullptr && *flag == 0 && result == MPI_SUCCESS) return result;

  raised_ = result != MPI_SUCCESS;
  Outcome outcome(result, statuses, size());
  for (std::size_t i = 0; i < active_.size(); ++i)
    outcome.add(positions_[i], finish(i, status_at(statuses, positions_[i]), error_of_many()));
  return outcome.result();
}

int RequestSet::any(int* index, int* flag, MPI_Status* status) {
  std::size_t ours = 0;
  int result = MPI_SUCCESS;
  bool settled = false;
  const auto done = [&] {
    if (settled) return true;
    ours = std::find_if(active_.begin(), active_.end(),
                        [](OffloadedRequest* offloaded) { return offloaded->is_done(); }) -
           active_.begin();
    if (ours < active_.size()) return settled = true;
    int found = 0;
    result = LIBRARY_TEST(any, size(), theirs_.data(), index, &found, status);
    // The library also reports success when it has nothing active, which ends the call only if we have none
    // either.
    return settled = result != MPI_SUCCESS || (found != 0 && (*index != MPI_UNDEFINED || active_.empty()));
  };
  advance(flag == nullptr, done);
  if (flag != nullptr) *flag = done() ? 1 : 0;
  copy_back();
  if (ours == active_.size()) return result;
  *index = positions_[ours];
  return finish(ours, status);
}

int RequestSet::some(bool wait, int* count, int* indices, MPI_Status* statuses) {
  int result = MPI_SUCCESS;
  bool settled = false;
  const auto done = [&] {
    if (settled) return true;
    result = LIBRARY_TEST(some, size(), theirs_.data(), count, indices, statuses);
    const bool library_has_completions =
        result != MPI_SUCCESS || (*count == MPI_UNDEFINED ? active_.empty() : *count > 0);
    return settled = library_has_completions ||
                     std::any_of(active_.begin(), active_.end(),
                                 [](OffloadedRequest* offloaded) { return offloaded->is_done(); });
  };
  advance(wait, done);
  copy_back();
  if (active_.empty()) return result;

  if (*count == MPI_UNDEFINED) *count = 0;
  raised_ = result != MPI_SUCCESS;
  Outcome outcome(result, statuses, *count);
  for (std::size_t i = 0; i < active_.size(); ++i) {
    if (!active_[i]->is_done()) continue;
    indices[*count] = positions_[i];
    outcome.add(*count, finish(i, status_at(statuses, *count), error_of_many()));
    ++*count;
  }
  return outcome.result();
}

}  // namespace sidelane::mpi

// How a group begins and ends.
#include "backend.hpp"

#include <pthread.h>
#include <torch/csrc/distributed/c10d/PrefixStore.hpp>

#include <numeric>
#include <thread>

namespace sidelane::pytorch {
namespace {

using namespace std::chrono_literals;

// Calls that nobody has waited for get this long at the end. Their peers may never come.
constexpr Clock::duration time_to_finish = 3s;
// Gloo's threads need the interpreter to let go of tensors, and abort the process if it has gone.
constexpr Clock::duration time_to_let_go = 100ms;

struct Registry {
  std::mutex mutex;
  std::vector<Backend*> backends;
};

Registry& registry() {
  static auto* const instance = [] {
    const auto unlock = [] { registry().mutex.unlock(); };
    pthread_atfork([] { registry().mutex.lock(); }, unlock, unlock);
    return new Registry();
  }();
  return *instance;
}

}  // namespace

Backend::Backend(const c10::intrusive_ptr<c10d::Store>& store, int rank, int size,
                 c10::intrusive_ptr<Options> options, bool replaces_gloo)
    : Gloo(store, rank, size, std::move(options)), replaces_gloo_(replaces_gloo) {
  const std::lock_guard lock(registry().mutex);
  registry().backends.push_back(this);
}

// As with Gloo, the last reference waits for the collectives in flight.
Backend::~Backend() {
  {
    const std::lock_guard lock(registry().mutex);
    std::erase(registry().backends, this);
  }
  if (!group_) return;
  try {
    const Unlocked unlocked;
    drain(Clock::time_point::max());
    if (take_interrupt()) PyErr_SetInterrupt();
    group_->close();
    for (const auto& work : queued()) {
      if (const auto* ours = dynamic_cast<QueuedCall*>(work.get())) ours->operation().wake();
    }
  } catch (const std::exception& error) {
    TORCH_WARN(error.what());
  }
}

void Backend::start_engine(const Engine::Allgather& allgather, const std::vector<std::string>& settings,
                           const std::string& name, const std::string& engine_name) {
  std::vector<int> ranks(size_);
  std::iota(ranks.begin(), ranks.end(), 0);
  group_ = std::make_unique<Group>(std::make_shared<Engine>(rank_, size_, allgather, settings), ranks, name);
  engine_name_ = engine_name;
}

void Backend::share_engine(Backend& other, const std::vector<int>& ranks, const std::string& name) {
  group_ = other.group_->subgroup(ranks, name);
}

std::string Backend::engine_name() const {
  return !is_on_gloo() && group_->is_open() && !is_shut_down_ ? engine_name_ : "";
}

c10::intrusive_ptr<c10d::Backend> Backend::split(const c10::intrusive_ptr<c10d::Store>& store,
                                                 const std::vector<int>& ranks,
                                                 const c10::intrusive_ptr<c10d::Backend::Options>& options) {
  if (is_on_gloo()) return Gloo::split(store, ranks, options);
  const auto own = std::find(ranks.begin(), ranks.end(), rank_);
  if (own == ranks.end()) return nullptr;
  const auto* given = dynamic_cast<const Options*>(options.get());
  auto chosen = c10::make_intrusive<Options>(given != nullptr ? *given : *options_);
  const std::vector<std::uint64_t>& global = options_->global_ranks_in_group;  // none in the default group
  chosen->global_ranks_in_group.clear();
  for (const int rank : ranks)
    chosen->global_ranks_in_group.push_back(global.empty() ? rank : global.at(rank));
  // Older releases pass the parent's store, where Gloo would find the parent's addresses.
  const auto fresh = c10::make_intrusive<c10d::PrefixStore>("part/" + chosen->group_name, store->clone());
  auto part = c10::make_intrusive<Backend>(fresh, own - ranks.begin(), ranks.size(), chosen, replaces_gloo_);
  part->share_engine(*this, ranks, "a part of group " + getGroupUid());
  return part;
}

#ifdef C10D_BACKEND_HAS_RECONFIGURE
// An engine's ranks are fixed.
WorkHandle Backend::reconfigure(const c10d::ReconfigureOptions& options) {
  is_on_gloo_ = true;
  abort();
  return Gloo::reconfigure(options);
}
#endif

Queue Backend::queued() {
  const std::lock_guard lock(workMutex_);
  Queue all;
  std::copy_if(workInProgress_.begin(), workInProgress_.end(), std::back_inserter(all),
               [](const auto& work) { return work.defined(); });
  all.insert(all.end(), workQueue_.begin(), workQueue_.end());
  return all;
}

// Until Gloo's threads have nothing left, since a callback may post more. False at the deadline, or on
// Ctrl-C.
bool Backend::drain(Clock::time_point deadline) {
  batching_->hurry();
  for (;; std::this_thread::sleep_for(100us)) {
    bool is_empty = true;
    bool is_any_abandoned = false;
    for (const auto& work : queued()) {
      const auto* ours = dynamic_cast<QueuedCall*>(work.get());
      if (ours != nullptr && ours == QueuedCall::of_this_thread()) continue;
      if (ours != nullptr && ours->operation().is_abandoned) {
        is_any_abandoned = true;
        continue;
      }
      if (ours != nullptr && !ours->operation().wait(deadline)) return false;
      is_empty = false;
    }
    // An abandoned call keeps its thread, so that the queue behind it may never move.
    if (is_empty || is_any_abandoned) return true;
    if (Clock::now() > deadline) return false;
  }
}

void Backend::report() {
  if (!engine_name().empty()) group_->engine()->report(nanoseconds(group_timeout()));
}

// As with Gloo, whoever still has the group can use it.
void Backend::shutdown() {
  if (is_on_gloo() || !group_->is_open()) return;
  const Unlocked unlocked;
  drain(Clock::now() + time_to_finish);
  raise_if_interrupted();
  report();
  is_shut_down_ = true;
}

void Backend::abort() {
  if (group_) group_->close();
}

std::vector<c10::intrusive_ptr<Backend>> Backend::all() {
  const std::lock_guard lock(registry().mutex);
  std::vector<c10::intrusive_ptr<Backend>> found;
  for (Backend* backend : registry().backends) {
    if (c10::raw::intrusive_ptr::use_count(backend) > 0)
      found.push_back(c10::intrusive_ptr<Backend>::reclaim_copy(backend));
  }
  return found;
}

void Backend::keep_all() {
  auto kept = all();
  leak(kept);
}

void Backend::close_all(bool has_failed) {
  auto open = all();
  std::erase_if(open,
                [](const auto& backend) { return backend->is_on_gloo() || !backend->group_->is_open(); });
  const Unlocked unlocked;
  const Clock::time_point deadline = Clock::now() + (has_failed ? time_to_let_go : time_to_finish);
  bool is_in_order = !has_failed;
  for (const auto& backend : open) is_in_order = backend->drain(deadline) && is_in_order;
  try {
    for (auto backend = open.rbegin(); is_in_order && backend != open.rend(); ++backend) (*backend)->report();
  } catch (const pybind11::error_already_set&) {
    // Ctrl-C, and we are leaving anyway.
  }
  begin_exit();
  for (auto& backend : open) {
    backend->is_on_gloo_ = backend->replaces_gloo_;  // for a call in an object's finalizer
    backend->abort();
    if (!backend->queued().empty()) leak(backend);  // its destructor would wait for threads that stay
  }
}

}  // namespace sidelane::pytorch

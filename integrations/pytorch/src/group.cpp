#include "group.hpp"

namespace sidelane::pytorch {

Group::Group(std::shared_ptr<Engine> engine, std::vector<int> ranks, const std::string& name)
    : ranks_(std::move(ranks)),
      engine_(std::move(engine)),
      team_(engine_->team(ranks_, name)),
      mailbox_(std::make_shared<Mailbox>(engine_->team(ranks_, name), name)) {}

std::unique_ptr<Group> Group::subgroup(const std::vector<int>& ranks, const std::string& name) {
  std::vector<int> in_engine(ranks.size());
  std::transform(ranks.begin(), ranks.end(), in_engine.begin(), [&](int rank) { return ranks_.at(rank); });
  return std::make_unique<Group>(engine(), std::move(in_engine), name);
}

void Group::require_open() const {
  if (is_inherited()) fail("a forked process cannot use its parent's process group");
  if (!is_open_) fail("the process group has been aborted");
}

std::shared_ptr<Engine> Group::engine() {
  require_open();
  const std::lock_guard lock(engine_mutex_);
  require_open();
  return engine_;
}

const std::shared_ptr<Mailbox>& Group::mailbox() const {
  require_open();
  return mailbox_;
}

// Several stages are always posted together, so that a failure leaves all ranks at the same call.
void Group::start(Collective& collective) try {
  check(sidelane_team_set_timeout(team_.get(), nanoseconds(collective.timeout)));
  Request gate = collective.after;
  for (const Plan::Stage& stage : collective.stages) {
    Request request = pytorch::post(team_.get(), stage.call, gate);
    gate = stage.then && &stage != &collective.stages.back() ? engine()->event() : nullptr;
    collective.operation->add({std::move(request), stage.then, gate});
  }
} catch (const c10::Error& error) {
  collective.operation->give_up(error.msg());
}

void Group::post(Collective collective) {
  const std::lock_guard lock(team_mutex_);
  Request turn;
  try {
    if (is_blocked_) turn = engine()->event();
  } catch (const c10::Error& error) {
    return collective.operation->give_up(error.msg());
  }
  if (!turn) return start(collective);
  collective.operation->add({turn});
  waiting_.emplace_back(std::move(collective), turn);
}

void Group::run(Collective collective) {
  std::unique_lock lock(team_mutex_);
  if (is_blocked_ || collective.after || collective.stages.size() > 1 || collective.stages[0].then) {
    lock.unlock();
    return post(std::move(collective));
  }
  check(sidelane_team_set_timeout(team_.get(), nanoseconds(collective.timeout)));
  is_blocked_ = true;
  lock.unlock();
  collective.operation->run(team_.get(), collective.stages[0].call);
  lock.lock();
  is_blocked_ = false;
  if (waiting_.empty()) return;
  auto waiting = std::exchange(waiting_, {});
  for (auto& [next, turn] : waiting) start(next);
  lock.unlock();
  for (const auto& [next, turn] : waiting) check(sidelane_event_signal(turn.get()));
}

void Group::close() {
  if (is_inherited()) return;
  std::unique_lock lock(engine_mutex_);
  is_open_ = false;
  const std::shared_ptr<Engine> engine = std::move(engine_);
  lock.unlock();
  mailbox_->withdraw(nullptr, "the process group has been destroyed");
}

}  // namespace sidelane::pytorch

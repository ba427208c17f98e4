#include "group.hpp"

namespace sidelane::pytorch {
namespace {

std::int64_t nanoseconds(Group::Timeout timeout) {
  return deadline_after(timeout) == Clock::time_point::max() ? 0 : std::chrono::nanoseconds(timeout).count();
}

// Until it is matched the engine does not have it, and so cannot time it out.
class AnySourceWork final : public Work {
 public:
  AnySourceWork(int rank, std::shared_ptr<Operation> operation, std::weak_ptr<Mailbox> mailbox,
                Group::Timeout timeout)
      : Work(rank, c10d::OpType::RECVANYSOURCE, std::move(operation)),
        mailbox_(std::move(mailbox)),
        timeout_(timeout) {}

  bool wait(std::chrono::milliseconds timeout) override {
    if (timeout == kNoTimeout && !operation().wait(deadline_after(timeout_))) {
      raise_if_interrupted();
      if (const auto mailbox = mailbox_.lock())
        mailbox->withdraw(&operation(),
                          c10::str("no rank has sent it anything within ", timeout_.count(), " ms"));
    }
    return Work::wait(timeout);
  }

 private:
  std::weak_ptr<Mailbox> mailbox_;
  Group::Timeout timeout_;
};

}  // namespace

Group::Group(std::shared_ptr<Engine> engine, Role role, const std::vector<int>& ranks,
             const std::string& name, Timeout timeout)
    : role_(role),
      timeout_(timeout),
      engine_(std::move(engine)),
      team_(engine_->team(ranks, name)),
      mailbox_(std::make_shared<Mailbox>(*engine_, ranks, name)) {
  set_timeout(timeout);
}

void Group::require_open() const {
  if (is_inherited()) fail("a forked process cannot use its parent's process group");
  if (!is_open_) fail("the process group has been destroyed");
}

std::shared_ptr<Engine> Group::engine() {
  require_open();
  const std::lock_guard lock(engine_mutex_);
  require_open();
  return engine_;
}

void Group::set_timeout(Timeout timeout) {
  timeout_ = timeout;
  mailbox_->set_timeout(nanoseconds(timeout));
}

WorkHandle Group::collective(Plan plan, bool is_async, Timeout timeout) {
  require_open();
  plan.require(!plan.stages.empty(), "its list of tensors is empty");
  const c10d::OpType kind = plan.kind;
  auto stages = std::move(plan.stages);
  const auto operation = std::make_shared<Operation>(std::move(plan));
  {
    const std::lock_guard lock(team_mutex_);
    ++collectives_;
    check(
        sidelane_team_set_timeout(team_.get(), nanoseconds(timeout < Timeout() ? timeout_.load() : timeout)));
    // Several stages are always posted together, so that a failure leaves all ranks at the same call.
    if (!is_async && stages.size() == 1 && !stages[0].then) {
      operation->run(team_.get(), stages[0].call);
    } else {
      post_stages(*operation, stages);
      if (posted_.size() == posted_.capacity())
        std::erase_if(posted_, [](const auto& weak) { return weak.expired(); });
      posted_.push_back(operation);
    }
  }
  WorkHandle work = c10::make_intrusive<Work>(rank(), kind, operation);
  if (!is_async) {
    work->wait(kNoTimeout);
  } else if (std::any_of(stages.begin(), stages.end() - 1,
                         [](const Plan::Stage& stage) { return bool(stage.then); })) {
    operation->follow();  // the peers wait for what this rank does between the stages
  }
  return work;
}

void Group::post_stages(Operation& operation, std::span<Plan::Stage> stages) {
  Request gate;
  for (const Plan::Stage& stage : stages) {
    Request request = post(team_.get(), stage.call, gate);
    gate = stage.then && &stage != &stages.back() ? engine()->event() : nullptr;
    operation.add({std::move(request), true, stage.then, gate});
  }
}

WorkHandle Group::send(Plan plan, const at::Tensor& tensor, int peer, int tag) {
  require_open();
  plan.require_rank(peer, "destination");
  const Output data = bytes_of(plan.read(tensor));
  const auto operation = std::make_shared<Operation>(std::move(plan));
  mailbox_->send(*operation, data, peer, tag);
  return c10::make_intrusive<Work>(rank(), c10d::OpType::SEND, operation);
}

WorkHandle Group::receive(Plan plan, const at::Tensor& tensor, std::optional<int> peer, int tag) {
  require_open();
  if (peer) plan.require_rank(*peer, "source");
  const Output data = bytes_of(plan.write(tensor));
  const auto operation = std::make_shared<Operation>(std::move(plan));
  if (!peer) {
    mailbox_->receive_from_any(operation, data, tag, engine()->event());
    return c10::make_intrusive<AnySourceWork>(rank(), operation, mailbox_, timeout_.load());
  }
  mailbox_->receive(*operation, data, *peer, tag);
  return c10::make_intrusive<Work>(rank(), c10d::OpType::RECV, operation);
}

void Group::shutdown() {
  if (!is_open()) return;
  // A callback may post more while we wait.
  for (;;) {
    std::unique_lock lock(team_mutex_);
    const std::vector<std::weak_ptr<Operation>> posted = std::exchange(posted_, {});
    lock.unlock();
    if (posted.empty()) break;
    for (const std::weak_ptr<Operation>& weak : posted) {
      const std::shared_ptr<Operation> operation = weak.lock();
      if (operation && !operation->is_abandoned) operation->wait(Clock::time_point::max());
      raise_if_interrupted();
    }
  }
  if (role_ == Role::starts_the_engine) engine()->report(nanoseconds(timeout_));
  abort();
}

void Group::abort() {
  if (is_inherited()) return;
  std::unique_lock lock(engine_mutex_);
  is_open_ = false;
  const std::shared_ptr<Engine> engine = std::move(engine_);
  lock.unlock();
  mailbox_->withdraw(nullptr, "the process group has been destroyed");
}

}  // namespace sidelane::pytorch

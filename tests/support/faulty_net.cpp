#include "support/faulty_net.hpp"

#include <cstring>
#include <numeric>

#include "api/native_call.hpp"
#include "remote/daemon/shared_endpoint.hpp"
#include "support/delayed_memory.hpp"

namespace sidelane::test {

using namespace std::chrono_literals;
using core::Peer;

namespace {

core::Hosts pairs_of_ranks(int ranks) {
  std::vector<int> host_of(ranks);
  for (int rank = 0; rank < ranks; ++rank) host_of[rank] = rank / 2 * 2;
  return core::Hosts(host_of);
}

}  // namespace

class FaultyJob::Node final : public core::Transport, core::Writer, core::Listener {
 public:
  enum class Link { up, broken, cut };

  Node(FaultyJob& job, const Case& model, int rank)
      : job_(job),
        self_(Peer{rank}),
        lanes_(model.ranks),
        endpoint_(job.alarm_, job.pool_),
        port_(job.plan_.is_on_dpus ? open_port() : nullptr),
        network_(self_, pairs_of_ranks(model.ranks), port_ ? *port_ : static_cast<Transport&>(*this),
                 job.plan_.reader != nullptr ? &local_ : nullptr),
        memory_({port_ && (job.plan_.seed + rank) % 4 != 1, port_ && (job.plan_.seed + rank) % 4 != 3}),
        buffers_(model, rank),
        executor_(network_, memory_, *this,
                  {{0s, 20s}, nullptr, job.plan_.eager_budget, false, port_ ? &job.pool_ : nullptr}) {
    std::vector<Peer> peers(model.ranks);
    for (int other = 0; other < model.ranks; ++other) peers[other] = Peer{other};
    const core::Team all(core::Sequence(), core::TeamState::of(peers, rank, network_.hosts(), job.routes_));
    const core::Team team(core::Sequence(), all, model.neighbors.at(rank));
    call_ = buffers_.call();
    describe_native(call_, team, operation_);
    operation_.take({});
  }

  bool step() try {
    if (!has_started_ && job_.one_in(4)) {
      has_started_ = operation_.in_flight = true;
      executor_.start(operation_);
    }
    if (has_started_ && std::exchange(cancels, false)) executor_.cancel(operation_);
    const bool takes_local_frames = job_.plan_.reader != nullptr && !executor_.failure();
    const auto is_moving = [&](const Lane& lane) {
      return (!lane.frames.empty() && (takes_local_frames || !lane.frames.front().is_local)) ||
             (!lane.writes.empty() && lane.link != Link::cut) || (lane.has_news && lane.frames.empty());
    };
    const bool has_polled = endpoint_.poll();
    const bool has_transfers = memory_.tick() && !executor_.failure();
    return executor_.progress() || has_polled || has_transfers || !has_started_ ||
           (!is_disconnected_ && std::any_of(lanes_.begin(), lanes_.end(), is_moving));
  } catch (const std::bad_alloc&) {
    executor_.abort(core::engine_failure());
    return true;
  }
  void watch(core::Clock::time_point now) try {
    endpoint_.housekeep();
    executor_.watch(now);
  } catch (const std::bad_alloc&) {
    executor_.abort(core::engine_failure());
  }
  [[nodiscard]] bool has_ended() const { return has_started_ && !operation_.pending(); }
  [[nodiscard]] Outcome outcome() const {
    return {operation_.error, has_ended(), buffers_.is_right(), has_ended() && received() != at_end_};
  }

  void set_link(Peer peer, Link link) {
    Lane& lane = lanes_[index(peer)];
    lane.link = link;
    lane.has_news = true;
    lane.frames.clear();
  }
  // As when a partition heals: whatever was under way lands.
  void heal() {
    for (const auto& lane : lanes_) {
      for (const Write& write : lane.writes) land(write);
    }
  }
  [[nodiscard]] Peer self() const { return self_; }

  bool cancels = false;

 private:
  struct Lane {
    Link link = Link::up;
    bool has_news = false;
    std::deque<Frame> frames;  // from the peer
    std::deque<Write> writes;  // to the peer
  };
  // It shares the node's queues, and takes from them the frames that are marked as local.
  struct LocalTransport final : core::Transport {
    explicit LocalTransport(Node& owner) : node(owner) {}
    Abilities abilities() override { return {384, 400, node.job_.plan_.reader}; }
    std::byte* reserve(Peer peer, std::size_t bytes) override { return node.reserve(peer, bytes); }
    void commit(Peer peer, std::size_t bytes) override { node.commit(peer, bytes); }
    bool poll(core::TransportEvents& events) override {
      return node.deliver(node.lanes_[node.job_.random_() % node.lanes_.size()], true, events);
    }
    void probe(Peer /*peer*/) override {}
    void disconnect() override {}
    Watch prepare_to_sleep(bool /*expecting*/) override { return {}; }

    Node& node;
  };
  // The node, as the transport that an endpoint owns.
  struct Uplink final : core::Transport {
    explicit Uplink(Node& owner) : node(owner) {}
    Abilities abilities() override { return node.abilities(); }
    std::byte* reserve(Peer peer, std::size_t bytes) override { return node.reserve(peer, bytes); }
    void commit(Peer peer, std::size_t bytes) override { node.commit(peer, bytes); }
    bool poll(core::TransportEvents& events) override { return node.poll(events); }
    void probe(Peer peer) override { node.probe(peer); }
    void disconnect() override {}
    Watch prepare_to_sleep(bool /*expecting*/) override { return {}; }

    Node& node;
  };
  struct Region {
    std::span<const std::byte> memory;
    bool is_open = true;
  };

  std::unique_ptr<Transport> open_port() {
    const core::Hosts one_each(static_cast<int>(lanes_.size()),
                               [](int rank) -> std::uint64_t { return rank; });
    endpoint_.open({std::make_unique<Uplink>(*this), one_each, "faulty"});
    return endpoint_.attach(self_, std::nullopt);
  }
  [[nodiscard]] Values received() const {
    const auto* start = static_cast<const std::int32_t*>(call_.receive.data);
    return {start, start + call_.receive.count};
  }
  void on_finish(core::Operation& /*operation*/) override { at_end_ = received(); }
  void on_note(const core::Operation* /*about*/, const std::string& /*text*/) override {}

  Abilities abilities() override { return {.frame_bytes = 384, .eager_limit = 400, .writer = this}; }
  std::byte* reserve(Peer /*peer*/, std::size_t bytes) override {
    frame_.resize(bytes);
    return job_.one_in(5) ? nullptr : frame_.data();
  }
  void commit(Peer peer, std::size_t /*bytes*/) override {
    job_.strikes(*this, peer);
    Frame frame{frame_, self_, network_.route(peer).transport == &local_};
    if (job_.plan_.tamper) job_.plan_.tamper(frame);
    std::deque<Frame>& frames = job_.nodes_[index(peer)]->lanes_[index(self_)].frames;
    if (lanes_[index(peer)].link == Link::up) frames.insert(frames.end(), frame.copies, frame);
  }
  bool deliver(Lane& lane, bool is_local, core::TransportEvents& events) {
    if (lane.frames.empty() || lane.frames.front().is_local != is_local || !job_.one_in(2)) return false;
    const Frame frame = std::move(lane.frames.front());
    lane.frames.pop_front();
    events.on_frame(frame.from, frame.bytes);
    return true;
  }

  bool register_memory(std::span<const std::byte> memory, Role /*role*/,
                       core::Registration& result) override {
    if (job_.strikes(*this, Peer{static_cast<int>((index(self_) + 1) % lanes_.size())}) &&
        job_.plan_.fault == Fault::no_registration)
      can_register_ = false;
    if (!can_register_) return false;
    result.remote = {0, {regions_.size()}};
    result.owned = {&regions_.emplace_back(Region{memory}),
                    [](void* region) { static_cast<Region*>(region)->is_open = false; }};
    return true;
  }
  [[nodiscard]] std::uint64_t largest_write() const override { return 512; }
  void write(const Write& write) override {
    job_.strikes(*this, write.peer);
    lanes_[index(write.peer)].writes.push_back(write);
  }

  // Like TCP, it finishes a write whose key was good when it was granted. Only closing the endpoint stops
  // that.
  void land(const Write& write) {
    Node& target = *job_.nodes_[index(write.peer)];
    const Link link = lanes_[index(write.peer)].link;
    if (is_disconnected_ || target.is_disconnected_ || link == Link::broken ||
        write.target.key[0] >= target.regions_.size())
      return;
    const Region& region = target.regions_[write.target.key[0]];
    if ((!region.is_open && link == Link::up) || write.target.address > region.memory.size() ||
        write.source.size() > region.memory.size() - write.target.address)
      return;
    std::copy(write.source.begin(), write.source.end(),
              const_cast<std::byte*>(region.memory.data()) + write.target.address);
    target.signals_.push_back(write.signal);
  }

  bool poll(core::TransportEvents& events) override {
    bool any = !signals_.empty();
    for (const core::Token signal : std::exchange(signals_, {})) events.on_signal(signal);
    const std::size_t peer = job_.random_() % lanes_.size();
    Lane& lane = lanes_[peer];
    if (deliver(lane, false, events)) {
      any = true;
    } else if (!lane.writes.empty() && lane.link != Link::cut && job_.one_in(2)) {
      std::swap(lane.writes.front(), lane.writes[job_.random_() % lane.writes.size()]);
      const Write write = lane.writes.front();
      lane.writes.pop_front();
      land(write);
      events.on_written(write.cookie);
      any = true;
    } else if (lane.frames.empty() && std::exchange(lane.has_news, false)) {
      const Peer lost{static_cast<int>(peer)};
      lane.link == Link::cut ? events.on_cut_off(lost, "cut") : events.on_lost(lost, "broken");
      any = true;
    }
    return any;
  }
  void probe(Peer peer) override {
    Lane& lane = lanes_[index(peer)];
    if (job_.nodes_[index(peer)]->is_disconnected_ && lane.link == Link::up) {
      lane.link = Link::broken;
      lane.has_news = true;
    }
  }
  void disconnect() override { is_disconnected_ = true; }
  Watch prepare_to_sleep(bool /*expecting*/) override { return {}; }

  FaultyJob& job_;
  Peer self_;
  std::vector<Lane> lanes_;
  std::vector<std::byte> frame_;
  std::vector<core::Token> signals_;
  std::deque<Region> regions_;
  bool can_register_ = true;
  bool is_disconnected_ = false;
  bool has_started_ = false;
  LocalTransport local_{*this};
  daemon::SharedEndpoint endpoint_;
  std::unique_ptr<Transport> port_;
  core::Network network_;
  DelayedMemory memory_;
  NativeCase buffers_;
  Call call_{};
  Values at_end_;
  core::Operation operation_;
  core::Executor executor_;
};

FaultyJob::FaultyJob(const Case& model, const Rules& rules, Plan plan)
    : routes_({rules}), plan_(std::move(plan)), random_(plan_.seed) {
  for (int rank = 0; rank < model.ranks; ++rank) nodes_.push_back(std::make_unique<Node>(*this, model, rank));
}

FaultyJob::~FaultyJob() = default;

bool FaultyJob::strikes(Node& node, Peer peer) {
  if (events_++ < plan_.at_event) return false;
  if (events_ > plan_.at_event + 1) return true;
  if (plan_.fault == Fault::no_memory) throw std::bad_alloc();
  node.cancels = plan_.fault == Fault::cancellation;
  if (plan_.fault == Fault::broken_link || plan_.fault == Fault::cut_link) {
    const Node::Link link = plan_.fault == Fault::cut_link ? Node::Link::cut : Node::Link::broken;
    node.set_link(peer, link);
    nodes_[index(peer)]->set_link(node.self(), link);
  }
  return true;
}

std::vector<FaultyJob::Outcome> FaultyJob::run() {
  const auto has_ended = [](const auto& node) { return node->has_ended(); };
  core::Clock::time_point now(1h);
  for (int tick = 0; tick < 1000 && !std::all_of(nodes_.begin(), nodes_.end(), has_ended); ++tick) {
    for (int idle = 0; idle < 4;) {
      bool any = false;
      for (const auto& node : nodes_) any |= node->step();
      idle = any ? 0 : idle + 1;
    }
    now += core::watch_interval;
    for (const auto& node : nodes_) node->watch(now);
  }
  for (const auto& node : nodes_) node->heal();
  std::vector<Outcome> outcomes;
  for (const auto& node : nodes_) {
    node->step();
    outcomes.push_back(node->outcome());
  }
  return outcomes;
}

}  // namespace sidelane::test

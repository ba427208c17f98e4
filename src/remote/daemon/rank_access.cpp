#include "remote/daemon/rank_access.hpp"

#include <sys/uio.h>
#include <unistd.h>

#include <climits>

namespace sidelane::daemon {
namespace {

using namespace std::chrono_literals;

constexpr Clock::duration time_to_open_a_window = 60s;
constexpr Clock::duration time_to_connect = 20s;
constexpr int most_in_flight = 16;
constexpr std::size_t most_unsent = 2 * chunk_bytes;

const Request& request_of(const Operation& operation) { return static_cast<const Request&>(operation); }

}  // namespace

RankAccess::RankAccess(Channel& channel, const Service& service, const Settings& settings, pid_t process,
                       Worker& worker)
    : channel_(channel), process_(process) {
  service.is_node ? attach() : connect(settings, worker);
}

const control::Window& RankAccess::await_window() {
  const auto& window = expect<control::Window>(channel_.await(Clock::now() + time_to_open_a_window));
  if (window.probe() == nullptr) reject("a control message is malformed");
  return window;
}

void RankAccess::attach() {
  int error = 0;
  for (const bool denied : {false, true}) {
    channel_.send(control::CreateLink(channel_.builder(), 0, 0, getpid(), denied),
                  denied ? FileDescriptor() : open_process(getpid()));
    const control::Window& window = await_window();
    std::uint64_t value = 0;
    pieces_ = {{pointer_to(static_cast<std::int64_t>(window.probe()->address())), sizeof value}};
    error = move_attached(Way::read, std::as_writable_bytes(std::span(&value, 1)));
    if (error == 0 && value == window.probe_value()) return;
  }
  fail(SIDELANE_UNAVAILABLE,
       "sidelaned may not read the rank's memory: process_vm_readv: {}; it needs kernel.yama.ptrace_scope "
       "below 2, and "
       "in a container, that system call allowed",
       error_text(error == 0 ? ESRCH : error));
}

void RankAccess::connect(const Settings& settings, Worker& worker) {
  Discovery found = discover(settings);
  const LinkOffer own = LinkOffer::of(found);
  channel_.send(control::CreateLinkDirect(channel_.builder(), own.candidates.c_str(), own.stack));
  const control::Window& window = await_window();
  ChunkPool::Share share(worker.pool(), 1);
  std::byte* chunk = nullptr;
  worker.call([&] {
    link_ = &worker.link_to(found, {text_of(window.candidates()), window.stack()});
    rank_ = link_->add_rank(text_of(window.address()));
    keep(chunk = share.take());
  });
  const Clock::time_point deadline = Clock::now() + time_to_connect;
  const std::span word(chunk, sizeof(std::uint64_t));
  try_link(worker, {Way::read, place_of(*window.probe()), word, {}}, deadline);
  if (decode<std::uint64_t>(word) != window.probe_value())
    fail(SIDELANE_UNAVAILABLE, "{} reads wrong bytes from the rank", description());
  try_link(worker, {Way::write, place_of(*window.probe()), word, {}}, deadline);
  worker.call([&] { share.give_back(chunk); });
}

void RankAccess::try_link(Worker& worker, const EngineEnd::Transfer& transfer, Clock::time_point deadline) {
  worker.call([&] { link_->start(rank_, transfer); });
  for (Clock::duration pause = 50us;; pause = std::min<Clock::duration>(2 * pause, 2ms)) {
    // A rank that has died shows on its connection, and nowhere else.
    pollfd watched{channel_.socket().get(), POLLRDHUP, 0};
    const timespec timeout{0, pause / 1ns};
    if (ppoll(&watched, 1, &timeout, nullptr) > 0) fail(SIDELANE_PEER_FAILED, "the connection was closed");
    bool is_done = false;
    worker.call([&] {
      if (rank_->failure) throw Error(*rank_->failure);
      is_done = !std::exchange(rank_->completed, {}).empty();
    });
    if (is_done) return;
    if (Clock::now() > deadline) {
      fail(SIDELANE_UNAVAILABLE,
           "the engine cannot reach the rank by {}; choose devices with SIDELANE_INTERFACE and sidelaned "
           "--device",
           description());
    }
  }
}

std::string RankAccess::description() const {
  if (link_ == nullptr) return "cross-memory attach";
  return fmt::format("{} on {}", link_->chosen().provider, link_->chosen().interface);
}

std::byte* RankAccess::address(const Operation& operation, Range range) {
  const RankBuffer& buffer = request_of(operation).buffer(range.space);
  if (!buffer.carried.empty()) return const_cast<std::byte*>(buffer.carried.data()) + range.offset;
  if (buffer.runs.empty() || range.bytes == 0) return nullptr;
  const RankBuffer::Run& run = buffer.run_at(range.offset);
  if (!run.shared || range.end() > run.start + run.bytes) return nullptr;
  return run.shared->data() + run.place.address + (range.offset - run.start);
}

void RankAccess::read(const Operation& operation, Range range, std::byte* into) {
  move_directly(Way::read, request_of(operation), range, into);
}

void RankAccess::write(const Operation& operation, Range range, const std::byte* from) {
  move_directly(Way::write, request_of(operation), range, const_cast<std::byte*>(from));
}

void RankAccess::move_directly(Way way, const Request& request, Range range, std::byte* local) {
  const RankBuffer& buffer = request.buffer(range.space);
  // Pieces of the rank's own memory are collected for one system call, and end at `at`.
  std::uint64_t at = 0;
  std::uint64_t collected = 0;
  const auto move_collected = [&] {
    if (collected == 0) return;
    if (const int error = move_attached(way, {local + at - collected, collected}); error != 0)
      reject("cannot {} a buffer of the rank's: {}", way == Way::read ? "read" : "write", error_text(error));
    collected = 0;
  };
  for (pieces_.clear(); at < range.bytes;) {
    const RankBuffer::Run* run = buffer.runs.empty() ? nullptr : &buffer.run_at(range.offset + at);
    const Range part =
        range.slice(at, run == nullptr ? range.bytes : run->start + run->bytes - range.offset - at);
    if (std::byte* here = address(request, part); here != nullptr || run == nullptr) {
      move_collected();
      std::memmove(way == Way::read ? local + at : here, way == Way::read ? here : local + at, part.bytes);
    } else {
      const RemoteMemory there = run->place.advanced(part.offset - run->start);
      if (pieces_.size() == IOV_MAX) move_collected();
      pieces_.push_back({pointer_to(static_cast<std::int64_t>(there.address)), part.bytes});
      collected += part.bytes;
    }
    at += part.bytes;
  }
  move_collected();
}

// Returns an error number.
int RankAccess::move_attached(Way way, std::span<std::byte> local) {
  const iovec here{local.data(), local.size()};
  const auto call = way == Way::read ? process_vm_readv : process_vm_writev;
  const ssize_t moved = call(process_, &here, 1, pieces_.data(), pieces_.size(), 0);
  pieces_.clear();
  if (moved == std::ssize(local)) return 0;
  return moved < 0 ? errno : EFAULT;
}

bool RankAccess::is_remote(const Operation& operation, Space space) const {
  const RankBuffer& buffer = request_of(operation).buffer(space);
  return buffer.bytes > 0 && buffer.carried.empty() && (link_ != nullptr || buffer.runs.empty());
}

void RankAccess::start_read(const Operation& operation, Range range, std::byte* chunk, Continuation&& done) {
  waiting_.push(transfers_.insert({Way::read, &request_of(operation), range, chunk, std::move(done)}));
  issue_waiting();
}

void RankAccess::start_write(const Operation& operation, Range range, std::byte* chunk, Continuation&& done) {
  waiting_.push(transfers_.insert({Way::write, &request_of(operation), range, chunk, std::move(done)}));
  issue_waiting();
}

void RankAccess::issue_waiting() {
  for (; !waiting_.empty() && in_flight_ < most_in_flight; ++in_flight_) {
    Transfer& transfer = *transfers_.find(waiting_.front());
    const auto& [way, request, range, chunk, done, open_parts] = transfer;
    MessageBuilder& builder = channel_.builder();
    if (!request->buffer(range.space).runs.empty()) {
      issue_on_link(waiting_.pop(), transfer);
    } else if (way == Way::read) {
      channel_.send(control::CreateFetch(builder, *request->slot, range.space == Space::send, range.offset,
                                         range.bytes));
      fetching_.push(waiting_.pop());
    } else {
      if (channel_.backlog() > most_unsent) return;
      // Whatever tells the rank that these bytes are there follows them on the channel.
      channel_.send(control::CreateStore(builder, *request->slot, range.offset,
                                         build_bytes(builder, {chunk, range.bytes})));
      finished_.push(waiting_.pop());
    }
  }
}

void RankAccess::issue_on_link(Token token, Transfer& transfer) {
  keep(transfer.chunk);
  const RankBuffer& buffer = transfer.request->buffer(transfer.range.space);
  for (std::uint64_t at = 0; at < transfer.range.bytes; ++transfer.open_parts) {
    const std::uint64_t offset = transfer.range.offset + at;
    const RankBuffer::Run& run = buffer.run_at(offset);
    const std::uint64_t bytes =
        std::min({transfer.range.bytes - at, run.start + run.bytes - offset, link_->largest_transfer()});
    link_->start(rank_,
                 {transfer.way, run.place.advanced(offset - run.start), {transfer.chunk + at, bytes}, token});
    at += bytes;
  }
}

// It may be another worker's chunk. All stay mapped for as long as any link lives.
void RankAccess::keep(std::byte* chunk) {
  if (!link_->registrar().is_kept({chunk, chunk_bytes})) link_->registrar().keep({chunk, chunk_bytes});
}

void RankAccess::on_fetched(const control::Fetched& fetched) {
  if (fetching_.empty()) reject("a control message came out of turn");
  const Transfer& transfer = *transfers_.find(fetching_.front());
  const std::span data = bytes_of(fetched.data());
  if (data.size() != transfer.range.bytes) reject("a control message is malformed");
  std::copy(data.begin(), data.end(), transfer.chunk);
  finished_.push(fetching_.pop());
}

bool RankAccess::poll() {
  if (rank_) {
    if (rank_->failure) throw Error(*rank_->failure);
    for (const Token token : rank_->completed) {
      if (--transfers_.find(token)->open_parts == 0) finished_.push(token);
    }
    rank_->completed.clear();
  }
  const std::size_t count = finished_.size();
  for (std::size_t i = 0; i < count; ++i) {
    const Token token = finished_.pop();
    const Continuation done = std::move(transfers_.find(token)->done);
    transfers_.erase(token);
    --in_flight_;
    done();
  }
  const std::size_t waiting = waiting_.size();
  issue_waiting();
  return count > 0 || waiting_.size() < waiting;
}

}  // namespace sidelane::daemon

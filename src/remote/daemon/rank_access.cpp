#include "remote/daemon/rank_access.hpp"

#include <sys/uio.h>
#include <unistd.h>

#include <climits>

namespace sidelane::daemon {
namespace {

using namespace std::chrono_literals;

constexpr Clock::duration time_to_open_a_window = 60s;
constexpr Clock::duration time_to_connect = 20s;

const Request& request_of(const Operation& operation) { return static_cast<const Request&>(operation); }

}  // namespace

RankAccess::RankAccess(Channel& channel, const Service& service, const Settings& settings, pid_t process)
    : channel_(channel), limits_(service.limits), process_(process) {
  service.is_node ? attach() : connect(settings);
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

void RankAccess::connect(const Settings& settings) {
  Discovery found = discover(settings);
  const LinkOffer own = LinkOffer::of(found);
  channel_.send(control::CreateLinkDirect(channel_.builder(), own.candidates.c_str(), own.stack));
  const control::Window& window = await_window();
  link_.emplace(found, LinkOffer{text_of(window.candidates()), window.stack()});
  const Clock::time_point deadline = Clock::now() + time_to_connect;
  const std::uint64_t value =
      link_->connect(text_of(window.address()), place_of(*window.probe()), [&](const Waitable::Watch& watch) {
        if (Clock::now() > deadline) {
          fail(SIDELANE_UNAVAILABLE,
               "the engine cannot reach the rank by {}; choose devices with SIDELANE_INTERFACE and sidelaned "
               "--device",
               description());
        }
        pause(watch);
      });
  if (value != window.probe_value())
    fail(SIDELANE_UNAVAILABLE, "{} reads wrong bytes from the rank", description());
}

std::string RankAccess::description() const {
  if (!link_) return "cross-memory attach";
  return fmt::format("{} on {}{}", link_->chosen().provider, link_->chosen().interface,
                     link_->uses_counter() ? " with a counter" : "");
}

void RankAccess::keep(std::span<const std::byte> memory) {
  if (link_) link_->registrar().keep(memory);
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
  move(Way::read, request_of(operation), range, into);
}

void RankAccess::write(const Operation& operation, Range range, const std::byte* from) {
  move(Way::write, request_of(operation), range, const_cast<std::byte*>(from));
}

void RankAccess::move(Way way, const Request& request, Range range, std::byte* local) {
  const RankBuffer& buffer = request.buffer(range.space);
  if (!buffer.runs.empty() || !buffer.carried.empty()) return move_directly(way, request, range, local);
  for (std::uint64_t at = 0; at < range.bytes; at += stride()) {
    way == Way::read ? fetch(request, range.slice(at, stride()), local + at)
                     : store(request, range.slice(at, stride()), local + at);
  }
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
    const auto wait = [this](const Waitable::Watch& watch) { pause(watch); };
    if (std::byte* here = address(request, part); here != nullptr || run == nullptr) {
      move_collected();
      std::memmove(way == Way::read ? local + at : here, way == Way::read ? here : local + at, part.bytes);
    } else if (const RemoteMemory there = run->place.advanced(part.offset - run->start); link_) {
      way == Way::read ? link_->read(there, {local + at, part.bytes}, wait)
                       : link_->write(there, {local + at, part.bytes}, wait);
    } else {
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

void RankAccess::fetch(const Request& request, Range range, std::byte* into) {
  channel_.send(control::CreateFetch(channel_.builder(), *request.slot, range.space == Space::send,
                                     range.offset, range.bytes));
  for (;;) {
    if (const control::Fetched* fetched = channel_.await(Clock::time_point::max()).body_as_Fetched()) {
      if (bytes_of(fetched->data()).size() != range.bytes) reject("a control message is malformed");
      std::copy_n(bytes_of(fetched->data()).begin(), range.bytes, into);
      return;
    }
    const std::span message = channel_.last_message();
    bytes_put_off_ += message.size();
    if (bytes_put_off_ > limits_.memory_bytes)
      reject("the rank posts on, and does not send the data that it was asked for");
    put_off_.push({message.begin(), message.end()});
  }
}

// Whatever tells the rank that these bytes are there follows them on the channel.
void RankAccess::store(const Request& request, Range range, const std::byte* from) {
  MessageBuilder& builder = channel_.builder();
  channel_.send(
      control::CreateStore(builder, *request.slot, range.offset, build_bytes(builder, {from, range.bytes})));
  while (channel_.backlog() > 2 * stride()) {
    pause({channel_.socket().get(), POLLOUT});
    channel_.flush();
  }
}

const control::Message* RankAccess::next_message() {
  if (put_off_.empty()) return channel_.receive();
  current_ = put_off_.pop();
  bytes_put_off_ -= current_.size();
  return control::GetMessage(current_.data());
}

// A rank that has died shows on its connection, and nowhere else.
void RankAccess::pause(const Waitable::Watch& watch) {
  std::array<pollfd, 2> watched{
      {{watch.descriptor, watch.events, 0}, {channel_.socket().get(), POLLRDHUP, 0}}};
  const timespec timeout{0, std::min<Clock::duration>(watch.limit, 50ms) / 1ns};
  ppoll(watched.data(), watched.size(), &timeout, nullptr);
  if (watched[1].revents != 0) fail(SIDELANE_PEER_FAILED, "the connection was closed");
}

}  // namespace sidelane::daemon

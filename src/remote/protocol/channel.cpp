#include "remote/protocol/channel.hpp"

#include <sodium.h>
#include <sys/socket.h>

#include <cstring>

#include "base/socket.hpp"

namespace sidelane::core {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t tag_bytes = crypto_aead_chacha20poly1305_ABYTES;
constexpr std::size_t read_ahead = 16 * KiB;
constexpr std::size_t kept_bytes = 1 * MiB;
constexpr std::size_t most_files = 4;

unsigned char* raw(void* pointer) { return static_cast<unsigned char*>(pointer); }
const unsigned char* raw(const void* pointer) { return static_cast<const unsigned char*>(pointer); }

}  // namespace

Channel::Channel(FileDescriptor socket, const control::ChannelState& state)
    : socket_(std::move(socket)),
      most_bytes_(state.most_bytes()),
      in_(bytes_of(state.unread()).begin(), bytes_of(state.unread()).end()),
      filled_(in_.size()) {
  const auto restore = [](const control::Cipher* cipher) -> std::optional<Cipher> {
    if (cipher == nullptr) return std::nullopt;
    Key::Bytes key{};
    if (bytes_of(cipher->key()).size() != key.size()) reject("a control message is malformed");
    std::copy_n(bytes_of(cipher->key()).begin(), key.size(), key.begin());
    return Cipher{Key(key), cipher->count()};
  };
  outward_ = restore(state.outward());
  inward_ = restore(state.inward());
}

Built<control::ChannelState> Channel::save(MessageBuilder& builder) const {
  const auto build = [&](const std::optional<Cipher>& cipher) {
    return cipher ? control::CreateCipher(builder, build_bytes(builder, cipher->key.bytes()), cipher->count)
                  : 0;
  };
  const auto outward = build(outward_);
  const auto inward = build(inward_);
  return control::CreateChannelState(builder, outward, inward, most_bytes_,
                                     build_bytes(builder, std::span(in_).subspan(taken_, filled_ - taken_)));
}

void Channel::seal(const Key& outward, const Key& inward) {
  outward_ = {outward};
  inward_ = {inward};
}

void Channel::queue(FileDescriptor file) {
  const std::size_t padded = round_up(builder_.GetSize(), 8);
  const Header header{.bytes = static_cast<std::uint32_t>(padded + (outward_ ? tag_bytes : 0))};
  const std::size_t at = out_.size();
  out_.resize(at + sizeof header + header.bytes);
  std::byte* body = &out_[at + sizeof header];
  std::memcpy(&out_[at], &header, sizeof header);
  std::memcpy(body, builder_.GetBufferPointer(), builder_.GetSize());
  builder_.Clear();
  if (outward_) {
    const std::uint64_t nonce = outward_->count++;
    crypto_aead_chacha20poly1305_encrypt(raw(body), nullptr, raw(body), padded, raw(&header), sizeof header,
                                         nullptr, raw(&nonce), raw(outward_->key.bytes().data()));
  }
  if (file) out_files_.push_back({sent_in_all_ + at - sent_, std::move(file)});
  if (!is_batching_) send_queued();
}

bool Channel::flush() {
  is_batching_ = false;
  if (std::exchange(expects_more_, false)) push_packets(socket_);
  return send_queued();
}

bool Channel::send_queued() {
  const std::size_t before = backlog();
  while (backlog() > 0 && send_error_ == 0) {
    // A call carries one file, and starts with that file's message.
    const bool has_file = !out_files_.empty() && out_files_[0].position == sent_in_all_;
    const std::size_t next = has_file ? 1 : 0;
    iovec data{&out_[sent_], next < out_files_.size() ? out_files_[next].position - sent_in_all_ : backlog()};
    msghdr message{.msg_iov = &data, .msg_iovlen = 1};
    const Enclosure enclosure(message, has_file ? out_files_[0].file.get() : -1);
    const ssize_t bytes = sendmsg(socket_.get(), &message, MSG_NOSIGNAL | (expects_more_ ? MSG_MORE : 0));
    if (bytes < 0 && errno == EAGAIN) break;
    if (bytes < 0 && errno != EINTR) send_error_ = errno;
    if (bytes <= 0) continue;
    sent_ += bytes;
    sent_in_all_ += bytes;
    if (has_file) out_files_.erase(out_files_.begin());
  }
  if (send_error_ != 0) {
    sent_ = out_.size();
    out_files_.clear();
  }
  if (2 * sent_ >= out_.size()) {
    out_.erase(out_.begin(), out_.begin() + static_cast<std::ptrdiff_t>(std::exchange(sent_, 0)));
    if (out_.empty() && out_.capacity() > kept_bytes) out_.shrink_to_fit();
  }
  return backlog() < before;
}

// Of the next frame, or of its header while that is incomplete.
std::size_t Channel::frame_bytes() const {
  Header header;
  if (filled_ - taken_ < sizeof header) return sizeof header;
  std::memcpy(&header, &in_[taken_], sizeof header);
  if (header.magic != Header().magic) reject("the other side does not speak Sidelane's protocol");
  if (header.version != protocol_version) {
    fail(SIDELANE_UNAVAILABLE,
         "the other side speaks version {} of the control protocol, and this side version {}", header.version,
         protocol_version);
  }
  if (header.bytes > most_bytes_)
    reject("a control message of {} bytes is past the limit of {}", header.bytes, most_bytes_);
  if (header.bytes % 8 != 0 || header.bytes <= (inward_ ? tag_bytes : 0))
    reject("a control message is malformed");
  return sizeof header + header.bytes;
}

bool Channel::read_more(std::size_t wanted) {
  std::copy(in_.begin() + static_cast<std::ptrdiff_t>(taken_),
            in_.begin() + static_cast<std::ptrdiff_t>(filled_), in_.begin());
  filled_ -= std::exchange(taken_, 0);
  // Memory grows with the bytes that come, not with what a header promises.
  const std::size_t room = std::min(wanted, 2 * filled_) + std::min<std::size_t>(read_ahead, most_bytes_);
  if (in_.size() < room) in_.resize(room);
  if (filled_ == 0 && in_.size() > kept_bytes) in_ = std::vector<std::byte>(room);

  iovec data{&in_[filled_], in_.size() - filled_};
  msghdr message{.msg_iov = &data, .msg_iovlen = 1};
  const Enclosure enclosure(message);
  const ssize_t bytes = recvmsg(socket_.get(), &message, MSG_CMSG_CLOEXEC);
  if (bytes < 0 && (errno == EAGAIN || errno == EINTR) && send_error_ == 0) return false;
  if (bytes <= 0) {
    const int error = send_error_ != 0 || bytes == 0 ? send_error_ : errno;
    const bool is_closed = error == 0 || error == EPIPE || error == ECONNRESET;
    fail(SIDELANE_PEER_FAILED, "{}", is_closed ? "the connection was closed" : error_text(error));
  }
  if (FileDescriptor file = enclosure.take(); file && in_files_.size() < most_files)
    in_files_.push(std::move(file));
  filled_ += bytes;
  return true;
}

const control::Message* Channel::receive() {
  while (filled_ - taken_ < frame_bytes()) {
    if (!read_more(frame_bytes())) return nullptr;
  }
  const std::span frame(&in_[taken_], frame_bytes());
  taken_ += frame.size();
  std::span body = frame.subspan(sizeof(Header));
  if (inward_) {
    const std::uint64_t nonce = inward_->count++;
    if (crypto_aead_chacha20poly1305_decrypt(raw(body.data()), nullptr, nullptr, raw(body.data()),
                                             body.size(), raw(frame.data()), sizeof(Header), raw(&nonce),
                                             raw(inward_->key.bytes().data())) != 0)
      reject("a control message is not authentic");
    body = body.first(body.size() - tag_bytes);
  }
  flatbuffers::Verifier verifier(raw(body.data()), body.size());
  if (!control::VerifyMessageBuffer(verifier) || control::GetMessage(body.data())->body() == nullptr)
    reject("a control message is malformed");
  last_ = body;
  return control::GetMessage(body.data());
}

const control::Message& Channel::await(Clock::time_point deadline,
                                       std::optional<FunctionRef<void(Sleeper&)>> beside) {
  for (Sleeper sleeper;;) {
    flush();
    if (const control::Message* message = receive()) return *message;
    if (Clock::now() >= deadline) fail(SIDELANE_UNAVAILABLE, "no answer came in time");
    sleeper.add(*this, true);
    if (beside) (*beside)(sleeper);
    sleeper.sleep(std::min<Clock::duration>(deadline - Clock::now(), 1s));
  }
}

Waitable::Watch Channel::prepare_to_sleep(bool /*expecting*/) {
  Header header;
  if (filled_ - taken_ >= sizeof header) std::memcpy(&header, &in_[taken_], sizeof header);
  const bool has_message = filled_ - taken_ >= sizeof header + header.bytes;
  return {socket_.get(), static_cast<short>(backlog() > 0 ? POLLIN | POLLOUT : POLLIN),
          has_message ? 0s : Clock::duration::max()};
}

}  // namespace sidelane::core

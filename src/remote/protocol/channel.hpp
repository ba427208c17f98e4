// Control messages over a stream socket. It never blocks, and is used by one thread at a time.
//
// A frame is a header, a FlatBuffers message padded to 8 bytes, and once the channel is sealed, a 16-byte
// tag. The header is the same in every version, so that two versions can tell each other apart.
#pragma once

#include "base/fifo.hpp"
#include "base/function_ref.hpp"
#include "base/waiting.hpp"
#include "remote/protocol/fields.hpp"
#include "remote/protocol/key.hpp"

namespace sidelane::core {

inline constexpr std::uint16_t protocol_version = 4;
inline constexpr std::uint16_t default_port = 9999;

class Channel final : public Waitable {
 public:
  struct Header {
    std::array<char, 2> magic{'S', 'L'};
    std::uint16_t version = protocol_version;
    std::uint32_t bytes = 0;  // that follow
  };

  explicit Channel(FileDescriptor socket) : socket_(std::move(socket)) {}
  // Goes on where save() left off in another process.
  Channel(FileDescriptor socket, const control::ChannelState& state);
  Channel(Channel&&) = default;
  Channel& operator=(Channel&&) = default;
  ~Channel() = default;

  [[nodiscard]] const FileDescriptor& socket() const { return socket_; }
  void limit_messages(std::uint64_t bytes) { most_bytes_ = bytes; }
  // From now on, messages are encrypted and authenticated, with a key for each direction.
  void seal(const Key& outward, const Key& inward);

  // With nothing left to send.
  Built<control::ChannelState> save(MessageBuilder& builder) const;
  FileDescriptor release_socket() { return std::move(socket_); }
  [[nodiscard]] std::size_t buffer_bytes() const { return in_.capacity() + out_.capacity(); }

  // Until the next flush(), messages are only queued.
  void start_batch() { is_batching_ = true; }
  // Until the next flush(), the kernel may keep messages back to fill a packet. It sends them after 200 ms at
  // the latest, even if this process is stopped.
  void expect_more() { expects_more_ = true; }

  // For the next message.
  MessageBuilder& builder() { return builder_; }
  // Never throws for the connection's sake: receive() will. `file` goes along, on a local socket.
  template <class T>
  void send(Built<T> body, FileDescriptor file = {}) {
    builder_.Finish(control::CreateMessage(builder_, control::BodyTraits<T>::enum_value, body.Union()));
    queue(std::move(file));
  }
  void send_fault(const Error& error) { send(build_fault(builder_, error)); }
  // Returns whether anything left.
  bool flush();
  [[nodiscard]] std::size_t backlog() const { return out_.size() - sent_; }

  // A verified message, valid until the next call, or null. Throws once the connection has ended or gone
  // wrong.
  const control::Message* receive();
  [[nodiscard]] std::span<const std::byte> last_message() const { return last_; }
  // Throws at the deadline. `beside` is run before each sleep, and may add to it.
  const control::Message& await(Clock::time_point deadline,
                                std::optional<FunctionRef<void(Sleeper&)>> beside = {});
  // The oldest that has come, or an empty one.
  FileDescriptor take_file() { return in_files_.empty() ? FileDescriptor() : in_files_.pop(); }

  Watch prepare_to_sleep(bool expecting) override;

 private:
  struct Cipher {
    Key key;
    std::uint64_t count = 0;  // the nonce, so that no message can be dropped, moved or played again
  };

  struct Attachment {
    std::uint64_t position;  // of its message in the stream
    FileDescriptor file;
  };

  void queue(FileDescriptor file);
  bool send_queued();
  [[nodiscard]] std::size_t frame_bytes() const;
  bool read_more(std::size_t wanted);

  FileDescriptor socket_;
  std::uint64_t most_bytes_ = 1 * KiB;  // until the other side is admitted
  std::optional<Cipher> outward_;
  std::optional<Cipher> inward_;
  MessageBuilder builder_;

  std::vector<std::byte> out_;
  std::size_t sent_ = 0;
  std::uint64_t sent_in_all_ = 0;
  std::vector<Attachment> out_files_;
  bool is_batching_ = false;
  bool expects_more_ = false;

  std::vector<std::byte> in_;
  std::size_t taken_ = 0;
  std::size_t filled_ = 0;
  std::span<const std::byte> last_;
  Fifo<FileDescriptor> in_files_;
  int send_error_ = 0;
};

}  // namespace sidelane::core

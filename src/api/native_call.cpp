#include "api/native_call.hpp"

#include <limits>

#include "api/context.hpp"
#include "base/error.hpp"

namespace sidelane::core {
namespace {

constexpr std::int64_t most_elements = std::numeric_limits<std::int64_t>::max() / 64;

// A C caller can put any int into an enumeration, and reading that as one would be undefined.
template <class Enum>
Enum checked(const auto& field, std::size_t count, std::string_view owner, std::string_view name) {
  const auto value = decode<int>(encode(field));
  if (value < 0 || static_cast<std::size_t>(value) >= count)
    reject("{}{} is {}, which is not a known value", owner, name, value);
  return static_cast<Enum>(value);
}

// Pairs are structs, whose padding is not sent.
const Layout::Shared& padded_layout(Type type) {
  static const auto* const layouts = [] {
    auto& all = *new std::array<Layout::Shared, type_traits.size()>;  // for calls while the program exits too
    for (std::size_t i = 0; i < all.size(); ++i) {
      const TypeTraits& pair = type_traits[i];
      auto layout = std::make_shared<Layout>();
      layout->append(0, pair.value_bytes);
      layout->append(pair.index_offset, pair.packed - pair.value_bytes);
      all[i] = layout;
    }
    return &all;
  }();
  return (*layouts)[static_cast<std::size_t>(type)];
}

class NativeBuffer {
 public:
  NativeBuffer(const sidelane_buffer& buffer, std::string_view name)
      : buffer_(buffer), name_(name), type_(checked<Type>(buffer.type, type_traits.size(), name, ".type")) {
    if (buffer.count < 0 || buffer.count > most_elements)
      reject("{}.count is {}, which is not a possible count", name, buffer.count);
    if (buffer.data == nullptr && buffer.count > 0)
      reject("{}.data is null, but {}.count is {}", name, name, buffer.count);
  }

  [[nodiscard]] Type type() const { return type_; }
  [[nodiscard]] std::int64_t start() const { return address_of(buffer_.data); }
  [[nodiscard]] std::int64_t end() const { return start() + buffer_.count * traits(type_).extent; }

  void divide_evenly(int blocks, Partition& partition, Layout& layout) const {
    if (blocks == 0) return;
    if (buffer_.count % blocks != 0)
      reject("{}.count is {}, which does not divide into {} blocks", name_, buffer_.count, blocks);
    partition.assign(blocks, buffer_.count / blocks * traits(type_).packed);
    append(layout, start(), buffer_.count, type_);
  }

  void divide_as_listed(const sidelane_buffer& list, std::string_view list_name, int blocks, Form form,
                        Partition& partition, Layout& layout) const {
    if (list.block_count != blocks || (list.blocks == nullptr && blocks > 0)) {
      reject("{}.blocks has {} entries, but needs {}", list_name,
             list.blocks == nullptr ? 0 : list.block_count, blocks);
    }
    for (int i = 0; i < blocks; ++i) {
      const sidelane_block& block = list.blocks[i];
      const Type type = form == Form::w
                            ? checked<Type>(block.type, type_traits.size(), list_name, ".blocks[].type")
                            : type_;
      if (block.count < 0 || block.count > most_elements) {
        reject("{}.blocks[{}].count is {}, which is not a possible count", list_name, i, block.count);
      }
      partition.append(block.count * traits(type).packed);
      if (block.count == 0) continue;
      if (block.offset < 0 || block.offset > buffer_.count ||
          block.count * traits(type).extent > (buffer_.count - block.offset) * traits(type_).extent) {
        reject("{}.blocks[{}], with offset {} and count {}, does not fit {}.count of {}", list_name, i,
               block.offset, block.count, name_, buffer_.count);
      }
      append(layout, start() + block.offset * traits(type_).extent, block.count, type);
    }
  }

 private:
  static void append(Layout& layout, std::int64_t at, std::uint64_t count, Type type) {
    const TypeTraits& element = traits(type);
    element.packed == element.extent ? layout.append(at, count * element.packed)
                                     : layout.append(at, count, element.extent, padded_layout(type));
  }

  const sidelane_buffer& buffer_;
  std::string_view name_;
  Type type_;
};

void check_in_place(const CollectiveTraits& kind, const Team& team, int root) {
  if (kind.on_neighbors() || kind.send == Parts::none)
    reject("in_place is set, but {} has no such form", kind.name);
  if (kind.rooted() && team.rank() != root)
    reject("in_place is set on rank {}, but only the root of {} may set it", team.rank(), kind.name);
}

// The result replaces the start of the packed input, which is the start of the buffer only if there are no
// gaps.
void check_consecutive(const sidelane_buffer& send) {
  std::int64_t next = 0;
  for (const sidelane_block& block : std::span(send.blocks, send.block_count)) {
    if (block.count > 0 && block.offset != next)
      reject("in place, send.blocks must follow one another from offset 0");
    next += block.count;
  }
}

void set_reduction(const sidelane_call& call, Type type, Operation& operation) {
  operation.type = type;
  operation.op = checked<Op>(call.op, op_count, "", "op");
  const Pattern pattern = traits(operation.shape.collective).pattern;
  if (operation.op == Op::avg && (pattern == Pattern::scan || pattern == Pattern::exscan))
    reject("op is avg, which a scan does not have");
  if (find_kernel(type, operation.op) == nullptr)
    reject("op is {}, which is not defined on type {}", name(operation.op), traits(type).name);
  operation.shape.element = traits(type).packed;
  operation.divides = operation.op == Op::avg && operation.team->topology.size() > 1;
}

void describe_buffers(const sidelane_call& call, const Topology& team, Operation& operation) {
  Shape& shape = operation.shape;
  const CollectiveTraits& kind = traits(shape.collective);
  const int sent = team.blocks(shape.collective, Direction::send, shape.root);
  const int received = team.blocks(shape.collective, Direction::receive, shape.root);
  const bool uses_send = sent > 0 && (!shape.in_place || kind.pattern == Pattern::scatter);
  const bool uses_receive = received > 0 && !shape.ignores_receive_buffer(team.rank);
  static constexpr sidelane_buffer unused{};
  const NativeBuffer send(uses_send ? call.send : unused, "send");
  const NativeBuffer receive(uses_receive ? call.receive : unused, "receive");
  const auto divide_send = [&](const NativeBuffer& buffer, Layout& layout) {
    kind.lists(kind.send) ? buffer.divide_as_listed(call.send, "send", sent, kind.form, shape.send, layout)
                          : buffer.divide_evenly(sent, shape.send, layout);
  };

  if (uses_send) divide_send(send, operation.send);
  if (shape.in_place && kind.pattern == Pattern::reduce_scatter) {
    divide_send(receive, operation.receive);
    shape.receive.assign(1, shape.send.bytes(team.rank));
    if (kind.form == Form::v) check_consecutive(call.send);
  } else if (uses_receive) {
    kind.lists(kind.receive) ? receive.divide_as_listed(call.receive, "receive", received, kind.form,
                                                        shape.receive, operation.receive)
                             : receive.divide_evenly(received, shape.receive, operation.receive);
  }

  if (kind.form == Form::regular && send.start() < receive.end() && receive.start() < send.end()) {
    reject("send and receive overlap; use the in-place form");
  }
  if (!kind.reduces()) return;
  if (uses_send && uses_receive && send.type() != receive.type()) {
    reject("send.type is {}, but receive.type is {}", traits(send.type()).name, traits(receive.type()).name);
  }
  set_reduction(call, uses_send ? send.type() : receive.type(), operation);
}

}  // namespace

void describe_native(const sidelane_call& call, const Team& team, Operation& operation) {
  const auto collective = checked<Collective>(call.collective, collective_count, "", "collective");
  const CollectiveTraits& kind = traits(collective);
  try {
    team.describe(operation, collective);
    Shape& shape = operation.shape;
    if (kind.on_neighbors() && !team.topology().neighbors)
      reject("the team has no neighbours; make one that has with with_neighbors");
    if (kind.rooted()) {
      if (call.root < 0 || call.root >= team.size())
        reject("root is {}, but the team's ranks are 0 to {}", call.root, team.size() - 1);
      shape.root = call.root;
    }
    shape.in_place = call.in_place != 0;
    if (shape.in_place) check_in_place(kind, team, shape.root);
    describe_buffers(call, team.topology(), operation);
    complete_shape(shape, team.topology(), "send", "receive");
  } catch (const Error& error) {
    fail(error.status(), "{}: {}", kind.name, error.what());
  }
}

void describe_native(const sidelane_message& message, const Team& team, Operation& operation) {
  const bool sends = checked<Direction>(message.direction, 2, "", "direction") == Direction::send;
  team.describe(operation, sends ? message_send : message_receive);
  try {
    if (message.peer < 0 || message.peer >= team.size())
      reject("peer is {}, but the team's ranks are 0 to {}", message.peer, team.size() - 1);
    const std::int64_t blocks = message.buffer.block_count;
    if (blocks < 0 || blocks > std::numeric_limits<int>::max())
      reject("buffer.block_count is {}, which is not a possible count", blocks);
    operation.shape.root = message.peer;
    operation.tag = message.tag;
    Partition& partition = sends ? operation.shape.send : operation.shape.receive;
    Layout& layout = sends ? operation.send : operation.receive;
    const NativeBuffer buffer(message.buffer, "buffer");
    blocks == 0 ? buffer.divide_evenly(1, partition, layout)
                : buffer.divide_as_listed(message.buffer, "buffer", static_cast<int>(blocks), Form::v,
                                          partition, layout);
    partition.assign(1, layout.size());
  } catch (const Error& error) {
    fail(error.status(), "{}: {}", traits(operation.shape.collective).name, error.what());
  }
}

}  // namespace sidelane::core

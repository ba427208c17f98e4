// Reductions within a host. A small one goes up the tree, and the ranks that need the result each sum the top
// group's terms in rank order, so all get the same bits. In a large one each rank sums one part for all.
#include "base/copy.hpp"
#include "engine/shm_collectives/host_collectives.hpp"

namespace sidelane::core {

// Returns this rank's term: its input, or the sum over its subtree.
const std::byte* HostCollectives::reduce_upwards(const std::byte* input, const std::byte* output,
                                                 std::size_t bytes, int root) {
  std::span<const int> readers = root == everyone ? tree_.top : only(root);
  if (tree_.parent) readers = only(*tree_.parent);
  // In place, the sum of the first two terms overwrites the input.
  const bool input_lasts = tree_.children.empty() && (input != output || rank() <= 1);
  if (input_lasts && root == rank() && !tree_.parent) return input;

  std::byte* term = channel_.claim(0, bytes);
  if (tree_.children.empty() && bytes > 0) copy_bytes(term, input, bytes);
  channel_.prefetch(tree_.children, 0);
  for (const std::byte* sum = input; const int child : tree_.children) {
    const std::byte* operand = channel_.read(child, 0).data();
    if (bytes > 0) reducer_(std::exchange(sum, term), operand, term, bytes);
  }
  channel_.publish(0, bytes, {readers, channel_.end_of_phase()});
  return input_lasts ? input : term;
}

void HostCollectives::reduce_on_tree(const std::byte* input, std::byte* output, std::size_t bytes, int root) {
  const std::byte* own = reduce_upwards(input, output, bytes, root);
  if (root != everyone && root != rank()) return;

  if (root == everyone && tree_.parent) {
    PackedBuffer(output).write(0, bytes, channel_.read(*tree_.parent, 1).data());
  } else {
    if (tree_.top.size() > 2) channel_.prefetch(tree_.top, 0);
    const auto term_of = [&](int peer) { return peer == rank() ? own : channel_.read(peer, 0).data(); };
    const std::byte* sum = term_of(tree_.top[0]);
    for (const int peer : std::span(tree_.top).subspan(1)) {
      const std::byte* operand = term_of(peer);
      if (bytes > 0) reducer_(std::exchange(sum, output), operand, output, bytes);
    }
    PackedBuffer(const_cast<std::byte*>(sum)).copy_to(output, bytes);
  }
  if (root == everyone) publish(1, output, bytes, tree_.children);
  channel_.note_all_entered();
}

// Between two ranks, sharing out the sum would move as much and pass over the buffers twice.
void HostCollectives::reduce_pair(const std::byte* input, std::byte* output, std::uint64_t bytes, int root) {
  const int other = others_[0];
  const bool receives = root != other;
  const PackedBuffer source(const_cast<std::byte*>(input));
  const std::uint64_t most = step_bytes(bytes);
  // A rank in place overwrites what the other would be reading.
  const bool is_shared =
      root != rank() && announce(receives && input == output ? nullptr : source, bytes, others_);
  const auto send = [&](std::uint64_t done) {
    if (root != rank() && !is_shared && done < bytes)
      publish(1 + done / most, source.from(done), std::min(most, bytes - done), others_);
  };
  send(0);
  const SharedBuffers::View shared = receives ? read_announcement(other, bytes) : nullptr;
  for (std::uint64_t done = 0; done < bytes; done += most) {
    channel_.advance(1 + done / most);
    send(done + most);
    if (!receives) continue;
    const std::byte* theirs = shared ? shared.get() + done : channel_.read(other, 1 + done / most).data();
    const std::byte* ours = input + done;
    reducer_(other == 1 ? ours : theirs, other == 1 ? theirs : ours, output + done,
             std::min(most, bytes - done));
  }
  if (shared) channel_.check_still_in_call(other);
  channel_.advance(channel_.end_of_phase());
  if (is_shared) channel_.await_end_of_phase(others_);
}

void HostCollectives::reduce(const std::byte* input, std::byte* output, std::uint64_t bytes, int root) {
  if (size() == 1) return PackedBuffer(const_cast<std::byte*>(input)).copy_to(output, bytes);
  // On the tree a rank reads the whole vector of each rank of a group.
  const std::uint64_t group = std::clamp<std::uint64_t>(size(), 4, most_in_a_group);
  if (bytes * group <= 64 * KiB) return reduce_on_tree(input, output, bytes, root);
  if (size() == 2) return reduce_pair(input, output, bytes, root);

  const Partition parts = Partition::even(bytes, element_, size());
  const bool has_result = root == everyone || root == rank();
  const BorrowedScratch scratch(scratch_, has_result ? 0 : parts.bytes(rank()));
  std::byte* own_part = has_result ? output + parts.offset(rank()) : scratch.data();
  reduce_scatter(input, parts, own_part, parts.is_even());
  channel_.next_phase();
  if (root == everyone) return allgather(own_part, output, parts);
  Partition own;
  own.assign(1, parts.bytes(rank()));
  gather(has_result ? output : own_part, has_result ? parts : own, root, parts.is_even());
}

void HostCollectives::reduce_scatter(const std::byte* input, const Partition& blocks, std::byte* output,
                                     bool is_regular) {
  Partition own;
  own.assign(1, blocks.bytes(rank()));
  const PackedBuffer source(const_cast<std::byte*>(input));
  if (size() == 1) return source.copy_to(output, own.total());
  exchange({.send = {source, &blocks, others_},
            .receive = {output, &own, others_},
            .is_regular = is_regular,
            .own_operand = source.from(blocks.offset(rank())).data()});
}

}  // namespace sidelane::core

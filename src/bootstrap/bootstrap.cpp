#include "bootstrap/bootstrap.hpp"

#include <algorithm>

#include "base/hash.hpp"
#include "base/system.hpp"

namespace sidelane::core {

std::vector<std::string> Bootstrap::gather_text(const std::string& mine) const {
  const std::vector<std::size_t> lengths = gather(mine.size());
  const std::size_t longest = *std::max_element(lengths.begin(), lengths.end());
  std::string padded = mine;
  padded.resize(longest);
  std::string joined(longest * lengths.size(), '\0');
  if (longest > 0) allgather_(padded.data(), joined.data(), longest);

  std::vector<std::string> texts;
  for (std::size_t i = 0; i < lengths.size(); ++i) texts.push_back(joined.substr(i * longest, lengths[i]));
  return texts;
}

std::string Bootstrap::broadcast_text(const std::string& text, int root) const {
  const auto ranks = static_cast<std::size_t>(size_);
  const std::size_t length = gather(text.size())[root];
  const std::size_t piece = std::min(length, std::max<std::size_t>(MiB / ranks, 16));
  std::string result = text;
  result.resize(length + piece);
  std::string all(piece * ranks, '\0');
  for (std::size_t at = 0; at < length; at += piece) {
    allgather_(&result[at], all.data(), piece);
    all.copy(&result[at], piece, root * piece);
  }
  result.resize(length);
  return result;
}

void Bootstrap::gather_outcomes(FunctionRef<void(std::byte*)> step, std::size_t bytes, std::byte* all) const {
  std::vector<std::byte> mine(bytes + 1);
  std::string message;
  try {
    step(mine.data());
  } catch (const std::exception&) {
    const Error error = current_error();
    mine.back() = static_cast<std::byte>(error.status());
    message = error.what();
  }
  allgather_(mine.data(), all, mine.size());

  int failures = 0;
  int first = 0;
  sidelane_status status = SIDELANE_OK;
  for (int rank = 0; rank < size_; ++rank) {
    const std::byte* outcome = all + rank * mine.size();
    if (outcome[bytes] != std::byte{} && failures++ == 0) {
      first = rank;
      status = static_cast<sidelane_status>(outcome[bytes]);
    }
    std::memmove(all + rank * bytes, outcome, bytes);
  }
  if (failures == 0) return;
  message = broadcast_text(message, first);
  if (failures == size_) throw Error(status, message);
  fail(status, "on rank {}: {}", first, message);
}

void Bootstrap::run_or_fail_all(FunctionRef<void()> step) const {
  std::vector<std::byte> statuses(static_cast<std::size_t>(size_));
  gather_outcomes([&](std::byte* /*value*/) { step(); }, 0, statuses.data());
}

std::uint64_t Bootstrap::hash_lines(const std::vector<std::string>& lines) {
  std::uint64_t hash = 0;
  for (const std::string& line : lines) hash = hash_pair(hash, hash_text(line));
  return hash;
}

void Bootstrap::require_alike(const std::vector<std::string>& lines) const {
  const auto first_unlike = [&](std::uint64_t hash) {
    const std::vector<std::uint64_t> all = gather(hash);
    const auto is_unlike = [&](std::uint64_t other) { return other != all[0]; };
    return static_cast<int>(std::find_if(all.begin(), all.end(), is_unlike) - all.begin());
  };
  if (first_unlike(hash_lines(lines)) == size_) return;

  for (const std::string& line : lines) {
    const int rank = first_unlike(hash_text(line));
    if (rank == size_) continue;
    const std::string of_first = broadcast_text(line, 0);
    fail(SIDELANE_MISMATCH, "settings differ between ranks: rank 0 has {}, rank {} has {}", of_first, rank,
         broadcast_text(line, rank));
  }
}

}  // namespace sidelane::core

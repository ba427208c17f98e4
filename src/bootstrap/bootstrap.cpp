#include "bootstrap/bootstrap.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "base/hash.hpp"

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

void Bootstrap::run_or_fail_all(FunctionRef<void()> step) const {
  Error mine(SIDELANE_OK, "");
  try {
    step();
  } catch (const std::exception&) {
    mine = current_error();
  }
  const std::vector<sidelane_status> statuses = gather(mine.status());
  const auto failed = [](sidelane_status status) { return status != SIDELANE_OK; };
  const auto first = std::find_if(statuses.begin(), statuses.end(), failed);
  if (first == statuses.end()) return;

  const auto rank = static_cast<std::size_t>(first - statuses.begin());
  const std::string message = gather_text(mine.what())[rank];
  if (std::all_of(statuses.begin(), statuses.end(), failed)) throw Error(*first, message);
  fail(*first, "on rank {}: {}", rank, message);
}

void Bootstrap::require_alike(const std::vector<std::string>& lines) const {
  const auto first_unlike = [](const auto& values) {
    const auto unlike = [&](const auto& value) { return value != values[0]; };
    return static_cast<std::size_t>(std::find_if(values.begin(), values.end(), unlike) - values.begin());
  };
  const auto ranks = static_cast<std::size_t>(size_);

  std::uint64_t hash = 0;
  for (const std::string& line : lines) hash = hash_pair(hash, hash_text(line));
  if (first_unlike(gather(hash)) == ranks) return;

  for (const std::string& line : lines) {
    const std::vector<std::string> all = gather_text(line);
    if (const std::size_t rank = first_unlike(all); rank < ranks) {
      fail(SIDELANE_MISMATCH, "settings differ between ranks: rank 0 has {}, rank {} has {}", all[0], rank,
           all[rank]);
    }
  }
}

}  // namespace sidelane::core

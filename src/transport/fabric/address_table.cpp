#include "transport/fabric/address_table.hpp"

#include <algorithm>

namespace sidelane::core {
namespace {

constexpr std::size_t length_bytes = 2;

std::size_t length_of(const char* record) {
  return static_cast<unsigned char>(record[0]) + (std::size_t{static_cast<unsigned char>(record[1])} << 8);
}

}  // namespace

AddressTable::AddressTable(const Bootstrap& bootstrap, Hosts hosts, const std::string& record)
    : hosts_(std::move(hosts)) {
  const auto ranks = static_cast<std::size_t>(bootstrap.size());
  const std::size_t width = std::clamp<std::size_t>(MiB / ranks, 8, 128);
  const Mapping gathered(ranks * width);  // which, unlike the heap, certainly goes back to the system
  char* all = reinterpret_cast<char*>(gathered.data());
  std::string own =
      std::string{static_cast<char>(record.size()), static_cast<char>(record.size() >> 8)} + record;
  for (std::size_t done = 0, longest = length_bytes; done < longest; done += width) {
    own.resize(std::max(own.size(), done + width));
    bootstrap.allgather(&own[done], all, width);
    for (std::size_t rank = 0; done == 0 && rank < ranks; ++rank) {
      const std::size_t length = length_of(all + rank * width);
      if (length == 0) return;
      longest = std::max(longest, length_bytes + length);
    }
    if (done == 0) values_ = Mapping(longest * ranks);  // of which little is touched
    for (std::size_t at = 0; at < std::min(width, longest - done); ++at) add_column(all + at, width);
  }
}

void AddressTable::add_column(const char* first, std::size_t stride) {
  char* values = reinterpret_cast<char*>(values_.data()) + used_;
  const int ranks = hosts_.ranks();
  for (int rank = 0; rank < ranks; ++rank) values[hosts_.of(rank)] = first[rank * stride];
  bool is_by_host = true;
  for (int rank = 0; is_by_host && rank < ranks; ++rank)
    is_by_host = values[hosts_.of(rank)] == first[rank * stride];
  for (int rank = 0; !is_by_host && rank < ranks; ++rank) values[rank] = first[rank * stride];
  columns_.push_back({used_, is_by_host});
  used_ += is_by_host ? hosts_.count() : ranks;
}

std::string AddressTable::record_of(int rank) const {
  const int host = hosts_.of(rank);
  std::string record;
  for (const Column& column : columns_)
    record += static_cast<char>(values_.data()[column.start + (column.is_by_host ? host : rank)]);
  return record.substr(length_bytes, length_of(record.data()));
}

}  // namespace sidelane::core

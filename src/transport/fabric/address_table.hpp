// Every rank's addresses, as a record of bytes. Those of one host differ in only a few places, such as a
// port, so the rest is kept once a host. It knows no address format.
#pragma once

#include <string>
#include <vector>

#include "base/system.hpp"
#include "bootstrap/bootstrap.hpp"
#include "bootstrap/hosts.hpp"

namespace sidelane::core {

class AddressTable {
 public:
  // Collective. It takes one exchange, or in a very large job several that are each of bounded size.
  AddressTable(const Bootstrap& bootstrap, Hosts hosts, const std::string& record);

  // False on all ranks if any gave an empty record. The table then has none.
  [[nodiscard]] bool is_complete() const { return !columns_.empty(); }
  [[nodiscard]] std::string record_of(int rank) const;
  // The memory that the records take.
  [[nodiscard]] std::size_t bytes() const { return used_; }
  // Replaces a large table by the copy that `keep` makes, which the ranks of a host may share.
  void share(FunctionRef<Mapping(std::span<const std::byte>)> keep) {
    if (used_ > page_size()) values_ = keep(values_.span().first(used_));
  }

 private:
  // One position of all records: a value for each rank, or for each host if that is the same.
  struct Column {
    std::size_t start;
    bool is_by_host;
  };

  void add_column(const char* first, std::size_t stride);

  Hosts hosts_;
  std::vector<Column> columns_;  // the first two are the length
  Mapping values_;
  std::size_t used_ = 0;
};

}  // namespace sidelane::core

#include "cli/exported_symbols.hpp"

#include <algorithm>
#include <cstring>
#include <fstream>

namespace sidelane::cli {
namespace {

template <class T>
std::vector<T> read_table(std::ifstream& file, std::uint64_t offset, std::uint64_t bytes) {
  std::vector<T> table(bytes / sizeof(T));
  file.seekg(static_cast<std::streamoff>(offset));
  file.read(reinterpret_cast<char*>(table.data()), static_cast<std::streamsize>(table.size() * sizeof(T)));
  return table;
}

}  // namespace

ExportedSymbols::ExportedSymbols(const std::filesystem::path& library) {
  try {
    std::ifstream file(library, std::ios::binary);
    file.exceptions(std::ios::failbit);
    const ElfW(Ehdr) header = read_table<ElfW(Ehdr)>(file, 0, sizeof(ElfW(Ehdr)))[0];
    const auto sections = read_table<ElfW(Shdr)>(file, header.e_shoff, header.e_shnum * sizeof(ElfW(Shdr)));
    for (const ElfW(Shdr) & section : sections) {
      if (section.sh_type != SHT_DYNSYM) continue;
      const ElfW(Shdr)& strings = sections.at(section.sh_link);
      names_ = read_table<char>(file, strings.sh_offset, strings.sh_size);
      names_.push_back('\0');
      symbols_ = read_table<ElfW(Sym)>(file, section.sh_offset, section.sh_size);
    }
  } catch (const std::exception&) {
    symbols_.clear();
  }
}

bool ExportedSymbols::contains(const char* name) const {
  return std::any_of(symbols_.begin(), symbols_.end(), [&](const ElfW(Sym) & symbol) {
    return symbol.st_shndx != SHN_UNDEF && symbol.st_name < names_.size() &&
           std::strcmp(&names_[symbol.st_name], name) == 0;
  });
}

}  // namespace sidelane::cli

#pragma once

#include <link.h>

#include <filesystem>
#include <vector>

namespace sidelane::cli {

// What a shared library defines, read without loading it. Nothing if it cannot be read.
class ExportedSymbols {
 public:
  explicit ExportedSymbols(const std::filesystem::path& library);
  [[nodiscard]] bool contains(const char* name) const;

 private:
  std::vector<ElfW(Sym)> symbols_;
  std::vector<char> names_;
};

}  // namespace sidelane::cli

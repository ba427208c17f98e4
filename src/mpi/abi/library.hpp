// The program's MPI library. This layer does not link it: every symbol is looked up in what the program has
// loaded. So a preloaded process without MPI loads none, and a program on another library runs on that.
#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <string>

#include "base/error.hpp"
#include "mpi/abi/declarations.hpp"

namespace sidelane::mpi {

// Empty if the library is of the kind that this layer was built for.
const std::string& why_library_is_foreign();
// Null if the library lacks it.
void* find_symbol(const char* name);
// Ends the process if the library lacks it, or is foreign.
void* require_symbol(const char* name);

template <std::size_t length>
struct SymbolName {
  // NOLINTNEXTLINE(*-c-arrays): a literal
  constexpr SymbolName(const char (&name)[length]) { std::copy_n(name, length, text.begin()); }
  std::array<char, length> text{};
};

template <class Pointer, SymbolName name, auto look_up>
Pointer symbol() {
  static constinit std::atomic<void*> known = nullptr;
  void* address = known.load(std::memory_order_relaxed);
  if (address == nullptr) [[unlikely]]
    known.store(address = look_up(name.text.data()), std::memory_order_relaxed);
  return reinterpret_cast<Pointer>(address);
}

bool is_derived_from_mpich();
// The communicator whose attributes MPI_Finalize deletes last, while the program may still communicate.
MPI_Comm last_finalized_comm();

// A failure that goes to an MPI error handler.
class MpiError : public std::runtime_error {
 public:
  template <class... Args>
  MpiError(int error_class, fmt::format_string<Args...> format, Args&&... args)
      : std::runtime_error(fmt::format(format, std::forward<Args>(args)...)), error_class_(error_class) {}
  [[nodiscard]] int error_class() const { return error_class_; }

 private:
  int error_class_;
};

// The exception being handled, whatever its type.
MpiError current_mpi_error();

// For the library's own failures, in calls that we make.
inline void check(int result, std::string_view what) {
  if (result != MPI_SUCCESS) throw MpiError(result, "the MPI library could not {}", what);
}

}  // namespace sidelane::mpi

// LIBRARY(MPI_Wait) is the library's PMPI_Wait.
#define LIBRARY(name) \
  (::sidelane::mpi::symbol<decltype(&P##name), "P" #name, ::sidelane::mpi::require_symbol>())

#ifdef OPEN_MPI
// Open MPI's predefined handles are addresses of its variables.
#undef OMPI_PREDEFINED_GLOBAL
#define OMPI_PREDEFINED_GLOBAL(type, global) \
  (::sidelane::mpi::symbol<type, #global, ::sidelane::mpi::find_symbol>())
#endif

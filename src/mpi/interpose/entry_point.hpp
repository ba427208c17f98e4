// The MPI functions that the layer defines. Each has an implementation, and an exported MPI_X that leads
// there either directly or through a profiling tool:
//
//   program -> [tool's MPI_X, if it comes first] -> our MPI_X -> [tool's MPI_X, if it comes later]
//           -> implementation -> the library's PMPI_X
//
// With a library of another kind, both exported names lead straight to that library's.
#pragma once

#include <atomic>
#include <span>

#include "mpi/abi/library.hpp"

namespace sidelane::mpi {

// The linker puts them all in one array, so they are ready before any constructor has run.
struct alignas(32) EntryPoint {
  const char* name;
  void* implementation;
  void* target;           // of the exported function; null until link_tools()
  bool is_only_observed;  // so a tool may take it to the library without us

  void* next();
  void* next_for_profiling_name() { return next(), implementation; }
};

std::span<EntryPoint> entry_points();

// Puts the implementations under the profiling tools and Fortran bindings that are loaded, and hides from
// weak references those that the library lacks. Only the first call does anything: ranks may load more at
// different times, and must all send a collective the same way.
void link_tools();
// Throws if a tool would take calls to the library behind our back.
void require_compatible_tools();

inline void* EntryPoint::next() {
  const std::atomic_ref current(target);
  if (current.load(std::memory_order_acquire) == nullptr) [[unlikely]]
    link_tools();
  return current.load(std::memory_order_acquire);
}

// Where the exported functions are defined. MPICH's handles are narrower than those of other libraries, which
// must pass through whole.
namespace exported {
#ifdef MPICH_VERSION
using MPI_Comm = std::uintptr_t;
using MPI_Datatype = std::uintptr_t;
using MPI_Errhandler = std::uintptr_t;
using MPI_Group = std::uintptr_t;
using MPI_Info = std::uintptr_t;
using MPI_Op = std::uintptr_t;
using MPI_Request = std::uintptr_t;
using MPI_Win = std::uintptr_t;
#endif
}  // namespace exported

}  // namespace sidelane::mpi

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are names and parameter lists
#define REGISTER_ENTRY_POINT(Name, parameters, is_only_observed)                                        \
  DECLARE_MPI(Name, parameters)                                                                         \
  static int implement_##Name parameters;                                                               \
  [[gnu::section("sidelane_entry_points"), gnu::used]] static ::sidelane::mpi::EntryPoint entry_##Name{ \
      #Name, reinterpret_cast<void*>(implement_##Name), nullptr, is_only_observed};
#define DECLARE_ENTRY_POINT(Name, parameters) REGISTER_ENTRY_POINT(Name, parameters, false)
#define NEXT(Name) reinterpret_cast<decltype(&Name)>(entry_##Name.next())
#define IMPLEMENTATION(Name) reinterpret_cast<decltype(&Name)>(entry_##Name.next_for_profiling_name())
#define EXPORT(Name, parameters, names, destination)                                                       \
  namespace sidelane::mpi::exported {                                                                      \
  [[gnu::visibility("default")]] int forward_##Name parameters __asm__(#Name);                             \
  int forward_##Name parameters { return reinterpret_cast<decltype(&forward_##Name)>(destination) names; } \
  }

// The implementation's body follows. A program's own PMPI_X still reaches the library.
#define ENTRY_POINT(Name, parameters, names)           \
  DECLARE_ENTRY_POINT(Name, parameters)                \
  EXPORT(Name, parameters, names, entry_##Name.next()) \
  static int implement_##Name parameters

#define OBSERVED_ENTRY_POINT(Name, parameters, names)  \
  REGISTER_ENTRY_POINT(Name, parameters, true)         \
  EXPORT(Name, parameters, names, entry_##Name.next()) \
  static int implement_##Name parameters

// For a function of which we must see every call, whoever makes it: PMPI_X is ours too.
#define ENTRY_POINT_WITH_PMPI(Name, parameters, names)                       \
  DECLARE_ENTRY_POINT(Name, parameters)                                      \
  EXPORT(Name, parameters, names, entry_##Name.next())                       \
  EXPORT(P##Name, parameters, names, entry_##Name.next_for_profiling_name()) \
  static int implement_##Name parameters
// NOLINTEND(bugprone-macro-parentheses)

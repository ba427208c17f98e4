// Remembers each datatype's layout until the program frees the type.
#pragma once

#include <unordered_map>

#include "mpi/objects/flatten.hpp"
#include "mpi/objects/handle_cache.hpp"
#include "mpi/objects/optional_mutex.hpp"

namespace sidelane::mpi {

class Datatypes {
 public:
  // Valid until the type is freed. The layout may be kept for longer.
  static const Datatype& get(MPI_Datatype type) {
    const Datatype* cached = cache.find(type);
    return cached != nullptr ? *cached : look_up(type);
  }

  static const Datatype* find_cached(MPI_Datatype type) { return cache.find(type); }

 private:
  Datatypes();
  static Datatypes& instance();
  static const Datatype& look_up(MPI_Datatype type);
  static int on_free(MPI_Datatype type, int key, void* value, void* extra);

  static inline constinit HandleCache<MPI_Datatype, Datatype> cache;

  int key_ = MPI_KEYVAL_INVALID;
  OptionalMutex
      mutex_;  // never held across a call to the library, which calls on_free() under locks of its own
  std::unordered_map<MPI_Datatype, Datatype> known_;
};

}  // namespace sidelane::mpi

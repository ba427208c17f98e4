#include "mpi/objects/datatypes.hpp"

#include "datatype/kernels.hpp"

namespace sidelane::mpi {

Datatypes::Datatypes() {
  const auto never_copy = [](MPI_Datatype, int, void*, void*, void*, int* copied) {
    *copied = 0;
    return MPI_SUCCESS;
  };
  check(LIBRARY(MPI_Type_create_keyval)(never_copy, on_free, &key_, nullptr), "create an attribute key");
}

// Never destroyed: the library may free types after static destructors have run.
Datatypes& Datatypes::instance() {
  static auto* const datatypes = new Datatypes();
  return *datatypes;
}

int Datatypes::on_free(MPI_Datatype type, int /*key*/, void* /*value*/, void* /*extra*/) {
  const std::lock_guard lock(instance().mutex_);
  cache.erase(type);
  instance().known_.erase(type);
  return MPI_SUCCESS;
}

const Datatype& Datatypes::look_up(MPI_Datatype type) {
  Datatypes& self = instance();
  std::unique_lock lock(self.mutex_);
  if (const auto found = self.known_.find(type); found != self.known_.end()) {
    cache.insert(type, &found->second);
    return found->second;
  }
  lock.unlock();
  Datatype flattened = flatten(type);
  for (std::size_t op = 0; flattened.element && op < flattened.kernels.size(); ++op)
    flattened.kernels[op] = core::find_kernel(*flattened.element, static_cast<Op>(op)) != nullptr;
  lock.lock();
  const auto [entry, is_first] = self.known_.emplace(type, std::move(flattened));
  const Datatype& known = entry->second;
  lock.unlock();
  // Only one thread may set it: a second attribute would delete the first, and with it the entry.
  if (is_first && !known.is_predefined)
    check(LIBRARY(MPI_Type_set_attr)(type, self.key_, nullptr), "mark a datatype");
  return known;
}

}  // namespace sidelane::mpi

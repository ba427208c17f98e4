// A communicator or datatype that is freed while in use is destroyed by whichever thread ends its last use,
// and that runs the program's attribute functions. So the progress thread pauses until the object is gone.
#include "mpi/interpose/entry_point.hpp"
#include "mpi/progress/observer.hpp"

using namespace sidelane::mpi;

namespace {

// Most programs set no attribute on a datatype, and many free one right after posting a message of it.
std::atomic<bool> has_datatype_attributes = false;

ProgressThread* thread_to_pause() {
  return Observer::current() != nullptr ? Observer::current()->thread_to_pause() : nullptr;
}

// MPICH's handles are all of one type, so that does not tell the two keys apart.
enum class Object { communicator, datatype };

template <Object object, class Handle>
void pause_until_destroyed(Handle handle, auto create_key, auto set_attribute) {
  ProgressThread* thread = thread_to_pause();
  static const int key = [&] {
    const auto copy = [](Handle, int, void*, void*, void*, int* copied) {
      *copied = 0;
      return MPI_SUCCESS;
    };
    const auto on_destroy = [](Handle, int, void* paused, void*) {
      if (paused == thread_to_pause()) thread_to_pause()->resume();
      return MPI_SUCCESS;
    };
    int created = MPI_KEYVAL_INVALID;
    create_key(copy, on_destroy, &created, nullptr);
    return created;
  }();
  thread->pause();
  if (set_attribute(handle, key, thread) != MPI_SUCCESS) thread->resume();
}

}  // namespace

OBSERVED_ENTRY_POINT(MPI_Comm_free, (MPI_Comm * comm), (comm)) {
  if (thread_to_pause() != nullptr && comm != nullptr && *comm != MPI_COMM_NULL && *comm != MPI_Comm{})
    pause_until_destroyed<Object::communicator>(*comm, LIBRARY(MPI_Comm_create_keyval),
                                                LIBRARY(MPI_Comm_set_attr));
  return LIBRARY(MPI_Comm_free)(comm);
}

OBSERVED_ENTRY_POINT(MPI_Type_free, (MPI_Datatype * type), (type)) {
  if (has_datatype_attributes && thread_to_pause() != nullptr && type != nullptr &&
      *type != MPI_DATATYPE_NULL && *type != MPI_Datatype{})
    pause_until_destroyed<Object::datatype>(*type, LIBRARY(MPI_Type_create_keyval),
                                            LIBRARY(MPI_Type_set_attr));
  return LIBRARY(MPI_Type_free)(type);
}

OBSERVED_ENTRY_POINT(MPI_Type_create_keyval,
                     (MPI_Type_copy_attr_function * copy, MPI_Type_delete_attr_function* destroy, int* key,
                      void* extra),
                     (copy, destroy, key, extra)) {
  has_datatype_attributes = true;
  return LIBRARY(MPI_Type_create_keyval)(copy, destroy, key, extra);
}

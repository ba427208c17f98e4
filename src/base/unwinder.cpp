// Only Sidelane's shared libraries have this file, and an unwinder of their own. A program's exception
// crosses our frames with the program's unwinder, and ours then reads a table that it fills only when it
// first runs.
#include <unwind.h>

namespace {

[[gnu::constructor]] void run_unwinder_once() {
  _Unwind_Backtrace([](_Unwind_Context*, void*) { return _URC_END_OF_STACK; }, nullptr);
}

}  // namespace

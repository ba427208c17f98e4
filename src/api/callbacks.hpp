// Runs the program's completion callbacks on a thread of their own, so that one that blocks does not stop the
// engine. The thread starts with the first callback.
#pragma once

#include <sidelane/sidelane.h>

#include <list>

#include "engine/progress_driver.hpp"

namespace sidelane::core {

class Callbacks {
 public:
  explicit Callbacks(ProgressDriver& engine) : engine_(engine) {}

  // The thread holds `owner`, which must own this object, until close().
  void add(Operation& operation, sidelane_callback callback, void* user, std::shared_ptr<void> owner);
  // For an operation that is over and is about to be reused: runs here what the thread has not begun.
  void flush(const Operation& operation);
  // After the engine has closed. Returns once the callbacks have run, unless it is called from one.
  void close();

 private:
  struct Entry {
    const Operation* operation = nullptr;  // not to be touched once the entry has been taken
    sidelane_callback callback = nullptr;
    void* user = nullptr;
    std::optional<Error> error;
  };

  static void run(const Entry& entry);
  // The first that is due: of one operation, or of any if that is null.
  std::optional<Entry> take(const Operation* operation);
  void serve();

  ProgressDriver& engine_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::list<Entry> entries_;
  bool is_closed_ = false;
  std::thread thread_;
};

}  // namespace sidelane::core

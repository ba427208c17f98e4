#pragma once

#include <pthread.h>

#include <csignal>
#include <initializer_list>

namespace sidelane::core {

// A new thread inherits the mask. The program's signals must go to the program's threads.
class SignalsBlocked {
 public:
  SignalsBlocked() {
    sigset_t most;
    sigfillset(&most);
    for (const int fault : {SIGSEGV, SIGBUS, SIGILL, SIGFPE}) sigdelset(&most, fault);
    pthread_sigmask(SIG_SETMASK, &most, &saved_);
  }
  SignalsBlocked(const SignalsBlocked&) = delete;
  ~SignalsBlocked() { pthread_sigmask(SIG_SETMASK, &saved_, nullptr); }

 private:
  sigset_t saved_{};
};

}  // namespace sidelane::core

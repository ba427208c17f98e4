#include <sys/wait.h>
#include <unistd.h>

#include "message.hpp"
#include "steps.hpp"

namespace generator {

void run_fork(const Step& step) {
  const std::vector<int> values = message_of(step, 0);
  int* memory = nullptr;
  MPI_Alloc_mem(static_cast<MPI_Aint>(values.size() * sizeof(int)), MPI_INFO_NULL, &memory);
  std::copy(values.begin(), values.end(), memory);
  const pid_t child = fork();
  if (child == 0) {
    std::transform(values.begin(), values.end(), memory, [](int value) { return ~value; });
    _exit(0);
  }
  int status = -1;
  if (child < 0 || waitpid(child, &status, 0) != child || status != 0) fail("the child has failed");
  if (!std::equal(values.begin(), values.end(), memory)) fail("the child has written into its parent");
  MPI_Free_mem(memory);
}

}  // namespace generator

#include "program.hpp"

#include <malloc.h>

#include <algorithm>
#include <array>
#include <cstdlib>

#include "bait.hpp"
#include "steps.hpp"
#include "verdict.hpp"

namespace generator {
namespace {

// The lowest that will do, since a layer may take other paths at each.
int thread_level(const std::vector<Step>& steps) {
  int level = MPI_THREAD_SINGLE;
  for (const Step& step : steps) {
    if (step.has("threads")) return MPI_THREAD_MULTIPLE;
    if (step.word("again") == "at_thread_exit") level = MPI_THREAD_SERIALIZED;
  }
  return level;
}

// NOLINTNEXTLINE(readability-non-const-parameter): MPI's signature
void on_mpi_error(MPI_Comm* /*comm*/, int* code, ...) {
  std::array<char, MPI_MAX_ERROR_STRING> text{};
  int length = 0;
  MPI_Error_string(*code, text.data(), &length);
  fail(text.data());
}

// MPI's own handler would not name the step, and shrinking starts from that.
void fail_on_mpi_errors() {
  MPI_Errhandler handler = MPI_ERRHANDLER_NULL;
  MPI_Comm_create_errhandler(on_mpi_error, &handler);
  MPI_Comm_set_errhandler(MPI_COMM_WORLD, handler);
  MPI_Comm_set_errhandler(MPI_COMM_SELF, handler);
  MPI_Errhandler_free(&handler);
}

class Program {
 public:
  explicit Program(std::vector<Step> steps) : steps_(std::move(steps)) {
    const int level = thread_level(steps_);
    int provided = MPI_THREAD_SINGLE;
    level == MPI_THREAD_SINGLE ? MPI_Init(nullptr, nullptr)
                               : MPI_Init_thread(nullptr, nullptr, level, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank_);
    fail_on_mpi_errors();
    if (provided < level) fail("the library has too low a thread level");
  }

  bool runs_again(const std::string& when) const {
    return std::any_of(steps_.begin(), steps_.end(),
                       [&](const Step& step) { return step.word("again") == when; });
  }

  void run() {
    for (const Step& step : steps_) run(step, "");
  }

  void run_again(const std::string& when) {
    for (const Step& step : steps_) {
      if (step.word("again") != when) continue;
      const Bait bait;
      run(step, ", the second time");
    }
  }

  void end() {
    begin(rank_, "freeing communicators");
    communicators_.free_all();
    print_results(rank_);
    begin(rank_, "MPI_Finalize");
    MPI_Finalize();
  }

 private:
  void run(const Step& step, const std::string& remark) {
    begin(rank_, "step " + std::to_string(step.position()) + " (" + step.text() + ")" + remark);
    // From here on, freed memory is overwritten.
    if (step.has("again")) mallopt(M_PERTURB, 0x5a);
    const std::string& name = step.name();
    if (name == "make")
      communicators_.make(step);
    else if (name == "ring")
      run_ring(step, communicators_.team_for(step));
    else if (name == "busy")
      run_busy(step, communicators_.team_for(step));
    else if (name == "window")
      run_window(step, communicators_.team_for(step));
    else if (name == "fork")
      run_fork(step);
    else
      run_collective(step, communicators_);
    communicators_.end_step();
  }

  std::vector<Step> steps_;
  Communicators communicators_;
  int rank_ = 0;
};

// A plain pointer, since it must outlive all static objects.
Program* program = nullptr;

void end_program() {
  program->end();
  delete program;
  program = nullptr;
}

void in_exit_handler() {
  if (program == nullptr) return;
  program->run_again("at_exit");
  if (!program->runs_again("elf_destructor")) end_program();
}

[[gnu::destructor]] void in_elf_destructor() {
  if (program == nullptr) return;
  program->run_again("elf_destructor");
  end_program();
}

}  // namespace

void run_program(std::vector<Step> steps) {
  program = new Program(std::move(steps));
  // Before any collective, so that it runs after the destructors of the static objects that those make.
  std::atexit(in_exit_handler);
  program->run();
  if (!program->runs_again("at_exit") && !program->runs_again("elf_destructor")) end_program();
}

}  // namespace generator

// Makes up whole MPI programs, and runs them against computed answers. It knows nothing of Sidelane.
//
//   generator compose SEED STEPS [short]    prints a step on each line; `short` keeps each to few calls
//   generator run STEP...                   runs them, under mpirun
#include <cstdio>
#include <cstdlib>

#include "compose.hpp"
#include "program.hpp"

int main(int argc, char** argv) try {
  const std::vector<std::string> words(argv + 1, argv + argc);
  if (words.size() >= 2 && words[0] == "run") {
    std::vector<generator::Step> steps;
    for (int position = 1; position < argc - 1; ++position) steps.emplace_back(position, words[position]);
    generator::run_program(std::move(steps));
  } else if (words.size() >= 3 && words[0] == "compose") {
    const generator::Wish wish{std::stoull(words[1]), std::stoi(words[2]), words.back() == "short"};
    std::fputs(generator::compose(wish).c_str(), stdout);
  } else {
    std::fputs("usage: generator compose SEED STEPS [short] | generator run STEP...\n", stderr);
    return 2;
  }
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  // Without the exit handlers, which would go on with the program.
  std::_Exit(2);
}

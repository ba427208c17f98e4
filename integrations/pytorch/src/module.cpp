// sidelane_torch._C, for _groups.py alone.
#include <pybind11/chrono.h>
#include <torch/csrc/utils/pybind.h>

#include <numeric>

#include "backend.hpp"

namespace sidelane::pytorch {
namespace {

c10::intrusive_ptr<Backend> with_new_engine(int rank, int size, const pybind11::function& allgather,
                                            const std::vector<std::string>& settings, const std::string& name,
                                            Group::Timeout timeout) {
  const auto gather = [&](std::string_view mine) {
    const pybind11::gil_scoped_acquire lock;
    return allgather(pybind11::bytes(mine)).cast<std::string>();
  };
  const pybind11::gil_scoped_release unlocked;
  std::vector<int> ranks(size);
  std::iota(ranks.begin(), ranks.end(), 0);
  return c10::make_intrusive<Backend>(
      std::make_unique<Group>(std::make_shared<Engine>(rank, size, gather, settings),
                              Group::Role::starts_the_engine, ranks, name, timeout));
}

c10::intrusive_ptr<Backend> subgroup(Backend& first, const std::vector<int>& ranks, const std::string& name,
                                     Group::Timeout timeout) {
  return c10::make_intrusive<Backend>(
      std::make_unique<Group>(first.group().engine(), Group::Role::shares_it, ranks, name, timeout));
}

}  // namespace

PYBIND11_MODULE(_C, module) {
  pybind11::class_<Backend, c10d::Backend, c10::intrusive_ptr<Backend>>(module, "Backend")
      .def(pybind11::init(&with_new_engine))
      .def("subgroup", &subgroup)
      .def_property_readonly("is_open", [](Backend& self) { return self.group().is_open(); });
}

}  // namespace sidelane::pytorch

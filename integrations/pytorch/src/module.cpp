// sidelane_torch._C, for _groups.py alone.
#include <torch/csrc/utils/pybind.h>

#include "backend.hpp"

namespace sidelane::pytorch {
namespace {

namespace py = pybind11;

c10::intrusive_ptr<Backend> new_group(const c10::intrusive_ptr<c10d::Store>& store, int rank, int size,
                                      const Gloo::Options& options, bool replaces_gloo) {
  const py::gil_scoped_release unlocked;
  return c10::make_intrusive<Backend>(store, rank, size, c10::make_intrusive<Gloo::Options>(options),
                                      replaces_gloo);
}

void start_engine(Backend& group, const py::function& allgather, const std::vector<std::string>& settings,
                  const std::string& name, const std::string& engine_name) {
  const auto gather = [&](std::string_view mine) {
    const py::gil_scoped_acquire lock;
    return allgather(py::bytes(mine)).cast<std::string>();
  };
  const py::gil_scoped_release unlocked;
  group.start_engine(gather, settings, name, engine_name);
}

}  // namespace

PYBIND11_MODULE(_C, module) {
  // Gloo's destructor joins threads that may want the interpreter.
  py::class_<Backend, Gloo, c10::intrusive_ptr<Backend>>(module, "Group",
                                                         py::release_gil_before_calling_cpp_dtor())
      .def(py::init(&new_group))
      .def("start_engine", &start_engine)
      .def("share_engine", &Backend::share_engine)
      .def_property_readonly("engine_name", &Backend::engine_name);
  module.def("all_groups", &Backend::all);
  module.def("keep_all", &Backend::keep_all);
  module.def("close_all", &Backend::close_all);
}

}  // namespace sidelane::pytorch

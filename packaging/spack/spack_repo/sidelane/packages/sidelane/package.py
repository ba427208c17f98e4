"""Sidelane's Spack recipe. It builds the main branch of the checkout that it lies in."""
from pathlib import Path
from typing import List

from spack_repo.builtin.build_systems.cmake import CMakePackage

from spack.package import InstallError, conflicts, depends_on, variant, version

LAYERS = {
    "openmpi": ("openmpi", "hpcx-mpi"),
    "mpich": ("mpich", "mvapich", "mvapich-plus", "intel-oneapi-mpi", "cray-mpich"),
}


class Sidelane(CMakePackage):  # type: ignore[misc]
    """An offload engine for MPI collectives."""

    git = Path(__file__).resolve().parents[6].as_uri()

    version("main", branch="main")

    variant("mpi", default=True, description="Build the drop-in layer for Open MPI or a relative of MPICH")
    variant("verbs", default=True, description="Require libfabric's provider for InfiniBand and RoCE")

    depends_on("c", type="build")
    depends_on("cxx", type="build")
    depends_on("cmake@3.21:", type="build")
    depends_on("pkgconfig", type="build")
    depends_on("cli11@2.1:", type="build")
    depends_on("nlohmann-json", type="build")
    depends_on("flatbuffers")
    depends_on("fmt@9:")
    depends_on("highway@1:")
    depends_on("hwloc@2")
    # By default libfabric has neither RDMA nor the rxm that verbs needs.
    depends_on("libfabric@1.17: fabrics=tcp,rxm")
    depends_on("libfabric fabrics=verbs", when="+verbs")
    depends_on("libsodium")
    depends_on("mpi", when="+mpi")

    conflicts("%gcc@:11", msg="Sidelane needs the C++20 of GCC 12")
    conflicts("^cray-mpich~wrappers", msg="Sidelane asks mpicc where the library is")
    conflicts("platform=darwin", msg="Sidelane runs on Linux only")

    def cmake_args(self) -> List[str]:
        # OFF keeps the build from finding a library that Spack did not choose.
        wrappers = dict.fromkeys(LAYERS, "OFF")
        if self.spec.satisfies("+mpi"):
            mpi = self.spec["mpi"]
            layer = next((name for name, packages in LAYERS.items() if mpi.name in packages), None)
            if layer is None:
                raise InstallError(f"Sidelane has no layer for {mpi.name}; use ^openmpi, ^mpich or ~mpi")
            wrappers[layer] = mpi.mpicc
        return [
            self.define("BUILD_TESTING", False),
            *(self.define(f"SIDELANE_MPICC_{name}", wrapper) for name, wrapper in wrappers.items()),
        ]

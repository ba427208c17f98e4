"""Sidelane's Spack recipe. It builds the main branch of the checkout that it lies in."""
from pathlib import Path
from typing import List

from spack.package import CMakePackage, InstallError, conflicts, depends_on, variant, version


class Sidelane(CMakePackage):  # type: ignore[misc]
    """An offload engine for MPI collectives."""

    git = Path(__file__).resolve().parents[4].as_uri()

    version("main", branch="main")

    variant("mpi", default=True, description="Build the drop-in layer for Open MPI or MPICH")

    depends_on("c", type="build")
    depends_on("cxx", type="build")
    depends_on("cmake@3.21:", type="build")
    depends_on("pkgconfig", type="build")
    depends_on("cli11@2.1:", type="build")
    depends_on("nlohmann-json", type="build")
    depends_on("flatbuffers")
    depends_on("fmt@9:")
    depends_on("highway@1:")
    depends_on("hwloc@2:")
    depends_on("libfabric@1.17:")
    depends_on("libsodium")
    depends_on("mpi", when="+mpi")

    conflicts("%gcc@:11", msg="Sidelane needs the C++20 of GCC 12")
    conflicts("platform=darwin", msg="Sidelane runs on Linux only")

    def cmake_args(self) -> List[str]:
        layers = ("openmpi", "mpich")
        mpi = self.spec["mpi"] if self.spec.satisfies("+mpi") else None
        if mpi is not None and mpi.name not in layers:
            raise InstallError(f"Sidelane has no layer for {mpi.name}; use ^openmpi, ^mpich or ~mpi")
        # OFF keeps the build from finding a library that Spack did not choose.
        wrappers = {name: mpi.mpicc if mpi is not None and mpi.name == name else "OFF" for name in layers}
        return [
            self.define("BUILD_TESTING", False),
            *(self.define(f"SIDELANE_MPICC_{name}", wrapper) for name, wrapper in wrappers.items()),
        ]

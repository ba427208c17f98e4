/* A 3-D transform by FFTW-MPI and back. The input is one wave, so the spectrum is known. */
#include <complex.h>
#include <fftw3-mpi.h>
#include <math.h>
#include <stdio.h>

enum { N0 = 50, N1 = 36, N2 = 40, PLANE = N1 * N2, CELLS = N0 * PLANE, PEAK = 3 * PLANE + 5 * N2 + 7 };

static double complex wave(ptrdiff_t cell) {
  const ptrdiff_t x = cell / PLANE;
  const ptrdiff_t y = cell / N2 % N1;
  const ptrdiff_t z = cell % N2;
  return cexp(2 * acos(-1) * I * (3.0 * (double)x / N0 + 5.0 * (double)y / N1 + 7.0 * (double)z / N2));
}

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  fftw_mpi_init();
  ptrdiff_t planes = 0;
  ptrdiff_t first = 0;
  const size_t room = (size_t)fftw_mpi_local_size_3d(N0, N1, N2, MPI_COMM_WORLD, &planes, &first);
  fftw_complex* space = fftw_alloc_complex(room);
  fftw_complex* spectrum = fftw_alloc_complex(room);
  /* Measuring makes FFTW run each of its transposes. */
  const unsigned flags = FFTW_MEASURE | FFTW_DESTROY_INPUT;
  fftw_plan forward = fftw_mpi_plan_dft_3d(N0, N1, N2, space, spectrum, MPI_COMM_WORLD, FFTW_FORWARD, flags);
  fftw_plan back = fftw_mpi_plan_dft_3d(N0, N1, N2, spectrum, space, MPI_COMM_WORLD, FFTW_BACKWARD, flags);

  double error = 0;
  for (ptrdiff_t i = 0; i < planes * PLANE; ++i) space[i] = wave(first * PLANE + i);
  fftw_execute(forward);
  for (ptrdiff_t i = 0; i < planes * PLANE; ++i)
    error += cabs(spectrum[i] / CELLS - (first * PLANE + i == PEAK));
  fftw_execute(back);
  for (ptrdiff_t i = 0; i < planes * PLANE; ++i) error += cabs(space[i] / CELLS - wave(first * PLANE + i));
  printf("summed error %g\n", error);
  MPI_Finalize();
  return error < 1e-8 ? 0 : 1;
}

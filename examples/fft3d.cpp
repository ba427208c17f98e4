// A distributed 3-D FFT of several fields, in slabs, whose transposes overlap the other fields' transforms.
//   fft3d mpi|native [SIDE] [FIELDS]
// "mpi" is a plain MPI program: run it with and without `sidelane run`. "native" uses arrival by block to
// transform each peer's planes while the rest are in flight. Both are checked against FFTW's serial
// transform.
#include <fftw3.h>
#include <sidelane/from_mpi.hpp>

#include <cstdio>
#include <string_view>

namespace {

using Complex = std::complex<double>;
using Field = std::vector<Complex>;

// In-place transforms along the given axes, for each index of the other axes.
class Transform {
 public:
  Transform(std::vector<fftw_iodim> axes, std::vector<fftw_iodim> others, Complex* sample)
      : plan_(fftw_plan_guru_dft(static_cast<int>(axes.size()), axes.data(), static_cast<int>(others.size()),
                                 others.data(), raw(sample), raw(sample), FFTW_FORWARD, FFTW_ESTIMATE),
              fftw_destroy_plan) {}
  void operator()(Complex* data) const { fftw_execute_dft(plan_.get(), raw(data), raw(data)); }

 private:
  static fftw_complex* raw(Complex* data) { return reinterpret_cast<fftw_complex*>(data); }
  std::unique_ptr<fftw_plan_s, void (*)(fftw_plan)> plan_;
};

fftw_iodim axis(int length, int stride) { return {length, stride, stride}; }

// A rank starts with `thick` planes of [x][y][z], and ends with all x for `thick` values of y.
class Slabs {
 public:
  Slabs(int side, int fields, int rank, int ranks)
      : n_(side),
        rank_(rank),
        ranks_(ranks),
        thick_(side / ranks),
        block_(thick_ * thick_ * n_),
        planes_(fields, Field(std::size_t{1} * block_ * ranks)),
        packed_(planes_),
        columns_(planes_),
        along_y_({axis(n_, n_)}, {axis(thick_, n_ * n_), axis(n_, 1)}, planes_[0].data()),
        along_z_({axis(n_, 1)}, {axis(thick_ * thick_, n_)}, planes_[0].data()),
        along_x_({axis(n_, thick_ * n_)}, {axis(thick_ * n_, 1)}, planes_[0].data()) {}

  void fill() {
    for (std::size_t f = 0; f < planes_.size(); ++f) {
      for (std::size_t i = 0; i < planes_[f].size(); ++i)
        planes_[f][i] = sample(f, rank_ * planes_[f].size() + i);
    }
  }

  // Without `computes`, only the transposes.
  void transform_with_mpi(bool computes) {
    std::vector<MPI_Request> requests(planes_.size());
    for (std::size_t f = 0; f < planes_.size(); ++f) {
      if (computes) begin(f);
      for (int peer = 0; computes && peer < ranks_; ++peer) along_z_(&packed_[f][peer * block_]);
      MPI_Ialltoall(packed_[f].data(), 2 * block_, MPI_DOUBLE, columns_[f].data(), 2 * block_, MPI_DOUBLE,
                    MPI_COMM_WORLD, &requests[f]);
    }
    for (std::size_t f = 0; f < planes_.size(); ++f) {
      MPI_Wait(&requests[f], MPI_STATUS_IGNORE);
      if (computes) along_x_(columns_[f].data());
    }
  }

  void transform_by_block(sidelane::Team& world) {
    std::vector<sidelane::Request> requests;
    for (std::size_t f = 0; f < planes_.size(); ++f) {
      begin(f);
      requests.push_back(world.post(sidelane::alltoall(packed_[f], columns_[f])));
    }
    for (std::size_t f = 0; f < planes_.size(); ++f) {
      for (int i = 0; i < ranks_; ++i) {
        const int from = (rank_ + ranks_ - i) % ranks_;  // the order in which they tend to come
        requests[f].wait_block(from);
        along_z_(&columns_[f][from * block_]);
      }
      along_x_(columns_[f].data());
    }
    for (sidelane::Request& request : requests) request.wait();
  }

  [[nodiscard]] bool agrees_with_serial_transform() const {
    Field whole(std::size_t{1} * n_ * n_ * n_);
    const Transform serial({axis(n_, n_ * n_), axis(n_, n_), axis(n_, 1)}, {}, whole.data());
    const std::size_t row = std::size_t{1} * thick_ * n_;
    for (std::size_t f = 0; f < columns_.size(); ++f) {
      for (std::size_t i = 0; i < whole.size(); ++i) whole[i] = sample(f, i);
      serial(whole.data());
      for (std::size_t i = 0; i < columns_[f].size(); ++i) {
        if (!(std::norm(columns_[f][i] - whole[(i / row * ranks_ + rank_) * row + i % row]) < 1e-12))
          return false;
      }
    }
    return true;
  }

 private:
  static Complex sample(std::size_t field, std::size_t cell) {
    return {static_cast<double>((cell * cell + field) % 1009) / 1009, static_cast<double>(cell % 13) / 13};
  }

  // Transforms along y, and sorts the rows by the rank that gets them.
  void begin(std::size_t f) {
    along_y_(planes_[f].data());
    const int row = thick_ * n_;
    for (int x = 0; x < thick_; ++x) {
      for (int peer = 0; peer < ranks_; ++peer)
        std::copy_n(&planes_[f][(x * ranks_ + peer) * row], row, &packed_[f][peer * block_ + x * row]);
    }
  }

  int n_;
  int rank_;
  int ranks_;
  int thick_;
  int block_;
  std::vector<Field> planes_;
  std::vector<Field> packed_;
  std::vector<Field> columns_;
  Transform along_y_;
  Transform along_z_;
  Transform along_x_;
};

double median_ms(Slabs& slabs, const std::function<void()>& run) {
  std::array<double, 5> times{};
  for (double& time : times) {
    slabs.fill();
    MPI_Barrier(MPI_COMM_WORLD);
    time = -MPI_Wtime();
    run();
    time += MPI_Wtime();
  }
  MPI_Allreduce(MPI_IN_PLACE, times.data(), times.size(), MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
  std::sort(times.begin(), times.end());
  return times[times.size() / 2] * 1e3;
}

int run(std::string_view form, int side, int fields) {
  int rank = 0;
  int ranks = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  if ((form != "mpi" && form != "native") || side < ranks || side > 1000 || side % ranks != 0 || fields < 1) {
    if (rank == 0)
      std::fputs("usage: fft3d mpi|native [SIDE] [FIELDS], with SIDE a multiple of the ranks, up to 1000\n",
                 stderr);
    return 2;
  }
  Slabs slabs(side, fields, rank, ranks);
  std::optional<sidelane::Context> context;
  if (form == "native") context = sidelane::from_mpi(MPI_COMM_WORLD);
  const double transposes = median_ms(slabs, [&] { slabs.transform_with_mpi(false); });
  const double total = median_ms(
      slabs, [&] { context ? slabs.transform_by_block(context->world()) : slabs.transform_with_mpi(true); });
  if (rank == 0)
    std::printf("%d fields of %d^3: %.1f ms; MPI's transposes alone: %.1f ms\n", fields, side, total,
                transposes);
  if (slabs.agrees_with_serial_transform()) return 0;
  std::fprintf(stderr, "rank %d differs from the serial transform\n", rank);
  return 1;
}

}  // namespace

int main(int argc, char** argv) try {
  MPI_Init(&argc, &argv);
  const int status =
      run(argc > 1 ? argv[1] : "", argc > 2 ? std::atoi(argv[2]) : 96, argc > 3 ? std::atoi(argv[3]) : 8);
  MPI_Finalize();
  return status;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}

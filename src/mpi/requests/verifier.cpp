#include "mpi/requests/verifier.hpp"

#include "base/hash.hpp"
#include "mpi/requests/compare.hpp"

namespace sidelane::mpi {

Verifier::~Verifier() {
  if (magnitudes_.pending()) context_->engine().cancel(magnitudes_);       // the call itself has failed
  if (request_ != MPI_REQUEST_NULL) LIBRARY(MPI_Request_free)(&request_);  // a persistent one
}

void Verifier::begin(core::Context& context, const core::Operation& operation) {
  context_ = &context;
  if (!traits(operation.shape.collective).reduces() || operation.op != Op::sum ||
      !core::is_floating(operation.type))
    return;
  static_cast<core::Descriptor&>(magnitudes_) = static_cast<const core::Descriptor&>(operation);
  magnitudes_.take({core::scramble(operation.sequence.series), operation.sequence.number});
  const auto use_magnitudes = [&](core::Layout& layout, std::vector<std::byte>& copy) {
    copy.resize(layout.size());
    layout.pack(0, copy);
    take_magnitudes(copy, operation.type);
    layout.clear();
    layout.append(core::address_of(copy.data()), copy.size());
  };
  use_magnitudes(magnitudes_.send, magnitudes_in_);
  use_magnitudes(magnitudes_.receive, magnitudes_out_);
  context.post(magnitudes_, core::ProgressDriver::Caller::computes);
}

bool Verifier::is_done() {
  int done = 0;
  LIBRARY(MPI_Test)(&request_, &done, MPI_STATUS_IGNORE);
  return done != 0 && !magnitudes_.pending();
}

std::optional<std::string> Verifier::find_difference(const core::Operation& operation,
                                                     StagedBuffer& received) const {
  const core::Shape& shape = operation.shape;
  if (shape.collective == core::Collective::exscan && operation.rank() == 0)
    return std::nullopt;  // undefined
  std::vector<std::byte> library(received.copy().size());
  received.read_user(library);
  // In place, what follows a reduce-scatter's result is up to the library.
  const Bytes engine = received.copy().first(std::min(library.size(), shape.receive.total()));
  if (!traits(shape.collective).reduces()) return compare_bytes(engine, library);
  return compare_reduced(engine, library,
                         {operation.type, operation.op, operation.team->topology.size(), magnitudes_out_});
}

void Verifier::compare(const core::Operation& operation, StagedBuffer& received, core::Meter& meter) const {
  static std::atomic<bool> is_reported = false;
  const std::optional<std::string> difference = find_difference(operation, received);
  if (!difference) return;
  meter.count_difference(operation.shape.collective);
  if (is_reported.exchange(true)) return;
  core::say(fmt::format("verify: first difference on rank {} of the job, in {}: {}", context_->world().rank(),
                        operation.function, *difference));
}

}  // namespace sidelane::mpi

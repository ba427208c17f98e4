// Decides whether a rank gets background progress, and where its thread runs.
#pragma once

#include "mpi/job_survey.hpp"
#include "mpi/offloader.hpp"
#include "mpi/progress/observer.hpp"

namespace sidelane::mpi {

bool wants_progress(const core::Settings& settings);

// Collective. Null if this rank has neither progress nor a report. `offloader` may be null.
std::unique_ptr<Observer> start_observer(const core::Bootstrap& bootstrap, const core::Settings& settings,
                                         const JobSurvey& job, Reporter& reporter, Offloader* offloader);

}  // namespace sidelane::mpi

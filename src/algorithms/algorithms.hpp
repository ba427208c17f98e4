// Every algorithm: a pure function that states one rank's steps. catalogue.cpp gives them their names.
#pragma once

#include "algorithms/problem.hpp"

namespace sidelane::core {

void dissemination_barrier(Builder& build, const Problem& problem);
void host_aware_barrier(Builder& build, const Problem& problem);

void knomial_bcast(Builder& build, const Problem& problem);
void pipelined_bcast(Builder& build, const Problem& problem);
void host_aware_bcast(Builder& build, const Problem& problem);

void linear_gather(Builder& build, const Problem& problem);
void linear_scatter(Builder& build, const Problem& problem);
void binomial_gather(Builder& build, const Problem& problem);
void binomial_scatter(Builder& build, const Problem& problem);
void host_aware_gather(Builder& build, const Problem& problem);
void host_aware_scatter(Builder& build, const Problem& problem);

void bruck_allgather(Builder& build, const Problem& problem);
void ring_allgather(Builder& build, const Problem& problem);
void host_aware_allgather(Builder& build, const Problem& problem);

void pairwise_alltoall(Builder& build, const Problem& problem);
void bruck_alltoall(Builder& build, const Problem& problem);
void host_aware_alltoall(Builder& build, const Problem& problem);

void binomial_reduce(Builder& build, const Problem& problem);
void pipelined_reduce(Builder& build, const Problem& problem);
void host_aware_reduce(Builder& build, const Problem& problem);

void recursive_doubling_allreduce(Builder& build, const Problem& problem);
void rabenseifner_allreduce(Builder& build, const Problem& problem);
void ring_allreduce(Builder& build, const Problem& problem);
void host_aware_allreduce(Builder& build, const Problem& problem);
void multi_leader_allreduce(Builder& build, const Problem& problem);

void recursive_halving_reduce_scatter(Builder& build, const Problem& problem);
void ring_reduce_scatter(Builder& build, const Problem& problem);
void host_aware_reduce_scatter(Builder& build, const Problem& problem);

void recursive_doubling_scan(Builder& build, const Problem& problem);
void recursive_doubling_exscan(Builder& build, const Problem& problem);
void pipelined_scan(Builder& build, const Problem& problem);
void pipelined_exscan(Builder& build, const Problem& problem);

void direct_neighbor_exchange(Builder& build, const Problem& problem);

}  // namespace sidelane::core

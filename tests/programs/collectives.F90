! Collectives through one of Fortran's three bindings, with the sentinels that each passes in its own way.
#ifdef BINDING_f08
#define HANDLE(kind) type(kind)
#else
#define HANDLE(kind) integer
#endif

program collectives
#if defined(BINDING_f08)
  use mpi_f08
#elif defined(BINDING_module)
  use mpi
#endif
  implicit none
#ifdef BINDING_header
  include 'mpif.h'
#endif
  integer, parameter :: n = 30000
  integer :: rank, ranks, ierr, i, which
  integer, allocatable, asynchronous :: sent(:), got(:)
  integer, allocatable :: counts(:), offsets(:)
  integer, volatile :: anywhere
  double precision, asynchronous :: total(3)
  logical, asynchronous :: agreed(1)
  logical :: done
  integer(MPI_ADDRESS_KIND) :: address(1)
  HANDLE(MPI_Comm) :: comm
  HANDLE(MPI_Request) :: requests(3)
  HANDLE(MPI_Datatype) :: absolute
  HANDLE(MPI_Datatype), allocatable :: types(:)

  call MPI_Init(ierr)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, ierr)
  call MPI_Comm_split(MPI_COMM_WORLD, 0, -rank, comm, ierr)
  call MPI_Comm_rank(comm, rank, ierr)
  call MPI_Comm_size(comm, ranks, ierr)
  allocate (got(n*ranks), types(ranks))
  sent = [(rank*ranks + i/n, i=0, n*ranks - 1)]

  total = rank + 1
  call MPI_Ialltoall(sent, n, MPI_INTEGER, got, n, MPI_INTEGER, comm, requests(1), ierr)
  call MPI_Iallreduce(MPI_IN_PLACE, total, 3, MPI_DOUBLE_PRECISION, MPI_SUM, comm, requests(2), ierr)
  requests(3) = MPI_REQUEST_NULL
  call MPI_Waitall(3, requests, MPI_STATUSES_IGNORE, ierr)
  if (any(got /= [((i/n)*ranks + rank, i=0, n*ranks - 1)])) error stop 'wrong alltoall'
  if (any(nint(total) /= ranks*(ranks + 1)/2)) error stop 'wrong allreduce'
  if (requests(1) /= MPI_REQUEST_NULL) error stop 'the request was not freed'

  counts = [(1, i=1, ranks)]
  offsets = [(4*i, i=0, ranks - 1)]
  types = MPI_INTEGER
  sent = rank
  call MPI_Ialltoallw(sent, counts, offsets, types, got, counts, offsets, types, comm, requests(2), ierr)
  call MPI_Waitany(3, requests, which, MPI_STATUS_IGNORE, ierr)
  if (requests(2) /= MPI_REQUEST_NULL .or. any(got(1:ranks) /= offsets/4)) error stop 'wrong alltoallw'

  anywhere = 10 + rank
  call MPI_Get_address(anywhere, address(1), ierr)
  call MPI_Type_create_hindexed(1, counts, address, MPI_INTEGER, absolute, ierr)
  call MPI_Type_commit(absolute, ierr)
  call MPI_Ibcast(MPI_BOTTOM, 1, absolute, 1, comm, requests(1), ierr)
  call MPI_Wait(requests(1), MPI_STATUS_IGNORE, ierr)
  if (anywhere /= 11) error stop 'wrong bcast'

  agreed = rank /= 1
  call MPI_Allreduce(MPI_IN_PLACE, agreed, 1, MPI_LOGICAL, MPI_LAND, comm, ierr)
  if (agreed(1)) error stop 'wrong logical allreduce'

  call MPI_Ibarrier(comm, requests(1), ierr)
  call MPI_Comm_free(comm, ierr)
  done = .false.
  do while (.not. done)
    call MPI_Test(requests(1), done, MPI_STATUS_IGNORE, ierr)
  end do
  call MPI_Finalize(ierr)
end program collectives

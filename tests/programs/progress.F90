! A large message that must arrive while the program makes no MPI call, at the thread level that it asked for.
program progress
#ifdef BINDING_f08
  use mpi_f08
#else
  use mpi
#endif
  implicit none
  integer, parameter :: n = 1000000
  integer :: rank, level, queried, ierr
  integer(8) :: began, now, rate
  integer, allocatable, volatile :: sent(:), got(:)
#ifdef BINDING_f08
  type(MPI_Request) :: requests(2)
#else
  integer :: requests(2)
#endif

  call MPI_Init_thread(MPI_THREAD_FUNNELED, level, ierr)
  call MPI_Query_thread(queried, ierr)
  if (level /= MPI_THREAD_FUNNELED .or. queried /= level) error stop 'wrong thread level'
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, ierr)
  allocate (sent(n), source=rank + 1)
  allocate (got(n), source=0)
  call MPI_Irecv(got, n, MPI_INTEGER, 1 - rank, 0, MPI_COMM_WORLD, requests(1), ierr)
  call MPI_Isend(sent, n, MPI_INTEGER, 1 - rank, 0, MPI_COMM_WORLD, requests(2), ierr)
  call system_clock(began, rate)
  do while (any(got /= 2 - rank))
    call system_clock(now)
    if (now - began > 30*rate) error stop 'the message has not arrived'
  end do
  call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE, ierr)
  call MPI_Finalize(ierr)
end program

# sidelaned, which links no MPI.

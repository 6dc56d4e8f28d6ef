//! MPI-IO on fcoll.

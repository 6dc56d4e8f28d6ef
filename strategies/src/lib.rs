//! Planners for fcoll.

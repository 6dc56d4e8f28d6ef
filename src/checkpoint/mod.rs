//! The checkpoint layer.

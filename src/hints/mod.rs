//! The hints layer.

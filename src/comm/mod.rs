//! The comm layer.

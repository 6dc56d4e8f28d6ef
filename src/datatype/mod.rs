//! The datatype layer.

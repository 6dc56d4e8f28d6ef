//! The library's interfaces that a workload can be timed through.

/// A way to ask the library for the same transfer.
#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Interface {
    /// Set a view, then make collective calls
    View,
    /// One collective batch per call
    Batch,
    /// As view, with memory given as a hyperslab (the cube kernel)
    Hyperslab,
    /// As view, with memory given as an ndarray view (the cube kernel)
    Ndarray,
    /// As hyperslab, in an .npy file (the cube kernel, with --displacement 128 for the header)
    Npy,
    /// Every rank on its own
    Independent,
    /// Start each collective call, then wait for it
    Nonblocking,
    /// In rank order, without offsets (contiguous, append, or -b equal to -t)
    Ordered,
}

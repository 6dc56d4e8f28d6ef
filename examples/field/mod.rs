//! What the `npy` and `hdf5` examples share: their arguments and their array.

use std::num::NonZeroUsize;
use std::path::PathBuf;

pub const SHAPE: [u64; 3] = [40, 48, 56];

/// Writes a 3-D f64 array whose elements are their own linear index.
#[derive(clap::Parser)]
pub struct Arguments {
    /// Where to write.
    pub path: PathBuf,
    /// How many ranks write together.
    pub ranks: NonZeroUsize,
}

/// The elements of one box of the array, in C order.
pub fn values(start: &[u64], shape: &[u64]) -> Vec<f64> {
    let axis = |number: usize| start[number]..start[number] + shape[number];
    let rows = axis(0).flat_map(|z| axis(1).map(move |y| z * SHAPE[1] + y));
    rows.flat_map(|row| axis(2).map(move |x| (row * SHAPE[2] + x) as f64)).collect()
}

//! The arrays of a job: their names, shapes and values, and each rank's block of them.

use anyhow::{Result, ensure};
use clap::ValueEnum;
use fcoll::Block;

/// The matrices of `state` in a job of 256 MiB: rows, columns and how many there are.
const MATRICES: [(u64, u64, usize); 6] =
    [(4096, 1024, 16), (1024, 1024, 48), (512, 512, 52), (256, 256, 40), (160, 32, 92), (32, 32, 52)];
/// Shares no factor with the number of matrices, so that stepping by it mixes large and small ones.
const MATRIX_STRIDE: usize = 77;
const STEP_VARIABLES: usize = 16;
/// One step of `steps` has this many.
const STEP_MIB: u64 = 4;
const GHOST_CELLS: u64 = 2;

/// What a simulation or a training run might write.
#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Job {
    /// One 3-D array of f64 with ghost cells, split along its last axis
    Plain,
    /// The same, in compressed chunks of 64^3 whose edges the ranks' blocks miss
    Compressed,
    /// Appends of 16 maps of 256 x 256 f32, split by columns
    Steps,
    /// 300 matrices of f32 in all sizes, twice --size together, split by rows
    State,
}

/// One array. In `steps`, the first axis is the unlimited one.
pub struct Array {
    pub name: String,
    pub shape: Vec<u64>,
    number: u64,
}

impl Job {
    pub fn arrays(self, size_bytes: u64) -> Result<Vec<Array>> {
        let mib = size_bytes >> 20;
        ensure!(mib >= STEP_MIB, "a job needs a --size of at least {STEP_MIB}MiB");
        let shapes = match self {
            Self::Plain | Self::Compressed => vec![vec![mib, 256, 512]],
            Self::Steps => vec![vec![mib / STEP_MIB, 256, 256]; STEP_VARIABLES],
            Self::State => {
                let copies = |(rows, columns, count): (u64, u64, usize)| {
                    vec![vec![(rows * mib / 512 * 2).max(2), columns]; count]
                };
                let by_size: Vec<Vec<u64>> = MATRICES.into_iter().flat_map(copies).collect();
                (0..by_size.len()).map(|number| by_size[number * MATRIX_STRIDE % by_size.len()].clone()).collect()
            }
        };
        Ok((0..).zip(shapes).map(|(number, shape)| Array { name: format!("v{number:03}"), shape, number }).collect())
    }

    pub fn ghost_cells(self) -> u64 {
        if matches!(self, Self::Plain | Self::Compressed) { GHOST_CELLS } else { 0 }
    }

    /// A rank's block of an array of `shape`. A read splits another axis than the write did.
    pub fn block(self, shape: &[u64], is_read: bool, rank: usize, ranks: usize) -> Block {
        let axis = match (self, is_read) {
            (Self::Plain | Self::Compressed, true) | (Self::State, false) => 0,
            (Self::Steps | Self::State, true) => 1,
            (_, false) => 2,
        };
        let length = shape[axis];
        let shift = if self == Self::Compressed { length / 64 } else { 0 };
        let start_of = |rank: usize| match rank == ranks {
            true => length,
            false => (length * rank as u64 / ranks as u64).saturating_sub(shift),
        };
        let mut block = Block { start: vec![0; shape.len()], shape: shape.to_vec() };
        block.start[axis] = start_of(rank);
        block.shape[axis] = start_of(rank + 1) - start_of(rank);
        block
    }
}

impl Array {
    /// Shows the values of `block` in C order, with NaN in the ghost cells around it. They are smooth waves with 16
    /// bits of noise, which compress as a simulation's fields do.
    pub fn for_each_row(&self, block: &Block, ghost_cells: u64, mut visit: impl FnMut(&[f64])) {
        const ODD: u64 = 0x9E37_79B9_7F4A_7C15;
        const ONE: f64 = (1 << 28) as f64;
        let wave = |position: u64| ((position as f64 / 40.0).sin() * ONE).round_ties_even();
        // Along each axis, every cell's position and wave, or `None` for a ghost cell.
        let cells_along = |axis: usize| -> Vec<Option<(u64, f64)>> {
            let ghosts = || (0..ghost_cells).map(|_| None);
            let positions = block.start[axis]..block.start[axis] + block.shape[axis];
            ghosts().chain(positions.map(|position| Some((position, wave(position)))).chain(ghosts())).collect()
        };
        // Each row's number in the array, and the sum of its waves.
        let mut rows = vec![Some((0, 0.0))];
        let last_axis = self.shape.len() - 1;
        let combine = |outer: Option<(u64, f64)>, inner: Option<(u64, f64)>, length: u64| {
            outer.zip(inner).map(|((index, sum), (position, wave))| (index * length + position, sum + wave))
        };
        for axis in 0..last_axis {
            let cells = cells_along(axis);
            let extend = |row| cells.iter().map(move |&cell| combine(row, cell, self.shape[axis]));
            rows = rows.into_iter().flat_map(extend).collect();
        }
        let value = |(index, waves): (u64, f64)| {
            let mixed = (index + (self.number << 32)).wrapping_mul(ODD);
            let noise = (mixed ^ (mixed >> 32)).wrapping_mul(ODD) >> 48;
            (4.0 * ONE + waves + noise as f64) / ONE
        };
        let cells = cells_along(last_axis);
        let mut values = Vec::with_capacity(cells.len());
        for row in rows {
            values.clear();
            values.extend(cells.iter().map(|&cell| combine(row, cell, self.shape[last_axis]).map_or(f64::NAN, value)));
            visit(&values);
        }
    }
}

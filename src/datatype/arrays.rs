//! Parts of multidimensional arrays.

use serde::{Deserialize, Serialize};

use super::definition::Markers;
use super::shape::Placed;
use super::{Datatype, checked, normalise, times};
use crate::{Error, Result};

/// How an array's elements follow each other.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Order {
    /// Row-major: the last index varies fastest.
    #[default]
    C,
    /// Column-major: the first index varies fastest.
    Fortran,
}

/// How [`Datatype::darray`] deals one dimension out to the ranks along it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Distribution {
    /// Not split. The grid must have one rank along this dimension.
    None,
    /// One block for each rank, of the length divided by the ranks, rounded up. The last ones get less, or nothing.
    Block,
    /// One block of this many elements for each rank. Together they must cover the dimension.
    BlockOf(u64),
    /// Blocks of this many elements go to the ranks in turn.
    Cyclic(u64),
}

impl Datatype {
    /// The box of shape `part` at `start` in a row-major array of shape `whole`. Its extent is the whole array's.
    pub fn subarray(&self, whole: &[u64], part: &[u64], start: &[u64]) -> Result<Self> {
        self.subarray_ordered(whole, part, start, Order::C)
    }

    /// As [`subarray`](Self::subarray), in either order. The box may be empty.
    pub fn subarray_ordered(&self, whole: &[u64], part: &[u64], start: &[u64], order: Order) -> Result<Self> {
        check_dimensions(whole, [("part", part.len()), ("start", start.len())])?;
        self.select(whole, order, |axis, row, stride| {
            let (whole, part, start) = (whole[axis], part[axis], start[axis]);
            if start.checked_add(part).is_none_or(|end| end > whole) {
                return Err(Error::invalid(format!(
                    "the subarray leaves the array in dimension {axis}: {part} elements from {start}, of {whole}"
                )));
            }
            row.repeat(part, stride)?.shifted(checked(times(start, stride))?)
        })
    }

    /// What `rank` holds of an array of shape `whole` that is dealt out over a `grid` of ranks.
    ///
    /// Ranks are numbered along the grid in row-major order, whatever the array's `order`.
    pub fn darray(
        &self,
        rank: usize,
        whole: &[u64],
        distributions: &[Distribution],
        grid: &[u64],
        order: Order,
    ) -> Result<Self> {
        check_dimensions(whole, [("distribution", distributions.len()), ("grid", grid.len())])?;
        let place = place_in_grid(rank, grid)
            .ok_or_else(|| Error::invalid(format!("rank {rank} is not in a grid of {grid:?} ranks")))?;
        self.select(whole, order, |axis, row, stride| {
            let block_len = distributions[axis]
                .block_len(whole[axis], grid[axis])
                .map_err(|cause| Error::invalid(format!("cannot distribute dimension {axis}: {cause}")))?;
            deal(&row, stride, whole[axis], block_len, place[axis], grid[axis])
        })
    }

    /// Builds outwards from the fastest dimension: `choose(axis, row, stride)` picks rows along one axis.
    fn select(
        &self,
        whole: &[u64],
        order: Order,
        choose: impl Fn(usize, Placed, i64) -> Result<Placed>,
    ) -> Result<Self> {
        let (mut bytes, mut stride) = (self.bytes.clone(), self.extent());
        for step in 0..whole.len() {
            let axis = if order == Order::C { whole.len() - 1 - step } else { step };
            bytes = choose(axis, bytes, stride)?;
            stride = checked(times(whole[axis], stride))?;
        }
        Self::assemble(bytes, self.primitives().clone(), Some(Markers { lower: 0, upper: stride }))
    }
}

impl Distribution {
    /// Every distribution is cyclic with some block length.
    fn block_len(self, len: u64, ranks: u64) -> Result<u64, String> {
        match self {
            Self::None if ranks > 1 => Err(format!("it is not split, but the grid has {ranks} ranks along it")),
            Self::None | Self::Block => Ok(len.div_ceil(ranks).max(1)),
            Self::BlockOf(0) | Self::Cyclic(0) => Err("the block length is 0".into()),
            Self::BlockOf(block_len) if block_len.saturating_mul(ranks) < len => {
                Err(format!("{ranks} blocks of {block_len} do not cover {len} elements"))
            }
            Self::BlockOf(block_len) | Self::Cyclic(block_len) => Ok(block_len),
        }
    }
}

fn check_dimensions(whole: &[u64], others: [(&str, usize); 2]) -> Result<()> {
    match others.into_iter().find(|other| other.1 != whole.len()) {
        Some((name, len)) => {
            Err(Error::invalid(format!("the array has {} dimensions, but the {name} has {len}", whole.len())))
        }
        None => Ok(()),
    }
}

fn place_in_grid(rank: usize, grid: &[u64]) -> Option<Vec<u64>> {
    let mut place = vec![0; grid.len()];
    let mut rest = rank as u64;
    for (coordinate, &ranks) in place.iter_mut().zip(grid).rev() {
        *coordinate = rest.checked_rem(ranks)?;
        rest /= ranks;
    }
    (rest == 0).then_some(place)
}

/// Of `len` rows in blocks, those that fall to `place` of `ranks`: whole blocks, then perhaps the short last one.
fn deal(row: &Placed, stride: i64, len: u64, block_len: u64, place: u64, ranks: u64) -> Result<Placed> {
    let block_offset = |block: u64| checked(times(block * block_len, stride));
    let (whole_blocks, short_len) = (len / block_len, len % block_len);
    let mut members = Vec::new();
    if place < whole_blocks {
        let count = (whole_blocks - place).div_ceil(ranks);
        let cycle_bytes = if count > 1 { block_offset(ranks)? } else { 0 };
        members.push(row.repeat(block_len, stride)?.repeat(count, cycle_bytes)?.shifted(block_offset(place)?)?);
    }
    if whole_blocks % ranks == place {
        members.push(row.repeat(short_len, stride)?.shifted(block_offset(whole_blocks)?)?);
    }
    normalise::members(members)
}

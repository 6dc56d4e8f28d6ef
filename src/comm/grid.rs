//! Ranks arranged in n dimensions, and the blocks of an array that fall to them.

use crate::{Error, Result};

/// An arrangement of ranks in n dimensions, numbered in C order: the last coordinate varies fastest.
///
/// ```
/// let grid = fcoll::Grid::balanced(6, 2);
/// assert_eq!(grid.shape(), [3, 2]);
/// let block = grid.block(5, &[10, 8]);
/// assert_eq!((block.start, block.shape), (vec![7, 4], vec![3, 4]));
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Grid {
    shape: Vec<u64>,
}

/// One rank's part of an array, in elements.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Block {
    /// The index of its first element in each dimension.
    pub start: Vec<u64>,
    /// Its length in each dimension.
    pub shape: Vec<u64>,
}

impl Block {
    /// The number of elements, or `u64::MAX` if there are more.
    pub fn elements(&self) -> u64 {
        self.shape.iter().fold(1, |count, &len| count.saturating_mul(len))
    }
}

impl Grid {
    /// A grid with this many ranks along each dimension.
    pub fn new(shape: &[u64]) -> Result<Self> {
        match shape.iter().try_fold(1_usize, |ranks, &len| ranks.checked_mul(len.try_into().ok()?)) {
            Some(1..) => Ok(Self { shape: shape.to_vec() }),
            _ => Err(Error::invalid(format!("a grid of shape {shape:?} has no ranks, or too many to count"))),
        }
    }

    /// The grid of `ranks` ranks whose sides are as equal as they can be, longest first.
    ///
    /// # Panics
    /// If there are no ranks, or several ranks and no dimensions.
    pub fn balanced(ranks: usize, dimensions: usize) -> Self {
        let count = ranks as u64;
        let small = (1..=count.isqrt()).filter(|&side| count.is_multiple_of(side));
        let mut divisors: Vec<u64> = small.flat_map(|side| [side, count / side]).filter(|&side| side > 1).collect();
        divisors.sort_unstable();
        divisors.dedup();
        let mut shape = factorise(count, dimensions, &divisors)
            .unwrap_or_else(|| panic!("{ranks} ranks cannot form a grid of {dimensions} dimensions"));
        shape.resize(dimensions, 1);
        Self { shape }
    }

    /// The number of ranks along each dimension.
    pub fn shape(&self) -> &[u64] {
        &self.shape
    }

    /// The number of ranks.
    pub fn ranks(&self) -> usize {
        self.shape.iter().product::<u64>() as usize
    }

    /// The position of `rank`.
    ///
    /// # Panics
    /// If there is no such rank.
    pub fn coordinates(&self, rank: usize) -> Vec<u64> {
        assert!(rank < self.ranks(), "there is no rank {rank} in a grid of shape {:?}", self.shape);
        let mut stride = self.ranks() as u64;
        let coordinate = |&len: &u64| {
            stride /= len;
            rank as u64 / stride % len
        };
        self.shape.iter().map(coordinate).collect()
    }

    /// The rank at `coordinates`, if they are inside the grid.
    pub fn rank_at(&self, coordinates: &[u64]) -> Option<usize> {
        let step = |rank: u64, (&at, &len): (&u64, &u64)| (at < len).then(|| rank * len + at);
        let rank = coordinates.iter().zip(&self.shape).try_fold(0, step)?;
        (coordinates.len() == self.shape.len()).then_some(rank as usize)
    }

    /// The part of an array of shape `whole` that falls to `rank`. Where a length does not divide evenly, the first
    /// ranks get one element more; where it is too short, the last get none.
    ///
    /// # Panics
    /// If there is no such rank, or the array and the grid differ in their number of dimensions.
    pub fn block(&self, rank: usize, whole: &[u64]) -> Block {
        assert_eq!(whole.len(), self.shape.len(), "the array and the grid differ in their number of dimensions");
        let part = |((at, &parts), &len): ((u64, &u64), &u64)| {
            let (each, extra) = (len / parts, len % parts);
            (at * each + at.min(extra), each + u64::from(at < extra))
        };
        let (start, shape) = self.coordinates(rank).into_iter().zip(&self.shape).zip(whole).map(part).unzip();
        Block { start, shape }
    }
}

/// The lexicographically least descending list of at most `most` of the ascending `divisors` whose product is `count`.
fn factorise(count: u64, most: usize, divisors: &[u64]) -> Option<Vec<u64>> {
    if count == 1 {
        return Some(Vec::new());
    }
    let can_lead = |side: u64| count.is_multiple_of(side) && side.saturating_pow(most.min(64) as u32) >= count;
    divisors.iter().enumerate().filter(|&(_, &side)| can_lead(side)).find_map(|(index, &side)| {
        let mut sides = factorise(count / side, most - 1, &divisors[..=index])?;
        sides.insert(0, side);
        Some(sides)
    })
}

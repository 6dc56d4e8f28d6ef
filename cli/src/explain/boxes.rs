//! Recognises an array that the ranks have cut into boxes, from the bytes that each names.

use fcoll::pattern::Footprint;
use fcoll::{Block, Datatype, Grid};

/// No element that is worth keeping whole is larger than this, as far as offsets can tell.
const LARGEST_ELEMENT_BYTES: u64 = 8;
/// A box must agree with a footprint in this many evenly spaced bytes, besides its ends and its size.
const COMPARED_BYTES: u64 = 61;

/// An array in C order, of which each rank has one box on a grid. Axes that no rank cuts merge with the one before.
#[derive(Clone, Debug, PartialEq)]
pub struct CutArray {
    pub offset_bytes: u64,
    pub element_bytes: u64,
    pub shape: Vec<u64>,
    /// The ranks along each axis.
    pub grid: Vec<u64>,
}

impl CutArray {
    /// The array that `footprints` make up, if they do. There is one for each rank.
    pub fn of(footprints: &[&Footprint]) -> Option<Self> {
        let offset_bytes = footprints.iter().map(|it| it.bounds().start).min()?;
        let size_bytes = footprints.iter().map(|it| it.bounds().end).max()? - offset_bytes;
        if footprints.iter().map(|it| it.bytes()).sum::<u64>() != size_bytes {
            return None;
        }
        let edges = footprints.iter().flat_map(|it| [it.bounds().start - offset_bytes, it.bounds().end - offset_bytes]);
        let mut pitches: Vec<u64> = footprints.iter().flat_map(|it| strides_of(it)).chain([size_bytes]).collect();
        // The element is the largest power of two that divides them all.
        let bits = edges.chain(pitches.iter().copied()).fold(LARGEST_ELEMENT_BYTES, |bits, bytes| bits | bytes);
        let element_bytes = 1 << bits.trailing_zeros();
        pitches.push(element_bytes);
        pitches.sort_unstable_by(|a, b| b.cmp(a));
        pitches.dedup();
        let length = |&[outer, inner]: &[u64; 2]| outer.is_multiple_of(inner).then_some(outer / inner);
        let shape = pitches.array_windows().map(length).collect::<Option<Vec<_>>>()?;

        let mut array = Self { offset_bytes, element_bytes, shape, grid: Vec::new() };
        let blocks = footprints.iter().map(|it| array.block_of(it)).collect::<Option<Vec<_>>>()?;
        for axis in 0..array.shape.len() {
            let mut starts: Vec<_> = blocks.iter().map(|block| block.start[axis]).collect();
            starts.sort_unstable();
            starts.dedup();
            array.grid.push(starts.len() as u64);
        }
        (array.grid.iter().copied().fold(1, u64::saturating_mul) == footprints.len() as u64).then_some(array)
    }

    /// The same array on `ranks` ranks, cut along the same axes. If it `grows`, a box keeps its size instead.
    pub fn on(&self, ranks: usize, grows: bool) -> Self {
        let mut cut_axes: Vec<_> = (0..self.shape.len()).filter(|&axis| self.grid[axis] > 1).collect();
        if cut_axes.is_empty() {
            cut_axes.push(0);
        }
        // The axis that had most ranks gets most again.
        cut_axes.sort_by_key(|&axis| std::cmp::Reverse(self.grid[axis]));
        let mut scaled = self.clone();
        for (&axis, &ways) in cut_axes.iter().zip(Grid::balanced(ranks, cut_axes.len()).shape()) {
            scaled.grid[axis] = ways;
            if grows {
                scaled.shape[axis] = self.shape[axis].div_ceil(self.grid[axis]).saturating_mul(ways);
            }
        }
        scaled
    }

    pub fn size_bytes(&self) -> u64 {
        self.shape.iter().copied().fold(self.element_bytes, u64::saturating_mul)
    }

    pub fn footprint_of(&self, block: &Block) -> fcoll::Result<Footprint> {
        let file_type =
            Datatype::byte().contiguous(self.element_bytes)?.subarray(&self.shape, &block.shape, &block.start)?;
        Footprint::new(self.offset_bytes, &file_type, 0..file_type.size())
    }

    /// The box that `footprint` is, if it is one.
    fn block_of(&self, footprint: &Footprint) -> Option<Block> {
        let (start, last) = (self.place_of(footprint.bounds().start), self.place_of(footprint.bounds().end - 1));
        let shape =
            start.iter().zip(last).map(|(first, last)| Some(last.checked_sub(*first)? + 1)).collect::<Option<_>>()?;
        let block = Block { start, shape };
        let exact = self.footprint_of(&block).ok().filter(|exact| exact.bytes() == footprint.bytes())?;
        let mut positions = (0..COMPARED_BYTES)
            .map(|step| (u128::from(exact.bytes()) * u128::from(step) / u128::from(COMPARED_BYTES)) as u64);
        positions.all(|position| exact.offset_at(position) == footprint.offset_at(position)).then_some(block)
    }

    /// The indices of the element at a file offset.
    fn place_of(&self, offset: u64) -> Vec<u64> {
        let mut number = (offset - self.offset_bytes) / self.element_bytes;
        let mut place = vec![0; self.shape.len()];
        for (index, length) in place.iter_mut().zip(&self.shape).rev() {
            *index = number % length;
            number /= length;
        }
        place
    }
}

/// The distances between a box's rows, between its planes, and so on. For anything else they mean nothing.
fn strides_of(footprint: &Footprint) -> Vec<u64> {
    let start = footprint.bounds().start;
    let (mut strides, mut unit_bytes, mut stride) = (Vec::new(), 1, 1_u64);
    loop {
        // Bisection finds how many units follow each other at this stride: after the first that does not, none does.
        let (mut regular, mut too_many) = (1, footprint.bytes() / unit_bytes + 1);
        while too_many - regular > 1 {
            let count = regular.midpoint(too_many);
            match footprint.offset_at((count - 1) * unit_bytes) - start == stride.saturating_mul(count - 1) {
                true => regular = count,
                false => too_many = count,
            }
        }
        unit_bytes *= regular;
        if unit_bytes >= footprint.bytes() || (regular == 1 && !strides.is_empty()) {
            return strides;
        }
        stride = footprint.offset_at(unit_bytes) - start;
        strides.push(stride);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn recognised(array: &CutArray) -> Option<CutArray> {
        let grid = Grid::new(&array.grid).unwrap();
        let footprint = |rank| array.footprint_of(&grid.block(rank, &array.shape)).unwrap();
        CutArray::of(&Vec::from_iter(&Vec::from_iter((0..grid.ranks()).map(footprint))))
    }

    #[test]
    fn uneven_boxes_give_their_array_and_grid_back() {
        let array = CutArray { offset_bytes: 13, element_bytes: 4, shape: vec![11, 7, 9], grid: vec![2, 3, 2] };
        assert_eq!(recognised(&array), Some(array.clone()));
        let slabs = recognised(&CutArray { grid: vec![1, 2, 1], ..array.clone() }).unwrap();
        assert_eq!((&slabs.shape[..], &slabs.grid[..]), (&[11, 63][..], &[1, 2][..]));
        assert_eq!((array.on(30, false).grid, array.on(30, true).shape), (vec![3, 5, 2], vec![18, 15, 10]));
    }
}

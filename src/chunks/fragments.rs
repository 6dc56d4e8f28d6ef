//! Cutting a rank's pieces at the edges of chunks.
//!
//! A call lists its fragments in a few words each. Their layouts and buffers are made one cycle at a time.

use std::collections::HashMap;
use std::ops::Range;

use super::array::ChunkedArray;
use super::batch::Piece;
use super::grid::{ChunkGrid, unravel};
use super::mapped::Mapped;
use super::store::Chunk;
use crate::array::Selection;
use crate::buffer::End;
use crate::{Datatype, Error, Hyperslab, Result};

/// What one selection has of one chunk.
pub(super) struct Fragment {
    pub chunk: Chunk,
    pub len_bytes: u64,
    /// The position of its selection in the call. Where selections overlap, the later wins.
    pub selection: usize,
    /// Its position among the fragments of that selection.
    pub number: usize,
}

/// A rank's pieces, cut up.
pub(super) struct Cut<M> {
    pub fragments: Vec<Fragment>,
    pub selections: Vec<Selected<M>>,
}

pub(super) enum Selected<M> {
    Tiled(Tiled<M>),
    Mapped(Mapped<M>),
}

/// A box or a hyperslab. The edges of chunks cut its memory into tiles, which are numbered in C order.
pub(super) struct Tiled<M> {
    /// It is taken if it is all one tile.
    data: Option<M>,
    /// For each axis of the array, what the selection has of each chunk along it.
    sides: Vec<Vec<Side>>,
    /// The shape of `data`, which lacks the array's first axis if it is a single step.
    data_shape: Vec<u64>,
}

/// What a selection has of one chunk along one axis.
struct Side {
    chunk_start: u64,
    /// Ascending, and counted from `chunk_start`.
    stretches: Vec<Range<u64>>,
    /// The same elements, counted in the selection.
    selected: Range<u64>,
}

/// The layouts in a chunk that have been made so far. Most fragments share one of a few, and so do their messages.
#[derive(Default)]
pub(super) struct Layouts(HashMap<LayoutKey, Datatype>);

#[derive(PartialEq, Eq, Hash)]
struct LayoutKey {
    element_bytes: u64,
    /// For each axis, the length of a chunk and the stretches of it.
    axes: Vec<(u64, Vec<Range<u64>>)>,
}

impl<M: End> Cut<M> {
    pub fn new(arrays: &[ChunkedArray], pieces: Vec<Piece<M>>) -> Result<Self> {
        let mut cut = Self { fragments: Vec::new(), selections: Vec::new() };
        for piece in pieces {
            let missing = || Error::invalid(format!("there is no array {} among {}", piece.variable, arrays.len()));
            let array = arrays.get(piece.variable).ok_or_else(missing)?;
            cut.add(&array.grid, piece).map_err(|error| error.context(format_args!("{:?}", array.name)))?;
        }
        Ok(cut)
    }

    fn add(&mut self, grid: &ChunkGrid, piece: Piece<M>) -> Result<()> {
        check_fit(grid, &piece)?;
        let Piece { variable: array, first_step, share } = piece;
        for (selection, data) in share.part.selections().iter().zip(share.data) {
            if data.stream_bytes()? == 0 {
                continue;
            }
            let selected = match selection {
                Selection::Block(block) => {
                    let axis = |(&start, &len): (&u64, &u64)| std::iter::once(start..start + len).collect();
                    let axes = block.start.iter().zip(&block.shape).map(axis).collect();
                    Selected::Tiled(Tiled::new(grid, first_step, axes, data))
                }
                Selection::Slab(slab) => Selected::Tiled(Tiled::new(grid, first_step, slab.stretches()?, data)),
                Selection::Mapped(map) => Selected::Mapped(Mapped::new(grid, first_step, map, data)),
            };
            let selection = self.selections.len();
            let fragment = |(number, (chunk, len_bytes))| Fragment {
                chunk: Chunk { array, number: chunk },
                len_bytes,
                selection,
                number,
            };
            match &selected {
                Selected::Tiled(tiled) => self.fragments.extend(tiled.chunks(grid).enumerate().map(fragment)),
                Selected::Mapped(mapped) => self.fragments.extend(mapped.chunks().enumerate().map(fragment)),
            }
            self.selections.push(selected);
        }
        Ok(())
    }
}

fn check_fit<M>(grid: &ChunkGrid, piece: &Piece<M>) -> Result<()> {
    let (shape, whole) = (grid.shape(), piece.share.part.whole());
    let steps = match shape.split_first() {
        Some((_, rest)) if rest == whole => Some(1),
        Some((_, rest)) if whole.get(1..) == Some(rest) => Some(whole[0]),
        None if whole.is_empty() => Some(1),
        _ => None,
    };
    let end = steps.and_then(|steps| piece.first_step.checked_add(steps));
    if end.is_none_or(|end| end > shape.first().copied().unwrap_or(1)) {
        let cause = format!("a part of {whole:?} at step {} does not fit in its shape {shape:?}", piece.first_step);
        return Err(Error::invalid(cause));
    }
    if piece.share.element.size_bytes() != grid.element_bytes() {
        let cause =
            format!("its elements have {} bytes, so they are not {}", grid.element_bytes(), piece.share.element);
        return Err(Error::invalid(cause));
    }
    Ok(())
}

impl<M: End> Tiled<M> {
    /// `axes` has the ascending stretches that are selected along each axis of `data`.
    fn new(grid: &ChunkGrid, first_step: u64, mut axes: Vec<Vec<Range<u64>>>, data: M) -> Self {
        let data_shape = axes.iter().map(|axis| axis.iter().map(|stretch| stretch.end - stretch.start).sum()).collect();
        if axes.len() < grid.shape().len() {
            axes.insert(0, std::iter::once(0..1).collect());
        }
        for stretch in axes.iter_mut().take(1).flatten() {
            *stretch = stretch.start + first_step..stretch.end + first_step;
        }
        let sides = axes.iter().zip(grid.chunk_shape()).map(|(axis, &chunk_len)| cut_axis(axis, chunk_len)).collect();
        Self { data: Some(data), sides, data_shape }
    }

    fn tiles(&self) -> usize {
        self.sides.iter().map(Vec::len).product()
    }

    fn sides_of(&self, tile: usize) -> Vec<&Side> {
        let position = unravel(tile as u64, self.sides.len(), |axis| self.sides[axis].len() as u64);
        self.sides.iter().zip(position).map(|(sides, at)| &sides[at as usize]).collect()
    }

    /// The chunk of each tile, and the tile's bytes.
    fn chunks(&self, grid: &ChunkGrid) -> impl Iterator<Item = (u64, u64)> {
        (0..self.tiles()).map(|tile| {
            let sides = self.sides_of(tile);
            let corner: Vec<u64> = sides.iter().map(|side| side.chunk_start).collect();
            (grid.chunk_at(&corner), sides.iter().map(|side| side.len()).product::<u64>() * grid.element_bytes())
        })
    }

    /// A tile's layout in its chunk, and its memory. Each tile is opened once.
    pub fn open(&mut self, grid: &ChunkGrid, tile: usize, layouts: &mut Layouts) -> Result<(Datatype, M)> {
        let layout = layouts.of(grid, &self.sides_of(tile))?;
        if self.tiles() == 1 {
            return Ok((layout, self.data.take().expect("each tile is opened once")));
        }
        let sides = self.sides_of(tile);
        let data_sides = &sides[sides.len() - self.data_shape.len()..];
        let start: Vec<u64> = data_sides.iter().map(|side| side.selected.start).collect();
        let shape: Vec<u64> = data_sides.iter().map(|side| side.len()).collect();
        let data = self.data.as_ref().expect("only a single tile takes the data");
        Ok((layout, data.block(&self.data_shape, &Hyperslab::block(&start, &shape))))
    }
}

impl Side {
    fn len(&self) -> u64 {
        self.selected.end - self.selected.start
    }
}

/// The ascending `stretches` of one axis, with one side for each chunk that they touch.
fn cut_axis(stretches: &[Range<u64>], chunk_len: u64) -> Vec<Side> {
    let mut sides: Vec<Side> = Vec::new();
    for stretch in stretches {
        let mut start = stretch.start;
        while start < stretch.end {
            let chunk_start = start - start % chunk_len;
            let end = stretch.end.min(chunk_start + chunk_len);
            if sides.last().is_none_or(|last| last.chunk_start != chunk_start) {
                let selected_so_far = sides.last().map_or(0, |last| last.selected.end);
                sides.push(Side { chunk_start, stretches: Vec::new(), selected: selected_so_far..selected_so_far });
            }
            let side = sides.last_mut().expect("there is one by now");
            side.stretches.push(start - chunk_start..end - chunk_start);
            side.selected.end += end - start;
            start = end;
        }
    }
    sides
}

impl Layouts {
    /// Beyond this many, the layouts are too varied for keeping them to pay.
    const MAX_KEPT: usize = 1024;

    /// The bytes of a chunk that lie on these sides.
    fn of(&mut self, grid: &ChunkGrid, sides: &[&Side]) -> Result<Datatype> {
        let axes = grid.chunk_shape().iter().zip(sides).map(|(&len, side)| (len, side.stretches.clone())).collect();
        let key = LayoutKey { element_bytes: grid.element_bytes(), axes };
        if let Some(layout) = self.0.get(&key) {
            return Ok(layout.clone());
        }
        let mut layout = Datatype::byte().contiguous(key.element_bytes)?;
        let mut pitch_bytes = key.element_bytes;
        for (chunk_len, stretches) in key.axes.iter().rev() {
            let block = |stretch: &Range<u64>| (stretch.end - stretch.start, (stretch.start * pitch_bytes) as i64);
            layout = layout.hindexed_from(stretches.iter().map(block))?;
            pitch_bytes *= chunk_len;
            layout = layout.resized(0, pitch_bytes as i64)?;
        }
        if self.0.len() >= Self::MAX_KEPT {
            self.0.clear();
        }
        self.0.insert(key, layout.clone());
        Ok(layout)
    }
}

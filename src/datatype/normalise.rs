//! Turns index lists and struct members into the simplest shape that names the same bytes in the same order.

use super::column::zeroed_column;
use super::shape::{List, Placed, Shape};
use super::table::{Columns, Word, wide};
use super::{checked, overflow};
use crate::Result;

const SAMPLED_PAIRS: usize = 4096;

/// Blocks of `unit`, whose copies lie `step` bytes apart. Each is a displacement, in `scale` bytes, and a count.
pub(super) fn blocks<I>(unit: &Shape, step: i64, scale: i64, blocks: I) -> Result<Placed>
where
    I: ExactSizeIterator<Item = (i64, u64)> + Clone,
{
    let Some((first, _)) = blocks.clone().find(|block| block.1 > 0).filter(|_| unit.size() > 0) else {
        return Ok(Placed::EMPTY);
    };
    let frame = Frame { first, scale };
    let shape = match merge::<i32>(blocks.clone(), frame, step) {
        Some(columns) => simplify(unit, step, columns),
        None => simplify(unit, step, merge::<i64>(blocks, frame, step).ok_or_else(overflow)?),
    }?;
    Ok(Placed { offset: checked(first.checked_mul(scale))?, shape })
}

/// As [`blocks`], all of `count` copies.
pub(super) fn equal_blocks(unit: &Shape, step: i64, scale: i64, count: u64, displacements: &[i64]) -> Result<Placed> {
    if count == 0 || unit.size() == 0 || displacements.is_empty() {
        return Ok(Placed::EMPTY);
    }
    // Equal pieces copy without a branch and need no second column, so short runs are not worth merging.
    let reach = (count as i64).wrapping_mul(step);
    let touches = |pair: &&[i64; 2]| pair[1].wrapping_sub(pair[0]).wrapping_mul(scale) == reach;
    // A sample will do, since both forms name the same bytes; an odd step avoids the periods of most lists.
    let sample = displacements.array_windows().step_by((displacements.len() / SAMPLED_PAIRS) | 1);
    if 4 * sample.clone().filter(touches).count() >= 3 * sample.len() {
        return blocks(unit, step, scale, displacements.iter().map(|&displacement| (displacement, count)));
    }
    let frame = Frame { first: displacements[0], scale };
    let block = unit.repeat(count, step)?;
    let shape = match frame.narrow_offsets(displacements) {
        Some(offsets) => uniform(block, offsets),
        None => uniform(block, frame.wide_offsets(displacements).ok_or_else(overflow)?),
    }?;
    Ok(Placed { offset: checked(frame.first.checked_mul(scale))?, shape })
}

/// The members one after another.
pub(super) fn members(mut members: Vec<Placed>) -> Result<Placed> {
    members.retain(|member| member.shape.size() > 0);
    if members.len() < 2 {
        return Ok(members.pop().unwrap_or(Placed::EMPTY));
    }
    let first = &members[0].shape;
    if members.iter().any(|member| member.shape.id() != first.id()) {
        return Shape::sequence(merge_dense_neighbours(members)?);
    }
    match first {
        Shape::Dense(_) => blocks(&Shape::Dense(1), 1, 1, members.iter().map(|it| (it.offset, it.shape.size()))),
        Shape::Loop(_) => equal_blocks(first, 0, 1, 1, &members.iter().map(|it| it.offset).collect::<Vec<_>>()),
    }
}

fn merge_dense_neighbours(members: Vec<Placed>) -> Result<Vec<Placed>> {
    let mut merged: Vec<Placed> = Vec::with_capacity(members.len());
    for member in members {
        match (merged.last_mut(), &member.shape) {
            (Some(last), Shape::Dense(len))
                if member.offset.checked_sub(last.offset).is_some_and(|gap| last.shape.is_dense_at(gap)) =>
            {
                last.shape = Shape::dense(last.shape.size() + len)?;
            }
            _ => merged.push(member),
        }
    }
    Ok(merged)
}

/// Turns displacements into bytes from the first block.
#[derive(Clone, Copy)]
struct Frame {
    first: i64,
    scale: i64,
}

impl Frame {
    #[inline(always)]
    fn offset<W: Word>(self, displacement: i64) -> Option<W> {
        W::try_from(displacement.checked_sub(self.first)?.checked_mul(self.scale)?).ok()
    }

    /// One pass of vector code, without a branch. `None` if an offset comes within a factor of two of the limit.
    fn narrow_offsets(self, displacements: &[i64]) -> Option<Vec<i32>> {
        let limit = 1_i64 << 31_u32.checked_sub(self.scale.unsigned_abs().checked_ilog2().unwrap_or(0) + 1)?;
        // While the first displacement is within half the range, no difference wraps far enough to look small.
        self.first.checked_mul(2)?;
        let (mut offsets, mut bits) = (zeroed_column(displacements.len()), 0);
        for (offset, &displacement) in offsets.iter_mut().zip(displacements) {
            let distance = displacement.wrapping_sub(self.first);
            bits |= distance.wrapping_add(limit) as u64;
            *offset = (distance as i32).wrapping_mul(self.scale as i32);
        }
        (bits < 2 * limit as u64).then_some(offsets)
    }

    fn wide_offsets(self, displacements: &[i64]) -> Option<Vec<i64>> {
        let mut offsets = zeroed_column(displacements.len());
        for (offset, &displacement) in offsets.iter_mut().zip(displacements) {
            *offset = self.offset(displacement)?;
        }
        Some(offsets)
    }
}

/// Drops empty blocks and joins those that continue each other. `None` if a number does not fit `W`.
fn merge<W: Word>(blocks: impl ExactSizeIterator<Item = (i64, u64)>, frame: Frame, step: i64) -> Option<Columns<W>> {
    // Fresh zeroed pages cost nothing until written, so room for the worst case is free.
    let mut offsets = zeroed_column(blocks.len() + 1);
    let mut starts = zeroed_column(blocks.len() + 1);
    let (mut entries, mut units, mut continuation) = (0, 0i64, -1);
    for (displacement, count) in blocks {
        if count == 0 {
            continue;
        }
        // Whether blocks touch is unpredictable: always fill the next slot, and keep it only if they do not.
        let offset: W = frame.offset(displacement)?;
        offsets[entries] = offset;
        starts[entries] = W::try_from(units).ok()?;
        entries += usize::from(wide(offset) != continuation);
        units = units.checked_add_unsigned(count)?;
        continuation = wide(offset).wrapping_add((count as i64).wrapping_mul(step));
    }
    starts[entries] = W::try_from(units).ok()?;
    offsets.truncate(entries);
    starts.truncate(entries + 1);
    Some(Columns { offsets, starts })
}

fn simplify<W: Word>(unit: &Shape, step: i64, mut columns: Columns<W>) -> Result<Shape> {
    let count = wide(columns.starts[1]);
    if columns.starts.array_windows().all(|&[start, end]| wide(end) - wide(start) == count) {
        return uniform(unit.repeat(count as u64, step)?, columns.offsets);
    }
    columns.offsets.shrink_to_fit();
    columns.starts.shrink_to_fit();
    Shape::list(List { unit: unit.clone(), step, table: W::table(columns) })
}

/// One `unit` at each offset. Evenly spaced groups become loops, innermost first, which recovers a whole subarray.
fn uniform<W: Word>(mut unit: Shape, mut offsets: Vec<W>) -> Result<Shape> {
    while let [first, second, ..] = offsets[..] {
        let stride = checked(wide(second).checked_sub(wide(first)))?;
        let steps_evenly = |&[from, to]: &[W; 2]| wide(to).checked_sub(wide(from)) == Some(stride);
        let group = 1 + offsets.array_windows().take_while(|pair| steps_evenly(pair)).count();
        if !offsets.len().is_multiple_of(group) || !offsets.chunks(group).all(|it| it.array_windows().all(steps_evenly))
        {
            offsets.shrink_to_fit();
            return Shape::list(List { unit, step: 0, table: W::table(Columns { offsets, starts: Vec::new() }) });
        }
        unit = unit.repeat(group as u64, stride)?;
        offsets = offsets.iter().copied().step_by(group).collect();
    }
    Ok(unit)
}

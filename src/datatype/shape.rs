//! The dataloop: a tree of loops over dense pieces, with a summary at every node.
//!
//! Offsets inside a shape count from its first stream byte. Every origin is therefore the place of a real byte, and
//! once a summary has been computed with checked arithmetic, no walk of the shape can overflow. The copy kernels rely
//! on summaries for memory safety, so a node can only be made here, from its parts.

use std::ops::Range;
use std::sync::Arc;

use super::summary::{Arrangement, NODE_BYTES, Summary};
use super::table::{Table, wide, with_columns};
use super::{checked, times};
use crate::Result;

/// A dataloop without a place. Cheap to clone.
#[derive(Clone)]
pub(crate) enum Shape {
    /// This many adjacent bytes. Only a whole shape may be empty, never a part of one.
    Dense(u64),
    Loop(Arc<Node>),
}

pub(crate) struct Node {
    summary: Summary,
    kind: Kind,
}

pub(super) enum Kind {
    Repeat { count: u64, stride: i64, body: Shape },
    List(List),
    Sequence(Vec<Member>),
}

/// Entry `i` is `count(i)` copies of `unit`, `step` bytes apart, from `offset(i)`.
pub(super) struct List {
    pub unit: Shape,
    pub step: i64,
    pub table: Table,
}

/// A member of a sequence.
pub(super) struct Member {
    pub offset: i64,
    pub stream_start: u64,
    pub shape: Shape,
}

/// A shape and the offset of its first byte.
#[derive(Clone)]
pub(super) struct Placed {
    pub offset: i64,
    pub shape: Shape,
}

impl Node {
    pub(super) fn kind(&self) -> &Kind {
        &self.kind
    }
}

impl Shape {
    pub(super) const EMPTY: Self = Self::Dense(0);

    pub(super) fn dense(len: u64) -> Result<Self> {
        checked(i64::try_from(len).ok()).map(|_| Self::Dense(len))
    }

    /// `count` copies, `stride` bytes apart. Copies that continue a dense piece or an inner loop extend it.
    pub(super) fn repeat(&self, count: u64, stride: i64) -> Result<Self> {
        if count == 0 || self.size() == 0 {
            return Ok(Self::EMPTY);
        }
        if count == 1 {
            return Ok(self.clone());
        }
        if self.is_dense_at(stride) {
            return Self::dense(checked(self.size().checked_mul(count))?);
        }
        if let Some(&Kind::Repeat { count: inner_count, stride: inner_stride, ref body }) = self.kind()
            && times(inner_count, inner_stride) == Some(stride)
        {
            return body.repeat(checked(count.checked_mul(inner_count))?, inner_stride);
        }
        Self::node(self.summary().repeated(count, stride), Kind::Repeat { count, stride, body: self.clone() })
    }

    /// The list as it is; `normalise` looks for something simpler first.
    pub(super) fn list(list: List) -> Result<Self> {
        Self::node(list.summarise(), Kind::List(list))
    }

    /// The members as they are. There is at least one, and none is empty.
    pub(super) fn sequence(members: Vec<Placed>) -> Result<Placed> {
        let origin = members[0].offset;
        let mut summary = members[0].shape.summary();
        summary.depth += 1;
        let mut parts = Vec::with_capacity(members.len());
        for Placed { offset, shape } in members {
            let offset = checked(offset.checked_sub(origin))?;
            let stream_start = if parts.is_empty() { 0 } else { summary.size };
            if !parts.is_empty() {
                summary = checked(summary.then(offset, &shape.summary()))?;
            }
            parts.push(Member { offset, stream_start, shape });
        }
        Ok(Placed { offset: origin, shape: Self::node(Some(summary), Kind::Sequence(parts))? })
    }

    fn node(summary: Option<Summary>, kind: Kind) -> Result<Self> {
        let fits =
            |summary: &Summary| summary.size <= i64::MAX as u64 && summary.high.checked_sub(summary.low).is_some();
        Ok(Self::Loop(Arc::new(Node { summary: checked(summary.filter(fits))?, kind })))
    }

    #[inline]
    pub(super) fn size(&self) -> u64 {
        match self {
            Self::Dense(len) => *len,
            Self::Loop(node) => node.summary.size,
        }
    }

    #[inline]
    pub(super) fn summary(&self) -> Summary {
        match *self {
            Self::Dense(len) => Summary {
                size: len,
                low: 0,
                high: len as i64,
                last_start: 0,
                pieces: u64::from(len > 0),
                bits: len,
                arrangement: Arrangement::Ascending,
                depth: 0,
                description_bytes: NODE_BYTES,
            },
            Self::Loop(ref node) => node.summary,
        }
    }

    #[inline]
    pub(super) fn kind(&self) -> Option<&Kind> {
        match self {
            Self::Dense(_) => None,
            Self::Loop(node) => Some(&node.kind),
        }
    }

    /// Whether copies at this stride make one piece.
    #[inline]
    pub(super) fn is_dense_at(&self, stride: i64) -> bool {
        matches!(*self, Self::Dense(len) if len as i64 == stride)
    }

    /// The address of the root node; 0 for every dense shape.
    pub(super) fn id(&self) -> usize {
        match self {
            Self::Dense(_) => 0,
            Self::Loop(node) => Arc::as_ptr(node).addr(),
        }
    }
}

// A derived form would print every index, and a shared subtree once per use.
impl std::fmt::Debug for Shape {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.summary().fmt(f)
    }
}

impl Placed {
    pub const EMPTY: Self = Self { offset: 0, shape: Shape::EMPTY };

    pub fn shifted(mut self, bytes: i64) -> Result<Self> {
        self.offset = checked(self.offset.checked_add(bytes))?;
        Ok(self)
    }

    pub fn repeat(&self, count: u64, stride: i64) -> Result<Self> {
        Ok(Self { offset: self.offset, shape: self.shape.repeat(count, stride)? })
    }
}

impl List {
    #[inline]
    pub fn len(&self) -> usize {
        with_columns!(&self.table, |columns| columns.offsets.len())
    }

    /// Whether every entry is one unit.
    pub fn is_uniform(&self) -> bool {
        with_columns!(&self.table, |columns| columns.starts.is_empty())
    }

    /// If every entry is a single piece, the bytes in a unit.
    pub fn dense_unit_bytes(&self) -> Option<u64> {
        match self.unit {
            Shape::Dense(len) if self.is_uniform() || self.unit.is_dense_at(self.step) => Some(len),
            _ => None,
        }
    }

    #[inline]
    pub fn offset(&self, entry: usize) -> i64 {
        with_columns!(&self.table, |columns| wide(columns.offsets[entry]) - wide(columns.offsets[0]))
    }

    /// The stream bytes before `entry`, which may be one past the last.
    pub fn stream_start(&self, entry: usize) -> u64 {
        let units = with_columns!(&self.table, |columns| match columns.starts.first() {
            Some(&first) => (wide(columns.starts[entry]) - wide(first)) as u64,
            None => entry as u64,
        });
        units * self.unit.size()
    }

    /// The entry that holds this stream byte; one past the last for the end of the stream.
    pub fn entry_at_stream(&self, position: u64) -> usize {
        let unit = (position / self.unit.size()) as i64;
        with_columns!(&self.table, |columns| match columns.starts.first() {
            Some(&first) => columns.starts.partition_point(|&start| wide(start) - wide(first) <= unit) - 1,
            None => unit as usize,
        })
    }

    /// The last entry of an ascending list that starts at or before `offset`, which is not negative.
    pub fn entry_at_offset(&self, offset: i64) -> usize {
        with_columns!(&self.table, |columns| {
            columns.offsets.partition_point(|&start| wide(start) - wide(columns.offsets[0]) <= offset) - 1
        })
    }

    /// Calls `visit(offset, count)` for each of `entries`.
    #[inline(always)]
    pub fn for_each_entry(&self, entries: Range<usize>, mut visit: impl FnMut(i64, u64)) {
        with_columns!(&self.table, |columns| columns.for_each(entries, &mut visit));
    }

    /// `None` if the list is malformed or overflows.
    pub fn summarise(&self) -> Option<Summary> {
        let unit = self.unit.summary();
        let quick_survey = match &self.table {
            Table::Narrow(columns) if self.is_uniform() => columns.survey_if_uniform(),
            Table::Narrow(columns) if self.unit.is_dense_at(self.step) => columns.survey_if_ascending(self.step),
            _ => None,
        };
        let survey = quick_survey.or_else(|| with_columns!(&self.table, |columns| columns.survey(self.step)))?;
        let entries = self.len();
        let is_dense = self.dense_unit_bytes().is_some();
        let mut arrangement = unit.followed_at(survey.least_distance);
        if is_dense && survey.least_advance >= 0 {
            arrangement = arrangement.min(Arrangement::Overlapping);
        }
        let mut bits = unit.bits | survey.bits;
        if survey.units > entries as u64 {
            arrangement = arrangement.max(unit.followed_at(self.step));
            bits |= self.step as u64;
        }
        let column_bytes = with_columns!(&self.table, |it| size_of_val(&*it.offsets) + size_of_val(&*it.starts));
        (unit.size > 0).then_some(Summary {
            size: survey.units.checked_mul(unit.size)?,
            low: survey.low.checked_add(unit.low)?,
            high: survey.high.checked_add(unit.high)?,
            last_start: if is_dense { self.offset(entries - 1) } else { survey.last.checked_add(unit.last_start)? },
            pieces: if is_dense { entries as u64 } else { unit.pieces.saturating_mul(survey.units) },
            bits,
            arrangement,
            depth: unit.depth + 1,
            description_bytes: unit.description_bytes.saturating_add(NODE_BYTES + column_bytes),
        })
    }
}

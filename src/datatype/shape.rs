//! The dataloop: a tree of loops over dense pieces, with a summary at every node.
//!
//! Offsets inside a shape count from its first stream byte. Every origin is therefore the place of a real byte, and
//! once a summary has been computed with checked arithmetic, no walk of the shape can overflow. The copy kernels rely
//! on summaries for memory safety, so a node can only be made here, from its parts.

use std::sync::Arc;

use super::list::List;
use super::{checked, times};
use crate::Result;

/// Whether pieces follow each other in stream order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Arrangement {
    /// Every piece starts at or after the end of the one before.
    Ascending,
    /// Starts never decrease within a tile, but pieces or tiles overlap.
    Overlapping,
    /// Some piece starts before the one before it.
    Backward,
}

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
    Sequence(Vec<Part>),
}

/// A member of a sequence.
pub(super) struct Part {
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

#[derive(Clone, Copy, Debug)]
pub(super) struct Summary {
    pub size: u64,
    /// The lowest byte, at most 0.
    pub low: i64,
    /// One past the highest byte. `high - low` fits an `i64`.
    pub high: i64,
    /// Where the stream's last piece starts.
    pub last_start: i64,
    /// An upper bound: pieces of neighbouring copies may touch.
    pub pieces: u64,
    /// The bitwise or of all offsets and lengths, whose trailing zeros give their common power of two.
    pub bits: u64,
    pub arrangement: Arrangement,
    pub depth: usize,
    /// An upper bound of the encoded size: a shared subtree counts each time.
    pub description_bytes: usize,
}

/// What the wire spends on one node, roughly.
pub(super) const NODE_BYTES: usize = 24;

impl Summary {
    /// The arrangement of this shape followed by another whose first byte lies `distance` after ours.
    pub fn followed_at(&self, distance: i64) -> Arrangement {
        let junction = if distance >= self.high {
            Arrangement::Ascending
        } else if distance >= self.last_start {
            Arrangement::Overlapping
        } else {
            Arrangement::Backward
        };
        junction.max(self.arrangement)
    }

    fn repeated(&self, count: u64, stride: i64) -> Option<Self> {
        let reach = times(count - 1, stride)?;
        Some(Self {
            size: self.size.checked_mul(count)?,
            low: self.low.checked_add(reach.min(0))?,
            high: self.high.checked_add(reach.max(0))?,
            last_start: self.last_start.checked_add(reach)?,
            pieces: self.pieces.saturating_mul(count),
            bits: self.bits | stride as u64,
            arrangement: self.followed_at(stride),
            depth: self.depth + 1,
            description_bytes: self.description_bytes.saturating_add(NODE_BYTES),
        })
    }

    fn then(&self, offset: i64, next: &Self) -> Option<Self> {
        Some(Self {
            size: self.size.checked_add(next.size)?,
            low: self.low.min(offset.checked_add(next.low)?),
            high: self.high.max(offset.checked_add(next.high)?),
            last_start: offset.checked_add(next.last_start)?,
            pieces: self.pieces.saturating_add(next.pieces),
            bits: self.bits | next.bits | offset as u64,
            arrangement: self.followed_at(offset).max(next.arrangement),
            depth: self.depth.max(next.depth + 1),
            description_bytes: self.description_bytes.saturating_add(next.description_bytes),
        })
    }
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
            parts.push(Part { offset, stream_start, shape });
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

//! What is known of a dataloop without walking it, and how that combines when loops are repeated or joined.

use super::times;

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

    pub fn repeated(&self, count: u64, stride: i64) -> Option<Self> {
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

    pub fn then(&self, offset: i64, next: &Self) -> Option<Self> {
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

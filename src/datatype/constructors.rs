//! MPI's datatype constructors, except those for arrays.

use super::definition::Markers;
use super::shape::{Placed, Shape};
use super::{Datatype, Pair, Primitives, checked, normalise};
use crate::{Error, Result};

/// Every constructor fails if a size or offset would not fit in 63 bits, or past [`MAX_NESTING`](Self::MAX_NESTING).
impl Datatype {
    /// A value and an `int`, at this platform's field offsets.
    pub fn pair(pair: Pair) -> Self {
        let members = pair.fields().map(|(primitive, offset)| (1, offset as i64, Self::primitive(primitive)));
        Self::structure(&members).expect("two primitives cannot overflow")
    }

    /// `count` copies, one extent apart.
    pub fn contiguous(&self, count: u64) -> Result<Self> {
        self.hvector(1, count, 0)
    }

    /// `count` blocks of `block_len` copies; blocks start `stride` extents apart.
    pub fn vector(&self, count: u64, block_len: u64, stride: i64) -> Result<Self> {
        let stride_bytes = if count > 1 { checked(stride.checked_mul(self.extent()))? } else { 0 };
        self.hvector(count, block_len, stride_bytes)
    }

    /// `count` blocks of `block_len` copies; blocks start `stride_bytes` apart.
    pub fn hvector(&self, count: u64, block_len: u64, stride_bytes: i64) -> Result<Self> {
        self.arrange(|unit| {
            let shape = unit.repeat(block_len, self.extent())?.repeat(count, stride_bytes)?;
            Ok(Placed { offset: 0, shape })
        })
    }

    /// Block `i` is `block_lens[i]` copies at `displacements[i]` extents. Empty blocks move no bounds.
    pub fn indexed(&self, block_lens: &[u64], displacements: &[i64]) -> Result<Self> {
        self.scaled_blocks(block_lens, displacements, self.extent())
    }

    /// Block `i` is `block_lens[i]` copies at `offsets_bytes[i]`. Empty blocks move no bounds.
    pub fn hindexed(&self, block_lens: &[u64], offsets_bytes: &[i64]) -> Result<Self> {
        self.scaled_blocks(block_lens, offsets_bytes, 1)
    }

    /// As [`hindexed`](Self::hindexed), from (block length, offset in bytes) pairs that need not be in memory.
    pub fn hindexed_from(&self, blocks: impl ExactSizeIterator<Item = (u64, i64)> + Clone) -> Result<Self> {
        let blocks = blocks.map(|(block_len, offset)| (offset, block_len));
        self.arrange(|unit| normalise::blocks(unit, self.extent(), 1, blocks))
    }

    /// Blocks of `block_len` copies at `displacements`, which count extents.
    pub fn indexed_block(&self, block_len: u64, displacements: &[i64]) -> Result<Self> {
        self.arrange(|unit| normalise::equal_blocks(unit, self.extent(), self.extent(), block_len, displacements))
    }

    /// Blocks of `block_len` copies at `offsets_bytes`.
    pub fn hindexed_block(&self, block_len: u64, offsets_bytes: &[i64]) -> Result<Self> {
        self.arrange(|unit| normalise::equal_blocks(unit, self.extent(), 1, block_len, offsets_bytes))
    }

    /// A struct. Each member is a count, an offset in bytes and a type.
    ///
    /// If any member was [`resized`](Self::resized), only such members decide the bounds.
    pub fn structure(members: &[(u64, i64, Datatype)]) -> Result<Self> {
        let mut parts = Vec::with_capacity(members.len());
        let mut runs = Vec::with_capacity(members.len());
        let mut markers: Option<Markers> = None;
        for (count, offset, datatype) in members.iter().filter(|member| member.0 > 0) {
            let block = datatype.contiguous(*count)?;
            if let Some(own) = block.markers() {
                let own = own.moved(*offset, *offset)?;
                let all = markers.unwrap_or(own);
                markers = Some(Markers { lower: all.lower.min(own.lower), upper: all.upper.max(own.upper) });
            }
            runs.push((block.size() / block.primitives().period_bytes(), block.primitives().clone()));
            parts.push(block.bytes.shifted(*offset)?);
        }
        Self::assemble(normalise::members(parts)?, Primitives::concatenate(runs)?, markers)
    }

    /// The same bytes with other bounds. The extent may be zero or negative.
    pub fn resized(&self, lower_bound: i64, extent: i64) -> Result<Self> {
        let markers = Markers { lower: lower_bound, upper: checked(lower_bound.checked_add(extent))? };
        Self::assemble(self.bytes.clone(), self.primitives().clone(), Some(markers))
    }

    fn scaled_blocks(&self, block_lens: &[u64], displacements: &[i64], scale: i64) -> Result<Self> {
        if block_lens.len() != displacements.len() {
            let (lens, displacements) = (block_lens.len(), displacements.len());
            return Err(Error::invalid(format!("{lens} block lengths do not match {displacements} displacements")));
        }
        let blocks = displacements.iter().copied().zip(block_lens.iter().copied());
        self.arrange(|unit| normalise::blocks(unit, self.extent(), scale, blocks))
    }

    /// The type that holds a copy of this one wherever `place` puts a copy of a shape.
    fn arrange(&self, place: impl FnOnce(&Shape) -> Result<Placed>) -> Result<Self> {
        // An empty type still has markers to carry along, so one byte stands in to show where its copies go.
        let stands_in = self.size() == 0 && self.markers().is_some();
        let unit = if stands_in { &Shape::Dense(1) } else { &self.bytes.shape };
        let placed = place(unit)?;
        let (all, one) = (placed.shape.summary(), unit.summary());
        let markers = match self.markers() {
            Some(markers) if all.size > 0 => {
                Some(markers.moved(placed.offset, placed.offset)?.moved(all.low - one.low, all.high - one.high)?)
            }
            _ => None,
        };
        let bytes = if stands_in { Placed::EMPTY } else { placed.shifted(self.bytes.offset)? };
        Self::assemble(bytes, self.primitives().clone(), markers)
    }
}

impl Markers {
    fn moved(self, lower_by: i64, upper_by: i64) -> Result<Self> {
        Ok(Self {
            lower: checked(self.lower.checked_add(lower_by))?,
            upper: checked(self.upper.checked_add(upper_by))?,
        })
    }
}

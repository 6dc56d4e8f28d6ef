//! Which primitives a datatype's stream holds, whatever their places.

use std::sync::Arc;

use super::{Primitive, checked};
use crate::Result;

/// One period of a stream: a datatype's stream is this, repeated `size / period_bytes` times.
///
/// Only a struct of unlike members makes a new period, so this is never larger than the user's member lists.
#[derive(Clone)]
pub(crate) enum Primitives {
    Uniform(Primitive),
    Mixed(Arc<Pattern>),
}

/// A period of unlike primitives. Patterns may share parts: remember results by address when walking all of one.
pub(crate) struct Pattern {
    runs: Vec<(u64, Primitives)>,
    period_bytes: u64,
    alignment: u64,
    depth: usize,
}

impl Pattern {
    /// In stream order: so many periods of this, then so many of that. At least two, none empty.
    pub(crate) fn runs(&self) -> &[(u64, Primitives)] {
        &self.runs
    }
}

impl Primitives {
    /// The period of a stream that holds `runs` one after another.
    pub(super) fn concatenate(runs: impl IntoIterator<Item = (u64, Self)>) -> Result<Self> {
        let mut merged: Vec<(u64, Self)> = Vec::new();
        let (mut period_bytes, mut alignment, mut depth) = (0u64, 1, 0);
        for (count, item) in runs.into_iter().filter(|run| run.0 > 0) {
            period_bytes = checked(count.checked_mul(item.period_bytes()).and_then(|n| n.checked_add(period_bytes)))?;
            alignment = alignment.max(item.alignment());
            depth = depth.max(item.depth() + 1);
            match merged.last_mut() {
                Some((total, last)) if last.is(&item) => *total += count,
                _ => merged.push((count, item)),
            }
        }
        if merged.len() < 2 {
            return Ok(merged.pop().map_or(Self::Uniform(Primitive::U8), |run| run.1));
        }
        Ok(Self::Mixed(Arc::new(Pattern { runs: merged, period_bytes, alignment, depth })))
    }

    pub(crate) fn period_bytes(&self) -> u64 {
        match self {
            Self::Uniform(primitive) => primitive.size(),
            Self::Mixed(pattern) => pattern.period_bytes,
        }
    }

    /// The strictest alignment of any primitive.
    pub(super) fn alignment(&self) -> u64 {
        match self {
            Self::Uniform(primitive) => primitive.alignment(),
            Self::Mixed(pattern) => pattern.alignment,
        }
    }

    pub(super) fn depth(&self) -> usize {
        match self {
            Self::Uniform(_) => 0,
            Self::Mixed(pattern) => pattern.depth,
        }
    }

    pub(super) fn is(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Uniform(this), Self::Uniform(that)) => this == that,
            (Self::Mixed(this), Self::Mixed(that)) => Arc::ptr_eq(this, that),
            _ => false,
        }
    }
}

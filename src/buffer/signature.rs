//! Comparing the numbers of a buffer with those that a file declares.

use super::convert::Scheme;
use crate::datatype::{Datatype, Primitive, Primitives};
use crate::error::{Error, Result};

/// Checks that copies of `element`, converted by `scheme`, and copies of `stored` begin with the same numbers for
/// `stream_bytes` bytes.
pub(super) fn check(element: &Datatype, scheme: Scheme, stored: &Datatype, stream_bytes: u64) -> Result<()> {
    let (ours, theirs) = (element.primitives(), stored.primitives());
    // Two periodic sequences that agree for the sum of their periods agree for ever.
    let end = stream_bytes.min(ours.period_bytes().saturating_add(theirs.period_bytes()));
    let (mut ours, mut theirs) = (Numbers::new(ours, scheme), Numbers::new(theirs, Scheme::default()));
    let mut done_bytes = 0u64;
    while done_bytes < end {
        let ((given, given_count), (wanted, wanted_count)) = (ours.run(), theirs.run());
        if given != wanted {
            return Err(Error::invalid(format!("the data has {given:?} numbers where the file has {wanted:?}")));
        }
        let count = given_count.min(wanted_count);
        ours.advance(count);
        theirs.advance(count);
        done_bytes = done_bytes.saturating_add(count.saturating_mul(given.size()));
    }
    Ok(())
}

pub(super) fn holds_booleans(period: &Primitives) -> bool {
    match period {
        Primitives::Uniform(primitive) => *primitive == Primitive::Bool,
        Primitives::Mixed(pattern) => pattern.runs().iter().any(|(_, member)| holds_booleans(member)),
    }
}

/// A position in the endless repetition of a period.
struct Numbers<'a> {
    /// What remains, the next thing last, with the number of its periods.
    pending: Vec<(u64, &'a Primitives)>,
    scheme: Scheme,
}

impl<'a> Numbers<'a> {
    fn new(period: &'a Primitives, scheme: Scheme) -> Self {
        Self { pending: vec![(u64::MAX, period)], scheme }
    }

    /// The next number, and how often it is known to repeat.
    fn run(&mut self) -> (Primitive, u64) {
        loop {
            match *self.pending.last().expect("the sequence is endless") {
                (count, Primitives::Uniform(primitive)) => return (self.scheme.stored(*primitive), count),
                (_, Primitives::Mixed(pattern)) => {
                    self.advance(1);
                    self.pending.extend(pattern.runs().iter().rev().map(|(count, member)| (*count, member)));
                }
            }
        }
    }

    fn advance(&mut self, count: u64) {
        if let Some((left, next)) = self.pending.pop().filter(|(left, _)| *left > count) {
            self.pending.push((left - count, next));
        }
    }
}

//! Whom the coming windows wait for. Every request names its sender's next window, so this is always known.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

/// The start of each contributor's next window.
pub(super) struct Expected<Contributor>(BinaryHeap<Reverse<(u64, Contributor)>>);

impl<Contributor: Ord> Expected<Contributor> {
    pub(super) fn new() -> Self {
        Self(BinaryHeap::new())
    }

    pub(super) fn push(&mut self, window_start: u64, contributor: Contributor) {
        self.0.push(Reverse((window_start, contributor)));
    }

    /// Where the earliest window starts.
    pub(super) fn next_start(&self) -> Option<u64> {
        self.0.peek().map(|Reverse((start, _))| *start)
    }

    /// Takes the contributors of the earliest window, highest first, so that popping them gives ascending order.
    pub(super) fn take_earliest(&mut self) -> Vec<Contributor> {
        let earliest = self.next_start();
        let mut contributors = Vec::new();
        while self.next_start() == earliest
            && let Some(Reverse((_, contributor))) = self.0.pop()
        {
            contributors.push(contributor);
        }
        contributors.reverse();
        contributors
    }
}

//! One rank's part of a call: its file layouts, indexed by the offsets that they touch.

use std::ops::Range;

use super::ranges;
use crate::datatype::{Arrangement, Layout};

/// Where one buffer of a call lies in the file. Its bounds are not negative.
pub(crate) struct Entry {
    pub(crate) layout: Layout,
    /// How many whole copies of its datatype the layout holds.
    pub(crate) copies: u64,
}

impl Entry {
    pub(super) fn bounds(&self) -> Range<u64> {
        let bounds = self.layout.bounds();
        if self.layout.size() == 0 { 0..0 } else { bounds.start as u64..bounds.end as u64 }
    }

    pub(super) fn ascends(&self) -> bool {
        matches!(self.layout.arrangement(), Arrangement::Ascending)
    }
}

/// The stretch of one entry's stream that falls into a window.
pub(super) struct Share {
    pub(super) layout: Layout,
    pub(super) stream: Range<u64>,
    /// The entry's number in its call. It means nothing on another rank.
    pub(super) entry: usize,
}

impl Share {
    pub(super) fn len_bytes(&self) -> usize {
        ranges::len(&self.stream) as usize
    }

    /// From the first byte in the file to the last.
    pub(super) fn span(&self) -> Range<u64> {
        self.layout.offset_at(self.stream.start) as u64..self.layout.offset_at(self.stream.end - 1) as u64 + 1
    }

    /// The file range, if the share is a single piece.
    pub(super) fn as_one_piece(&self) -> Option<Range<u64>> {
        let offset = self.layout.contiguous_at(self.stream.clone())? as u64;
        Some(offset..offset + self.len_bytes() as u64)
    }

    /// Calls `visit` with each piece's file offset and its place among the share's bytes.
    pub(super) fn for_each_piece(&self, mut visit: impl FnMut(u64, Range<usize>)) {
        let mut done = 0;
        self.layout.for_each_run(self.stream.clone(), |run| {
            for piece in 0..run.count as i64 {
                visit((run.offset + piece * run.stride) as u64, done..done + run.len as usize);
                done += run.len as usize;
            }
        });
    }

    pub(super) fn estimated_pieces(&self) -> u64 {
        (self.len_bytes() as u64).div_ceil((self.layout.size() / self.layout.pieces().max(1)).max(1))
    }
}

pub(super) fn total_bytes(shares: &[Share]) -> usize {
    shares.iter().map(Share::len_bytes).sum()
}

pub(super) fn total_span(shares: &[Share]) -> Range<u64> {
    shares.iter().map(Share::span).fold(0..0, ranges::hull)
}

/// The ascending entries of a call as an interval tree, so that a window costs only the entries that reach it.
pub(super) struct Part<'a> {
    entries: &'a [Entry],
    /// Sorted by start. The middle of any stretch is the root of that stretch.
    nodes: Vec<Node>,
}

struct Node {
    bounds: Range<u64>,
    subtree_end: u64,
    entry: usize,
}

impl<'a> Part<'a> {
    pub(super) fn new(entries: &'a [Entry]) -> Self {
        let indexed = entries.iter().enumerate().filter(|(_, entry)| entry.layout.size() > 0 && entry.ascends());
        let mut nodes: Vec<_> =
            indexed.map(|(number, entry)| Node { bounds: entry.bounds(), subtree_end: 0, entry: number }).collect();
        nodes.sort_unstable_by_key(|node| node.bounds.start);
        link(&mut nodes);
        Self { entries, nodes }
    }

    pub(super) fn entries(&self) -> impl Iterator<Item = &'a Entry> {
        self.nodes.iter().map(|node| &self.entries[node.entry])
    }

    pub(super) fn bytes_before(&self, offset: u64) -> u64 {
        self.entries().map(|entry| entry.layout.stream_before(offset)).sum()
    }

    /// The shares of `window`, in the order of their entries, so that the later entry wins an overlap.
    pub(super) fn shares(&self, window: &Range<u64>) -> Vec<Share> {
        let mut shares = Vec::new();
        for_each_reaching(&self.nodes, window, &mut |entry| {
            let layout = &self.entries[entry].layout;
            let stream = layout.stream_before(window.start)..layout.stream_before(window.end);
            if !stream.is_empty() {
                shares.push(Share { layout: layout.clone(), stream, entry });
            }
        });
        shares.sort_unstable_by_key(|share| share.entry);
        shares
    }

    /// The first offset from `offset` on that an entry names.
    pub(super) fn next_touched(&self, offset: u64) -> Option<u64> {
        let later = self.nodes.partition_point(|node| node.bounds.start <= offset);
        let mut next = self.nodes.get(later).map(|node| node.bounds.start);
        for_each_reaching(&self.nodes, &(offset..offset.saturating_add(1)), &mut |entry| {
            let layout = &self.entries[entry].layout;
            let touched = layout.offset_at(layout.stream_before(offset)) as u64;
            next = Some(next.map_or(touched, |next| next.min(touched)));
        });
        next
    }
}

fn link(nodes: &mut [Node]) -> u64 {
    let (left, rest) = nodes.split_at_mut(nodes.len() / 2);
    let Some((root, right)) = rest.split_first_mut() else { return 0 };
    root.subtree_end = root.bounds.end.max(link(left)).max(link(right));
    root.subtree_end
}

fn for_each_reaching(nodes: &[Node], range: &Range<u64>, found: &mut impl FnMut(usize)) {
    let middle = nodes.len() / 2;
    let Some(root) = nodes.get(middle).filter(|root| root.subtree_end > range.start) else { return };
    for_each_reaching(&nodes[..middle], range, found);
    if root.bounds.start < range.end {
        if root.bounds.end > range.start {
            found(root.entry);
        }
        for_each_reaching(&nodes[middle + 1..], range, found);
    }
}

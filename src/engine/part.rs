//! One rank's part of a call: its file layouts, indexed by the offsets that they touch.

use std::ops::Range;

use super::{WINDOW_BYTES, ranges, strands};
use crate::datatype::{Arrangement, Layout};

/// An entry that straddles the starts of this many others is indexed by its pieces instead of its bounds...
const CROWD_ENTRIES: usize = 64;
/// ...if they are no more than this, or than the entry's part of `SPARE_NODES`.
const FEW_PIECES: u64 = 16;
const SPARE_NODES: u64 = 1 << 18;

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

    fn is_indexed(&self) -> bool {
        self.layout.size() > 0 && self.ascends()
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
        span_of(&self.layout, &self.stream)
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

    /// Whether its pieces are long enough for bulk copies.
    pub(super) fn has_long_pieces(&self) -> bool {
        self.layout.mean_piece_bytes() >= 8 << 10
    }

    pub(super) fn estimated_pieces(&self) -> u64 {
        (self.len_bytes() as u64).div_ceil(self.layout.mean_piece_bytes().max(1))
    }
}

/// From the first byte in the file to the last, for a range of an ascending layout that is not empty.
pub(super) fn span_of(layout: &Layout, stream: &Range<u64>) -> Range<u64> {
    layout.offset_at(stream.start) as u64..layout.offset_at(stream.end - 1) as u64 + 1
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
    /// One or more for each entry, sorted by start. The middle of any stretch is the root of that stretch.
    nodes: Vec<Node>,
    /// See [`strands::find`].
    pub(super) strands: Vec<Range<u64>>,
}

struct Node {
    bounds: Range<u64>,
    subtree_end: u64,
    entry: usize,
}

impl<'a> Part<'a> {
    pub(super) fn new(entries: &'a [Entry], strand_bytes: impl Fn(usize) -> Option<u64>) -> Self {
        let indexed = entries.iter().enumerate().filter(|(_, entry)| entry.is_indexed());
        let mut nodes: Vec<_> =
            indexed.map(|(number, entry)| Node { bounds: entry.bounds(), subtree_end: 0, entry: number }).collect();
        nodes.sort_unstable_by_key(|node| node.bounds.start);
        split_straddlers(&mut nodes, entries);
        link(&mut nodes);
        Self { entries, nodes, strands: strands::find(entries, strand_bytes) }
    }

    pub(super) fn entries(&self) -> impl Iterator<Item = &'a Entry> {
        self.entries.iter().filter(|entry| entry.is_indexed())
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
        shares.dedup_by_key(|share| share.entry);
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

/// Without this, each window would search every entry that has one piece before it and one after.
fn split_straddlers(nodes: &mut Vec<Node>, entries: &[Entry]) {
    let whole_nodes = nodes.len();
    for index in 0..whole_nodes.saturating_sub(CROWD_ENTRIES) {
        let (end, entry) = (nodes[index].bounds.end, nodes[index].entry);
        let layout = &entries[entry].layout;
        if end <= nodes[index + CROWD_ENTRIES].bounds.start
            || layout.pieces() > FEW_PIECES.max(SPARE_NODES / whole_nodes as u64)
        {
            continue;
        }
        // A gap matters only if it is longer than a window, and not short beside the entry's own bytes.
        let step_bytes = WINDOW_BYTES.max(layout.size() / FEW_PIECES);
        let (mut last, mut start) = (index, nodes[index].bounds.start);
        while let stream = layout.stream_before(start + step_bytes)
            && stream < layout.size()
        {
            let stretch_end = layout.offset_at(stream - 1) as u64 + 1;
            start = layout.offset_at(stream) as u64;
            if start > stretch_end {
                nodes[last].bounds.end = stretch_end;
                last = nodes.len();
                nodes.push(Node { bounds: start..end, subtree_end: 0, entry });
            }
        }
    }
    if nodes.len() > whole_nodes {
        nodes.sort_unstable_by_key(|node| node.bounds.start);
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::datatype::Datatype;

    #[test]
    fn a_window_does_not_cost_the_entries_that_only_straddle_it() {
        const ENTRIES: u64 = 2000;
        let three_arrays = Datatype::byte().resized(0, (ENTRIES << 20) as i64).unwrap();
        let entry = |number| Entry { layout: Layout::new(&three_arrays, 3, (number << 20) as i64).unwrap(), copies: 3 };
        let entries: Vec<_> = (0..ENTRIES).map(entry).collect();
        let part = Part::new(&entries, |_| None);
        for number in (0..3 * ENTRIES).step_by(7) {
            let (window, mut reached) = (number << 20..(number + 1) << 20, 0);
            for_each_reaching(&part.nodes, &window, &mut |_| reached += 1);
            assert!(reached < 100, "{reached} entries are searched for window {number}");
            assert_eq!(total_span(&part.shares(&window)), window.start..window.start + 1);
            assert_eq!(part.next_touched(window.start + 1), (number + 1 < 3 * ENTRIES).then_some(window.end));
        }
        assert_eq!(part.bytes_before(u64::MAX), 3 * ENTRIES);
    }
}

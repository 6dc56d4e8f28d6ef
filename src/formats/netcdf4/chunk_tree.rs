//! The chunks of one variable, and the two B-trees that list them in the file.
//!
//! The last commit points to one tree. The next commit brings the other up to date, in place, and points to that. So
//! no node that a reader can reach is ever written, and a commit writes only the nodes near the chunks that changed.
//!
//! The trees never need balancing: a leaf lists those that exist of 64 adjacent chunk numbers, its parent those of 64
//! adjacent leaves, and so on. HDF5 demands no least number of children.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::Range;

use super::disk::{CHUNK_NODE_BITS, ChunkKey, ChunkNode, StoredChunk};
use super::space::Space;
use crate::Result;
use crate::chunks::ChunkGrid;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct Node {
    level: u32,
    /// Its position among all the nodes that its level can have.
    number: u64,
}

impl Node {
    fn above(chunk: u64, level: u32) -> Self {
        Self { level, number: chunk.unbounded_shr(CHUNK_NODE_BITS * (level + 1)) }
    }

    /// The numbers of the chunks that belong below it.
    fn chunks(self) -> Range<u64> {
        let count = 1_u64.checked_shl(CHUNK_NODE_BITS * (self.level + 1)).unwrap_or(u64::MAX);
        self.number * count..(self.number + 1).saturating_mul(count)
    }
}

#[derive(Default)]
struct Tree {
    addresses: HashMap<Node, u64>,
    /// The leaves whose chunks have changed since this tree was written.
    stale_leaves: BTreeSet<Node>,
}

pub(super) struct ChunkTree {
    grid: ChunkGrid,
    /// By number.
    chunks: BTreeMap<u64, StoredChunk>,
    trees: [Tree; 2],
    /// The tree that the last commit points to.
    current: usize,
}

impl ChunkTree {
    /// Neither tree is in the file yet.
    pub fn new(grid: ChunkGrid, chunks: BTreeMap<u64, StoredChunk>) -> Self {
        let leaves = || chunks.keys().map(|&chunk| Node::above(chunk, 0)).collect();
        let trees = [(); 2].map(|()| Tree { addresses: HashMap::new(), stale_leaves: leaves() });
        Self { grid, chunks, trees, current: 0 }
    }

    /// Returns the version that the chunk had.
    pub fn insert(&mut self, number: u64, chunk: StoredChunk) -> Option<StoredChunk> {
        self.trees.iter_mut().for_each(|tree| _ = tree.stale_leaves.insert(Node::above(number, 0)));
        self.chunks.insert(number, chunk)
    }

    pub fn get(&self, number: u64) -> Option<StoredChunk> {
        self.chunks.get(&number).copied()
    }

    pub fn grid(&self) -> &ChunkGrid {
        &self.grid
    }

    /// Gives up the chunks that start at `steps` or later, and both trees, which the next commits write anew.
    pub fn cut(&mut self, steps: u64, space: &mut Space) {
        while let Some(last) = self.chunks.last_entry().filter(|last| self.grid.chunk_start(*last.key())[0] >= steps) {
            space.release(last.remove().range());
        }
        for &address in self.trees.iter().flat_map(|tree| tree.addresses.values()) {
            space.release(address..address + self.node_bytes());
        }
        *self = Self::new(self.grid.clone(), std::mem::take(&mut self.chunks));
    }

    /// Has `write` store what the next commit needs, and returns the address of the root, if there are chunks.
    pub fn update(
        &mut self,
        space: &mut Space,
        mut write: impl FnMut(u64, Vec<u8>) -> Result<()>,
    ) -> Result<Option<u64>> {
        let Some(&last_chunk) = self.chunks.keys().next_back() else { return Ok(None) };
        let root = (0..).map(|level| Node::above(last_chunk, level)).find(|node| node.number == 0);
        let root = root.expect("some level has room for all chunks");
        if !self.trees[self.current].stale_leaves.is_empty() {
            self.current = 1 - self.current;
            let stale_nodes = self.take_stale_nodes(root.level);
            let node_bytes = self.node_bytes();
            for &node in &stale_nodes {
                self.trees[self.current].addresses.entry(node).or_insert_with(|| space.allocate(node_bytes, 1));
            }
            stale_nodes.into_iter().try_for_each(|node| write(self.address_of(node), self.contents(node).encode()))?;
        }
        Ok(Some(self.address_of(root)))
    }

    /// A node also holds its siblings' addresses and the first key to its right, so a leaf's neighbours change too.
    fn take_stale_nodes(&mut self, root_level: u32) -> BTreeSet<Node> {
        let mut nodes = BTreeSet::new();
        for leaf in std::mem::take(&mut self.trees[self.current].stale_leaves) {
            let Range { start, end } = leaf.chunks();
            for chunk in [self.chunk_before(start), Some(start), self.chunk_from(end)].into_iter().flatten() {
                nodes.extend((0..=root_level).map(|level| Node::above(chunk, level)));
            }
        }
        nodes
    }

    fn contents(&self, node: Node) -> ChunkNode {
        let Range { start, end } = node.chunks();
        let mut children = Vec::new();
        let mut next = start;
        while let Some(first) = self.chunk_from(next).filter(|&first| first < end) {
            let child = node.level.checked_sub(1).map(|level| Node::above(first, level));
            children.push((self.key_of(first), child.map_or(self.chunks[&first].address, |it| self.address_of(it))));
            next = child.map_or(first + 1, |child| child.chunks().end);
        }
        let sibling_above = |chunk: u64| self.address_of(Node::above(chunk, node.level));
        ChunkNode {
            level: node.level as u8,
            left_sibling: self.chunk_before(start).map(sibling_above),
            right_sibling: self.chunk_from(end).map(sibling_above),
            children,
            end: self.chunk_from(end).map_or_else(|| self.key_past_last(), |chunk| self.key_of(chunk)),
        }
    }

    fn key_of(&self, number: u64) -> ChunkKey {
        let StoredChunk { len_bytes, skipped_filters, .. } = self.chunks[&number];
        ChunkKey { len_bytes, skipped_filters, start: self.grid.chunk_start(number) }
    }

    /// The far corner of the last chunk, as libhdf5 has it.
    fn key_past_last(&self) -> ChunkKey {
        let mut start = self.grid.chunk_start(self.chunk_before(u64::MAX).expect("a tree has chunks"));
        start.iter_mut().zip(self.grid.chunk_shape()).for_each(|(coordinate, length)| *coordinate += length);
        ChunkKey { len_bytes: 0, skipped_filters: 0, start }
    }

    fn chunk_before(&self, number: u64) -> Option<u64> {
        self.chunks.range(..number).next_back().map(|(&number, _)| number)
    }

    fn chunk_from(&self, number: u64) -> Option<u64> {
        self.chunks.range(number..).next().map(|(&number, _)| number)
    }

    fn address_of(&self, node: Node) -> u64 {
        self.trees[self.current].addresses[&node]
    }

    fn node_bytes(&self) -> u64 {
        ChunkNode::encoded_bytes(self.grid.shape().len())
    }
}

//! A rank's data, made once before any clock starts.

use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use fcoll::{Communicator, IndexMap};
use indicatif::BinaryBytes;

use super::{Interface, system};
use crate::ranks::on_all;
use crate::workload::{Layout, RankPart, Shape, WORD_BYTES, Workload, expected_bytes};

/// What ghost cells, padding and skipped slots hold, and the whole buffer before a read.
pub(super) const BLANK: u8 = 0xEE;
const BLANK_WORD: u64 = u64::from_ne_bytes([BLANK; 8]);

/// One rank's part of a workload, with its buffer.
pub struct Prepared {
    pub(super) part: Arc<RankPart>,
    pub(super) words: Vec<u64>,
    pub(super) workload_bytes: u64,
    pub(super) displacement_bytes: u64,
    pub(super) recorded: bool,
    in_rank_order: bool,
    /// Whether no read has had the buffer since it was filled.
    filled: bool,
}

impl Prepared {
    /// Makes this rank's data, unless the ranks of some node would need more memory than it has. Collective.
    pub fn together(comm: &Communicator, workload: &Workload) -> Result<Self> {
        Self::together_with(comm, workload, |part| part)
    }

    /// As [`together`](Self::together), for the same bytes as `rewrite` describes them.
    pub fn together_with(comm: &Communicator, workload: &Workload, rewrite: fn(RankPart) -> RankPart) -> Result<Self> {
        // Threads share this machine's memory even if they pretend to be on several nodes.
        let is_threads = comm.transport_name() == "threads";
        let is_neighbour = |&rank: &usize| is_threads || comm.node_of(rank) == comm.node_of(comm.rank());
        let neighbours = || (0..comm.size()).filter(is_neighbour);
        let fits = |bytes: u64| match system::memory_bytes() {
            Some(total) if bytes > total => {
                let (needed, total) = (BinaryBytes(bytes), BinaryBytes(total));
                bail!("{} needs {needed} of data on a machine with {total} of memory", workload.name())
            }
            _ => Ok(()),
        };
        // The average is checked first, since making the index lists of an absurd size would itself exhaust memory.
        on_all(comm, fits(workload.bytes() / comm.size() as u64 * neighbours().count() as u64))?;
        let part = on_all(comm, workload.part(comm.rank()).map(rewrite))?;
        let sizes = comm.allgather(part.memory_bytes)?;
        on_all(comm, fits(neighbours().map(|rank| sizes[rank]).sum()))?;
        on_all(comm, Self::of_part(workload, part))
    }

    fn of_part(workload: &Workload, part: RankPart) -> Result<Self> {
        let (mut words, len) = (Vec::new(), part.memory_bytes.div_ceil(WORD_BYTES) as usize);
        words.try_reserve_exact(len).with_context(|| format!("cannot allocate {}", BinaryBytes(part.memory_bytes)))?;
        words.resize(len, BLANK_WORD);
        let mut prepared = Self {
            part: Arc::new(part),
            words,
            workload_bytes: workload.bytes(),
            displacement_bytes: workload.displacement_bytes(),
            recorded: workload.is_recorded(),
            in_rank_order: workload.is_in_rank_order(),
            filled: false,
        };
        prepared.restore()?;
        Ok(prepared)
    }

    pub fn part(&self) -> &RankPart {
        &self.part
    }

    /// The buffer, with ghost cells and padding.
    pub fn bytes(&self) -> &[u8] {
        &bytemuck::cast_slice(&self.words)[..self.part.memory_bytes as usize]
    }

    /// Puts the data in the buffer, unless it is known to be there.
    pub(super) fn restore(&mut self) -> Result<()> {
        if !self.filled {
            let bytes: &mut [u8] = bytemuck::cast_slice_mut(&mut self.words);
            self.part.for_each_piece(|piece| expected_bytes(piece.offset_bytes, &mut bytes[piece.memory]))?;
            self.filled = true;
        }
        Ok(())
    }

    pub(super) fn blank(&mut self) {
        self.words.fill(BLANK_WORD);
        self.filled = false;
    }

    /// Sorted like any index list before the clock starts, but anew for each run: a map keeps its datatypes.
    pub(super) fn index_maps(&self) -> Result<Vec<IndexMap>> {
        let maps = self.part.entries().filter_map(|entry| match &entry.shape {
            Shape::Mapped(variables) => Some(variables.index_map()),
            Shape::Typed { .. } => None,
        });
        Ok(maps.collect::<fcoll::Result<_>>()?)
    }

    /// The interface that was asked for if it can express the calls, or else the natural one.
    pub fn interface(&self, asked: Option<Interface>) -> Result<Interface> {
        let any_entry = |test: &dyn Fn(&Shape) -> bool| self.part.entries().any(|entry| test(&entry.shape));
        let needs_batches = self.recorded || any_entry(&|shape| matches!(shape, Shape::Mapped(_)));
        let interface = asked.unwrap_or(if needs_batches { Interface::Batch } else { Interface::View });
        match interface {
            Interface::View => ensure!(!needs_batches, "index maps and patterns have no view: use --interface batch"),
            Interface::Hyperslab | Interface::Ndarray | Interface::Npy => ensure!(
                any_entry(&|shape| matches!(*shape, Shape::Typed { memory: Some(layout), .. }
                    if matches!(self.part.layouts[layout], Layout::Subarray { .. }))),
                "this --interface needs memory that is a box in an array, as in --kernel cube"
            ),
            Interface::Ordered => ensure!(
                self.in_rank_order,
                "--interface ordered needs one block per rank and call: --kernel contiguous or append, or -b = -t"
            ),
            Interface::Batch | Interface::Independent | Interface::Nonblocking => {}
        }
        Ok(interface)
    }
}

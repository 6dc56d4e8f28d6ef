//! One rank's encoded chunks, on their way to the file while it encodes the next.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::chunks::store::{Chunk, Encode};
use crate::storage::{AlignedBuffer, BufferPool, Direction, StorageFile, Transfer, Transfers, write_all_at};
use crate::{Error, Result};

/// A shorter run is written at once. A longer one is queued, and if it goes past the page cache, its padding is at
/// most 3% of it.
const QUEUED_BYTES: usize = 128 << 10;
/// Chunks that cannot be longer than this have a run of their own. They include those that many steps share, which
/// the next call loads again, and that should not have to wait for the large ones.
const SMALL_CHUNK_BYTES: usize = 16 << 10;
/// The most runs in flight, and the most bytes unless a single run has more.
const DEPTH: usize = 8;
const DEPTH_BYTES: usize = 12 << 20;

/// Chunks that are written in one piece.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Run {
    /// Each with its length.
    pub chunks: Vec<(Chunk, u64)>,
    pub len_bytes: u64,
    pub alignment_bytes: u64,
}

impl Run {
    pub fn is_queued(&self) -> bool {
        self.len_bytes >= QUEUED_BYTES as u64
    }
}

#[derive(Default)]
struct Collected {
    run: Run,
    buffer: Option<AlignedBuffer>,
}

pub(super) struct Writes {
    file: Arc<dyn StorageFile>,
    direct_alignment: Option<u64>,
    /// The small chunks of this cycle, and the others.
    collected: [Collected; 2],
    /// How many chunks this cycle has still to store.
    upcoming: usize,
    cycle_bytes: usize,
    /// Made when it is first needed, since a file system may count each client that could write.
    transfers: Option<Transfers>,
    in_flight_bytes: usize,
    /// For small chunks and for the others, so that a small chunk does not take a large buffer.
    pools: [BufferPool; 2],
}

impl Writes {
    pub fn new(file: Arc<dyn StorageFile>, direct_alignment: Option<u64>, cycle_bytes: u64) -> Self {
        let (collected, pools) = Default::default();
        let cycle_bytes = cycle_bytes as usize;
        Self { file, direct_alignment, collected, upcoming: 0, cycle_bytes, transfers: None, in_flight_bytes: 0, pools }
    }

    pub fn begin_cycle(&mut self, chunks: usize) {
        self.collected = Default::default();
        self.upcoming = chunks;
    }

    pub fn store(&mut self, chunk: Chunk, max_bytes: usize, encode: Encode<'_>) -> Result<()> {
        let lane = usize::from(max_bytes > SMALL_CHUNK_BYTES);
        let start = self.collected[lane].run.len_bytes as usize;
        let padding_bytes = self.direct_alignment.unwrap_or(0) as usize;
        if self.collected[lane].buffer.as_ref().is_none_or(|buffer| buffer.len() < start + max_bytes + padding_bytes) {
            // Room for the rest of the cycle, if its chunks are like this one and a little longer once encoded.
            let rest_bytes = (self.upcoming * max_bytes).clamp(max_bytes, max_bytes.max(self.cycle_bytes / 4 * 5));
            self.grow(lane, start + rest_bytes + padding_bytes)?;
        }
        let Collected { run, buffer } = &mut self.collected[lane];
        let len_bytes = encode(&mut buffer.as_mut().expect("it has been made")[start..start + max_bytes])? as u64;
        run.chunks.push((chunk, len_bytes));
        run.len_bytes += len_bytes;
        self.upcoming = self.upcoming.saturating_sub(1);
        Ok(())
    }

    fn grow(&mut self, lane: usize, len_bytes: usize) -> Result<()> {
        while self.reap(None)? {}
        let mut larger = self.pools[lane].take(len_bytes);
        let Collected { run, buffer } = &mut self.collected[lane];
        if let Some(outgrown) = buffer.take() {
            larger[..run.len_bytes as usize].copy_from_slice(&outgrown[..run.len_bytes as usize]);
        }
        *buffer = Some(larger);
        Ok(())
    }

    /// The runs of this cycle that have chunks.
    pub fn runs(&mut self) -> Vec<Run> {
        for Collected { run, .. } in &mut self.collected {
            run.alignment_bytes = self.direct_alignment.filter(|_| run.is_queued()).unwrap_or(1);
        }
        self.collected.iter().map(|collected| collected.run.clone()).filter(|run| !run.chunks.is_empty()).collect()
    }

    /// Starts to write each of those runs at its offset.
    pub fn start(&mut self, offsets: Vec<u64>) -> Result<()> {
        let lanes = std::mem::take(&mut self.collected).into_iter().enumerate();
        let with_chunks = lanes.filter(|(_, collected)| !collected.run.chunks.is_empty());
        for ((lane, Collected { run, buffer }), offset) in with_chunks.zip(offsets) {
            let mut buffer = buffer.expect("its chunks are in it");
            let len_bytes = run.len_bytes as usize;
            if !run.is_queued() {
                write_all_at(&*self.file, &buffer[..len_bytes], offset).map_err(|error| failure(&error, offset))?;
                self.pools[lane].give(buffer);
                continue;
            }
            let padded_bytes = len_bytes.next_multiple_of(run.alignment_bytes as usize);
            buffer[len_bytes..padded_bytes].fill(0);
            let (direction, direct, range) = (Direction::Write, run.alignment_bytes > 1, 0..padded_bytes);
            self.submit(Transfer { direction, direct, buffer, range, offset, token: lane as u64 })?;
        }
        Ok(())
    }

    fn submit(&mut self, transfer: Transfer) -> Result<()> {
        let transfers = match &mut self.transfers {
            Some(transfers) => transfers,
            none => {
                none.insert(Transfers::new(self.file.clone(), DEPTH).map_err(|it| Error::io("queue a write", &it))?)
            }
        };
        self.in_flight_bytes += transfer.range.len();
        transfers.submit(transfer);
        while self.is_too_much_in_flight() {
            self.reap(Some(Duration::MAX))?;
        }
        Ok(())
    }

    fn is_too_much_in_flight(&self) -> bool {
        let runs = self.transfers.as_ref().map_or(0, Transfers::in_flight);
        runs >= DEPTH || runs > 1 && self.in_flight_bytes > DEPTH_BYTES
    }

    pub fn finish(&mut self) -> Result<()> {
        while self.reap(Some(Duration::MAX))? {}
        Ok(())
    }

    /// Returns whether a write had finished.
    fn reap(&mut self, wait: Option<Duration>) -> Result<bool> {
        let Some((transfer, outcome)) = self.transfers.as_mut().and_then(|it| it.complete(wait)) else {
            return Ok(false);
        };
        self.in_flight_bytes -= transfer.range.len();
        outcome.map_err(|error| failure(&error, transfer.offset))?;
        self.pools[transfer.token as usize].give(transfer.buffer);
        Ok(true)
    }
}

fn failure(error: &std::io::Error, offset: u64) -> Error {
    Error::io("write", error).at_offset(offset)
}

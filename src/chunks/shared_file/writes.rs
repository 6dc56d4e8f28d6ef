//! One rank's encoded chunks, on their way to the file while it encodes the next.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::chunks::depth::{MAX_TRANSFERS, QUEUED_WRITE_BYTES, has_room_for_write, write_depth_bytes};
use crate::chunks::store::{Chunk, Encode};
use crate::storage::{AlignedBuffer, BufferPool, Direction, StorageFile, Transfer, Transfers, write_all_at};
use crate::{Error, Result};

/// Chunks that cannot be longer than this have a run of their own. They include those that many steps share, which
/// the next call loads again, and that should not have to wait for the large ones.
const SMALL_CHUNK_BYTES: usize = 16 << 10;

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
        self.len_bytes >= QUEUED_WRITE_BYTES as u64
    }
}

/// Which chunks a run has. Each kind has its pool, so that a small chunk does not take a large buffer.
#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Small,
    Large,
}

struct Collected {
    kind: Kind,
    run: Run,
    buffer: AlignedBuffer,
}

pub(super) struct Writes {
    file: Arc<dyn StorageFile>,
    direct_alignment: Option<u64>,
    /// The runs of this cycle.
    collected: Vec<Collected>,
    /// How many chunks this cycle has still to store.
    upcoming: usize,
    cycle_bytes: usize,
    /// Made when it is first needed, since a file system may count each client that could write.
    transfers: Option<Transfers>,
    in_flight_bytes: usize,
    /// For each [`Kind`]. A transfer's token is the position of its pool.
    pools: [BufferPool; 2],
}

impl Writes {
    pub fn new(file: Arc<dyn StorageFile>, direct_alignment: Option<u64>, cycle_bytes: u64) -> Self {
        let (collected, pools) = Default::default();
        let cycle_bytes = cycle_bytes as usize;
        Self { file, direct_alignment, collected, upcoming: 0, cycle_bytes, transfers: None, in_flight_bytes: 0, pools }
    }

    pub fn begin_cycle(&mut self, chunks: usize) {
        self.collected.clear();
        self.upcoming = chunks;
    }

    pub fn store(&mut self, chunk: Chunk, max_bytes: usize, encode: Encode<'_>) -> Result<()> {
        let kind = if max_bytes > SMALL_CHUNK_BYTES { Kind::Large } else { Kind::Small };
        let padding_bytes = self.direct_alignment.unwrap_or(0) as usize;
        let has_room = |it: &Collected| it.run.len_bytes as usize + max_bytes + padding_bytes <= it.buffer.len();
        let position = match self.collected.iter().rposition(|it| it.kind == kind && has_room(it)) {
            Some(position) => position,
            None => {
                // Room for the rest of the cycle, if its chunks are like this one and a little longer once encoded.
                let rest_bytes = (self.upcoming * max_bytes).min(self.cycle_bytes / 4 * 5).max(max_bytes);
                while self.reap(None)? {}
                let buffer = self.pools[kind as usize].take(rest_bytes + padding_bytes);
                self.collected.push(Collected { kind, run: Run::default(), buffer });
                self.collected.len() - 1
            }
        };
        let Collected { run, buffer, .. } = &mut self.collected[position];
        let start = run.len_bytes as usize;
        let len_bytes = encode(&mut buffer[start..start + max_bytes])? as u64;
        run.chunks.push((chunk, len_bytes));
        run.len_bytes += len_bytes;
        self.upcoming = self.upcoming.saturating_sub(1);
        Ok(())
    }

    fn is_too_much_in_flight(&self) -> bool {
        let runs = self.transfers.as_ref().map_or(0, Transfers::in_flight);
        !has_room_for_write(runs, self.in_flight_bytes, write_depth_bytes(&*self.file))
    }

    /// The runs of this cycle.
    pub fn runs(&mut self) -> Vec<Run> {
        for Collected { run, .. } in &mut self.collected {
            run.alignment_bytes = self.direct_alignment.filter(|_| run.is_queued()).unwrap_or(1);
        }
        self.collected.iter().map(|collected| collected.run.clone()).collect()
    }

    /// Starts to write each of those runs at its offset.
    pub fn start(&mut self, offsets: Vec<u64>) -> Result<()> {
        for (Collected { kind, run, mut buffer }, offset) in
            std::mem::take(&mut self.collected).into_iter().zip(offsets)
        {
            let len_bytes = run.len_bytes as usize;
            if !run.is_queued() {
                write_all_at(&*self.file, &buffer[..len_bytes], offset).map_err(|error| failure(&error, offset))?;
                self.pools[kind as usize].give(buffer);
                continue;
            }
            let padded_bytes = len_bytes.next_multiple_of(run.alignment_bytes as usize);
            buffer[len_bytes..padded_bytes].fill(0);
            let (direction, direct, range) = (Direction::Write, run.alignment_bytes > 1, 0..padded_bytes);
            self.submit(Transfer { direction, direct, buffer, range, offset, token: kind as u64 })?;
        }
        Ok(())
    }

    /// A rank waits only here, with the next write ready, so that storage gets it the moment that there is room.
    fn submit(&mut self, transfer: Transfer) -> Result<()> {
        while self.is_too_much_in_flight() {
            self.reap(Some(Duration::MAX))?;
        }
        let transfers = match &mut self.transfers {
            Some(transfers) => transfers,
            none => {
                let queue = Transfers::new(self.file.clone(), MAX_TRANSFERS);
                none.insert(queue.map_err(|error| Error::io("queue a write", &error))?)
            }
        };
        self.in_flight_bytes += transfer.range.len();
        transfers.submit(transfer);
        Ok(())
    }

    pub fn finish(&mut self) -> Result<()> {
        while self.reap(Some(Duration::MAX))? {}
        self.pools.iter_mut().for_each(BufferPool::rest);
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

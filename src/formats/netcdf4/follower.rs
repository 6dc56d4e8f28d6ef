//! Rank 0's view of a file that is open for reading, while a writer may go on committing.
//!
//! A writer reuses what a commit has freed, and cannot know of readers. But it reuses nothing before it has changed
//! the superblock. So a reader looks at the superblock before and after it reads, and reads again if need be.

use std::collections::{BTreeMap, HashMap};
use std::time::{Duration, Instant};

use super::conventions::Description;
use super::disk::{Stamp, StoredChunk, Superblock};
use super::snapshot::{Snapshot, is_unfinished};
use crate::chunks::{Chunk, ChunkGrid};
use crate::{Error, ErrorKind, Independent, Result};

/// A read is tried at least this often, and for at least this long.
const LEAST_ATTEMPTS: u32 = 3;
const LEAST_RETRY_TIME: Duration = Duration::from_secs(10);

pub(super) struct Attempts {
    began: Instant,
    failed: u32,
}

impl Attempts {
    pub fn new() -> Self {
        Self { began: Instant::now(), failed: 0 }
    }

    /// Counts an attempt that a writer has spoilt, and fails if it was the last.
    pub fn count_failure(&mut self) -> Result<()> {
        self.failed += 1;
        if self.failed >= LEAST_ATTEMPTS && self.began.elapsed() >= LEAST_RETRY_TIME {
            let cause = "its writer keeps changing what is being read; read less at once, or after the writer";
            return Err(Error::new(ErrorKind::Io, cause));
        }
        Ok(())
    }
}

pub(super) struct Follower {
    file: Independent,
    /// The file as it was opened. The dataset keeps these steps.
    opened: Description,
    latest: Snapshot,
    /// The chunks of the variables that have been read.
    lists: HashMap<usize, (ChunkGrid, BTreeMap<u64, StoredChunk>)>,
    /// The stamp when the last read began.
    read_stamp: Stamp,
    /// Whether that read has asked for a chunk that appending rewrites.
    has_read_unfinished: bool,
}

impl Follower {
    pub fn open(file: Independent, preferred_unlimited: Option<&str>) -> Result<Self> {
        let base_offset = Superblock::find(&file)?;
        let latest = undisturbed(&file, base_offset, |_| Snapshot::read(&file, base_offset, preferred_unlimited))?;
        let (opened, read_stamp) = (latest.contents.description.clone(), latest.superblock.stamp);
        Ok(Self { file, opened, latest, lists: HashMap::new(), read_stamp, has_read_unfinished: false })
    }

    pub fn snapshot(&self) -> &Snapshot {
        &self.latest
    }

    /// Catches up with the writer. Returns whether that has committed since the last read.
    pub fn begin_read(&mut self) -> Result<bool> {
        let file = self.file.clone();
        let Superblock { base_offset, stamp: known_stamp, .. } = self.latest.superblock;
        if Stamp::read(&file, base_offset)? != known_stamp {
            undisturbed(&file, base_offset, |stamp| self.catch_up(stamp))?;
        }
        let has_changed = self.latest.superblock.stamp != self.read_stamp;
        if has_changed {
            self.lists.clear();
        }
        self.read_stamp = self.latest.superblock.stamp;
        self.has_read_unfinished = false;
        Ok(has_changed)
    }

    pub fn find(&mut self, Chunk { array, number }: Chunk) -> Result<Option<StoredChunk>> {
        if !self.lists.contains_key(&array) {
            let file = self.file.clone();
            let chunks = undisturbed(&file, self.latest.superblock.base_offset, |stamp| {
                self.catch_up(stamp)?;
                self.latest.read_chunks(&file, array)
            })?;
            self.lists.insert(array, (self.latest.grid(array)?, chunks));
        }
        let (grid, chunks) = &self.lists[&array];
        self.has_read_unfinished |= is_unfinished(&self.latest.variables()[array], grid, number, self.opened.steps);
        Ok(chunks.get(&number).copied())
    }

    /// Whether all that the read was sent to has stayed in place since it began.
    pub fn was_read_sound(&self) -> Result<bool> {
        let stamp = Stamp::read(&self.file, self.latest.superblock.base_offset)?;
        let has_only_grown = stamp.overwrites() == self.read_stamp.overwrites() && !self.has_read_unfinished;
        Ok(stamp == self.read_stamp || has_only_grown)
    }

    fn catch_up(&mut self, stamp: Stamp) -> Result<()> {
        if stamp == self.latest.superblock.stamp {
            return Ok(());
        }
        let unlimited = self.opened.schema.unlimited_dimension().map(|dimension| dimension.name());
        let newer = Snapshot::read(&self.file, self.latest.superblock.base_offset, unlimited)?;
        let Description { schema, steps, variables } = &newer.contents.description;
        if schema.variables() != self.opened.schema.variables() || *variables != self.opened.variables {
            return Err(Error::invalid("another program has changed its variables; it must be opened again"));
        }
        if *steps < self.opened.steps {
            return Err(Error::invalid(format!(
                "its writer has cut it back to {steps} steps; it must be opened again"
            )));
        }
        self.latest = newer;
        Ok(())
    }
}

/// Repeats `read` until no commit has come between its start and its end. It is given the stamp at its start.
fn undisturbed<T>(file: &Independent, base_offset: u64, mut read: impl FnMut(Stamp) -> Result<T>) -> Result<T> {
    let mut attempts = Attempts::new();
    let mut before = Stamp::read(file, base_offset)?;
    loop {
        let outcome = read(before);
        let after = Stamp::read(file, base_offset)?;
        if after == before {
            return outcome;
        }
        attempts.count_failure()?;
        before = after;
    }
}

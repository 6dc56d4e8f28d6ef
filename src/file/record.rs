//! `FCOLL_RECORD`: keeps the layouts of a file's collective calls, and saves them when the file is closed.
//!
//! Ranks hand each call's layouts to rank 0 as part of the call. Saving then needs no communication, so a file that is
//! only dropped is recorded too.

use std::collections::HashMap;
use std::path::Path;

use crate::comm::Communicator;
use crate::datatype::{Datatype, Layout};
use crate::engine::{Call, Regions};
use crate::pattern::{Declared, MAX_CALLS, RankCalls, RecordedFile, Store, StoredAccess, StoredCall};
use crate::strategies::Direction;
use crate::strategies::ranges::hull;
use crate::{Error, Result};

/// Once a record holds this many calls and accesses that continue no series, it is full.
const FULL_ITEMS: usize = 1 << 16;
/// A large job has room for at least this many on each rank.
const FULL_ITEMS_PER_RANK: usize = 32;
const FULL_TYPE_BYTES: usize = 64 << 20;
/// How many types are remembered by address. Others are recognised by their description, which takes longer.
const RECENT_TYPES: usize = 64;

/// One rank's end of the recording of one open file.
pub(super) struct Recorder {
    comm: Communicator,
    /// The number of each type that this rank has sent, by its serialised form.
    known: HashMap<Vec<u8>, usize>,
    /// Holding a type keeps its address from being used again.
    recent: Vec<(usize, Datatype, usize)>,
    is_full: bool,
    /// On rank 0.
    record: Option<Record>,
}

/// The layouts of a call that is about to run.
pub(super) struct Pending {
    direction: Direction,
    declared: Option<Declared>,
    layouts: Vec<Layout>,
}

/// What a rank tells rank 0: the types that it has not sent before, their size, and its call.
type Message = (Vec<Datatype>, usize, StoredCall);

/// All ranks' calls so far.
pub(super) struct Record {
    store: Store,
    name: String,
    ranks: Vec<RankCalls>,
    items: usize,
    type_bytes: usize,
    omitted_calls: u64,
}

impl Record {
    /// For rank 0, whose environment decides whether a file is recorded.
    pub(super) fn from_environment(file: &Path, ranks: usize) -> Result<Option<Self>> {
        let Some(path) = std::env::var_os("FCOLL_RECORD").filter(|path| !path.is_empty()) else { return Ok(None) };
        Ok(Some(Self {
            store: Store::new(Path::new(&path))?,
            name: file.to_string_lossy().into_owned(),
            ranks: vec![RankCalls::default(); ranks],
            items: 0,
            type_bytes: 0,
            omitted_calls: 0,
        }))
    }

    /// Adds one call, and says whether the record is now full.
    fn push(&mut self, messages: Vec<Message>) -> bool {
        // A call with huge index lists may be repeated for free, so the record only ends when it has to grow again.
        let was_at_limit =
            self.items >= FULL_ITEMS.max(FULL_ITEMS_PER_RANK * self.ranks.len()) || self.type_bytes >= FULL_TYPE_BYTES;
        let before = (self.items, self.type_bytes);
        for (rank, (types, type_bytes, call)) in self.ranks.iter_mut().zip(messages) {
            rank.types.extend(types);
            self.type_bytes += type_bytes;
            self.items += rank.push(call);
        }
        (was_at_limit && before != (self.items, self.type_bytes)) || self.ranks[0].calls() == MAX_CALLS
    }
}

impl Recorder {
    pub(super) fn new(comm: Communicator, record: Option<Record>) -> Self {
        Self { comm, known: HashMap::new(), recent: Vec::new(), is_full: false, record }
    }

    /// Takes what is needed from a call before the engine consumes it.
    pub(super) fn note<M>(&self, direction: Direction, call: &Call<'_, M>) -> Option<Pending> {
        let layouts = call.entries.iter().map(|entry| &entry.layout).filter(|layout| layout.size() > 0);
        let pending = || Pending { direction, declared: declared(&call.regions), layouts: layouts.cloned().collect() };
        (!self.is_full).then(pending)
    }

    /// Records a call that succeeded. Collective.
    pub(super) fn commit(&mut self, pending: Option<Pending>) -> Result<()> {
        let Some(pending) = pending else {
            self.record.iter_mut().for_each(|record| record.omitted_calls += 1);
            return Ok(());
        };
        let own = self.describe(pending).map(|message| vec![message]);
        let join = |lower: Result<Vec<Message>>, higher: Result<Vec<Message>>| {
            let mut messages = lower?;
            messages.append(&mut higher?);
            Ok(messages)
        };
        let keep = |all: Result<_>| all.map(|all| self.record.as_mut().is_none_or(|record| record.push(all)));
        self.is_full = self.comm.agree("record", own, join, keep)??;
        Ok(())
    }

    /// Adds the record to the pattern file, if this is rank 0 and there was a call.
    pub(super) fn save(&mut self) -> Result<()> {
        let Some(record) = self.record.take().filter(|record| record.ranks[0].calls() > 0) else { return Ok(()) };
        record.store.add(RecordedFile::new(record.name, record.ranks, record.omitted_calls))
    }

    fn describe(&mut self, Pending { direction, declared, layouts }: Pending) -> Result<Message> {
        let (mut new_types, mut type_bytes, mut accesses) = (Vec::new(), 0, Vec::new());
        for layout in layouts {
            let (datatype, offset, stream) = layout.to_tiling()?;
            let outline = |it: &Datatype| (it.size(), it.extent(), it.true_lower_bound());
            let is_same = |(id, it, _): &&_| *id == layout.shape_id() && outline(it) == outline(&datatype);
            let file_type = match self.recent.iter().find(is_same) {
                Some(&(.., number)) => number,
                None => {
                    let description =
                        postcard::to_stdvec(&datatype).map_err(|error| Error::invalid(error.to_string()))?;
                    let (description_bytes, next) = (description.len(), self.known.len());
                    let number = *self.known.entry(description).or_insert(next);
                    if number == next {
                        new_types.push(datatype.clone());
                        type_bytes += description_bytes;
                    }
                    // A type that was built anew replaces its twin, so that no more is held than was recorded.
                    self.recent.retain(|&(.., other)| other != number);
                    self.recent.truncate(RECENT_TYPES - 1);
                    self.recent.insert(0, (layout.shape_id(), datatype, number));
                    number
                }
            };
            accesses.push(StoredAccess { file_type, offset, position: stream.start, bytes: layout.size() });
        }
        Ok((new_types, type_bytes, StoredCall { direction, declared, accesses }))
    }
}

impl Drop for Recorder {
    fn drop(&mut self) {
        if let Err(error) = self.save() {
            tracing::error!(%error, "the pattern of a file that was dropped without `close` is lost");
        }
    }
}

fn declared(regions: &Regions<'_>) -> Option<Declared> {
    let ranges = regions.fills.iter().map(|fill| &fill.range).chain(&regions.visited).filter(|range| !range.is_empty());
    let range = ranges.cloned().reduce(hull)?;
    Some(Declared { range, block_bytes: regions.visitor.as_ref().map_or(1, |&(_, block_bytes)| block_bytes) })
}

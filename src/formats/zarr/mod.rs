//! Zarr version 3: a directory of groups and arrays, in which each file of chunks has one writer.

mod array;
mod create;
mod files;
mod hierarchy;
mod index;
mod json;
mod keys;
mod layout;
mod nodes;
mod prune;
mod reader;
mod shard;
mod side_by_side;
mod store;
mod values;
mod writer;

use std::path::PathBuf;

use self::files::{Files, failure};
use self::hierarchy::Hierarchy;
use self::json::Object;
use self::layout::Layout;
use self::nodes::{Nodes, UNLIMITED_ATTRIBUTE};
use self::side_by_side::side_by_side;
use self::store::ShardStore;
use super::format::{Access, FormatFile, Opened};
use crate::chunks::{Chunks, Piece};
use crate::schema::Schema;
use crate::storage::WriterLock;
use crate::{ByteOrder, Communicator, Error, Result, Sink, Source};

pub(crate) fn create(access: &Access, schema: &Schema) -> Result<Opened> {
    let Access { comm, path: root, .. } = access;
    let files = files_of(access)?;
    let nodes = hierarchy::describe(schema, comm.size())?;
    let hierarchy = Hierarchy::new(root, &nodes, None)?;
    let mut lock = None;
    comm.on_first_rank("create a Zarr store", || {
        create::create(&files, root, &nodes)?;
        lock = nodes.lock(&files, root)?;
        Ok(())
    })?;
    let (schema, store) = Store::new(access, files, nodes, hierarchy, lock)?;
    Ok(Opened { schema, steps: 0, file: Box::new(store) })
}

pub(crate) fn open(access: &Access, writable: bool) -> Result<Opened> {
    let Access { comm, path: root, .. } = access;
    let files = files_of(access)?;
    let mut lock = None;
    let texts = comm.on_first_rank("open a Zarr store", || {
        if writable {
            lock = Nodes::parse(root, &nodes::find(&files, root)?)?.lock(&files, root)?;
        }
        // A writer looks twice, because the one before it may have gone on until the lock was taken.
        nodes::find(&files, root)
    })?;
    let nodes = Nodes::parse(root, &texts)?;
    let mut hierarchy = Hierarchy::new(root, &nodes, access.unlimited.as_deref())?;
    if let Some(error) = hierarchy.uneven_steps.take() {
        // The documents are read one after another, so a writer may have synced any number of times in between.
        let has_changed = || Ok(nodes::find(&files, root)? != texts);
        if writable || !comm.on_first_rank("look at a Zarr store again", has_changed)? {
            return Err(error.in_file(root));
        }
    }
    if let Some(obstacle) = hierarchy.obstacle.take().filter(|_| writable) {
        return Err(obstacle);
    }
    let steps = hierarchy.steps;
    let (schema, mut store) = Store::new(access, files, nodes, hierarchy, lock)?;
    if writable {
        store.truncate(steps)?;
    }
    Ok(Opened { schema, steps, file: Box::new(store) })
}

/// Whether the path is a directory that waits for a store: an empty one, or one in which creating a store was cut short.
pub(crate) fn is_vacant(access: &Access) -> Result<bool> {
    create::is_vacant(&files_of(access)?, &access.path)
}

fn files_of(access: &Access) -> Result<Files> {
    Ok(Files { storage: access.storage_or_local()?, direct: access.hints.resolve()?.direct })
}

struct Store {
    comm: Communicator,
    root: PathBuf,
    files: Files,
    variables: Vec<StoredVariable>,
    unlimited: Option<String>,
    steps: u64,
    chunks: Chunks,
    shards: ShardStore,
    /// Whether some rank may have changed a shard that it has not published.
    has_unpublished: bool,
    /// A read publishes too. If that has lost chunks, no later sync may count their steps.
    failure: Option<Error>,
    /// Only rank 0 keeps these up to date.
    nodes: Nodes,
    /// On rank 0 of a writer.
    lock: Option<WriterLock>,
}

struct StoredVariable {
    node: String,
    byte_order: ByteOrder,
    has_steps: bool,
}

impl Store {
    fn new(
        access: &Access,
        files: Files,
        nodes: Nodes,
        hierarchy: Hierarchy,
        lock: Option<WriterLock>,
    ) -> Result<(Schema, Self)> {
        let Hierarchy { schema, steps, arrays, .. } = hierarchy;
        // The working directory can change while the dataset is open.
        let absolute = access.storage.is_none().then(|| std::path::absolute(&access.path).ok()).flatten();
        let root = absolute.unwrap_or(access.path.clone());
        let (mut variables, mut layouts, mut chunked) = (Vec::new(), Vec::new(), Vec::new());
        for (node, array) in arrays {
            layouts.push(Layout::new(&root, &node, &array));
            variables.push(StoredVariable {
                node,
                byte_order: array.byte_order,
                has_steps: array.variable.has_steps(),
            });
            chunked.push(array.chunked);
        }
        let mut store = Self {
            comm: access.comm.clone(),
            chunks: Chunks::new(&access.comm, &access.hints, chunked)?,
            shards: ShardStore::new(&access.comm, &files, layouts),
            unlimited: schema.unlimited_dimension().map(|dimension| dimension.name().into()),
            has_unpublished: false,
            failure: None,
            root,
            files,
            variables,
            steps,
            nodes,
            lock,
        };
        store.set_steps(steps)?;
        Ok((schema, store))
    }

    fn set_steps(&mut self, steps: u64) -> Result<()> {
        for (number, _) in self.variables.iter().enumerate().filter(|(_, variable)| variable.has_steps) {
            self.chunks.set_first_length(number, steps)?;
        }
        self.steps = steps;
        Ok(())
    }

    /// Makes every rank's chunks durable, and then runs `action` on rank 0.
    fn publish_chunks(&mut self, action: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        let comm = self.comm.clone();
        self.failure.clone().map_or(Ok(()), Err)?;
        let synced = self.shards.sync().map_err(|error| error.on_rank(comm.rank()));
        let published = comm.settle("sync a Zarr store", synced, || action(self));
        published.inspect_err(|error| self.failure = Some(error.clone()))?;
        self.has_unpublished = false;
        Ok(())
    }

    /// Writes the number of steps into the documents that have another. On rank 0.
    ///
    /// Their order does not matter: the chunks for the old number and for the new are all durable, and readers take
    /// either the root's copies, which change in one piece, or the fewest steps that any array has.
    fn publish_steps(&mut self) -> Result<()> {
        let is_held = self.lock.as_ref().map_or(Ok(true), WriterLock::is_held);
        if !is_held.map_err(failure("check the lock", &self.root))? {
            return Err(Error::invalid("another writer has opened the store meanwhile"));
        }
        let mut changed = Vec::new();
        for variable in self.variables.iter().filter(|variable| variable.has_steps) {
            let document = self.nodes.0.get_mut(&variable.node).expect("every variable has its node");
            if document["shape"][0] != self.steps {
                document["shape"][0] = self.steps.into();
                changed.push(variable.node.clone());
            }
        }
        let root = self.nodes.0.get_mut("").expect("there is a root");
        if let Some(name) = self.unlimited.as_deref().filter(|_| !nodes::is_array(root))
            && nodes::attribute(root, UNLIMITED_ATTRIBUTE).is_none_or(|named| named != name)
        {
            root.entry("attributes").or_insert(Object::new().into())[UNLIMITED_ATTRIBUTE] = name.into();
            changed.push(String::new());
        }
        changed.extend(self.nodes.consolidate());
        self.nodes.write(&self.files, &self.root, changed)
    }

    /// On rank 0.
    fn prune(&self) -> Result<()> {
        let steps_of = |variable: &StoredVariable| variable.has_steps.then_some(self.steps);
        let arrays = self.shards.layouts.iter().zip(self.variables.iter().map(steps_of)).collect();
        let files = &self.files;
        side_by_side(arrays, |(layout, steps)| prune::prune(files, layout, steps)).map(drop)
    }
}

impl FormatFile for Store {
    fn byte_order(&self, variable: usize) -> ByteOrder {
        self.variables[variable].byte_order
    }

    fn max_steps(&self) -> u64 {
        let growing = self.chunks.arrays().iter().zip(&self.variables).filter(|(_, variable)| variable.has_steps);
        growing.map(|(array, _)| array.grid().max_first_length()).min().unwrap_or(1 << 62)
    }

    fn write(&mut self, pieces: Vec<Piece<Source<'_>>>, steps: u64) -> Result<()> {
        if steps > self.steps {
            self.set_steps(steps)?;
        }
        self.has_unpublished = true;
        self.chunks.write(pieces.into(), &mut self.shards)
    }

    fn read(&mut self, pieces: Vec<Piece<Sink<'_>>>) -> Result<()> {
        if self.has_unpublished {
            self.publish_chunks(|_| Ok(()))?;
        }
        self.chunks.read(pieces.into(), &mut self.shards)
    }

    fn sync(&mut self) -> Result<()> {
        self.publish_chunks(Self::publish_steps)
    }

    fn truncate(&mut self, steps: u64) -> Result<()> {
        self.set_steps(steps)?;
        self.publish_chunks(|store| {
            store.publish_steps()?;
            store.prune()
        })?;
        for number in (0..self.variables.len()).filter(|&number| self.variables[number].has_steps) {
            self.chunks.clear_beyond_end(number, &mut self.shards)?;
        }
        self.publish_chunks(|_| Ok(()))
    }

    fn close(self: Box<Self>) -> Result<()> {
        let Self { comm, lock, .. } = *self;
        drop(lock);
        comm.barrier()
    }
}

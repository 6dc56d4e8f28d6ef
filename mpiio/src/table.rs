//! The open files and their error handlers, by handle.

use std::collections::BTreeMap;
use std::ffi::c_int;
use std::sync::{Arc, Mutex};

use fcoll::{Error, Result};

use crate::class::Class;
use crate::host::{FileId, Handler, lock};
use crate::open_file::OpenFile;

/// Above every MPI's predefined handles.
const FIRST_ID: c_int = 1 << 16;

struct Table {
    files: BTreeMap<FileId, (Arc<OpenFile>, Handler)>,
    /// The handler of `MPI_FILE_NULL`, which new files inherit.
    default_handler: Handler,
    /// Handles go round all positive numbers, so that a stale one is an error and not another file.
    last_id: c_int,
}

/// Nothing that calls MPI, such as dropping a file or a handler, runs under this lock.
static TABLE: Mutex<Table> =
    Mutex::new(Table { files: BTreeMap::new(), default_handler: Handler::Return, last_id: FIRST_ID });

pub fn insert(file: OpenFile) -> FileId {
    let mut table = lock(&TABLE);
    let mut ids = (table.last_id..=c_int::MAX).skip(1).chain(FIRST_ID..).map(FileId);
    let id = ids.find(|id| !table.files.contains_key(id)).expect("descriptors run out before handles do");
    let handler = table.default_handler.clone();
    table.files.insert(id, (Arc::new(file), handler));
    table.last_id = id.0;
    id
}

pub fn remove(id: FileId) {
    let removed = lock(&TABLE).files.remove(&id);
    drop(removed);
}

pub fn file(id: FileId) -> Result<Arc<OpenFile>> {
    lock(&TABLE).files.get(&id).map(|(file, _)| file.clone()).ok_or_else(|| not_open(id))
}

/// The handler of a file or of `MPI_FILE_NULL`.
pub fn handler(id: FileId) -> Result<Handler> {
    lock(&TABLE).handler(id).cloned()
}

pub fn set_handler(id: FileId, mut handler: Handler) -> Result<()> {
    lock(&TABLE).handler(id).map(|old| std::mem::swap(old, &mut handler))
}

/// Gives `code` to the file's handler, or to `MPI_FILE_NULL`'s if there is no such file, and returns its verdict.
pub fn raise(id: FileId, code: c_int) -> c_int {
    match handler(id) {
        Ok(handler) => handler.invoke(id, code),
        Err(_) => raise(FileId::NULL, code),
    }
}

impl Table {
    fn handler(&mut self, id: FileId) -> Result<&mut Handler> {
        if id == FileId::NULL {
            return Ok(&mut self.default_handler);
        }
        self.files.get_mut(&id).map(|(_, handler)| handler).ok_or_else(|| not_open(id))
    }
}

fn not_open(id: FileId) -> Error {
    Class::FILE.error(if id == FileId::NULL { "the file is MPI_FILE_NULL" } else { "the handle is no open file's" })
}

//! An open MPI file: opening, closing, and every call that moves no data.

use std::ffi::c_int;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use fcoll::comm::Value;
use fcoll::storage::{Backend, LocalStorage, Storage};
use fcoll::{Communicator, Error, File, Independent, Request, Result, SharedPointer};
use serde::{Deserialize, Serialize};

use crate::advice::SlowHoles;
use crate::class::Class;
use crate::datatype::Representation;
use crate::hints::{self, Entries};
use crate::host::{DISPLACEMENT_CURRENT, Group, HostType, lock};
use crate::mode::Mode;
use crate::sys;
use crate::view::{FileView, non_negative};

/// The checked arguments of `MPI_File_open`.
pub struct Opening {
    pub path: PathBuf,
    pub mode: Mode,
    pub info: Entries,
}

/// The arguments of `MPI_File_set_view`.
pub struct NewView<'a> {
    pub displacement: i64,
    pub etype: HostType<'a>,
    pub file_type: HostType<'a>,
    pub representation: String,
    pub info: Entries,
}

/// One rank's side of an open file. Local and independent calls never wait for a thread that is in a collective one.
pub struct OpenFile {
    pub mode: Mode,
    pub group: Group,
    pub independent: Independent,
    pub shared_pointer: SharedPointer,
    pub cursor: Mutex<Cursor>,
    /// `None` once closed.
    file: Mutex<Option<File>>,
    comm: Communicator,
    path: PathBuf,
    /// On rank 0, absolute: the working directory can change.
    delete_on_close: Option<PathBuf>,
    hints: Mutex<FileHints>,
    atomic: AtomicBool,
    /// Whether this rank may have moved the shared pointer since the last view. If none has, it needs no rewinding.
    has_used_shared_pointer: AtomicBool,
    slow_holes: SlowHoles,
    /// For each nonblocking call whose mistake its start has returned, the step that waits for it.
    refused: Mutex<Vec<Box<dyn FnOnce() + Send>>>,
}

/// Where this rank is in the file.
pub struct Cursor {
    pub view: Arc<FileView>,
    /// The individual pointer, in bytes of the view.
    pub position: u64,
    /// The name of the call that will end the split collective in progress, and the bytes that it will report.
    pub split: Option<(&'static str, u64)>,
}

/// What the ranks agree on for a new view.
#[derive(PartialEq, Serialize, Deserialize)]
struct ViewTerms {
    representation: Representation,
    /// Rank 0's, if they change.
    hints: Option<Entries>,
    needs_rewinding: bool,
}

impl ViewTerms {
    const USUAL: Self = Self { representation: Representation::Native, hints: None, needs_rewinding: false };

    /// Collective: the terms of all ranks, or the lowest rank's error.
    fn agree(comm: &Communicator, own: Result<Self>) -> Result<Self> {
        let is_usual = own == Ok(Self::USUAL);
        let combine = |lower: Result<Self>, higher: Result<Self>| Self::combine(lower?, higher?);
        let unusual = comm.agree_unless_clear("MPI_File_set_view", is_usual, own, combine, |all| all)?;
        unusual.unwrap_or(Ok(Self::USUAL))
    }

    fn combine(lower: Self, higher: Self) -> Result<Self> {
        if lower.representation != higher.representation {
            return Err(Class::NOT_SAME.error("ranks differ on the data representation"));
        }
        Ok(Self { needs_rewinding: lower.needs_rewinding || higher.needs_rewinding, ..lower })
    }
}

struct FileHints {
    given: Entries,
    shown: Entries,
}

impl OpenFile {
    /// Collective. Hints are rank 0's.
    pub fn open(comm: &Communicator, group: Group, arguments: Result<Opening>) -> Result<Self> {
        let arguments = arguments.and_then(|Opening { path, mode, info }| {
            Ok((path, mode, if comm.rank() == 0 { hints::at_open(info, mode)? } else { Entries::new() }))
        });
        let own = arguments.clone().map(|(path, mode, given)| (mode.amode(), Some(path.into_os_string()), given));
        let (_, common_path, given) = agree(comm, "MPI_File_open", own, |lower, higher| {
            same("the access mode", lower.0, higher.0)?;
            Ok((lower.0, lower.1.filter(|path| Some(path) == higher.1.as_ref()), lower.2))
        })?;
        let (path, mode, _) = arguments?;
        let given = hints::merged(&hints::implied_by(mode), given);
        // MPI lets ranks spell one file's name in different ways.
        let opened_path = if common_path.is_some() { path.clone() } else { real_path(&path) };
        let mut file = mode.options().hints(hints::to_hints(&given)).open(comm, opened_path)?;

        // The size is read before the next collective call, after which another rank may already be appending.
        let size = if mode.appends() { file.size() } else { Ok(0) };
        let shared_pointer = file.share_pointer()?;
        let mut position = 0;
        if mode.appends() {
            position = agree(file.communicator(), "MPI_File_open", size, |lower, _| Ok(lower))?;
            file.seek_shared(position)?;
        }
        let deletes = mode.deletes_on_close() && comm.rank() == 0;
        Ok(Self {
            mode,
            group,
            independent: file.independent(),
            shared_pointer,
            cursor: Mutex::new(Cursor { view: Arc::new(FileView::whole_file()?), position, split: None }),
            comm: file.communicator().clone(),
            delete_on_close: deletes.then(|| std::path::absolute(&path).unwrap_or_else(|_| path.clone())),
            path,
            hints: Mutex::new(FileHints { given, shown: hints::describe_file(&file) }),
            atomic: AtomicBool::new(false),
            has_used_shared_pointer: AtomicBool::new(mode.appends()),
            slow_holes: SlowHoles::watch(&file),
            refused: Mutex::default(),
            file: Mutex::new(Some(file)),
        })
    }

    /// Keeps a request whose failure the caller already knows of, so that no later call reports it again.
    pub fn keep_refused<B: Send + 'static>(&self, request: Request<B>) {
        lock(&self.refused).push(Box::new(move || drop(request.wait())));
    }

    fn wait_for_refused(&self) {
        let waits = std::mem::take(&mut *lock(&self.refused));
        waits.into_iter().for_each(|wait| wait());
    }

    pub fn sync(&self) -> Result<()> {
        self.wait_for_refused();
        self.together(File::sync)
    }

    pub fn close(&self) -> Result<()> {
        self.wait_for_refused();
        let mut closed = lock(&self.file).take().ok_or_else(already_closed)?.close();
        if self.mode.writes() {
            closed = closed.and_then(|()| self.slow_holes.report(&self.comm, &self.path));
        }
        if !self.mode.deletes_on_close() {
            return closed;
        }
        let deleted = match self.delete_on_close.as_deref().map(delete) {
            Some(Err(error)) if error.io_kind() != Some(io::ErrorKind::NotFound) => Err(error),
            _ => Ok(()),
        };
        closed.and(self.comm.allreduce(deleted, Result::and).flatten())
    }

    /// Runs a collective call on the library's file.
    pub fn together<T>(&self, call: impl FnOnce(&mut File) -> Result<T>) -> Result<T> {
        call(lock(&self.file).as_mut().ok_or_else(already_closed)?)
    }

    /// Collective: `own` if it is `Ok` on every rank, and otherwise the lowest rank's error.
    pub fn all_valid<T>(&self, operation: &'static str, own: Result<T>) -> Result<T> {
        let validity = own.as_ref().map(drop).map_err(|error| self.own(error.clone()));
        self.between_requests(|comm| comm.all_succeed(operation, validity))?;
        own
    }

    /// Runs a collective of this library's own, once the file's requests are done with the communicator.
    fn between_requests<T>(&self, call: impl FnOnce(&Communicator) -> Result<T>) -> Result<T> {
        self.together(|file| call(file.communicator()).map_err(|error| error.in_file(&self.path)))
    }

    /// Names this rank and the file in an error that arose here.
    pub fn own(&self, error: Error) -> Error {
        error.on_rank(self.comm.rank()).in_file(&self.path)
    }

    /// Fails the other ranks' collective calls, for which this rank can no longer be relied on.
    pub fn abort(&self, error: Error) {
        self.comm.abort(self.own(error));
    }

    pub fn view(&self) -> Arc<FileView> {
        lock(&self.cursor).view.clone()
    }

    pub fn set_view(&self, arguments: Result<NewView>) -> Result<()> {
        let translated = arguments.and_then(|NewView { mut displacement, etype, file_type, representation, info }| {
            if self.mode.is_sequential() != (displacement == DISPLACEMENT_CURRENT) {
                let cause = "MPI_DISPLACEMENT_CURRENT is the displacement of sequential files, and only theirs";
                return Err(Class::ARG.error(cause));
            }
            if self.mode.is_sequential() {
                displacement = 0;
            }
            let view = FileView::new(displacement, etype, file_type, representation)?;
            if self.mode.writes() {
                view.check_for_writing()?;
            }
            Ok((view, self.changed_hints(info)?))
        });
        let own = translated.as_ref().map_err(|error| self.own(error.clone())).map(|(view, hints)| ViewTerms {
            representation: view.representation,
            hints: hints.clone(),
            needs_rewinding: self.has_used_shared_pointer.load(Ordering::Relaxed),
        });
        let ViewTerms { hints, needs_rewinding, .. } = self.between_requests(|comm| ViewTerms::agree(comm, own))?;
        let (mut view, _) = translated?;
        if self.mode.is_sequential() {
            let position = self.together(|file| file.advance_shared_in_order(0))?;
            let offset_bytes = self.all_valid("MPI_File_set_view", self.view().byte_offset(position))?;
            view.bytes = fcoll::View::new(offset_bytes as u64, view.bytes.file_type());
        }
        self.apply_hints(hints)?;
        // Every access brings its own view, so the library's file has to hear only of the shared pointer.
        if needs_rewinding {
            self.together(|file| file.seek_shared(0))?;
            self.has_used_shared_pointer.store(false, Ordering::Relaxed);
        }
        let mut cursor = lock(&self.cursor);
        (cursor.view, cursor.position) = (Arc::new(view), 0);
        Ok(())
    }

    pub fn note_shared_pointer_use(&self) {
        self.has_used_shared_pointer.store(true, Ordering::Relaxed);
    }

    pub fn set_info(&self, info: Result<Entries>) -> Result<()> {
        let own = info.and_then(|info| self.changed_hints(info));
        let changed = self.between_requests(|comm| agree(comm, "MPI_File_set_info", own, |lower, _| Ok(lower)))?;
        self.apply_hints(changed)
    }

    /// The file's hints with rank 0's `info` added, if that changes any. HDF5 passes the same ones with every view.
    fn changed_hints(&self, info: Entries) -> Result<Option<Entries>> {
        if info.is_empty() || self.comm.rank() != 0 {
            return Ok(None);
        }
        let FileHints { given, shown } = &*lock(&self.hints);
        let mut added = hints::translate(info, self.mode, shown)?;
        // MPI lets a library ignore a hint that comes too late.
        added.retain(|(key, _)| !key.trim().eq_ignore_ascii_case("backend"));
        Ok(Some(hints::merged(given, added)).filter(|merged| merged != given))
    }

    fn apply_hints(&self, changed: Option<Entries>) -> Result<()> {
        let Some(given) = changed else { return Ok(()) };
        self.together(|file| {
            file.set_hints(hints::to_hints(&given))?;
            *lock(&self.hints) = FileHints { given, shown: hints::describe_file(file) };
            Ok(())
        })
    }

    pub fn info(&self) -> Vec<(String, Vec<u8>)> {
        let hints = lock(&self.hints).shown.clone().into_iter().map(|(key, value)| (key, value.into()));
        hints.chain([("filename".into(), self.path.as_os_str().as_bytes().to_vec())]).collect()
    }

    /// `MPI_File_set_size` or `MPI_File_preallocate`.
    pub fn resize(&self, size: i64, resize: fn(&mut File, u64) -> Result<()>) -> Result<()> {
        let allowed = self.mode.check_writing().and(self.mode.check_random_access());
        let size_bytes = self.all_valid("a change of size", allowed.and(non_negative("size", size)))?;
        self.together(|file| resize(file, size_bytes))
    }

    pub fn set_atomic(&self, atomic: bool) -> Result<()> {
        self.together(|file| file.set_atomic(atomic)).map(|()| self.atomic.store(atomic, Ordering::Relaxed))
    }

    pub fn is_atomic(&self) -> bool {
        self.atomic.load(Ordering::Relaxed)
    }

    /// The individual pointer, in etypes.
    pub fn offset(&self) -> Result<i64> {
        self.mode.check_random_access()?;
        let cursor = lock(&self.cursor);
        Ok(cursor.view.offset_at(cursor.position))
    }

    /// The shared pointer, in etypes.
    pub fn shared_offset(&self) -> Result<i64> {
        Ok(self.view().offset_at(self.shared_pointer.position()?))
    }

    pub fn seek(&self, offset: i64, whence: c_int) -> Result<()> {
        let mut cursor = lock(&self.cursor);
        cursor.position = self.seek_target(&cursor.view, cursor.position, offset, whence)?;
        Ok(())
    }

    pub fn seek_shared(&self, offset: i64, whence: c_int) -> Result<()> {
        self.note_shared_pointer_use();
        // This also waits for every rank's earlier writes, which decide where the file ends.
        let current = self.together(|file| file.advance_shared_in_order(0))?;
        let target = self.all_valid("MPI_File_seek_shared", self.seek_target(&self.view(), current, offset, whence))?;
        self.together(|file| file.seek_shared(target))
    }

    fn seek_target(&self, view: &FileView, current: u64, offset: i64, whence: c_int) -> Result<u64> {
        self.mode.check_random_access()?;
        let origin = match whence as u32 {
            sys::MPI_SEEK_SET => 0,
            sys::MPI_SEEK_CUR => view.offset_at(current),
            sys::MPI_SEEK_END => view.end_offset(self.independent.size()?),
            _ => return Err(Class::ARG.error(format!("{whence} is not MPI_SEEK_SET, MPI_SEEK_CUR or MPI_SEEK_END"))),
        };
        view.position_of(origin.checked_add(offset).ok_or_else(|| Class::ARG.error("the offset overflows"))?)
    }
}

pub fn delete(path: &Path) -> Result<()> {
    LocalStorage::new(Backend::Auto).remove(path).map_err(|error| Error::io("delete the file", &error).in_file(path))
}

/// Collective: the ranks' values combined, or the lowest rank's error.
fn agree<T: Value>(
    comm: &Communicator,
    operation: &'static str,
    own: Result<T>,
    combine: fn(T, T) -> Result<T>,
) -> Result<T> {
    let own = own.map_err(|error| error.on_rank(comm.rank()));
    comm.agree(operation, own, |lower, higher| combine(lower?, higher?), |all| all)?
}

fn same(what: &str, lower: c_int, higher: c_int) -> Result<()> {
    let differ = || Class::NOT_SAME.error(format!("ranks differ on {what}: {lower} and {higher}"));
    if lower == higher { Ok(()) } else { Err(differ()) }
}

/// `path` without links or dots, as far as it exists.
fn real_path(path: &Path) -> PathBuf {
    let by_directory = || Some(std::path::absolute(path).ok()?.parent()?.canonicalize().ok()?.join(path.file_name()?));
    path.canonicalize().ok().or_else(by_directory).unwrap_or_else(|| path.into())
}

fn already_closed() -> Error {
    Class::FILE.error("the file is closed")
}

//! The named arrays and metadata that a rank gives to one save or write.

use std::collections::HashMap;
use std::ffi::{c_char, c_int, c_void};

use fcoll::array::{Part, State};
use fcoll::{ElementType, Error, Result};
use serde_json::Value;

use crate::buffer::{
    Blocks, Buffer, Copied, FCOLL_ROLE_ARRAY, FCOLL_ROLE_BLOCK, FCOLL_ROLE_PER_RANK, FCOLL_ROLE_RANK_LOCAL,
    FCOLL_ROLE_REPLICATED, fcoll_buffer, fcoll_role, unknown_role,
};
use crate::handles::{self, Object};
use crate::part::{fcoll_part, part_of};
use crate::pointers::{dimensions, natural, naturals, text, with_name};
use crate::status::{call, fcoll_status};
use crate::types::{Element, fcoll_type};

/// What to write. It points to the arrays, and the call that writes it uses it up, whether that succeeds or not. After
/// a mistake in adding to it, that call fails on every rank.
#[derive(Default)]
pub struct fcoll_state {
    entries: Vec<Entry>,
    /// The place in `entries` of each name.
    places: HashMap<String, usize>,
    metadata: Vec<(String, Metadata)>,
    first_error: Option<Error>,
}

impl Object for fcoll_state {
    const NAME: &str = "state";
}

struct Entry {
    name: String,
    content: Content,
    fill: Option<Copied>,
    stored_as: Option<ElementType>,
}

enum Content {
    Array(Part, Buffer),
    Blocks(Blocks),
    PerRank(Buffer),
    RankLocal(Buffer),
    Replicated(Buffer),
    Value(Copied),
}

#[derive(serde::Serialize)]
#[serde(untagged)]
enum Metadata {
    /// Not a `Value`, which would hide a NaN from the library's check.
    Float(f64),
    Other(Value),
}

impl fcoll_state {
    fn push(&mut self, name: &str, content: Content) {
        self.places.insert(name.into(), self.entries.len());
        self.entries.push(Entry { name: name.into(), content, fill: None, stored_as: None });
    }

    fn entry(&mut self, name: &str) -> Result<&mut Entry> {
        let place = self.places.get(name).ok_or_else(|| Error::invalid("the state has no such array"))?;
        Ok(&mut self.entries[*place])
    }

    fn add(&mut self, name: &str, role: fcoll_role, part: *const fcoll_part, buffer: Buffer) -> Result<()> {
        let content = match role {
            FCOLL_ROLE_ARRAY => {
                let part = part_of(part)?;
                buffer.check_fits(&part)?;
                Content::Array(part, buffer)
            }
            FCOLL_ROLE_BLOCK => {
                if let Ok(Entry { content: Content::Blocks(blocks), .. }) = self.entry(name) {
                    blocks.buffers.push(buffer);
                    return Ok(());
                }
                Content::Blocks(Blocks { part: part_of(part)?, buffers: vec![buffer] })
            }
            FCOLL_ROLE_PER_RANK => Content::PerRank(buffer.into_list()?),
            FCOLL_ROLE_RANK_LOCAL => Content::RankLocal(buffer.into_list()?),
            FCOLL_ROLE_REPLICATED => Content::Replicated(buffer),
            _ => return Err(unknown_role(role)),
        };
        self.push(name, content);
        Ok(())
    }

    fn to_state(&self) -> State<'_> {
        if let Some(error) = &self.first_error {
            return State::failed(error.clone());
        }
        let state = self.entries.iter().fold(State::new(), |state, entry| entry.added_to(state));
        self.metadata.iter().fold(state, |state, (key, value)| state.metadata(key, value))
    }
}

impl Entry {
    fn added_to<'a>(&'a self, state: State<'a>) -> State<'a> {
        let name = &self.name;
        let mut state = match &self.content {
            Content::Array(part, buffer) => state.array_from(name, part, buffer.source()),
            Content::Blocks(Blocks { part, buffers }) => {
                state.blocks_from(name, part, buffers[0].numbers(), buffers.iter().map(Buffer::source))
            }
            Content::PerRank(buffer) => state.per_rank_from(name, buffer.source()),
            Content::RankLocal(buffer) => state.rank_local_from(name, buffer.source()),
            Content::Replicated(buffer) => state.replicated_from(name, buffer.shape(), buffer.source()),
            Content::Value(value) => state.replicated_from(name, &[], value.source()),
        };
        if let Some(fill) = &self.fill {
            state = state.with_fill_from(fill.source());
        }
        if let Some(stored) = &self.stored_as {
            state = state.stored_as(stored.clone());
        }
        state
    }
}

/// Uses up `state` in a collective call on `target`. If the state or `step` is bad, the call is still made, and fails
/// on every rank.
pub(crate) fn write_to<T: Object>(
    target: *const T,
    step: i64,
    state: *mut fcoll_state,
    write: impl FnOnce(&mut T, u64, State<'_>) -> Result<()>,
) -> fcoll_status {
    call(|| {
        let arguments = handles::remove(state).and_then(|state| Ok((natural(step, "step")?, state)));
        handles::with(target, |target| match &arguments {
            Ok((step, state)) => write(target, *step, state.to_state()),
            Err(error) => write(target, step.max(0).unsigned_abs(), State::failed(error.clone())),
        })
    })
}

/// Makes a change that concerns `name`, and keeps its failure for the call that uses the state.
unsafe fn change(
    state: *mut fcoll_state,
    name: *const c_char,
    action: impl FnOnce(&mut fcoll_state, &str) -> Result<()>,
) -> fcoll_status {
    call(|| {
        handles::with(state, |state| {
            let changed = with_name(name, |name| action(state, name));
            changed.inspect_err(|error| _ = state.first_error.get_or_insert(error.clone()))
        })
    })
}

/// A state with nothing in it.
#[unsafe(no_mangle)]
pub extern "C" fn fcoll_state_new() -> *mut fcoll_state {
    handles::insert(fcoll_state::default())
}

/// A distributed array, of which `data` is this rank's `part`. Where parts overlap, the highest rank wins.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fcoll_state_array(
    state: *mut fcoll_state,
    name: *const c_char,
    part: *const fcoll_part,
    element: fcoll_type,
    data: *const c_void,
) -> fcoll_status {
    change(state, name, |state, name| {
        let buffer = Buffer::packed(data, element, vec![part_of(part)?.memory_elements()])?;
        state.add(name, FCOLL_ROLE_ARRAY, part, buffer)
    })
}

/// A list of which each rank has any number of elements, such as particles. It is stored in rank order.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fcoll_state_per_rank(
    state: *mut fcoll_state,
    name: *const c_char,
    element: fcoll_type,
    count: i64,
    data: *const c_void,
) -> fcoll_status {
    let buffer = fcoll_buffer { data, element, ndim: 1, shape: &count, strides_bytes: std::ptr::null() };
    fcoll_state_buffer(state, name, FCOLL_ROLE_PER_RANK, std::ptr::null(), &buffer)
}

/// Elements that belong to this very rank, such as its random generator. Another number of ranks cannot restore them.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fcoll_state_rank_local(
    state: *mut fcoll_state,
    name: *const c_char,
    element: fcoll_type,
    count: i64,
    data: *const c_void,
) -> fcoll_status {
    let buffer = fcoll_buffer { data, element, ndim: 1, shape: &count, strides_bytes: std::ptr::null() };
    fcoll_state_buffer(state, name, FCOLL_ROLE_RANK_LOCAL, std::ptr::null(), &buffer)
}

/// An array that every rank holds whole. It is stored once; copies that differ are an error.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fcoll_state_replicated(
    state: *mut fcoll_state,
    name: *const c_char,
    element: fcoll_type,
    ndim: c_int,
    shape: *const i64,
    data: *const c_void,
) -> fcoll_status {
    change(state, name, |state, name| {
        let buffer = Buffer::packed(data, element, naturals(shape, dimensions(ndim)?, "shape")?)?;
        state.add(name, FCOLL_ROLE_REPLICATED, std::ptr::null(), buffer)
    })
}

/// One element that is the same on every rank. It is copied at once.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fcoll_state_value(
    state: *mut fcoll_state,
    name: *const c_char,
    element: fcoll_type,
    data: *const c_void,
) -> fcoll_status {
    change(state, name, |state, name| {
        state.push(name, Content::Value(Buffer::packed(data, element, Vec::new())?.copied()?));
        Ok(())
    })
}

/// Any kind of array from a buffer of any strides. Only FCOLL_ROLE_ARRAY and FCOLL_ROLE_BLOCK need a `part`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fcoll_state_buffer(
    state: *mut fcoll_state,
    name: *const c_char,
    role: fcoll_role,
    part: *const fcoll_part,
    buffer: *const fcoll_buffer,
) -> fcoll_status {
    change(state, name, |state, name| state.add(name, role, part, Buffer::described_by(buffer)?))
}

/// Elements of the distributed array `name` that no rank holds are stored as the one at `data`, which is copied.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fcoll_state_fill(
    state: *mut fcoll_state,
    name: *const c_char,
    element: fcoll_type,
    data: *const c_void,
) -> fcoll_status {
    change(state, name, |state, name| {
        state.entry(name)?.fill = Some(Buffer::packed(data, element, Vec::new())?.copied()?);
        Ok(())
    })
}

/// A checkpoint stores the array `name` with elements of this type. A value that does not fit fails the save.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fcoll_state_stored_as(
    state: *mut fcoll_state,
    name: *const c_char,
    element: fcoll_type,
) -> fcoll_status {
    change(state, name, |state, name| {
        state.entry(name)?.stored_as = Some(Element::of(element)?.numbers);
        Ok(())
    })
}

unsafe fn add_metadata(state: *mut fcoll_state, key: *const c_char, value: Result<Metadata>) -> fcoll_status {
    change(state, key, |state, key| value.map(|value| state.metadata.push((key.into(), value))))
}

/// Metadata of a checkpoint. Rank 0's is stored, as JSON.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fcoll_state_metadata_integer(
    state: *mut fcoll_state,
    key: *const c_char,
    number: i64,
) -> fcoll_status {
    add_metadata(state, key, Ok(Metadata::Other(number.into())))
}

/// The same for a finite number.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fcoll_state_metadata_double(
    state: *mut fcoll_state,
    key: *const c_char,
    number: f64,
) -> fcoll_status {
    add_metadata(state, key, Ok(Metadata::Float(number)))
}

/// The same for a string.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fcoll_state_metadata_text(
    state: *mut fcoll_state,
    key: *const c_char,
    string: *const c_char,
) -> fcoll_status {
    add_metadata(state, key, text(string, "string").map(|string| Metadata::Other(string.into())))
}

/// The same for any value, given as JSON.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fcoll_state_metadata_json(
    state: *mut fcoll_state,
    key: *const c_char,
    json: *const c_char,
) -> fcoll_status {
    let parse = |json| serde_json::from_str(json).map_err(|error| Error::invalid(format!("it is not JSON: {error}")));
    add_metadata(state, key, text(json, "json").and_then(parse).map(Metadata::Other))
}

/// Frees a state that is not going to be written.
#[unsafe(no_mangle)]
pub extern "C" fn fcoll_state_free(state: *mut fcoll_state) -> fcoll_status {
    call(|| handles::remove(state).map(drop))
}

//! Unsorted lists of element indices, turned into an ascending file layout and a permutation of memory.

use std::fmt;
use std::sync::{Arc, Mutex};

use bytemuck::cast_vec;

use super::sort::{SKIPPED, sorted_with_slots};
use super::strided::Strided;
use crate::datatype::Datatype;
use crate::error::{Error, Result};
use crate::mutex::lock;

/// How many element types a map keeps layouts for; each layout can be as large as the map.
const CACHED_ELEMENTS: usize = 16;

/// Says for each slot of a buffer which element of an array in the file it is, in any order.
///
/// The map is sorted once, when it is made. Clones share it, and so do all the variables of a batch that use it: its
/// layout travels to each aggregator once.
///
/// ```
/// use fcoll::IndexMap;
///
/// // Slot 1 is a ghost cell. Slots 0 and 3 both name element 7: slot 3 is written, and a read fills both.
/// let map = IndexMap::new([Some(7), None, Some(2), Some(7)])?;
/// assert_eq!((map.slots(), map.elements()), (4, 2));
/// # Ok::<(), fcoll::Error>(())
/// ```
#[derive(Clone)]
pub struct IndexMap(Arc<Sorted>);

struct Sorted {
    slot_count: usize,
    /// The distinct indices, ascending.
    indices: Vec<i64>,
    /// The last slot that names each of `indices`.
    slots: Vec<i64>,
    /// The other slots, by ascending position.
    duplicates: Vec<Duplicate>,
    file_types: PerElement,
    memory_types: PerElement,
}

/// A slot whose index a later slot names too.
#[derive(Clone, Copy)]
pub(super) struct Duplicate {
    /// The rank of the index among the distinct ones.
    pub position: u64,
    pub slot: i64,
}

impl IndexMap {
    /// Slot `i` is the element with the `i`th index, or is skipped if that is `None`. Of slots with equal indices the
    /// last is written; a read fills them all.
    pub fn new(indices: impl IntoIterator<Item = Option<u64>>) -> Result<Self> {
        let mut highest = 0;
        let unsorted: Vec<u64> = indices
            .into_iter()
            .inspect(|index| highest = highest.max(index.unwrap_or(0)))
            .map(|index| index.unwrap_or(SKIPPED))
            .collect();
        if i64::try_from(highest).is_err() {
            return Err(Error::invalid(format!("the index map names element {highest}, beyond any file")));
        }
        let slot_count = unsorted.len();
        let (indices, slots) = sorted_with_slots(unsorted);
        let (mut indices, mut slots): (Vec<i64>, Vec<i64>) = (cast_vec(indices), cast_vec(slots));
        let (mut duplicates, mut kept) = (Vec::new(), 0);
        for next in 0..indices.len() {
            if indices.get(next + 1) == Some(&indices[next]) {
                duplicates.push(Duplicate { position: kept as u64, slot: slots[next] });
            } else {
                (indices[kept], slots[kept]) = (indices[next], slots[next]);
                kept += 1;
            }
        }
        indices.truncate(kept);
        slots.truncate(kept);
        let (file_types, memory_types) = Default::default();
        Ok(Self(Arc::new(Sorted { slot_count, indices, slots, duplicates, file_types, memory_types })))
    }

    /// The length of a buffer for this map, skipped slots included.
    pub fn slots(&self) -> usize {
        self.0.slot_count
    }

    /// The number of distinct elements of the file that the map names.
    pub fn elements(&self) -> usize {
        self.0.indices.len()
    }

    /// The file type that goes with [`Source::mapped`](crate::Source::mapped) and
    /// [`Sink::mapped`](crate::Sink::mapped): the named elements of an array of `element`, ascending.
    pub fn datatype(&self, element: &Datatype) -> Result<Datatype> {
        self.0.file_types.get_or_build(element, &self.0.indices)
    }

    /// The distinct indices, ascending.
    pub(crate) fn indices(&self) -> &[i64] {
        &self.0.indices
    }

    /// The map of the same slots in which each index is replaced, as when the array is stored in another order.
    pub(crate) fn reindexed(&self, mut replace: impl FnMut(u64) -> u64) -> Result<Self> {
        let mut indices = vec![None; self.slots()];
        for (&index, &slot) in self.0.indices.iter().zip(&self.0.slots) {
            indices[slot as usize] = Some(replace(index.cast_unsigned()));
        }
        for duplicate in self.duplicates() {
            indices[duplicate.slot as usize] = indices[self.slot_at(duplicate.position) as usize];
        }
        Self::new(indices)
    }

    /// Those of `slots` that are written, in the order of the file, counted from the first slot.
    pub(super) fn memory_type(&self, slots: &Strided) -> Result<Datatype> {
        if self.elements() == 0 {
            return slots.item.contiguous(0);
        }
        if let Ok(strides_bytes) = slots.strides_bytes(&[slots.items()]) {
            return self.0.memory_types.get_or_build(&slots.item.resized(0, strides_bytes[0])?, &self.0.slots);
        }
        let offsets_bytes: Vec<i64> = self.0.slots.iter().map(|&slot| slots.offset_bytes_of(slot as u64)).collect();
        slots.item.hindexed_block(1, &offsets_bytes)
    }

    pub(super) fn duplicates(&self) -> &[Duplicate] {
        &self.0.duplicates
    }

    /// The slot that is written for the index at `position`.
    pub(super) fn slot_at(&self, position: u64) -> i64 {
        self.0.slots[position as usize]
    }
}

impl fmt::Debug for IndexMap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("IndexMap").field("slots", &self.slots()).field("elements", &self.elements()).finish()
    }
}

/// The datatypes built from one list, by element type. The engine recognises a shared layout by its address.
#[derive(Default)]
struct PerElement(Mutex<Vec<(Datatype, Datatype)>>);

impl PerElement {
    fn get_or_build(&self, element: &Datatype, list: &[i64]) -> Result<Datatype> {
        let mut known = lock(&self.0);
        if let Some((_, built)) = known.iter().find(|(key, _)| key == element) {
            return Ok(built.clone());
        }
        let built = element.indexed_block(1, list)?;
        if known.len() == CACHED_ELEMENTS {
            known.remove(0);
        }
        known.push((element.clone(), built.clone()));
        Ok(built)
    }
}

//! Taking some of a buffer's elements, or all of them in another order. The result names no byte that the buffer did
//! not, and keeps its conversions.

use std::sync::Arc;

use super::convert::ByteOrder;
use super::memory::{Described, Form, Memory, Typing};
use super::pairing::{Pairing, pair};
use super::strided::Strided;
use super::{ElementType, Hyperslab, IndexMap};
use crate::datatype::{Datatype, Layout};
use crate::error::{Error, ErrorKind, Result};

impl Memory {
    /// The elements that `slab` selects, if all of them are an array of `shape`.
    pub(super) fn selected(self, shape: &[u64], slab: &Hyperslab) -> Result<Self> {
        let element_bytes = self.native_type().size_bytes();
        self.changed(|described| match described.loops("cut").and_then(|loops| slab.select_from(loops, shape)) {
            Ok(selected) => described.arrange(selected),
            Err(error) if error.kind() == ErrorKind::Unsupported => described.list(element_bytes, shape, slab),
            Err(error) => Err(error),
        })
    }

    pub(super) fn transposed(self, shape: &[u64]) -> Result<Self> {
        if shape.iter().filter(|&&len| len != 1).count() < 2 {
            return Ok(self);
        }
        self.changed(|described| {
            let transposed = described.loops("transposed")?.transposed(shape)?;
            if transposed.item.size() != described.element.size() {
                described.typing = Typing::Unknown;
            }
            described.arrange(transposed)
        })
    }

    /// Takes the elements as the slots of `map`.
    pub(super) fn mapped(self, map: &IndexMap) -> Result<Self> {
        self.changed(|described| {
            described.loops("mapped")?;
            described.remap(map)
        })
    }

    /// Gives the slots of an index map another one.
    pub(super) fn remapped(self, map: &IndexMap) -> Result<Self> {
        self.changed(|described| described.remap(map))
    }

    /// Converts each element to or from one of type `stored`.
    pub(super) fn stored_as(self, stored: &ElementType, byte_order: ByteOrder) -> Result<Self> {
        let native = self.native_type();
        let is_plain = match &self.form {
            Form::Dense(_) => true,
            Form::Described(described) => described.scheme.is_empty(),
        };
        if is_plain && byte_order == ByteOrder::NATIVE && native == *stored {
            return Ok(self);
        }
        let pairings = pair(&native, stored)?;
        self.changed(|described| {
            if !pairings.is_sorted_by_key(|pairing| pairing.native_start_bytes) {
                let mut strided = described.strided.clone().ok_or_else(|| {
                    let cause = "fields cannot change their order in a piece of a buffer that is not evenly spaced";
                    Error::new(ErrorKind::Unsupported, cause)
                })?;
                strided.item = reordered(&strided.item, &pairings)?;
                described.arrange(strided)?;
            }
            described.scheme = described.scheme.and(byte_order.into())?;
            described.pattern = described.scheme.pattern_of_pairs(&pairings)?.map(Arc::new);
            Ok(())
        })
    }
}

impl Described {
    /// The elements as loops. `purpose` completes the error's sentence.
    fn loops(&self, purpose: &str) -> Result<&Strided> {
        self.strided.as_ref().filter(|_| self.map.is_none()).ok_or_else(|| {
            let cause = format!(
                "only slices, hyperslabs, fields and ndarray views can be {purpose}, not datatypes or index maps"
            );
            Error::new(ErrorKind::Unsupported, cause)
        })
    }

    /// Selects from any layout, by listing the pieces of the result one by one.
    fn list(&mut self, element_bytes: u64, shape: &[u64], slab: &Hyperslab) -> Result<()> {
        if self.map.as_ref().is_some_and(|map| !map.duplicates().is_empty()) {
            return Err(Error::new(ErrorKind::Unsupported, "a buffer whose index map has duplicates cannot be cut"));
        }
        let in_stream = slab.datatype(&Datatype::byte().contiguous(element_bytes)?, shape)?;
        if in_stream.extent().cast_unsigned() != self.layout.size() {
            return Err(Error::invalid(format!("the buffer is not an array of {shape:?}")));
        }
        let mut lengths = Vec::new();
        let mut offsets = Vec::new();
        for (start, len) in in_stream.flatten(1)? {
            let start = start.cast_unsigned();
            self.layout.for_each_run(start..start + len, |run| {
                lengths.extend((0..run.count).map(|_| run.len));
                offsets.extend((0..run.count as i64).map(|piece| run.offset + piece * run.stride));
            });
        }
        self.layout = Layout::new(&Datatype::byte().hindexed(&lengths, &offsets)?, 1, 0)?;
        self.strided = None;
        self.map = None;
        Ok(())
    }

    fn remap(&mut self, map: &IndexMap) -> Result<()> {
        let slots = self.strided.clone().expect("the slots of a map come in loops");
        if slots.items() != map.slots() as u64 {
            let cause =
                format!("the index map has {} slots, but the buffer has {} elements", map.slots(), slots.items());
            return Err(Error::invalid(cause));
        }
        self.map = Some(map.clone());
        self.arrange(slots)
    }

    fn arrange(&mut self, strided: Strided) -> Result<()> {
        let datatype = match &self.map {
            Some(map) => map.memory_type(&strided)?,
            None => strided.datatype()?,
        };
        self.layout = Layout::new(&datatype, 1, strided.first_byte)?;
        self.element = strided.item.clone();
        self.strided = Some(strided);
        Ok(())
    }
}

/// The datatype that names the numbers of `element` in the order of `pairings`.
fn reordered(element: &Datatype, pairings: &[Pairing]) -> Result<Datatype> {
    let layout = Layout::new(element, 1, 0)?;
    let mut members = Vec::new();
    for pairing in pairings {
        let number = Datatype::primitive(pairing.native);
        let stream = pairing.native_start_bytes..pairing.native_end_bytes();
        match layout.contiguous_at(stream.clone()) {
            Some(offset_bytes) => members.push((pairing.count, offset_bytes, number)),
            // Padding lies between these numbers, so each becomes a member of its own.
            None => {
                let starts = stream.step_by(pairing.native.size() as usize);
                members.extend(starts.map(|start| (1, layout.offset_at(start), number.clone())));
            }
        }
    }
    Datatype::structure(&members)?.resized(element.lower_bound(), element.extent())
}

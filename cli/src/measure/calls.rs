//! Turns a rank's part into calls of the library's public API.

use std::mem;
use std::sync::Arc;

use anyhow::{Result, ensure};
use bytemuck::{cast_slice, cast_slice_mut};
use fcoll::formats::npy::{Header, NpyFile};
use fcoll::{Datatype, File, Hyperslab, IndexMap, ReadBatch, Sink, Source, View, Visitor, WindowView, WriteBatch};
use ndarray::{ArrayView, ArrayViewMut, Axis, AxisDescription};

use super::{Interface, Prepared};
use crate::workload::{Entry, Layout, RankPart, Shape};

/// A part with its datatypes built.
pub struct Built {
    part: Arc<RankPart>,
    datatypes: Vec<Datatype>,
    /// One for each mapped entry, in order.
    maps: Vec<IndexMap>,
    displacement_bytes: u64,
}

impl Built {
    pub fn new(prepared: &Prepared, maps: &[IndexMap]) -> Result<Arc<Self>> {
        let (part, displacement_bytes) = (Arc::clone(&prepared.part), prepared.displacement_bytes);
        Ok(Arc::new(Self { datatypes: part.datatypes()?, part, maps: maps.to_vec(), displacement_bytes }))
    }

    /// Writes or reads the header of an npy file, which must end where the workload starts.
    pub fn as_npy(&self, file: File, read: bool) -> Result<NpyFile> {
        let header = Header::new("<u8", self.array_and_block().0)?;
        let file = if read { NpyFile::open_in(file) } else { NpyFile::create_in(file, &header) }?;
        let header_bytes = file.header().array().offset_bytes;
        ensure!(header_bytes == self.displacement_bytes, "--interface npy needs --displacement {header_bytes}");
        Ok(file)
    }

    /// The shape of the cube kernel's array in the file, and this rank's part of it.
    fn array_and_block(&self) -> (&[u64], Hyperslab) {
        match &self.part.layouts[0] {
            Layout::Subarray { whole, part, start } => (whole, Hyperslab::block(start, part)),
            _ => unreachable!("only the cube kernel's memory is a box"),
        }
    }
}

/// Stands in for the visitor or fill of a recorded call, so that the same strategies bid.
struct Bystander;

impl Visitor for Bystander {
    fn visit(&mut self, _: &WindowView<'_>) -> fcoll::Result<()> {
        Ok(())
    }
}

/// Reads and writes differ in names and mutability only.
macro_rules! direction {
    ($module:ident: $Memory:ident $Batch:ident $Array:ident, $cast:ident $split_at:ident $chunks:ident,
     $all:ident $batch_all:ident $alone:ident $start:ident $ordered:ident $(, $mut:tt)?) => {
        pub mod $module {
            use super::*;

            pub fn make_calls(
                file: &mut File,
                built: &Arc<Built>,
                interface: Interface,
                words: &mut Vec<u64>,
            ) -> Result<()> {
                let mut ordered_end = built.displacement_bytes;
                for (index, step) in built.part.steps.iter().enumerate() {
                    if matches!(interface, Interface::View | Interface::Hyperslab | Interface::Ndarray)
                        && let Entry { offset_bytes, shape: Shape::Typed { file: layout, .. }, .. } = step.entries[0]
                    {
                        file.set_view(offset_bytes, &built.datatypes[layout])?;
                    }
                    for call in 0..built.part.calls_per_step {
                        match interface {
                            Interface::View | Interface::Hyperslab | Interface::Ndarray | Interface::Ordered => {
                                let entry = &step.entries[0];
                                let bytes = &$($mut)? $cast(words)[entry.memory_of(call)];
                                let data = memory(built, entry, bytes, interface);
                                match interface {
                                    Interface::Ordered => ordered_end = file.$ordered(ordered_end, 1, data)?.end,
                                    _ => _ = file.$all(data)?,
                                }
                            }
                            Interface::Npy => unreachable!("an npy file is no plain `File`"),
                            Interface::Batch => _ = file.$batch_all(batch(built, index, call, words, interface))?,
                            Interface::Independent => _ = file.$alone(batch(built, index, call, words, interface))?,
                            Interface::Nonblocking => {
                                let (built, lent) = (Arc::clone(built), mem::take(words));
                                let request =
                                    file.$start(lent, move |words| batch(&built, index, call, words, interface));
                                let outcome;
                                (outcome, *words) = request.wait();
                                outcome?;
                            }
                        }
                    }
                }
                Ok(())
            }

            pub fn make_npy_call(file: &mut NpyFile, built: &Built, words: &$($mut)? [u64]) -> Result<()> {
                let (entry, (_, block)) = (&built.part.steps[0].entries[0], built.array_and_block());
                let bytes = &$($mut)? $cast(words)[entry.memory_of(0)];
                Ok(file.$all(&block, memory(built, entry, bytes, Interface::Hyperslab)).map(drop)?)
            }

            fn memory<'a>(built: &Built, entry: &Entry, bytes: &'a $($mut)? [u8], interface: Interface) -> $Memory<'a> {
                let Shape::Typed { memory: Some(layout), .. } = entry.shape else { return bytes.into() };
                match &built.part.layouts[layout] {
                    Layout::Subarray { whole, part, start } if interface == Interface::Hyperslab => {
                        $Memory::hyperslab::<u64>($cast(bytes), whole, &Hyperslab::block(start, part))
                    }
                    Layout::Subarray { whole, part, start } if interface == Interface::Ndarray => {
                        let shape: Vec<_> = whole.iter().map(|&len| len as usize).collect();
                        let mut array = $Array::from_shape(shape, $cast::<u8, u64>(bytes)).expect("the box has its array");
                        array.slice_each_axis_inplace(|AxisDescription { axis: Axis(axis), .. }| {
                            (start[axis] as usize..(start[axis] + part[axis]) as usize).into()
                        });
                        array.into()
                    }
                    _ => $Memory::with_layout(bytes, &built.datatypes[layout], 1),
                }
            }

            fn batch<'a>(
                built: &Built,
                step: usize,
                call: u64,
                words: &'a $($mut)? [u64],
                interface: Interface,
            ) -> $Batch<'a> {
                let (step, mut maps) = (&built.part.steps[step], built.maps.iter());
                let (mut batch, mut rest, mut rest_start) = ($Batch::new(), $cast::<u64, u8>(words), 0);
                for entry in &step.entries {
                    let (range, bytes) = (entry.memory_of(call), rest);
                    let (bytes, later) = bytes[range.start - rest_start..].$split_at(range.len());
                    (rest, rest_start) = (later, range.end);
                    match &entry.shape {
                        Shape::Typed { file, .. } => {
                            let view = View::new(entry.offset_bytes, &built.datatypes[*file]);
                            batch.push_view(&view, entry.stream_of(call).start, memory(built, entry, bytes, interface));
                        }
                        Shape::Mapped(variables) => {
                            let map = maps.next().expect("every mapped entry has its map");
                            let arrays = $cast::<u8, u64>(bytes).$chunks(map.slots().max(1));
                            for (offset_bytes, array) in variables.offsets_bytes(entry.offset_bytes).zip(arrays) {
                                batch.push_mapped(offset_bytes, map, array);
                            }
                        }
                    }
                }
                if let Some(declared) = step.declared.as_ref().filter(|_| interface != Interface::Independent) {
                    // Leaking a value of no size allocates nothing.
                    batch.visit(declared.range.clone(), declared.block_bytes, Box::leak(Box::new(Bystander)));
                }
                batch
            }
        }
    };
}

direction!(writing: Source WriteBatch ArrayView, cast_slice split_at chunks,
    write_all write_batch_all write_batch start_write_batch_all write_ordered);
direction!(reading: Sink ReadBatch ArrayViewMut, cast_slice_mut split_at_mut chunks_mut,
    read_all read_batch_all read_batch start_read_batch_all read_ordered, mut);

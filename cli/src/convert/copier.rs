//! Moving arrays from any input into the new dataset, a few boxes at a time.

use std::borrow::Cow;
use std::collections::HashMap;

use fcoll::dataset::{Dataset, Part, Restore, Schema, State};
use fcoll::{Block, Communicator, Result, Sink, Source};
use indicatif::ProgressBar;

use super::array::{Array, Column};
use super::boxes::{box_shape, boxes, share_of};
use crate::words::byte_progress;

/// What one rank reads and then writes in one call. The calls of a dataset reach their full speed at this size.
const RANK_BYTES: u64 = 16 << 20;

/// An open input.
pub struct Input {
    /// That of the output.
    pub schema: Schema,
    /// The names of what cannot be read, each with the cause.
    pub unreadable: Vec<(String, String)>,
    /// Of all its values.
    pub size_bytes: u64,
    pub copy: CopyAll,
}

/// Gives the copier all of an input's arrays.
type CopyAll = Box<dyn FnMut(&mut Copier) -> Result<()>>;

/// One rank's block of an array, to be read.
pub struct Wanted<'a> {
    pub name: &'a str,
    pub part: Part,
    pub sink: Sink<'a>,
}

pub fn request(wanted: Vec<Wanted<'_>>) -> Restore<'_> {
    wanted
        .into_iter()
        .fold(Restore::new(), |request, Wanted { name, part, sink }| request.array_into(name, &part, sink))
}

pub struct Copier {
    comm: Communicator,
    pub output: Dataset,
    /// Each variable's position in the output's schema.
    positions: HashMap<String, usize>,
    buffer: Vec<u8>,
    progress: ProgressBar,
}

impl Copier {
    pub fn new(comm: &Communicator, output: Dataset, total_bytes: u64) -> Self {
        let names = output.schema().variables().iter().map(|variable| variable.name().to_owned());
        let progress = if comm.rank() == 0 { byte_progress(total_bytes) } else { ProgressBar::hidden() };
        Self { comm: comm.clone(), positions: names.zip(0..).collect(), output, buffer: Vec::new(), progress }
    }

    /// How much all ranks together move in one call.
    pub fn call_bytes(&self) -> u64 {
        RANK_BYTES * self.comm.size() as u64
    }

    /// Copies all of `arrays`. Those that have steps go to `first_step` and on.
    pub fn copy(
        &mut self,
        first_step: u64,
        arrays: &[Array],
        mut read: impl FnMut(Vec<Wanted<'_>>) -> Result<()>,
    ) -> Result<()> {
        let mut call: Vec<(&Array, Block)> = Vec::new();
        let mut call_bytes = 0;
        for array in arrays.iter().filter(|array| array.size_bytes() > 0) {
            for block in boxes(&array.shape, self.box_shape(array)) {
                let box_bytes = size_bytes(array, &block);
                // A call names a variable only once.
                let is_named = call.last().is_some_and(|(last, _)| std::ptr::eq(*last, array));
                if is_named || call_bytes + box_bytes > self.call_bytes() {
                    self.copy_boxes(first_step, &call, &mut read)?;
                    call.clear();
                    call_bytes = 0;
                }
                call.push((array, block));
                call_bytes += box_bytes;
            }
        }
        self.copy_boxes(first_step, &call, &mut read)
    }

    pub fn close(self) -> Result<()> {
        let closed = self.output.close();
        self.progress.finish_and_clear();
        closed
    }

    fn box_shape(&self, array: &Array) -> Vec<u64> {
        let ones = vec![1; array.shape.len()];
        let column = &array.columns[0];
        let output_chunk = self.output.schema().variables()[self.positions[&column.variable]].chunks().map(|chunk| {
            // The array's axes come before the column's own, and after the steps if it is a single step.
            let end = chunk.len() - column.inner_shape.len();
            &chunk[end - array.shape.len()..end]
        });
        let most_elements = self.call_bytes() / array.element.size_bytes();
        box_shape(&array.shape, array.chunks.as_ref().unwrap_or(&ones), output_chunk.unwrap_or(&ones), most_elements)
    }

    fn copy_boxes(
        &mut self,
        first_step: u64,
        call: &[(&Array, Block)],
        read: &mut impl FnMut(Vec<Wanted<'_>>) -> Result<()>,
    ) -> Result<()> {
        if call.is_empty() {
            return Ok(());
        }
        let own_block = |whole: &Block| share_of(whole, self.comm.rank(), self.comm.size());
        let own_bytes: u64 = call.iter().map(|(array, whole)| size_bytes(array, &own_block(whole))).sum();
        let mut buffer = std::mem::take(&mut self.buffer);
        buffer.resize(buffer.len().max(own_bytes as usize), 0);
        let mut rest = &mut buffer[..];
        let mut own = Vec::new();
        for (array, whole) in call {
            let block = own_block(whole);
            let bytes = rest.split_off_mut(..size_bytes(array, &block) as usize).expect("the buffer holds all");
            own.push(OwnBlock { array, block, bytes });
        }

        read(own.iter_mut().map(OwnBlock::wanted).collect())?;
        self.write(first_step, &own)?;
        self.progress.inc(call.iter().map(|(array, whole)| size_bytes(array, whole)).sum());
        self.buffer = buffer;
        Ok(())
    }

    fn write(&mut self, first_step: u64, own: &[OwnBlock<'_>]) -> Result<()> {
        let mut columns = Vec::new();
        for OwnBlock { array, block, bytes } in own {
            for column in &array.columns {
                let numbers: Cow<'_, [u8]> = match array.columns.len() {
                    1 => Cow::Borrowed(bytes),
                    _ => Cow::Owned(column.gather(bytes, array.element.size_bytes() as usize)),
                };
                columns.push((column, self.output_part(array, column, block), numbers));
            }
        }
        let mut state = State::new();
        for (column, part, numbers) in &columns {
            state = state.array_from(&column.variable, part, Source::of_type(numbers, &column.element));
        }
        self.output.write_at(first_step, state)
    }

    /// Where a block of `array` lies in the column's variable, which can be larger than the array.
    fn output_part(&self, array: &Array, column: &Column, block: &Block) -> Part {
        let start = [block.start.clone(), vec![0; column.inner_shape.len()]].concat();
        let shape = [block.shape.clone(), column.inner_shape.clone()].concat();
        let steps = array.shape.first().copied().unwrap_or(1);
        let whole = self.output.schema().variables()[self.positions[&column.variable]].shape(steps);
        Part::block(&whole[whole.len() - shape.len()..], &Block { start, shape })
    }
}

/// This rank's block of one of a call's boxes, and the memory for it.
struct OwnBlock<'a> {
    array: &'a Array,
    block: Block,
    bytes: &'a mut [u8],
}

impl OwnBlock<'_> {
    fn wanted(&mut self) -> Wanted<'_> {
        let Array { name, element, shape, .. } = self.array;
        Wanted { name, part: Part::block(shape, &self.block), sink: Sink::of_type(self.bytes, element) }
    }
}

fn size_bytes(array: &Array, block: &Block) -> u64 {
    block.elements() * array.element.size_bytes()
}

//! One rank's share of a workload: its calls, and where each call's bytes lie in memory and in the file.

use std::ops::Range;

use anyhow::{Context, Result};
use fcoll::pattern::Declared;
use fcoll::{Datatype, IndexMap, Primitive};

use super::layout::{Layout, WORD_BYTES};

/// One rank's calls. It holds layouts and index lists, but no data.
pub struct RankPart {
    /// The layouts that entries refer to by position.
    pub layouts: Vec<Layout>,
    pub steps: Vec<Step>,
    /// How often each step is repeated, each time with the memory and the stretch of the view that follow.
    pub calls_per_step: u64,
    /// The size of the rank's one buffer, ghost cells and padding included.
    pub memory_bytes: u64,
}

/// The arguments of a call.
pub struct Step {
    /// The region that a recorded call visited or filled.
    pub declared: Option<Declared>,
    /// In ascending order of memory.
    pub entries: Vec<Entry>,
}

/// A stretch of the buffer and its place in the file, in the first call of a step.
pub struct Entry {
    pub offset_bytes: u64,
    /// The bytes of the view that one call moves.
    pub stream: Range<u64>,
    pub memory: Range<u64>,
    pub shape: Shape,
}

pub enum Shape {
    /// Positions in [`RankPart::layouts`]. Without a layout, memory is contiguous.
    Typed {
        file: usize,
        memory: Option<usize>,
    },
    Mapped(Variables),
}

/// Arrays of words that follow one another, in memory and in the file, and share one index map.
pub struct Variables {
    pub count: u64,
    /// The length of each array in the file.
    pub elements: u64,
    /// The element that each memory slot belongs to, if any.
    pub indices: Vec<Option<u64>>,
}

/// What one entry of one call touches in the file.
pub struct Access {
    pub offset_bytes: u64,
    pub file_type: Datatype,
    /// A range of the file type's endless tiling.
    pub stream: Range<u64>,
}

impl Entry {
    /// The bytes of the buffer that repetition `call` of the step draws on.
    pub fn memory_of(&self, call: u64) -> Range<usize> {
        let moved = repeated(&self.memory, call);
        moved.start as usize..moved.end as usize
    }

    /// The bytes of the view that repetition `call` of the step moves.
    pub fn stream_of(&self, call: u64) -> Range<u64> {
        repeated(&self.stream, call)
    }

    pub fn bytes_per_call(&self) -> u64 {
        self.stream.end - self.stream.start
    }
}

fn repeated(first: &Range<u64>, repetition: u64) -> Range<u64> {
    let shift = (first.end - first.start) * repetition;
    first.start + shift..first.end + shift
}

impl Variables {
    pub fn index_map(&self) -> fcoll::Result<IndexMap> {
        IndexMap::new(self.indices.iter().copied())
    }

    /// Where each array starts in the file.
    pub fn offsets_bytes(&self, first: u64) -> impl Iterator<Item = u64> + use<> {
        let array_bytes = self.elements * WORD_BYTES;
        (0..self.count).map(move |variable| first + variable * array_bytes)
    }

    /// Every named element once, ascending, with the last slot that names it.
    pub fn sorted(&self) -> Vec<(u64, u64)> {
        let mut named: Vec<_> =
            self.indices.iter().zip(0..).filter_map(|(index, slot)| Some(((*index)?, slot))).collect();
        named.sort_unstable_by_key(|&(element, slot): &(u64, u64)| (element, std::cmp::Reverse(slot)));
        named.dedup_by_key(|&mut (element, _)| element);
        named
    }
}

impl RankPart {
    /// `calls` calls that each move `call_bytes` of contiguous memory through one view.
    pub fn through_view(offset_bytes: u64, file: Layout, calls: u64, call_bytes: u64) -> Self {
        Self::through_views([offset_bytes], file, calls, call_bytes)
    }

    /// The same again at each offset, with further memory.
    pub fn through_views(offsets: impl IntoIterator<Item = u64>, file: Layout, calls: u64, call_bytes: u64) -> Self {
        let mut part = Self { layouts: vec![file], steps: Vec::new(), calls_per_step: calls, memory_bytes: 0 };
        for offset_bytes in offsets {
            let memory = part.memory_bytes..part.memory_bytes + call_bytes;
            let entry =
                Entry { offset_bytes, stream: 0..call_bytes, memory, shape: Shape::Typed { file: 0, memory: None } };
            part.steps.push(Step { declared: None, entries: vec![entry] });
            part.memory_bytes += calls * call_bytes;
        }
        part
    }

    /// One call that gathers `bytes` from a buffer of `memory_bytes`.
    pub fn gathered(offset_bytes: u64, file: Layout, memory: Layout, bytes: u64, memory_bytes: u64) -> Self {
        let shape = Shape::Typed { file: 0, memory: Some(1) };
        Self::one_call(vec![file, memory], Entry { offset_bytes, stream: 0..bytes, memory: 0..memory_bytes, shape })
    }

    /// One call for all the variables.
    pub fn mapped(variables: Variables) -> Self {
        let bytes = variables.count * variables.sorted().len() as u64 * WORD_BYTES;
        let memory_bytes = variables.count * variables.indices.len() as u64 * WORD_BYTES;
        let entry =
            Entry { offset_bytes: 0, stream: 0..bytes, memory: 0..memory_bytes, shape: Shape::Mapped(variables) };
        Self::one_call(Vec::new(), entry)
    }

    fn one_call(layouts: Vec<Layout>, entry: Entry) -> Self {
        let memory_bytes = entry.memory.end;
        Self { layouts, steps: vec![Step { declared: None, entries: vec![entry] }], calls_per_step: 1, memory_bytes }
    }

    /// The bytes that this rank moves in all its calls.
    pub fn bytes(&self) -> u64 {
        self.calls_per_step * self.entries().map(Entry::bytes_per_call).sum::<u64>()
    }

    pub fn entries(&self) -> impl Iterator<Item = &Entry> {
        self.steps.iter().flat_map(|step| &step.entries)
    }

    pub fn datatypes(&self) -> fcoll::Result<Vec<Datatype>> {
        self.layouts.iter().map(Layout::build).collect()
    }

    /// What this rank touches in call number `call`.
    pub fn accesses(&self, call: u64) -> Result<Vec<Access>> {
        let (step, call) = (self.steps.get((call / self.calls_per_step) as usize), call % self.calls_per_step);
        let mut accesses = Vec::new();
        for entry in &step.context("the workload has fewer calls")?.entries {
            match &entry.shape {
                Shape::Typed { file, .. } => accesses.push(Access {
                    offset_bytes: entry.offset_bytes,
                    file_type: self.layouts[*file].build()?,
                    stream: entry.stream_of(call),
                }),
                Shape::Mapped(variables) => {
                    let file_type = variables.index_map()?.datatype(&Datatype::primitive(Primitive::U64))?;
                    accesses.extend(variables.offsets_bytes(entry.offset_bytes).map(|offset_bytes| Access {
                        offset_bytes,
                        file_type: file_type.clone(),
                        stream: 0..file_type.size(),
                    }));
                }
            }
        }
        Ok(accesses)
    }

    pub(super) fn displaced(mut self, by_bytes: u64) -> Self {
        for entry in self.steps.iter_mut().flat_map(|step| &mut step.entries) {
            entry.offset_bytes += by_bytes;
        }
        self
    }
}

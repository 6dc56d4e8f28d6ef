//! Which elements of a distributed array one rank holds.

use std::any::TypeId;
use std::sync::{Arc, Mutex};

use super::array::Form;
use crate::mutex::lock;
use crate::{Block, Datatype, Element, Error, Hyperslab, IndexMap, Result, Sink, Source};

/// One rank's part of a distributed array in C order, and how it lies in that rank's memory.
///
/// Make it once and use it for every array of that decomposition, whatever their element types: they then share their
/// layouts. It is checked when it is used.
#[derive(Clone, Debug)]
pub struct Part {
    whole: Vec<u64>,
    selection: Selection,
    by_element: Arc<Mutex<Vec<(TypeId, Stored)>>>,
}

#[derive(Clone, Debug)]
enum Selection {
    Block(Block),
    /// The block is `inside` a larger array of `memory_shape`.
    Embedded {
        block: Block,
        memory_shape: Vec<u64>,
        inside: Hyperslab,
    },
    Mapped(IndexMap),
    Invalid(Error),
}

/// An array's form in the file, and the bytes of it that one rank holds.
#[derive(Clone, Debug)]
pub(super) struct Stored {
    pub form: Arc<Form>,
    /// `None` for the whole array.
    pub file_type: Option<Datatype>,
}

impl Stored {
    pub fn whole<T: Element>(shape: &[u64]) -> Result<Self> {
        Ok(Self { form: Arc::new(Form::of::<T>(shape)?), file_type: None })
    }
}

impl Part {
    /// A block of an array of shape `whole`, such as [`Grid::block`](crate::Grid::block) gives. It may be empty.
    pub fn block(whole: &[u64], block: &Block) -> Self {
        Self::new(whole.to_vec(), Selection::Block(block.clone()))
    }

    /// The elements that `map` names, by their flat indices in an array of shape `whole`.
    pub fn mapped(whole: &[u64], map: &IndexMap) -> Self {
        Self::new(whole.to_vec(), Selection::Mapped(map.clone()))
    }

    /// In memory the block has `width` ghost cells on every side. They are neither saved nor changed by a restore.
    #[must_use]
    pub fn with_ghosts(self, width: u64) -> Self {
        let shape = self.own_block().map_or(&[][..], |block| &block.shape);
        let memory_shape: Vec<u64> = shape.iter().map(|len| len.saturating_add(width.saturating_mul(2))).collect();
        self.inside(&memory_shape, &vec![width; memory_shape.len()])
    }

    /// In memory the block starts at `memory_start` of an array of `memory_shape`: ghost cells of any widths.
    #[must_use]
    pub fn inside(self, memory_shape: &[u64], memory_start: &[u64]) -> Self {
        let selection = match self.own_block() {
            Some(block) => Selection::Embedded {
                block: block.clone(),
                memory_shape: memory_shape.to_vec(),
                inside: Hyperslab::block(memory_start, &block.shape),
            },
            None => Selection::Invalid(Error::invalid("an index map marks its ghost cells itself, with `None`")),
        };
        Self::new(self.whole, selection)
    }

    fn new(whole: Vec<u64>, selection: Selection) -> Self {
        Self { whole, selection, by_element: Arc::default() }
    }

    fn own_block(&self) -> Option<&Block> {
        match &self.selection {
            Selection::Block(block) | Selection::Embedded { block, .. } => Some(block),
            Selection::Mapped(_) | Selection::Invalid(_) => None,
        }
    }

    pub(super) fn source<'a, T: Element>(&self, data: &'a [T]) -> Result<(Stored, Source<'a>)> {
        let stored = self.stored::<T>(data.len())?;
        let source = match &self.selection {
            Selection::Embedded { memory_shape, inside, .. } => Source::hyperslab(data, memory_shape, inside),
            Selection::Mapped(map) => Source::mapped(data, map),
            Selection::Block(_) | Selection::Invalid(_) => data.into(),
        };
        Ok((stored, source))
    }

    pub(super) fn sink<'a, T: Element>(&self, data: &'a mut [T]) -> Result<(Stored, Sink<'a>)> {
        let stored = self.stored::<T>(data.len())?;
        let sink = match &self.selection {
            Selection::Embedded { memory_shape, inside, .. } => Sink::hyperslab(data, memory_shape, inside),
            Selection::Mapped(map) => Sink::mapped(data, map),
            Selection::Block(_) | Selection::Invalid(_) => data.into(),
        };
        Ok((stored, sink))
    }

    fn stored<T: Element>(&self, data_len: usize) -> Result<Stored> {
        let memory_shape: &[u64] = match &self.selection {
            Selection::Block(block) => &block.shape,
            Selection::Embedded { memory_shape, .. } => memory_shape,
            Selection::Mapped(map) => &[map.slots() as u64],
            Selection::Invalid(error) => return Err(error.clone()),
        };
        if memory_shape.iter().fold(1, |len: u64, &axis| len.saturating_mul(axis)) != data_len as u64 {
            return Err(Error::invalid(format!(
                "the slice has {data_len} elements, but this rank's part has shape {memory_shape:?} in memory"
            )));
        }
        let mut known = lock(&self.by_element);
        if let Some((_, stored)) = known.iter().find(|(element, _)| *element == TypeId::of::<T>()) {
            return Ok(stored.clone());
        }
        let stored = self.build::<T>()?;
        known.push((TypeId::of::<T>(), stored.clone()));
        Ok(stored)
    }

    fn build<T: Element>(&self) -> Result<Stored> {
        let whole = &self.whole;
        let form = Form::of::<T>(whole)?;
        let array_bytes = form.bytes().ok_or_else(|| Error::invalid(format!("{form} is larger than any file")))?;
        // Padding is not stored, so in the file an element is just its size.
        let element = Datatype::byte().contiguous(T::datatype().size())?;
        let file_type = match &self.selection {
            Selection::Block(block) | Selection::Embedded { block, .. } => {
                Hyperslab::block(&block.start, &block.shape).datatype(&element, whole).map_err(|_| {
                    let Block { start, shape } = block;
                    Error::invalid(format!("a block of shape {shape:?} at {start:?} does not fit in {whole:?}"))
                })?
            }
            Selection::Mapped(map) => map.datatype(&element)?,
            Selection::Invalid(error) => return Err(error.clone()),
        };
        let end = (file_type.true_lower_bound() + file_type.true_extent()).cast_unsigned();
        if file_type.size() > 0 && end > array_bytes {
            let last = end / element.size() - 1;
            return Err(Error::invalid(format!("the index map names element {last}, outside the shape {whole:?}")));
        }
        Ok(Stored { form: Arc::new(form), file_type: Some(file_type) })
    }
}

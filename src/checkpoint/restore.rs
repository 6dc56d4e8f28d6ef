//! What one rank wants from a checkpoint, and the check of that against the header.

use std::ops::Range;
use std::slice;

use safetensors::Dtype;

use super::array::{ArrayInfo, Form, short_list};
use super::header::{Header, bounds_name};
use super::part::{Part, Stored};
use crate::{Conversion, Datatype, Element, Error, ErrorKind, Result, Sink};

/// The arrays to restore, and where to put them.
///
/// It may name only some of the checkpoint's arrays, and different ones on different ranks. Parts may overlap and need
/// not cover the array. How an array was saved does not matter, only its type and shape.
#[derive(Default)]
#[must_use = "nothing is read until a checkpoint restores this"]
pub struct Restore<'a> {
    wanted: Vec<(String, Result<Target<'a>>)>,
}

enum Target<'a> {
    Fixed(Stored, Sink<'a>),
    /// A vector that takes its length from the file. The form is that of one element.
    Vector(Form, Amount, Resize<'a>),
}

#[derive(Clone, Copy, PartialEq)]
enum Amount {
    Whole,
    RankShare,
}

type Resize<'a> = Box<dyn FnOnce(u64) -> Result<Sink<'a>> + 'a>;

impl<'a> Restore<'a> {
    /// A request for nothing.
    pub fn new() -> Self {
        Self::default()
    }

    /// This rank's `part` of an array, into `data`.
    pub fn array<T: Element>(self, name: impl Into<String>, part: &Part, data: &'a mut [T]) -> Self {
        self.add(name.into(), part.sink(data).map(|(stored, sink)| Target::Fixed(stored, sink)))
    }

    /// This rank's share of a [per-rank array](super::State::per_rank), which replaces the contents of `data`.
    ///
    /// On as many ranks as saved it, each gets its own elements back. On any other number the elements are split
    /// evenly, in order, so that arrays of equal length stay in step.
    pub fn per_rank<T: Element + Default>(self, name: impl Into<String>, data: &'a mut Vec<T>) -> Self {
        self.add_vector(name.into(), Amount::RankShare, data)
    }

    /// All of a one-dimensional array, which must be as long as `data`.
    pub fn replicated<T: Element>(self, name: impl Into<String>, data: &'a mut [T]) -> Self {
        self.add(name.into(), Stored::whole::<T>(&[data.len() as u64]).map(|stored| Target::Fixed(stored, data.into())))
    }

    /// A single [value](super::State::value).
    pub fn value<T: Element>(self, name: impl Into<String>, value: &'a mut T) -> Self {
        self.add(
            name.into(),
            Stored::whole::<T>(&[]).map(|stored| Target::Fixed(stored, slice::from_mut(value).into())),
        )
    }

    /// All of an array of any shape, in C order, which replaces the contents of `data`.
    pub fn whole<T: Element + Default>(self, name: impl Into<String>, data: &'a mut Vec<T>) -> Self {
        self.add_vector(name.into(), Amount::Whole, data)
    }

    fn add_vector<T: Element + Default>(self, name: String, amount: Amount, data: &'a mut Vec<T>) -> Self {
        let resize: Resize<'a> = Box::new(move |len| {
            let len = usize::try_from(len).unwrap_or(usize::MAX);
            data.try_reserve_exact(len.saturating_sub(data.len()))
                .map_err(|error| Error::invalid(format!("cannot hold {len} elements: {error}")))?;
            data.resize(len, T::default());
            Ok(Sink::from(data))
        });
        self.add(name, Form::of::<T>(&[]).map(|element| Target::Vector(element, amount, resize)))
    }

    fn add(mut self, name: String, target: Result<Target<'a>>) -> Self {
        self.wanted.push((name, target));
        self
    }

    /// Finds every array in the header and compares it with the request. The caller's memory is not touched.
    pub(super) fn resolve<'h>(self, header: &'h Header, rank: usize, ranks: usize) -> Result<Vec<Resolved<'a, 'h>>> {
        let resolve = |(name, target): (String, Result<Target<'a>>)| {
            let array = find(header, &name)?;
            let target = target.and_then(|target| target.check(array).map(|()| target));
            let target = target.map_err(|error| error.context(format_args!("array {name:?}")))?;
            let mut resolved = Resolved { array, target, rows: [0; 2], saved_rows_offset: None };
            if let Target::Vector(_, Amount::RankShare, _) = resolved.target {
                let split = |rank: usize| (u128::from(array.shape()[0]) * rank as u128 / ranks as u128) as u64;
                resolved.rows = [split(rank), split(rank + 1)];
                resolved.saved_rows_offset = header
                    .find(&bounds_name(&name))
                    .filter(|bounds| bounds.form.dtype == Dtype::U64 && bounds.shape() == [ranks as u64 + 1])
                    .map(|bounds| bounds.bytes.start + 8 * rank as u64);
            }
            Ok(resolved)
        };
        self.wanted.into_iter().map(resolve).collect()
    }
}

pub(super) fn find<'h>(header: &'h Header, name: &str) -> Result<&'h ArrayInfo> {
    header.find(name).ok_or_else(|| {
        let names = short_list(header.named_arrays().map(|array| format!("{:?}", array.name)));
        Error::invalid(format!("the checkpoint has no array {name:?}; it has {names}"))
    })
}

impl Target<'_> {
    fn check(&self, array: &ArrayInfo) -> Result<()> {
        let found = &*array.form;
        let wanted = match self {
            Self::Fixed(stored, sink) if *stored.form == *found => return sink.check().map(drop),
            Self::Fixed(stored, _) => stored.form.to_string(),
            Self::Vector(element, amount, _) => {
                let same_type = (element.dtype, &element.record) == (found.dtype, &found.record);
                match (found.shape.strip_suffix(&element.shape[..]), amount) {
                    (Some([_]), _) | (Some(_), Amount::Whole) if same_type => return Ok(()),
                    (_, Amount::Whole) => format!("an array of elements {element}"),
                    (_, Amount::RankShare) => format!("a list of elements {element}"),
                }
            }
        };
        Err(Error::invalid(format!("it is stored as {found}, but was asked for as {wanted}")))
    }
}

/// One entry of a read.
pub(super) struct Piece<'a> {
    pub offset: u64,
    /// `None` if it is contiguous.
    pub file_type: Option<Datatype>,
    pub sink: Sink<'a>,
}

impl<'a> Piece<'a> {
    fn new(offset: u64, file_type: Option<Datatype>, sink: Sink<'a>) -> Self {
        let sink = if cfg!(target_endian = "big") { sink.converted(Conversion::LittleEndian) } else { sink };
        Self { offset, file_type, sink }
    }

    /// From its first byte in the file to its last.
    pub fn span(&self) -> Range<u64> {
        let (first, len) = match &self.file_type {
            Some(layout) if layout.size() > 0 => {
                (layout.true_lower_bound().cast_unsigned(), layout.true_extent().cast_unsigned())
            }
            _ => (0, self.sink.check().unwrap_or(0)),
        };
        self.offset + first..self.offset + first + len
    }
}

/// A request that matches an array of the checkpoint.
pub(super) struct Resolved<'a, 'h> {
    array: &'h ArrayInfo,
    target: Target<'a>,
    /// For a per-rank array: the start and end of this rank's share.
    rows: [u64; 2],
    /// Where the file holds the `rows` that this rank saved, if they apply.
    saved_rows_offset: Option<u64>,
}

impl<'a> Resolved<'a, '_> {
    /// What must be read before [`into_piece`](Self::into_piece).
    pub fn prerequisite(&mut self) -> Option<Piece<'_>> {
        Some(Piece::new(self.saved_rows_offset?, None, (&mut self.rows).into()))
    }

    pub fn into_piece(self) -> Result<Piece<'a>> {
        let Self { array, rows: [first, end], .. } = self;
        let Range { start: offset, end: array_end } = array.bytes;
        let piece = match self.target {
            Target::Fixed(stored, sink) => Ok(Piece::new(offset, stored.file_type, sink)),
            Target::Vector(element, Amount::Whole, resize) => {
                let element_bytes = element.bytes().expect("an element fits in memory");
                resize((array_end - offset) / element_bytes).map(|sink| Piece::new(offset, None, sink))
            }
            Target::Vector(_, Amount::RankShare, resize) if first <= end && end <= array.shape()[0] => {
                resize(end - first).map(|sink| Piece::new(offset + first * array.form.row_bytes(), None, sink))
            }
            Target::Vector(..) => {
                Err(Error::new(ErrorKind::Damaged, format!("a rank's share {first}..{end} lies outside {array}")))
            }
        };
        piece.map_err(|error| error.context(format_args!("array {:?}", array.name)))
    }
}

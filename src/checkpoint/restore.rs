//! Checking what one rank wants against a checkpoint's header, and finding where it lies.

use std::ops::Range;

use super::array::ArrayInfo;
use super::dtype::Dtype;
use super::form::{Form, Reading};
use super::header::{BOUND_BYTES, Header, bounds_name};
use crate::array::{Amount, Entry, Misfits, Part, Restore, Target, Wanted};
use crate::{Block, ByteOrder, Communicator, Datatype, Error, ErrorKind, Result, Sink};

/// One entry of a read.
pub(super) struct Piece<'a> {
    pub offset: u64,
    pub entry: Entry<Sink<'a>>,
}

impl Piece<'_> {
    /// From its first byte in the file to its last.
    pub fn span(&self) -> Range<u64> {
        let start = self.offset + self.entry.file_type.true_lower_bound().cast_unsigned();
        start..start + self.entry.file_type.true_extent().cast_unsigned()
    }
}

/// A request that matches an array of the checkpoint.
pub(super) struct Resolved<'a, 'h> {
    array: &'h ArrayInfo,
    reading: Reading,
    target: Target<'a>,
    /// For a list: the start and end of this rank's share.
    rows: [u64; 2],
    /// Where the file holds the `rows` that this rank saved, if they apply.
    saved_rows_offset: Option<u64>,
}

/// Finds every array in the header and compares it with the request. The caller's memory is not touched.
pub(super) fn resolve<'a, 'h>(
    request: Restore<'a>,
    header: &'h Header,
    comm: &Communicator,
) -> Result<Vec<Resolved<'a, 'h>>> {
    if let Some(error) = request.error {
        return Err(error);
    }
    let resolve = |Wanted { name, target }: Wanted<'a>| {
        let array = header.find_or_list(&name)?;
        let resolved = target.and_then(|target| {
            let reading = reading_for(&target, &array.form, request.converts)?;
            let mut resolved = Resolved { array, reading, target, rows: [0; 2], saved_rows_offset: None };
            resolved.find_rows(header, comm)?;
            Ok(resolved)
        });
        resolved.map_err(|error| error.context(format_args!("array {name:?}")))
    };
    request.wanted.into_iter().map(resolve).collect()
}

fn reading_for(target: &Target<'_>, found: &Form, converts: bool) -> Result<Reading> {
    let element = match target {
        Target::Fixed(share) => &share.element,
        Target::Sized(growing) => &growing.element,
    };
    let has_right_shape = |reading: &Reading| match target {
        Target::Fixed(share) => reading.shape == share.part.whole(),
        Target::Sized(growing) => growing.amount == Amount::Whole || reading.shape.len() == 1,
    };
    if let Some(reading) = found.reading_as(element, converts)?.filter(has_right_shape) {
        return Ok(reading);
    }
    let wanted = match target {
        Target::Fixed(share) => Form::of(element, share.part.whole())?.to_string(),
        Target::Sized(growing) if growing.amount == Amount::Whole => {
            format!("an array of elements {}", Form::of(element, &[])?)
        }
        Target::Sized(_) => format!("a list of elements {}", Form::of(element, &[])?),
    };
    let would_convert = found.reading_as(element, true)?.is_some_and(|reading| has_right_shape(&reading));
    let advice = if would_convert { "; `Restore::converting` allows that" } else { "" };
    Err(Error::invalid(format!("it is stored as {found}, but was asked for as {wanted}{advice}")))
}

impl<'a> Resolved<'a, '_> {
    /// Decides which rows of a list fall to this rank.
    fn find_rows(&mut self, header: &Header, comm: &Communicator) -> Result<()> {
        let amount = match &self.target {
            Target::Sized(growing) if growing.amount != Amount::Whole => growing.amount,
            _ => return Ok(()),
        };
        let (rank, ranks) = (comm.rank() as u64, comm.size() as u64);
        let rows = self.reading.shape[0];
        let bounds = header.find(&bounds_name(&self.array.name));
        let bounds = bounds.filter(|bounds| bounds.form.dtype == Dtype::U64 && bounds.shape().len() == 1);
        let may_split = amount == Amount::RankShare && !self.array.form.is_rank_local;
        match bounds {
            Some(bounds) if bounds.shape()[0] == ranks + 1 => {
                self.saved_rows_offset = Some(bounds.bytes.start + BOUND_BYTES * rank);
            }
            _ if may_split => {
                let split = |rank: u64| (u128::from(rows) * u128::from(rank) / u128::from(ranks)) as u64;
                self.rows = [split(rank), split(rank + 1)];
            }
            Some(bounds) => {
                let saved_ranks = bounds.shape()[0].saturating_sub(1);
                return Err(Error::invalid(format!(
                    "it belongs to the {saved_ranks} ranks that saved it, and cannot be restored on {ranks}"
                )));
            }
            None => return Err(Error::invalid("it was not saved rank by rank")),
        }
        if amount == Amount::RankValue && rows != ranks {
            return Err(Error::invalid(format!("it has {rows} elements, not one for each of the {ranks} ranks")));
        }
        Ok(())
    }

    /// This rank's rows of a list, once the [`prerequisite`](Self::prerequisite) has been read.
    pub fn own_rows(&self) -> Result<Block> {
        let [first, end] = self.rows;
        if first > end || end > self.reading.shape[0] {
            let cause = format!("a rank's share {first}..{end} lies outside {}", self.array);
            return Err(Error::new(ErrorKind::Damaged, cause));
        }
        Ok(Block { start: vec![first], shape: vec![end - first] })
    }

    /// What must be read before [`into_pieces`](Self::into_pieces).
    pub fn prerequisite(&mut self) -> Option<Piece<'_>> {
        let data = Sink::from(&mut self.rows).converted(ByteOrder::Little.into());
        Some(Piece { offset: self.saved_rows_offset?, entry: Entry { file_type: Datatype::of::<[u64; 2]>(), data } })
    }

    pub fn into_pieces(self, misfits: &Misfits) -> Result<Vec<Piece<'a>>> {
        let ArrayInfo { name, bytes, .. } = self.array;
        let context = format!("array {name:?}");
        let entries = self.into_entries(&misfits.within(context.clone())).map_err(|error| error.context(context))?;
        Ok(entries.into_iter().map(|entry| Piece { offset: bytes.start, entry }).collect())
    }

    fn into_entries(self, misfits: &Misfits) -> Result<Vec<Entry<Sink<'a>>>> {
        let part = match &self.target {
            Target::Fixed(share) => share.part.clone(),
            Target::Sized(growing) if growing.amount == Amount::Whole => Part::all(&self.reading.shape),
            Target::Sized(_) => Part::block(&self.reading.shape, &self.own_rows()?),
        };
        let share = match self.target {
            Target::Fixed(share) => share,
            Target::Sized(growing) => growing.into_share(part)?,
        };
        share.stored_as(&self.reading.stored, ByteOrder::Little, misfits)?.into_packed_entries()
    }
}

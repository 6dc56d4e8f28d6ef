//! From a state to the bytes of a file: agree on the arrays, lay them out, and write them with their checksums.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::ops::Range;
use std::sync::Arc;

use super::agreement::{Proposal, add_each};
use super::array::{ArrayInfo, Form};
use super::checksums::Summer;
use super::header::{self, BLOCK_BYTES};
use super::state::{Role, Saved, State};
use crate::{Communicator, Datatype, Error, File, Result, Source, WriteBatch};

/// Leaves room below the largest file offset for the header and the checksums.
const MAX_DATA_BYTES: u64 = 1 << 62;

/// Where one rank's share of a checkpoint goes. It borrows nothing, so that a background save can keep it.
pub(super) struct Plan {
    /// In file order.
    arrays: Vec<ArrayInfo>,
    /// For each of the rank's sources, its offset and, unless it is contiguous, its layout from there.
    places: Vec<(u64, Option<Datatype>)>,
    /// What the format adds, by offset: the header and the bounds of per-rank arrays.
    additions: Vec<(u64, Vec<u8>)>,
    fills: Vec<(Range<u64>, Vec<u8>)>,
    table_start: u64,
}

impl Plan {
    /// Returns the plan and the sources that [`write`](Self::write) needs.
    pub fn agree<'a>(comm: &Communicator, step: u64, state: State<'a>) -> Result<(Self, Vec<Source<'a>>)> {
        let State { arrays: mut saved, metadata, error } = state;
        saved.sort_unstable_by(|a, b| file_order(&a.name, &a.stored.form).cmp(&file_order(&b.name, &b.stored.form)));
        let proposal = error
            .map_or_else(|| check_distinct(&saved), Err)
            .and_then(|()| Proposal::new(comm.rank(), step, &saved))
            .map_err(|error| error.on_rank(comm.rank()));
        let own_bytes = proposal.as_ref().map(|proposal| proposal.per_rank_bytes.clone()).unwrap_or_default();

        let mut on_first_rank = None;
        let (data_start, total_bytes) = comm.agree(
            "save a checkpoint",
            proposal,
            |lower, higher| lower?.combine(higher?),
            |proposal| -> Result<_> {
                let total_bytes = proposal?.per_rank_bytes;
                let arrays = lay_out(&saved, &total_bytes, comm.size())?;
                let header = header::encode(step, &metadata, &arrays)?;
                let data_start = header.len() as u64;
                on_first_rank = Some((arrays, vec![(0, header)]));
                Ok((data_start, total_bytes))
            },
        )??;
        let (mut arrays, additions) = match on_first_rank {
            Some(made) => made,
            None => (lay_out(&saved, &total_bytes, comm.size())?, Vec::new()),
        };
        for ArrayInfo { bytes, .. } in &mut arrays {
            *bytes = bytes.start + data_start..bytes.end + data_start;
        }
        let bytes_before = match own_bytes.is_empty() {
            true => None,
            false => comm.exclusive_scan(own_bytes.clone(), add_each)?,
        };
        let bytes_before = bytes_before.unwrap_or_else(|| vec![0; own_bytes.len()]);
        let shares = bytes_before.into_iter().zip(own_bytes).map(|(before, own)| before..before + own);

        let table_start = arrays.last().map_or(data_start, |array| array.bytes.end);
        let mut plan = Self { arrays, places: Vec::new(), additions, fills: Vec::new(), table_start };
        let sources = plan.place(comm.rank(), saved, shares);
        Ok((plan, sources))
    }

    /// `shares` are this rank's bytes of each per-rank array.
    fn place<'a>(
        &mut self,
        rank: usize,
        saved: Vec<Saved<'a>>,
        mut shares: impl Iterator<Item = Range<u64>>,
    ) -> Vec<Source<'a>> {
        let (bounds, arrays) = self.arrays.split_at(self.arrays.len() - saved.len());
        let mut bounds = bounds.iter();
        let mut sources = Vec::with_capacity(saved.len());
        for (Saved { stored, role, source, .. }, array) in saved.into_iter().zip(arrays) {
            let mut offset = array.bytes.start;
            match role {
                Role::Distributed { fill } => self.fills.extend(fill.map(|pattern| (array.bytes(), pattern))),
                Role::Replicated { .. } if rank == 0 => {}
                Role::Replicated { .. } => continue,
                Role::PerRank => {
                    let (share, bounds) = shares.next().zip(bounds.next()).expect("one for each per-rank array");
                    let end = (share.end / array.form.row_bytes()).to_le_bytes();
                    self.additions.push((bounds.bytes.start + 8 * (rank as u64 + 1), end.to_vec()));
                    self.additions.extend((rank == 0).then(|| (bounds.bytes.start, vec![0; 8])));
                    offset += share.start;
                }
            }
            if source.check().is_ok_and(|bytes| bytes > 0) {
                self.places.push((offset, stored.file_type));
                sources.push(source);
            }
        }
        sources
    }

    /// Writes the whole checkpoint into an empty file.
    pub fn write<'a>(&'a self, file: &mut File, sources: impl IntoIterator<Item = Source<'a>>) -> Result<()> {
        let mut summer = Summer::new(&self.arrays);
        let mut batch = WriteBatch::new();
        for (offset, bytes) in &self.additions {
            batch.push_at(*offset, bytes);
        }
        for ((offset, file_type), source) in self.places.iter().zip(sources) {
            match file_type {
                Some(file_type) => batch.push(*offset, file_type, source),
                None => batch.push_at(*offset, source),
            }
        }
        for (bytes, pattern) in &self.fills {
            batch.fill(bytes.clone(), pattern);
        }
        batch.visit(0..self.table_start, BLOCK_BYTES, &mut summer);
        file.write_batch_all(batch)?;

        let (layout, checksums) = summer.finish();
        let mut batch = WriteBatch::new();
        match layout {
            Ok(layout) => batch.push(self.table_start, &layout, &checksums),
            Err(error) => batch.fail(error),
        }
        file.write_batch_all(batch).map(drop)
    }
}

/// By falling size of their numbers, all arrays are aligned without any gap between them.
fn file_order<'a>(name: &'a str, form: &Form) -> (Reverse<u64>, &'a str) {
    (Reverse(form.scalar_bytes()), name)
}

fn check_distinct(arrays: &[Saved<'_>]) -> Result<()> {
    let mut names = HashSet::with_capacity(arrays.len());
    match arrays.iter().find(|array| !names.insert(&array.name)) {
        Some(array) => Err(Error::invalid(format!("array {:?} is given twice", array.name))),
        None => Ok(()),
    }
}

/// The tensors, counted from the start of the data: first the bounds of the per-rank arrays, then `saved`.
fn lay_out(saved: &[Saved<'_>], per_rank_bytes: &[u64], ranks: usize) -> Result<Vec<ArrayInfo>> {
    let bounds_form = Arc::new(Form::of::<u64>(&[ranks as u64 + 1])?);
    let per_rank = saved.iter().filter(|array| array.role == Role::PerRank);
    let bounds = per_rank.map(|array| (header::bounds_name(&array.name), bounds_form.clone()));
    let mut per_rank_bytes = per_rank_bytes.iter();
    let arrays = saved.iter().map(|array| {
        let mut form = array.stored.form.clone();
        if array.role == Role::PerRank {
            let rows = per_rank_bytes.next().expect("one for each per-rank array") / form.row_bytes();
            Arc::make_mut(&mut form).shape[0] = rows;
        }
        (array.name.clone(), form)
    });
    let mut end = 0;
    let place = |(name, form): (String, Arc<Form>)| {
        let start = end;
        end = form.bytes().map(|bytes| start + bytes).filter(|&end| end <= MAX_DATA_BYTES).ok_or_else(|| {
            Error::invalid(format!("with array {name:?}, {form}, the checkpoint is larger than 2^62 bytes"))
        })?;
        Ok(ArrayInfo { name, form, bytes: start..end })
    };
    bounds.chain(arrays).map(place).collect()
}

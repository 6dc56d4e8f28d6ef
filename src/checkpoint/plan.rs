//! From a state to the bytes of a file: agree on the arrays, lay them out, and write them with their checksums.

use std::ops::Range;

use super::agreement::{Proposal, add_each};
use super::array::ArrayInfo;
use super::checksums::Summer;
use super::dtype::Dtype;
use super::form::Form;
use super::header::{self, BLOCK_BYTES, BOUND_BYTES};
use super::tensor::Tensor;
use crate::array::{Role, State};
use crate::{Communicator, Datatype, Error, File, Result, Source, WriteBatch};

/// Leaves room below the largest file offset for the header and the checksums.
const MAX_DATA_BYTES: u64 = 1 << 62;

/// Where one rank's share of a checkpoint goes. It borrows nothing, so that a background save can keep it.
pub(super) struct Plan {
    /// In file order.
    arrays: Vec<ArrayInfo>,
    /// For each of the rank's sources, its offset and its layout from there.
    places: Vec<(u64, Datatype)>,
    /// What the format adds, by offset: the header and the bounds of per-rank arrays.
    additions: Vec<(u64, Vec<u8>)>,
    fills: Vec<(Range<u64>, Vec<u8>)>,
    table_start: u64,
}

impl Plan {
    /// Returns the plan and the sources that [`write`](Self::write) needs.
    pub fn agree<'a>(comm: &Communicator, step: u64, state: State<'a>) -> Result<(Self, Vec<Source<'a>>)> {
        let State { arrays, metadata, error } = state;
        let (saved, proposal) = match error.map_or_else(|| Tensor::all_of(arrays), Err) {
            Ok(tensors) => {
                let proposal = Proposal::new(comm.rank(), step, &tensors);
                (tensors, Ok(proposal))
            }
            Err(error) => (Vec::new(), Err(error.on_rank(comm.rank()))),
        };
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
        saved: Vec<Tensor<'a>>,
        mut shares: impl Iterator<Item = Range<u64>>,
    ) -> Vec<Source<'a>> {
        let (bounds, arrays) = self.arrays.split_at(self.arrays.len() - saved.len());
        let mut bounds = bounds.iter();
        let mut sources = Vec::with_capacity(saved.len());
        for (Tensor { role, entries, .. }, array) in saved.into_iter().zip(arrays) {
            let mut offset = array.bytes.start;
            match role {
                Role::Distributed { fill } => self.fills.extend(fill.map(|pattern| (array.bytes(), pattern))),
                Role::Replicated { .. } if rank == 0 => {}
                Role::Replicated { .. } => continue,
                Role::PerRank | Role::RankLocal => {
                    let (share, bounds) = shares.next().zip(bounds.next()).expect("one for each per-rank array");
                    let end = (share.end / array.form.row_bytes()).to_le_bytes();
                    self.additions.push((bounds.bytes.start + BOUND_BYTES * (rank as u64 + 1), end.to_vec()));
                    self.additions.extend((rank == 0).then(|| (bounds.bytes.start, vec![0; BOUND_BYTES as usize])));
                    offset += share.start;
                }
            }
            for entry in entries {
                self.places.push((offset, entry.file_type));
                sources.push(entry.data);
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
            batch.push(*offset, file_type, source);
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

/// The tensors, counted from the start of the data: first the bounds of the per-rank arrays, then `saved`.
fn lay_out(saved: &[Tensor<'_>], per_rank_bytes: &[u64], ranks: usize) -> Result<Vec<ArrayInfo>> {
    let bounds_form = Form::plain(Dtype::U64, vec![ranks as u64 + 1]);
    let per_rank = saved.iter().filter(|array| array.role.is_list());
    let bounds = per_rank.map(|array| (header::bounds_name(&array.name), bounds_form.clone()));
    let mut per_rank_bytes = per_rank_bytes.iter();
    let arrays = saved.iter().map(|array| {
        let mut form = array.form.clone();
        if array.role.is_list() {
            let rows = per_rank_bytes.next().expect("one for each per-rank array") / form.row_bytes();
            form.shape[0] = rows;
        }
        (array.name.clone(), form)
    });
    let mut end = 0;
    let place = |(name, form): (String, Form)| {
        let start = end;
        end = form.bytes().map(|bytes| start + bytes).filter(|&end| end <= MAX_DATA_BYTES).ok_or_else(|| {
            Error::invalid(format!("with array {name:?}, {form}, the checkpoint is larger than 2^62 bytes"))
        })?;
        Ok(ArrayInfo { name, form, bytes: start..end })
    };
    bounds.chain(arrays).map(place).collect()
}

//! From the arrays of a state to what one rank writes of each tensor.

use std::cmp::Reverse;
use std::collections::HashSet;

use super::form::Form;
use super::header::check_name;
use crate::array::{Entry, Misfits, Role, Saved};
use crate::{ByteOrder, Error, Result, Source};

/// One rank's contribution to a tensor, converted as the file holds it.
pub(super) struct Tensor<'a> {
    pub name: String,
    /// That of a list has length 0 until the ranks have added up theirs.
    pub form: Form,
    /// A fill value is converted too.
    pub role: Role,
    /// Counted from the start of the tensor or, for a list, of this rank's share.
    pub entries: Vec<Entry<Source<'a>>>,
}

impl<'a> Tensor<'a> {
    /// The tensors in the order of the file. By falling size of their numbers, all are aligned without any gap.
    pub fn all_of(arrays: Vec<Saved<'a>>) -> Result<Vec<Self>> {
        let mut names = HashSet::with_capacity(arrays.len());
        if let Some(array) = arrays.iter().find(|array| !names.insert(&array.name)) {
            return Err(Error::invalid(format!("array {:?} is given twice", array.name)));
        }
        let mut tensors = Vec::with_capacity(arrays.len());
        for array in arrays {
            let name = array.name.clone();
            tensors.push(Self::of(array).map_err(|error| error.context(format_args!("array {name:?}")))?);
        }
        tensors.sort_unstable_by(|a, b| a.file_order().cmp(&b.file_order()));
        Ok(tensors)
    }

    fn of(array: Saved<'a>) -> Result<Self> {
        check_name(&array.name)?;
        let stored = array.stored_as.as_ref().unwrap_or(&array.share.element).clone();
        let role = match &array.role {
            Role::Distributed { .. } => Role::Distributed { fill: array.fill_as(&stored, ByteOrder::Little)? },
            other => other.clone(),
        };
        let share = array.share.stored_as(&stored, ByteOrder::Little, &Misfits::default())?;
        let mut form = Form::of(&stored, if role.is_list() { &[0] } else { share.part.whole() })?;
        form.is_rank_local = role == Role::RankLocal;
        if form.bytes().is_none() {
            return Err(Error::invalid(format!("{form} is larger than any file")));
        }
        Ok(Self { name: array.name, form, role, entries: share.into_packed_entries()? })
    }

    pub fn own_bytes(&self) -> u64 {
        self.entries.iter().map(|entry| entry.file_type.size()).sum()
    }

    fn file_order(&self) -> (Reverse<u64>, &str) {
        (Reverse(self.form.dtype.bits()), &self.name)
    }
}

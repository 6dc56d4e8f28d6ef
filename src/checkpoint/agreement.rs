//! The check that all ranks are about to save the same arrays, with a message that names the difference.

use std::cmp::Ordering;
use std::fmt;

use serde::{Deserialize, Serialize};

use super::form::Form;
use super::tensor::Tensor;
use crate::array::Role;
use crate::{Error, ErrorKind, Result};

/// What a range of ranks wants to save.
#[derive(Serialize, Deserialize)]
pub(super) struct Proposal {
    first_rank: usize,
    step: u64,
    /// Encoded, because ranks nearly always agree and comparing bytes is all that it then takes.
    #[serde(with = "serde_bytes")]
    declarations: Vec<u8>,
    /// The bytes that these ranks hold of each per-rank array.
    pub per_rank_bytes: Vec<u64>,
}

#[derive(PartialEq, Deserialize)]
struct Declaration {
    name: String,
    form: Form,
    role: Role,
}

impl Proposal {
    /// `arrays` must be in an order that does not depend on the rank.
    pub fn new(rank: usize, step: u64, arrays: &[Tensor<'_>]) -> Self {
        let declarations: Vec<_> = arrays.iter().map(|array| (&array.name, &array.form, &array.role)).collect();
        let declarations = postcard::to_stdvec(&declarations).expect("strings and numbers serialise into a vector");
        let per_rank_bytes = arrays.iter().filter(|array| array.role.is_list()).map(Tensor::own_bytes).collect();
        Self { first_rank: rank, step, declarations, per_rank_bytes }
    }

    pub fn combine(mut self, higher: Self) -> Result<Self> {
        if (self.step, &self.declarations) != (higher.step, &higher.declarations) {
            return Err(Error::new(ErrorKind::Mismatch, self.difference(&higher)));
        }
        self.per_rank_bytes = add_each(self.per_rank_bytes, higher.per_rank_bytes);
        Ok(self)
    }

    fn difference(&self, other: &Self) -> String {
        let (rank, other_rank) = (self.first_rank, other.first_rank);
        if self.step != other.step {
            return format!("rank {rank} saves step {}, but rank {other_rank} saves step {}", self.step, other.step);
        }
        let only = |name: &str, rank: usize, lacking: usize| {
            format!("rank {rank} saves array {name:?}, but rank {lacking} does not; a rank may give an empty part")
        };
        let (mut ours, mut theirs) = (self.by_name().into_iter(), other.by_name().into_iter());
        loop {
            match (ours.next(), theirs.next()) {
                (Some(our), Some(their)) => match our.name.cmp(&their.name) {
                    Ordering::Less => return only(&our.name, rank, other_rank),
                    Ordering::Greater => return only(&their.name, other_rank, rank),
                    Ordering::Equal if our == their => {}
                    Ordering::Equal if our.to_string() == their.to_string() => {
                        return format!(
                            "array {:?} is {our}, but ranks {rank} and {other_rank} give different values",
                            our.name
                        );
                    }
                    Ordering::Equal => {
                        return format!(
                            "array {:?} is {our} on rank {rank}, but {their} on rank {other_rank}",
                            our.name
                        );
                    }
                },
                (Some(our), None) => return only(&our.name, rank, other_rank),
                (None, Some(their)) => return only(&their.name, other_rank, rank),
                (None, None) => return format!("ranks {rank} and {other_rank} run different versions of fcoll"),
            }
        }
    }

    fn by_name(&self) -> Vec<Declaration> {
        let mut declarations: Vec<Declaration> = postcard::from_bytes(&self.declarations).unwrap_or_default();
        declarations.sort_by(|a, b| a.name.cmp(&b.name));
        declarations
    }
}

impl fmt::Display for Declaration {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let form = &self.form;
        let list_element = || Form { shape: form.shape[1..].to_vec(), ..form.clone() };
        match self.role {
            Role::Distributed { fill: None } => write!(f, "{form}"),
            Role::Distributed { fill: Some(_) } => write!(f, "{form} with a fill value"),
            Role::PerRank => write!(f, "per-rank {}", list_element()),
            Role::RankLocal => write!(f, "rank-local {}", list_element()),
            Role::Replicated { .. } => write!(f, "replicated {form}"),
        }?;
        form.element.iter().try_for_each(|element| write!(f, " of {element}"))
    }
}

/// Saturates, which the check of the file's size then refuses.
pub(super) fn add_each(mut sums: Vec<u64>, more: Vec<u64>) -> Vec<u64> {
    sums.iter_mut().zip(more).for_each(|(sum, more)| *sum = sum.saturating_add(more));
    sums
}

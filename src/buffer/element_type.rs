//! What an array's elements are, known at run time.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::Result;
use crate::datatype::{Datatype, Primitive, Primitives};

/// The type of an array's elements: which numbers they hold, in which order and under which names. It says nothing of
/// padding or byte order. It displays as Rust spells it.
///
/// ```
/// use fcoll::{ElementType, Primitive};
///
/// #[derive(Clone, Copy)]
/// struct Particle { id: u32, position: [f64; 3] }
/// fcoll::record!(Particle { id, position });
///
/// assert_eq!(ElementType::of::<f32>(), ElementType::Number(Primitive::F32));
/// assert_eq!(ElementType::of::<Particle>().to_string(), "{id: u32, position: [f64; 3]}");
/// assert_eq!(ElementType::of::<Particle>().size_bytes(), 28);
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub enum ElementType {
    /// One number, or a boolean.
    Number(Primitive),
    /// A real and an imaginary part of this type.
    Complex(Primitive),
    /// So many items of one type.
    Array(Arc<ElementType>, u64),
    /// Named fields. Where their names are not known, they are empty.
    Record(Arc<[(String, ElementType)]>),
}

/// Adjacent numbers of one type.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct NumberRun {
    pub primitive: Primitive,
    pub count: u64,
}

impl ElementType {
    /// `count` items of this type, as one element.
    #[must_use]
    pub fn array_of(self, count: u64) -> Self {
        Self::Array(Arc::new(self), count)
    }

    /// The size of one element without padding, or `u64::MAX` if that overflows.
    pub fn size_bytes(&self) -> u64 {
        self.sum_over_numbers(Primitive::size)
    }

    /// The datatype of one element without padding.
    pub fn datatype(&self) -> Result<Datatype> {
        match self {
            Self::Number(primitive) => Ok(Datatype::primitive(*primitive)),
            Self::Complex(primitive) => Datatype::primitive(*primitive).contiguous(2),
            Self::Array(item, count) => item.datatype()?.contiguous(*count),
            Self::Record(fields) => {
                let mut members = Vec::with_capacity(fields.len());
                let mut end_bytes = 0_i64;
                for (_, field) in fields.iter() {
                    let member = field.datatype()?;
                    let start_bytes = end_bytes;
                    end_bytes = end_bytes.saturating_add(member.extent());
                    members.push((1, start_bytes, member));
                }
                Datatype::structure(&members)?.resized(0, end_bytes)
            }
        }
    }

    /// The numbers that `datatype` names, as one element whose fields have no names.
    pub(crate) fn of_datatype(datatype: &Datatype) -> Self {
        let period = datatype.primitives();
        Self::of_period(period).repeated(datatype.size() / period.period_bytes())
    }

    pub(super) fn of_period(period: &Primitives) -> Self {
        match period {
            Primitives::Uniform(primitive) => Self::Number(*primitive),
            Primitives::Mixed(pattern) => {
                let field = |(count, member): &(u64, _)| (String::new(), Self::of_period(member).repeated(*count));
                Self::Record(pattern.runs().iter().map(field).collect())
            }
        }
    }

    /// Like [`array_of`](Self::array_of), except that one item stays as it is.
    pub(crate) fn repeated(self, count: u64) -> Self {
        if count == 1 { self } else { self.array_of(count) }
    }

    /// What is left once all enclosing arrays are taken away.
    pub(crate) fn innermost(&self) -> &Self {
        match self {
            Self::Array(item, _) => item.innermost(),
            other => other,
        }
    }

    /// The fields, if this is a record that knows their names.
    pub(crate) fn named_fields(&self) -> Option<&[(String, Self)]> {
        match self {
            Self::Record(fields) if fields.iter().all(|(name, _)| !name.is_empty()) => Some(fields),
            _ => None,
        }
    }

    /// How many numbers one element holds, or `u64::MAX` if there are more.
    pub(crate) fn numbers(&self) -> u64 {
        self.sum_over_numbers(|_| 1)
    }

    /// The size of the largest number.
    pub(crate) fn widest_number_bytes(&self) -> u64 {
        match self {
            Self::Number(primitive) | Self::Complex(primitive) => primitive.size(),
            Self::Array(item, _) => item.widest_number_bytes(),
            Self::Record(fields) => fields.iter().map(|(_, field)| field.widest_number_bytes()).max().unwrap_or(0),
        }
    }

    /// The numbers of one element in order. The list can be as long as the element.
    pub(crate) fn number_runs(&self) -> Vec<NumberRun> {
        let mut runs = Vec::new();
        self.append_runs(1, &mut runs);
        runs
    }

    /// The same structure with other numbers.
    pub(crate) fn with_numbers(&self, replace: &impl Fn(Primitive) -> Primitive) -> Self {
        match self {
            Self::Number(primitive) => Self::Number(replace(*primitive)),
            Self::Complex(primitive) => Self::Complex(replace(*primitive)),
            Self::Array(item, count) => item.with_numbers(replace).array_of(*count),
            Self::Record(fields) => {
                Self::Record(fields.iter().map(|(name, field)| (name.clone(), field.with_numbers(replace))).collect())
            }
        }
    }

    fn sum_over_numbers(&self, weight: fn(Primitive) -> u64) -> u64 {
        match self {
            Self::Number(primitive) => weight(*primitive),
            Self::Complex(primitive) => 2 * weight(*primitive),
            Self::Array(item, count) => item.sum_over_numbers(weight).saturating_mul(*count),
            Self::Record(fields) => {
                fields.iter().map(|(_, field)| field.sum_over_numbers(weight)).fold(0, u64::saturating_add)
            }
        }
    }

    fn append_runs(&self, copies: u64, runs: &mut Vec<NumberRun>) {
        match self {
            _ if copies == 0 => {}
            Self::Number(primitive) => append_run(runs, NumberRun { primitive: *primitive, count: copies }),
            Self::Complex(primitive) => Self::Number(*primitive).append_runs(copies.saturating_mul(2), runs),
            Self::Array(item, count) => item.append_runs(copies.saturating_mul(*count), runs),
            Self::Record(fields) => {
                let mut one_copy = Vec::new();
                fields.iter().for_each(|(_, field)| field.append_runs(1, &mut one_copy));
                match one_copy[..] {
                    [] => {}
                    [only] => Self::Number(only.primitive).append_runs(only.count.saturating_mul(copies), runs),
                    _ => (0..copies).flat_map(|_| &one_copy).for_each(|run| append_run(runs, *run)),
                }
            }
        }
    }
}

fn append_run(runs: &mut Vec<NumberRun>, run: NumberRun) {
    match runs.last_mut() {
        Some(last) if last.primitive == run.primitive => last.count = last.count.saturating_add(run.count),
        _ => runs.push(run),
    }
}

impl fmt::Display for ElementType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Number(primitive) => f.write_str(&format!("{primitive:?}").to_lowercase()),
            Self::Complex(primitive) => write!(f, "Complex<{}>", Self::Number(*primitive)),
            Self::Array(item, count) => write!(f, "[{item}; {count}]"),
            Self::Record(fields) => {
                let describe = |(name, field): &(String, Self)| match name.is_empty() {
                    true => field.to_string(),
                    false => format!("{}: {field}", name.escape_debug()),
                };
                write!(f, "{{{}}}", fields.iter().map(describe).collect::<Vec<_>>().join(", "))
            }
        }
    }
}

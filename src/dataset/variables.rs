//! Finding a dataset's variables by name, and placing a part in one of them.

use std::collections::HashMap;

use crate::array::Part;
use crate::schema::{Schema, Variable};
use crate::{Block, ByteOrder, Error, ErrorKind, Result};

/// An error lists at most so many of the variables that there are.
const LISTED_NAMES: usize = 8;

pub(super) struct Variables {
    pub schema: Schema,
    /// For each variable of the schema.
    byte_orders: Vec<ByteOrder>,
    numbers: HashMap<String, usize>,
}

/// A variable that a call names.
#[derive(Clone, Copy)]
pub(super) struct Found<'v> {
    pub number: usize,
    pub variable: &'v Variable,
    pub byte_order: ByteOrder,
}

impl Variables {
    pub fn new(schema: Schema, byte_order_of: impl Fn(usize) -> ByteOrder) -> Self {
        let numbered = schema.variables.iter().enumerate();
        let numbers = numbered.map(|(number, variable)| (variable.name.clone(), number)).collect();
        let byte_orders = (0..schema.variables.len()).map(byte_order_of).collect();
        Self { schema, byte_orders, numbers }
    }

    pub fn find(&self, name: &str) -> Result<Found<'_>> {
        if let Some(&number) = self.numbers.get(name) {
            return Ok(Found {
                number,
                variable: &self.schema.variables[number],
                byte_order: self.byte_orders[number],
            });
        }
        if let Some(unreadable) = self.schema.unreadable.iter().find(|unreadable| unreadable.name == name) {
            return Err(Error::new(ErrorKind::Unsupported, format!("variable {name:?}: {}", unreadable.cause)));
        }
        let names: Vec<&str> = self.schema.variables.iter().take(LISTED_NAMES).map(Variable::name).collect();
        let more = match self.schema.variables.len() - names.len() {
            0 => String::new(),
            count => format!(" and {count} more"),
        };
        Err(Error::invalid(format!("the dataset has no variable {name:?}; it has {names:?}{more}")))
    }
}

impl Found<'_> {
    /// The lengths of its dimensions, without the unlimited one.
    pub fn fixed_shape(&self) -> Vec<u64> {
        self.variable.lengths.iter().flatten().copied().collect()
    }

    /// How many steps a part of an array of `whole` spans: one if it lacks the unlimited dimension, and `None` in a
    /// variable without steps.
    pub fn steps_of(&self, whole: &[u64]) -> Result<Option<u64>> {
        let fixed_shape = self.fixed_shape();
        let has_steps = self.variable.has_steps();
        match whole.split_first() {
            _ if whole == fixed_shape => Ok(has_steps.then_some(1)),
            Some((&steps, rest)) if has_steps && rest == fixed_shape => Ok(Some(steps)),
            _ => {
                let subject = if has_steps { "one of its steps" } else { "it" };
                Err(Error::invalid(format!("the part is one of {whole:?}, but {subject} has shape {fixed_shape:?}")))
            }
        }
    }
}

/// `count` rows from `first` on, of an array whose shape has at least one axis.
pub(super) fn rows_of(whole: &[u64], first: u64, count: u64) -> Part {
    let mut block = Block { start: vec![0; whole.len()], shape: whole.to_vec() };
    block.start[0] = first;
    block.shape[0] = count;
    Part::block(whole, &block)
}

//! Declaring a schema, one call after another.

use super::attribute::{Attribute, Attributes, Numbers};
use super::model::{Compression, Dimension, FILL_VALUE, Group, Schema, Subject, Variable};
use crate::{Element, ElementType, Error, Result};

impl Schema {
    /// A schema with nothing in it.
    pub fn new() -> Self {
        Self::default()
    }

    /// Declares a dimension, for the variables of all groups.
    pub fn dimension(mut self, name: impl Into<String>, length: u64) -> Self {
        self.dimensions.push(Dimension { name: name.into(), length: Some(length) });
        self
    }

    /// Declares the one dimension along which steps are appended. A variable that has it has it first.
    pub fn unlimited(mut self, name: impl Into<String>) -> Self {
        self.dimensions.push(Dimension { name: name.into(), length: None });
        self
    }

    /// Declares a variable of numbers, complex numbers or booleans over dimensions that were declared before.
    ///
    /// A name such as `surface/temperature` puts it in a group. A variable that has the name of its one dimension is
    /// that dimension's coordinate.
    pub fn variable<'a, T: Element>(self, name: impl Into<String>, dimensions: impl AsRef<[&'a str]>) -> Self {
        self.variable_of_type(name, ElementType::of::<T>(), dimensions.as_ref())
    }

    /// Like [`variable`](Self::variable), for a type that is known only at run time.
    pub fn variable_of_type(mut self, name: impl Into<String>, element: ElementType, dimensions: &[&str]) -> Self {
        let name = name.into();
        let find = |wanted: &&str| {
            let found = self.dimensions.iter().find(|dimension| dimension.name == *wanted);
            found.ok_or_else(|| Error::invalid(format!("its dimension {wanted:?} has not been declared")))
        };
        let found = match element {
            ElementType::Number(_) | ElementType::Complex(_) => dimensions.iter().map(find).collect(),
            _ => Err(Error::invalid(format!(
                "its elements are {element}; give each field a variable, or the components a dimension"
            ))),
        };
        let dimensions: Vec<&Dimension> = match found {
            Ok(dimensions) => dimensions,
            Err(error) => return self.fail(error.context(format_args!("variable {name:?}"))),
        };
        let variable = Variable::new(name, element, &dimensions);
        self.declare_groups_above(&variable.name);
        self.subject = Subject::Variable(self.variables.len());
        self.variables.push(variable);
        self
    }

    /// Declares a variable of characters, which netCDF calls `char`. They are written and read as `u8`. By custom each
    /// string lies along the last dimension, and is padded with zeros.
    pub fn text_variable<'a>(self, name: impl Into<String>, dimensions: impl AsRef<[&'a str]>) -> Self {
        self.variable::<u8>(name, dimensions).set("text", |variable| variable.is_text = true)
    }

    /// Declares a group, so that the attributes which follow are its own. The empty name is the dataset as a whole.
    pub fn group(mut self, name: &str) -> Self {
        self.subject = Subject::Root;
        if !name.is_empty() {
            self.declare_groups_above(name);
            self.subject = Subject::Group(self.declare_group(name));
        }
        self
    }

    /// Sets an attribute of the variable or group declared last or, before any, of the dataset as a whole.
    pub fn attribute(mut self, name: impl Into<String>, value: impl Into<Attribute>) -> Self {
        let (name, value) = (name.into(), value.into());
        let attributes = match self.subject {
            Subject::Root => &mut self.attributes,
            Subject::Group(group) => &mut self.groups[group].attributes,
            Subject::Variable(_) if name == FILL_VALUE => return self.set_fill(value),
            Subject::Variable(variable) => &mut self.variables[variable].attributes,
        };
        attributes.set(name, value);
        self
    }

    /// Sets what the variable's elements hold until they are written, and tells readers that it means "missing".
    /// Without it they hold NaN, or zero in a variable of integers.
    pub fn fill<T: Element>(self, value: T) -> Self {
        self.set_fill(Attribute::Numbers(Numbers::of(&[value])))
    }

    /// Compresses the variable with [`Compression::Default`].
    pub fn compressed(self) -> Self {
        self.compression(Compression::Default)
    }

    /// Chooses how the variable is compressed.
    pub fn compression(self, compression: Compression) -> Self {
        self.set("compression", |variable| variable.compression = compression)
    }

    /// Sets the shape of the variable's chunks: the boxes that are compressed, checked and read as one.
    pub fn chunks(self, shape: impl Into<Vec<u64>>) -> Self {
        self.set("chunks", |variable| variable.chunks = Some(shape.into()))
    }

    /// Sets the shape of the variable's shards in Zarr: the boxes of whole chunks that share a file. With the shape of
    /// a chunk, each chunk is a plain file.
    pub fn shards(self, shape: impl Into<Vec<u64>>) -> Self {
        self.set("shards", |variable| variable.shards = Some(shape.into()))
    }

    /// Whether each of the variable's chunks has a checksum, as they do by default.
    pub fn checksum(self, checksum: bool) -> Self {
        self.set("checksum", |variable| variable.checksum = checksum)
    }

    fn set_fill(self, value: Attribute) -> Self {
        self.try_set("fill", |variable| {
            let one_number = value.numbers().filter(|numbers| numbers.count() == 1);
            let number = one_number.ok_or_else(|| Error::invalid("its fill value must be one number"))?;
            variable.fill = number.converted(&variable.element).map_err(|error| error.context("its fill value"))?;
            variable.attributes.set(FILL_VALUE.into(), Attribute::Numbers(variable.fill.clone()));
            Ok(())
        })
    }

    fn set(self, setting: &str, change: impl FnOnce(&mut Variable)) -> Self {
        self.try_set(setting, |variable| {
            change(variable);
            Ok(())
        })
    }

    fn try_set(mut self, setting: &str, change: impl FnOnce(&mut Variable) -> Result<()>) -> Self {
        let Subject::Variable(number) = self.subject else {
            return self.fail(Error::invalid(format!("`{setting}` must follow the variable that it applies to")));
        };
        let variable = &mut self.variables[number];
        match change(variable).map_err(|error| error.context(format_args!("variable {:?}", variable.name))) {
            Ok(()) => self,
            Err(error) => self.fail(error),
        }
    }

    fn declare_groups_above(&mut self, name: &str) {
        for (slash, _) in name.match_indices('/') {
            self.declare_group(&name[..slash]);
        }
    }

    fn declare_group(&mut self, name: &str) -> usize {
        // From the end, because the variables of a group are usually declared together.
        self.groups.iter().rposition(|group| group.name == name).unwrap_or_else(|| {
            self.groups.push(Group { name: name.into(), attributes: Attributes::default() });
            self.groups.len() - 1
        })
    }

    fn fail(mut self, error: Error) -> Self {
        self.error.get_or_insert(error);
        self
    }
}

//! An array of the input, and the variables that it becomes. A dataset has no structs, so each field gets its own.

use fcoll::ElementType;

use crate::stored::bytes_of;

#[derive(Clone)]
pub struct Array {
    pub name: String,
    pub element: ElementType,
    /// Of what is copied at once: all of it, one of its steps, or several.
    pub shape: Vec<u64>,
    /// The shape of the input's chunks, if it has any.
    pub chunks: Option<Vec<u64>>,
    pub columns: Vec<Column>,
}

/// One variable's part of each element of an array.
#[derive(Clone)]
pub struct Column {
    pub variable: String,
    /// A number, or a complex one.
    pub element: ElementType,
    /// The axes that the variable has after the array's, where the field is itself an array.
    pub inner_shape: Vec<u64>,
    /// How far apart neighbours along those axes lie in the array's element.
    inner_strides_bytes: Vec<u64>,
    offset_bytes: u64,
}

impl Array {
    pub fn new(name: &str, element: &ElementType, shape: Vec<u64>) -> Self {
        let whole_element = Column {
            variable: name.into(),
            element: element.clone(),
            inner_shape: Vec::new(),
            inner_strides_bytes: Vec::new(),
            offset_bytes: 0,
        };
        let mut columns = Vec::new();
        whole_element.split_into(&mut columns);
        Self { name: name.into(), element: element.clone(), shape, chunks: None, columns }
    }

    pub fn size_bytes(&self) -> u64 {
        bytes_of(&self.element, &self.shape)
    }
}

impl Column {
    /// Takes its element apart until only numbers are left.
    fn split_into(mut self, columns: &mut Vec<Self>) {
        match self.element.clone() {
            ElementType::Array(item, count) => {
                self.inner_shape.push(count);
                self.inner_strides_bytes.push(item.size_bytes());
                Self { element: (*item).clone(), ..self }.split_into(columns);
            }
            ElementType::Record(fields) => {
                for (number, (name, field)) in fields.iter().enumerate() {
                    let variable = match name.as_str() {
                        "" => format!("{}.{number}", self.variable),
                        name => format!("{}.{name}", self.variable),
                    };
                    Self { variable, element: field.clone(), ..self.clone() }.split_into(columns);
                    self.offset_bytes += field.size_bytes();
                }
            }
            _ => columns.push(self),
        }
    }

    /// This column's numbers from `records`, which are elements of `record_bytes` each.
    pub fn gather(&self, records: &[u8], record_bytes: usize) -> Vec<u8> {
        if records.is_empty() {
            return Vec::new();
        }
        let mut offsets = vec![self.offset_bytes as usize];
        for (&count, &stride_bytes) in self.inner_shape.iter().zip(&self.inner_strides_bytes) {
            let along = |outer: &usize| (*outer..).step_by(stride_bytes.max(1) as usize).take(count as usize);
            offsets = offsets.iter().flat_map(along).collect();
        }
        let number_bytes = self.element.size_bytes() as usize;
        let mut numbers = Vec::with_capacity(records.len() / record_bytes * offsets.len() * number_bytes);
        for record in records.chunks(record_bytes) {
            offsets.iter().for_each(|&offset| numbers.extend_from_slice(&record[offset..offset + number_bytes]));
        }
        numbers
    }
}

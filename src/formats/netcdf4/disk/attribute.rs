//! Attribute messages.

use super::bytes::{Fields, Put};
use super::dataspace::Dataspace;
use super::datatype::StoredType;
use super::global_heap::HeapWriter;
use super::header::MAX_MESSAGE_BYTES;
use crate::Result;

/// The data of an attribute that fits one message beside any name, type and shape that fcoll gives it.
pub const MAX_ATTRIBUTE_BYTES: usize = MAX_MESSAGE_BYTES - 535;

const HAS_SHARED_TYPE: u8 = 0x01;

#[derive(Clone)]
pub struct StoredAttribute {
    pub name: Vec<u8>,
    pub datatype: StoredType,
    pub space: Dataspace,
    pub data: AttributeData,
}

#[derive(Clone)]
pub enum AttributeData {
    /// The elements as the file has them.
    Inline(Vec<u8>),
    /// The string that each element points to.
    Strings(Vec<Vec<u8>>),
}

impl StoredAttribute {
    /// The data comes as it is, inline. `find_type` resolves a shared message.
    pub fn parse(body: &[u8], find_type: impl FnOnce(&[u8]) -> Result<StoredType>) -> Result<Self> {
        let mut fields = Fields::new(body, "an attribute");
        let version = fields.version(1..=3)?;
        let has_shared_type = fields.byte()? & HAS_SHARED_TYPE != 0 && version > 1;
        let (name_bytes, type_bytes, space_bytes) = (fields.number(2)?, fields.number(2)?, fields.number(2)?);
        // The character set of the name.
        fields.skip(if version == 3 { 1 } else { 0 })?;
        let padding_bytes = if version == 1 { 8 } else { 1 };
        let name = Fields::new(fields.take(name_bytes.next_multiple_of(padding_bytes))?, "an attribute").name(1)?;
        let datatype = fields.take(type_bytes.next_multiple_of(padding_bytes))?;
        let datatype = if has_shared_type { find_type(datatype)? } else { StoredType::parse(datatype)? };
        let space = Dataspace::parse(fields.take(space_bytes.next_multiple_of(padding_bytes))?)?;
        let data = fields.take(space.elements().saturating_mul(datatype.size_bytes))?;
        Ok(Self { name: name.into(), datatype, space, data: AttributeData::Inline(data.into()) })
    }

    pub fn encode(&self, heap: &mut HeapWriter) -> Vec<u8> {
        let space = self.space.encode();
        let mut bytes = vec![3, 0];
        bytes.put(self.name.len() as u64 + 1, 2);
        bytes.put(self.datatype.bytes.len() as u64, 2);
        bytes.put(space.len() as u64, 2);
        bytes.push((!self.name.is_ascii()).into());
        bytes.extend(&self.name);
        bytes.push(0);
        bytes.extend(&self.datatype.bytes);
        bytes.extend(space);
        match &self.data {
            AttributeData::Inline(data) => bytes.extend(data),
            AttributeData::Strings(strings) => bytes.extend(strings.iter().flat_map(|string| heap.store(string, 1))),
        }
        bytes
    }
}

//! The global heap, which holds strings and lists of varying length.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use super::bytes::{Fields, Put, damaged};
use super::reader::Reader;
use crate::Result;

const STRUCTURE: &str = "a global heap";
/// With the version.
const SIGNATURE: &[u8] = b"GCOL\x01\0\0\0";
/// Both a collection and each of its objects start with a header of this length.
const HEADER_BYTES: usize = 16;
/// libhdf5 reads this much of any collection.
const LEAST_COLLECTION_BYTES: usize = 4096;
/// A collection ends once it is this long, well before its objects' numbers outgrow their two bytes.
const FULL_COLLECTION_BYTES: usize = 512 << 10;

/// The collections that have been read, by address, and their objects by number.
#[derive(Default)]
pub struct HeapReader(HashMap<u64, HashMap<u64, Vec<u8>>>);

impl HeapReader {
    /// What an element of variable length points to: a list of items of `item_bytes` each.
    pub fn fetch(&mut self, reader: &mut Reader<'_>, element: &[u8], item_bytes: u64) -> Result<Vec<u8>> {
        let mut fields = Fields::new(element, STRUCTURE);
        let (len_bytes, address, number) = (fields.number(4)? * item_bytes, fields.number(8)?, fields.number(4)?);
        if len_bytes == 0 {
            return Ok(Vec::new());
        }
        let objects = match self.0.entry(address) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(unknown) => unknown.insert(read_collection(reader, address)?),
        };
        let object = objects.get(&number).ok_or_else(|| damaged(format!("{STRUCTURE} lacks its object {number}")))?;
        let bytes = Fields::new(object, STRUCTURE).take(len_bytes)?;
        reader.charge(len_bytes)?;
        Ok(bytes.to_vec())
    }
}

fn read_collection(reader: &mut Reader<'_>, address: u64) -> Result<HashMap<u64, Vec<u8>>> {
    let header = reader.read_signed(address, HEADER_BYTES as u64, SIGNATURE, STRUCTURE)?;
    let collection = reader.read(address, Fields::new(&header, STRUCTURE).number(8)?, STRUCTURE)?;
    let mut fields = Fields::new(&collection, STRUCTURE);
    fields.skip(HEADER_BYTES as u64)?;
    let mut objects = HashMap::new();
    while fields.rest().len() >= HEADER_BYTES {
        let number = fields.number(2)?;
        // Object 0 is the free space at the end.
        if number == 0 {
            break;
        }
        fields.skip(6)?;
        let len_bytes = fields.number(8)?;
        objects.insert(number, fields.take(len_bytes)?.to_vec());
        fields.skip(len_bytes.next_multiple_of(8) - len_bytes)?;
    }
    Ok(objects)
}

/// Makes collections, one after another.
pub struct HeapWriter {
    first_address: u64,
    finished: Vec<u8>,
    /// The objects of the collection that is being filled.
    objects: Vec<u8>,
    count: u64,
}

impl HeapWriter {
    pub fn new(first_address: u64) -> Self {
        Self { first_address, finished: Vec::new(), objects: Vec::new(), count: 0 }
    }

    /// Stores a list of items of `item_bytes` each, and returns the element that points to it.
    pub fn store(&mut self, bytes: &[u8], item_bytes: usize) -> Vec<u8> {
        if self.objects.len() >= FULL_COLLECTION_BYTES {
            self.end_collection();
        }
        self.count += 1;
        self.objects.put(self.count, 8);
        self.objects.put(bytes.len() as u64, 8);
        self.objects.extend(bytes);
        self.objects.resize(self.objects.len().next_multiple_of(8), 0);

        let mut element = Vec::new();
        element.put((bytes.len() / item_bytes) as u64, 4);
        element.put(self.first_address + self.finished.len() as u64, 8);
        element.put(self.count, 4);
        element
    }

    pub fn finish(mut self) -> Vec<u8> {
        if self.count > 0 {
            self.end_collection();
        }
        self.finished
    }

    fn end_collection(&mut self) {
        let used_bytes = HEADER_BYTES + self.objects.len();
        let len_bytes = (used_bytes + HEADER_BYTES).max(LEAST_COLLECTION_BYTES);
        let end = self.finished.len() + len_bytes;
        self.finished.extend(SIGNATURE);
        self.finished.put(len_bytes as u64, 8);
        self.finished.append(&mut self.objects);
        self.finished.put(0, 8);
        self.finished.put((len_bytes - used_bytes) as u64, 8);
        self.finished.resize(end, 0);
        self.count = 0;
    }
}

//! Reading every object that can be reached from the root group.

use std::collections::HashMap;

use super::attribute::{AttributeData, StoredAttribute};
use super::btree2;
use super::bytes::{Fields, damaged};
use super::dataspace::Dataspace;
use super::datatype::{Class, StoredType};
use super::filters::Filter;
use super::fractal_heap::FractalHeap;
use super::global_heap::HeapReader;
use super::header::{self, IS_SHARED, Message, kind};
use super::layout::{Layout, parse_fill};
use super::links::{Link, Target, read_symbol_table};
use super::object::{Body, Dataset, Object, SCALES_ATTRIBUTE, USERS_ATTRIBUTE};
use super::reader::Reader;
use crate::Result;

/// The messages that an object is rebuilt without: what they say is written anew, or may be left out.
const REBUILT: [u16; 11] = [
    kind::DATASPACE,
    kind::DATATYPE,
    kind::LINK_INFO,
    kind::LINK,
    kind::GROUP_INFO,
    kind::SYMBOL_TABLE,
    kind::ATTRIBUTE,
    kind::ATTRIBUTE_INFO,
    kind::REFERENCE_COUNT,
    kind::MODIFICATION_TIME,
    kind::OLD_MODIFICATION_TIME,
];
/// The messages that hold no address of an object, and so stay true when the objects move.
const KEPT: [u16; 6] = [kind::FILL, kind::OLD_FILL, kind::FILTERS, kind::LAYOUT, kind::EXTERNAL_FILES, kind::COMMENT];

pub struct Loaded {
    pub objects: Vec<Object>,
    /// Why the objects cannot be written anew, if they cannot.
    pub obstacle: Option<String>,
    /// Whether an attribute points to parts of the file that were not loaded.
    pub has_unknown_parts: bool,
}

pub fn load_objects(reader: Reader<'_>, root_address: u64) -> Result<Loaded> {
    let mut loader = Loader {
        reader,
        heap: HeapReader::default(),
        named_types: HashMap::new(),
        found: vec![(root_address, "/".into())],
        positions: HashMap::from([(root_address, 0)]),
        scale_addresses: Vec::new(),
        loaded: Loaded { objects: Vec::new(), obstacle: None, has_unknown_parts: false },
    };
    while let Some((address, name)) = loader.found.get(loader.loaded.objects.len()).cloned() {
        let object = loader.load(address).map_err(|error| error.context(format_args!("the object {name:?}")))?;
        loader.loaded.objects.push(object);
    }
    if !matches!(loader.loaded.objects[0].body, Body::Group(_)) {
        return Err(damaged("its root is not a group"));
    }
    loader.attach_scales();
    Ok(loader.loaded)
}

struct Loader<'f> {
    reader: Reader<'f>,
    heap: HeapReader,
    named_types: HashMap<u64, StoredType>,
    /// The address and first name of each object that a link leads to, in the order in which they are loaded.
    found: Vec<(u64, String)>,
    positions: HashMap<u64, usize>,
    /// For each dataset that has dimension scales, its position and their addresses along each axis.
    scale_addresses: Vec<(usize, Vec<Vec<u64>>)>,
    loaded: Loaded,
}

impl Loader<'_> {
    fn load(&mut self, address: u64) -> Result<Object> {
        let mut messages = header::read(&mut self.reader, address)?;
        let mut datatype = None;
        for message in &messages {
            match (message.kind, message.flags & IS_SHARED != 0) {
                (kind::DATATYPE, true) => datatype = Some(self.named_type(&message.body)?),
                (kind::DATATYPE, false) => datatype = Some(StoredType::parse(&message.body)?),
                (_, true) => return header::shared_address(&message.body).and(Err(damaged("it shares a message"))),
                (kind, _) if KEPT.contains(&kind) || REBUILT.contains(&kind) => {}
                (kind, _) => self.note_obstacle(&format!("has a message of the unknown type {kind}")),
            }
        }
        let body = match (datatype, find(&messages, kind::LAYOUT)) {
            (Some(datatype), Some(layout)) => {
                if datatype.has_references {
                    self.note_obstacle("holds references to objects");
                }
                Body::Dataset(Box::new(parse_dataset(datatype, layout, &messages)?))
            }
            (Some(datatype), None) => Body::NamedType(datatype),
            (None, _) => Body::Group(self.links(&messages)?),
        };
        let attributes = self.attributes(&messages)?;
        messages.retain(|message| KEPT.contains(&message.kind));
        Ok(Object { body, attributes, kept: messages })
    }

    fn note_obstacle(&mut self, cause: &str) {
        let name = &self.found[self.loaded.objects.len()].1;
        self.loaded.obstacle.get_or_insert_with(|| format!("its object {name:?} {cause}"));
    }

    /// The type that a shared message points to.
    fn named_type(&mut self, shared: &[u8]) -> Result<StoredType> {
        let address = header::shared_address(shared)?;
        if !self.named_types.contains_key(&address) {
            let messages = header::read(&mut self.reader, address)?;
            let message = find(&messages, kind::DATATYPE).ok_or_else(|| damaged("its named type is no type"))?;
            self.named_types.insert(address, StoredType::parse(&message.body)?);
        }
        let datatype = &self.named_types[&address];
        self.reader.charge(datatype.bytes.len() as u64)?;
        Ok(datatype.clone())
    }

    /// In the order of their creation if the group knows it, and otherwise by name.
    fn links(&mut self, messages: &[Message]) -> Result<Vec<Link>> {
        let mut links = Vec::new();
        for message in messages {
            match message.kind {
                kind::LINK => links.push(Link::parse(&message.body)?),
                kind::SYMBOL_TABLE => {
                    links.extend(read_symbol_table(&mut self.reader, &message.body)?.into_iter().map(|link| (0, link)));
                }
                // A record has the hash of the name, and then the link's place in the heap.
                kind::LINK_INFO => self.for_each_dense(&message.body, 8, |reader, heap, mut record| {
                    record.skip(4)?;
                    links.push(Link::parse(&heap.fetch(reader, record.rest())?)?);
                    Ok(())
                })?,
                _ => {}
            }
        }
        links.sort_by(|(order, link), (other_order, other)| (order, &link.name).cmp(&(other_order, &other.name)));
        for (_, link) in &mut links {
            if let Target::Object(address) = link.target {
                let position = *self.positions.entry(address).or_insert(self.found.len());
                if position == self.found.len() {
                    self.found.push((address, String::from_utf8_lossy(&link.name).into()));
                }
                link.target = Target::Object(position as u64);
            }
        }
        Ok(links.into_iter().map(|(_, link)| link).collect())
    }

    fn attributes(&mut self, messages: &[Message]) -> Result<Vec<StoredAttribute>> {
        let mut bodies = Vec::new();
        for message in messages {
            match message.kind {
                kind::ATTRIBUTE => bodies.push((u64::from(message.order), message.body.clone())),
                // A record has the attribute's place in the heap, flags, and then its order.
                kind::ATTRIBUTE_INFO => self.for_each_dense(&message.body, 2, |reader, heap, mut record| {
                    let body = heap.fetch(reader, record.take(8)?)?;
                    record.skip(1)?;
                    bodies.push((record.number(4)?, body));
                    Ok(())
                })?,
                _ => {}
            }
        }
        bodies.sort_by_key(|(order, _)| *order);
        let mut attributes = Vec::new();
        for (_, body) in bodies {
            let attribute = StoredAttribute::parse(&body, |shared| self.named_type(shared))?;
            attributes.extend(self.follow(attribute)?);
        }
        Ok(attributes)
    }

    /// Fetches what an attribute points to. Returns `None` for those that tie datasets and dimension scales together.
    fn follow(&mut self, mut attribute: StoredAttribute) -> Result<Option<StoredAttribute>> {
        let StoredAttribute { name, datatype, data, .. } = &attribute;
        let mut fetch_all = |item_bytes: u64| {
            let AttributeData::Inline(elements) = data else { unreachable!("the attribute has just been parsed") };
            let elements = elements.chunks(datatype.size_bytes as usize);
            elements.map(|element| self.heap.fetch(&mut self.reader, element, item_bytes)).collect::<Result<Vec<_>>>()
        };
        match datatype.class {
            Class::Text => attribute.data = AttributeData::Strings(fetch_all(1)?),
            Class::ReferenceLists if name == SCALES_ATTRIBUTE => {
                let addresses = |list: &Vec<u8>| list.as_chunks().0.iter().map(|&it| u64::from_le_bytes(it)).collect();
                let axes = fetch_all(8)?.iter().map(addresses).collect();
                self.scale_addresses.push((self.loaded.objects.len(), axes));
                return Ok(None);
            }
            _ if datatype.has_references && name == USERS_ATTRIBUTE => return Ok(None),
            _ if datatype.has_references => self.note_obstacle("has an attribute that refers to an object"),
            _ => self.loaded.has_unknown_parts |= datatype.has_heap_data,
        }
        Ok(Some(attribute))
    }

    /// Shows `visit` the heap and each record of the links or attributes that an info message keeps outside the
    /// header. If the message tracks their order, it counts them in `counter_bytes`.
    fn for_each_dense(
        &mut self,
        info: &[u8],
        counter_bytes: u64,
        mut visit: impl FnMut(&mut Reader<'_>, &mut FractalHeap, Fields<'_>) -> Result<()>,
    ) -> Result<()> {
        const STRUCTURE: &str = "a list of links or attributes";
        const TRACKS_ORDER: u8 = 0x01;
        let mut fields = Fields::new(info, STRUCTURE);
        fields.version(0..=0)?;
        let tracks_order = fields.byte()? & TRACKS_ORDER != 0;
        fields.skip(if tracks_order { counter_bytes } else { 0 })?;
        let (Some(heap_address), Some(tree_address)) = (fields.address()?, fields.address()?) else { return Ok(()) };
        let mut heap = FractalHeap::read(&mut self.reader, heap_address)?;
        let visit = |reader: &mut Reader<'_>, record: &[u8]| visit(reader, &mut heap, Fields::new(record, STRUCTURE));
        btree2::for_each_record(&mut self.reader, tree_address, visit)
    }

    /// A scale that has been deleted leaves its address behind, and is left out.
    fn attach_scales(&mut self) {
        for (position, axes) in std::mem::take(&mut self.scale_addresses) {
            let objects = &self.loaded.objects;
            let scale_at = |address: &u64| self.positions.get(address).filter(|&&it| objects[it].dataset().is_some());
            let scales: Vec<Vec<usize>> =
                axes.iter().map(|addresses| addresses.iter().filter_map(scale_at).copied().collect()).collect();
            let dataset = self.loaded.objects[position].dataset_mut();
            if let Some(dataset) = dataset.filter(|dataset| dataset.space.shape.len() == scales.len()) {
                dataset.scales = scales;
            }
        }
    }
}

fn find(messages: &[Message], kind: u16) -> Option<&Message> {
    messages.iter().find(|message| message.kind == kind)
}

fn parse_dataset(datatype: StoredType, layout: &Message, messages: &[Message]) -> Result<Dataset> {
    let space = find(messages, kind::DATASPACE).ok_or_else(|| damaged("it has no dataspace"))?;
    let space = Dataspace::parse(&space.body)?;
    let layout = match find(messages, kind::EXTERNAL_FILES) {
        Some(_) => Layout::Other("its elements lie in external files"),
        None => Layout::parse(layout)?,
    };
    let filters = find(messages, kind::FILTERS).map_or(Ok(Vec::new()), |message| Filter::parse_all(&message.body))?;
    let fill = find(messages, kind::FILL).or(find(messages, kind::OLD_FILL)).map_or(Ok(Vec::new()), parse_fill)?;

    let needed_bytes = space.elements().saturating_mul(datatype.size_bytes);
    let fits = match &layout {
        Layout::Compact { bytes, .. } => bytes.len() as u64 == needed_bytes,
        Layout::Contiguous { len_bytes, .. } => *len_bytes == needed_bytes,
        Layout::Chunked { chunk_shape, .. } => chunk_shape.len() == space.shape.len(),
        Layout::Other(_) => true,
    };
    if !fits {
        return Err(damaged(format!("its layout does not fit its shape of {:?}", space.shape)));
    }
    Ok(Dataset { datatype, space, layout, filters, fill, scales: Vec::new() })
}

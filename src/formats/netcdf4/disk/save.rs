//! Writing all objects anew, as one block: their headers, and then the heap that their attributes point into.

use super::attribute::{AttributeData, MAX_ATTRIBUTE_BYTES, StoredAttribute};
use super::bytes::{Put, unsupported};
use super::dataspace::Dataspace;
use super::datatype::StoredType;
use super::global_heap::HeapWriter;
use super::header::{self, Message, kind};
use super::links::{Link, Target};
use super::object::{Body, Dataset, Object, SCALES_ATTRIBUTE, USERS_ATTRIBUTE};
use crate::Result;

/// Encodes the objects for the address that `allocate` finds for so many bytes. The root's header comes first.
pub fn encode_objects(objects: &[Object], allocate: impl FnOnce(u64) -> u64) -> Result<(u64, Vec<u8>)> {
    let uses = Uses::of(objects);
    // Headers hold each other's addresses, so a first pass with none finds out how long each is.
    let (draft, offsets) = encode_block(objects, &uses, &vec![0; objects.len() + 1])?;
    let address = allocate(draft.len() as u64);
    let addresses: Vec<u64> = offsets.iter().map(|offset| address + offset).collect();
    Ok((address, encode_block(objects, &uses, &addresses)?.0))
}

/// What points to each object.
struct Uses {
    links: Vec<u64>,
    /// The datasets and their axes that have the object as a dimension scale.
    axes: Vec<Vec<(usize, usize)>>,
}

impl Uses {
    fn of(objects: &[Object]) -> Self {
        let mut uses = Self { links: vec![0; objects.len()], axes: vec![Vec::new(); objects.len()] };
        uses.links[0] = 1;
        for (position, object) in objects.iter().enumerate() {
            match &object.body {
                Body::Group(links) => {
                    for link in links {
                        if let Target::Object(target) = link.target {
                            uses.links[target as usize] += 1;
                        }
                    }
                }
                Body::Dataset(dataset) => {
                    for (axis, scales) in dataset.scales.iter().enumerate() {
                        scales.iter().for_each(|&scale| uses.axes[scale].push((position, axis)));
                    }
                }
                Body::NamedType(_) => {}
            }
        }
        uses
    }
}

/// `addresses` has the address of each object and then of the heap. Returns the block, and their offsets in it.
fn encode_block(objects: &[Object], uses: &Uses, addresses: &[u64]) -> Result<(Vec<u8>, Vec<u64>)> {
    let mut heap = HeapWriter::new(addresses[objects.len()]);
    let mut block = Vec::new();
    let mut offsets = vec![0];
    for (position, object) in objects.iter().enumerate() {
        let mut messages = body_messages(object, addresses);
        if uses.links[position] > 1 {
            let mut count = vec![0];
            count.put(uses.links[position], 4);
            messages.push(Message::new(kind::REFERENCE_COUNT, count));
        }
        let scales = object.dataset().and_then(|dataset| scales_attribute(dataset, addresses, &mut heap));
        let users = users_attribute(&uses.axes[position], addresses);
        let attributes = object.attributes.iter().chain(&scales).chain(&users);
        messages.extend(attribute_messages(attributes.map(|attribute| attribute.encode(&mut heap)).collect())?);
        block.extend(header::encode(&messages)?);
        offsets.push(block.len() as u64);
    }
    block.extend(heap.finish());
    Ok((block, offsets))
}

fn body_messages(object: &Object, addresses: &[u64]) -> Vec<Message> {
    let mut kept = object.kept.clone();
    let mut messages = match &object.body {
        Body::Group(links) => group_messages(links, addresses),
        Body::NamedType(datatype) => vec![Message::new(kind::DATATYPE, datatype.bytes.clone())],
        Body::Dataset(dataset) => {
            if let Some(layout) = dataset.layout.encode(dataset.datatype.size_bytes) {
                kept.retain(|message| message.kind != kind::LAYOUT);
                kept.push(Message::new(kind::LAYOUT, layout));
            }
            let space = Message::new(kind::DATASPACE, dataset.space.encode());
            vec![space, Message::new(kind::DATATYPE, dataset.datatype.bytes.clone())]
        }
    };
    messages.extend(kept);
    messages
}

fn group_messages(links: &[Link], addresses: &[u64]) -> Vec<Message> {
    let info = Message::new(kind::LINK_INFO, info_body(links.len(), 8));
    let default_settings = Message::new(kind::GROUP_INFO, vec![0, 0]);
    let links = links.iter().zip(0..).map(|(link, order)| Message::new(kind::LINK, link.encode(order, addresses)));
    [info, default_settings].into_iter().chain(links).collect()
}

fn attribute_messages(bodies: Vec<Vec<u8>>) -> Result<Vec<Message>> {
    let count = u16::try_from(bodies.len()).map_err(|_| unsupported("an object has more than 65,535 attributes"))?;
    let info = (count > 0).then(|| Message::new(kind::ATTRIBUTE_INFO, info_body(count.into(), 2)));
    let attributes =
        (0..count).zip(bodies).map(|(order, body)| Message { order, ..Message::new(kind::ATTRIBUTE, body) });
    Ok(info.into_iter().chain(attributes).collect())
}

/// Says that so many links or attributes were created, in a known order, and that all are in the header.
fn info_body(count: usize, counter_bytes: usize) -> Vec<u8> {
    const TRACKS_AND_INDEXES_ORDER: u8 = 0x03;
    let mut body = vec![0, TRACKS_AND_INDEXES_ORDER];
    body.put(count as u64, counter_bytes);
    // There is no heap, no index by name and no index by order.
    (0..3).for_each(|_| body.put_address(None));
    body
}

fn scales_attribute(dataset: &Dataset, addresses: &[u64], heap: &mut HeapWriter) -> Option<StoredAttribute> {
    if dataset.scales.is_empty() {
        return None;
    }
    let mut elements = Vec::new();
    for scales in &dataset.scales {
        let list: Vec<u8> = scales.iter().flat_map(|&scale| addresses[scale].to_le_bytes()).collect();
        elements.extend(heap.store(&list, 8));
    }
    Some(list_attribute(SCALES_ATTRIBUTE, StoredType::reference_lists(), elements))
}

/// A scale with over 4,000 users goes without the list, which would not fit. Readers start from the datasets.
fn users_attribute(users: &[(usize, usize)], addresses: &[u64]) -> Option<StoredAttribute> {
    let mut elements = Vec::new();
    for &(dataset, axis) in users {
        elements.put(addresses[dataset], 8);
        elements.put(axis as u64, 8);
    }
    let fits = (1..=MAX_ATTRIBUTE_BYTES).contains(&elements.len());
    fits.then(|| list_attribute(USERS_ATTRIBUTE, StoredType::scale_user(), elements))
}

fn list_attribute(name: &[u8], datatype: StoredType, elements: Vec<u8>) -> StoredAttribute {
    let space = Dataspace::fixed(&[elements.len() as u64 / datatype.size_bytes]);
    StoredAttribute { name: name.into(), datatype, space, data: AttributeData::Inline(elements) }
}

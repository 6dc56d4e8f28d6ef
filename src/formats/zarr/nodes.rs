//! The `zarr.json` documents of a store's groups and arrays: finding them, and writing them.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use rustix::io::Errno;
use serde::Deserialize;
use serde_json::{Value, json};

use super::files::{Files, failure};
use super::json::{self, Object, damaged, unsupported};
use super::side_by_side::side_by_side;
use crate::storage::WriterLock;
use crate::{Error, Result};

pub(super) const DOCUMENT: &str = "zarr.json";
/// It lies among an array's chunks, where other programs ignore it. In a group they would warn of it.
pub(super) const LOCK_FILE: &str = ".writer";
/// Zarr has no unlimited dimension, so this attribute of the root group names it.
pub(super) const UNLIMITED_ATTRIBUTE: &str = "unlimited_dimension";
/// The root has this attribute while a store is being replaced. Its value is the type of the old root.
pub(super) const UNFINISHED_ATTRIBUTE: &str = "fcoll_is_replacing";
const CONSOLIDATED: &str = "consolidated_metadata";

/// Links can make a directory endless, so a search has limits, far above real use.
pub(super) const MAX_DEPTH: usize = 32;
const MAX_NODES: usize = 100_000;
const MAX_TEXT_BYTES: usize = 256 << 20;

/// The text of each node's document, by the node's path. The root's path is empty.
pub(super) type Texts = BTreeMap<String, String>;

/// Each node's document, by the node's path. There always is a root.
pub(super) struct Nodes(pub BTreeMap<String, Object>);

pub(super) fn group(attributes: Object) -> Object {
    let fields = [("zarr_format", json!(3)), ("node_type", json!("group")), ("attributes", attributes.into())];
    fields.into_iter().map(|(name, value)| (name.to_owned(), value)).collect()
}

pub(super) fn is_array(document: &Object) -> bool {
    document.get("node_type").is_some_and(|node_type| node_type == "array")
}

pub(super) fn attribute<'d>(document: &'d Object, name: &str) -> Option<&'d Value> {
    document.get("attributes")?.get(name)
}

pub(super) fn document_path(root: &Path, node: &str) -> PathBuf {
    root.join(node).join(DOCUMENT)
}

pub(super) fn parse_document(text: &str) -> Result<Object> {
    let document: Object = json::parse(text)?;
    match document.get("zarr_format") {
        Some(version) if version == 3 => {}
        Some(version) => return Err(unsupported(format!("it is of Zarr version {version}; fcoll has version 3"))),
        None => return Err(damaged("it has no `zarr_format`")),
    }
    if !is_array(&document) && document.get("node_type").is_none_or(|node_type| node_type != "group") {
        return Err(damaged("its `node_type` is neither \"array\" nor \"group\""));
    }
    if document.get("attributes").is_some_and(|attributes| !attributes.is_object() && !attributes.is_null()) {
        return Err(damaged("its attributes are no JSON object"));
    }
    Ok(document)
}

/// What a search needs of a document. Skipping the rest is much faster than keeping it.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Outline {
    node_type: Value,
    attributes: Value,
}

/// Reads every node's own document. Consolidated metadata is only a copy, and may be out of date.
pub(super) fn find(files: &Files, root: &Path) -> Result<Texts> {
    let names = files.storage.list(root).map_err(failure("open the store", root))?;
    let root_text = files.read_text(&document_path(root, ""))?;
    let has_root = root_text.is_some();
    // TensorStore writes arrays into a directory without a document.
    let mut found = vec![(String::new(), root_text.unwrap_or_else(|| json::print(&group(Object::new()))))];
    let mut texts = Texts::new();
    let mut text_bytes = 0;
    while let Some((node, text)) = found.pop() {
        let outline: Outline = json::parse(&text).map_err(|error| error.in_file(document_path(root, &node)))?;
        if outline.attributes.get(UNFINISHED_ATTRIBUTE).is_some() {
            return Err(missing(root, "it was being replaced when its writer stopped"));
        }
        if outline.node_type == "group" {
            let children = children_of(files, root, &node)?;
            text_bytes += children.iter().map(|(_, text)| text.len()).sum::<usize>();
            found.extend(children);
        }
        if texts.len() + found.len() > MAX_NODES || text_bytes > MAX_TEXT_BYTES || node.split('/').count() > MAX_DEPTH {
            let limits = format!("{MAX_NODES} nodes, {MAX_DEPTH} levels or {MAX_TEXT_BYTES} bytes of metadata");
            return Err(damaged(format!("the store has more than {limits}")).in_file(root));
        }
        texts.insert(node, text);
    }
    if has_root || texts.len() > 1 {
        return Ok(texts);
    }
    if names.iter().any(|name| name == ".zgroup" || name == ".zarray") {
        return Err(unsupported("it is a store of Zarr version 2; fcoll has version 3").in_file(root));
    }
    Err(missing(root, "the directory is no Zarr store, for it has no zarr.json"))
}

fn missing(root: &Path, cause: &str) -> Error {
    failure("open the store", root)(Errno::NOENT.into()).context(cause)
}

fn children_of(files: &Files, root: &Path, group: &str) -> Result<Vec<(String, String)>> {
    let names = files.list(&root.join(group))?.into_iter().filter_map(|name| name.into_string().ok());
    let path_of = |name: String| if group.is_empty() { name } else { format!("{group}/{name}") };
    let paths = names.filter(|name| name != DOCUMENT).map(path_of).collect();
    let read = |node: String| Ok(files.read_text(&document_path(root, &node))?.map(|text| (node, text)));
    Ok(side_by_side(paths, read)?.into_iter().flatten().collect())
}

impl Nodes {
    pub fn parse(root: &Path, texts: &Texts) -> Result<Self> {
        let parse = |(node, text): (&String, &String)| match parse_document(text) {
            Ok(document) => Ok((node.clone(), document)),
            Err(error) => Err(error.in_file(document_path(root, node))),
        };
        texts.iter().map(parse).collect::<Result<_>>().map(Self)
    }

    pub fn root(&self) -> &Object {
        &self.0[""]
    }

    /// The copy of a node's document that the root has.
    pub fn consolidated(&self, node: &str) -> Option<&Value> {
        self.root().get(CONSOLIDATED)?.get("metadata")?.get(node)
    }

    /// Keeps other writers out for as long as the result lives. A store without arrays has nothing to protect.
    pub fn lock(&self, files: &Files, root: &Path) -> Result<Option<WriterLock>> {
        let Some((node, _)) = self.0.iter().find(|(_, document)| is_array(document)) else { return Ok(None) };
        let acquire = || {
            let lock = WriterLock::acquire(files.storage.clone(), &root.join(node).join(LOCK_FILE))?;
            lock.is_held().map(|_| Some(lock))
        };
        acquire().map_err(|error| match error.kind() {
            io::ErrorKind::WouldBlock => Error::invalid("another writer has the store open").in_file(root),
            _ => failure("lock the store", root)(error),
        })
    }

    /// Gives the root a copy of every other document, so that a reader needs only that one. Other groups lose theirs,
    /// which would go out of date. Returns the nodes that changed.
    pub fn consolidate(&mut self) -> Vec<String> {
        let mut changed = Vec::new();
        let mut copies = Object::new();
        for (node, document) in self.0.iter_mut().skip(1) {
            if document.remove(CONSOLIDATED).is_some_and(|copies| !copies.is_null()) {
                changed.push(node.clone());
            }
            copies.insert(node.clone(), document.clone().into());
        }
        let root = self.0.get_mut("").expect("there is a root");
        let consolidated = json!({ "kind": "inline", "must_understand": false, "metadata": copies });
        if !is_array(root) && root.get(CONSOLIDATED) != Some(&consolidated) {
            root.insert(CONSOLIDATED.into(), consolidated);
            changed.push(String::new());
        }
        changed
    }

    /// Durably writes the documents of these nodes, in no particular order.
    pub fn write(&self, files: &Files, root: &Path, mut nodes: Vec<String>) -> Result<()> {
        nodes.sort();
        nodes.dedup();
        let write = |node: String| files.replace_text(&document_path(root, &node), &json::print(&self.0[&node]));
        side_by_side(nodes, write).map(drop)
    }
}

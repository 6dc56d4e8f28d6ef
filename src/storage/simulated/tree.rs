//! The simulated disk's directories, with the changes that have not been synced.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::io;
use std::ops::Range;
use std::path::{Component, Path};

use fastrand::Rng;
use rustix::io::Errno;

use super::contents::Contents;
use super::page_cache::PageCache;
use crate::storage::OpenMode;

pub(super) type NodeId = usize;
pub(super) type ClientId = usize;
const ROOT: NodeId = 0;

/// Nodes are never freed: a power cut can bring a removed file back.
pub(super) struct Tree {
    nodes: Vec<Node>,
}

enum Node {
    File(Inode),
    Directory(Directory),
}

#[derive(Default)]
pub(super) struct Inode {
    pub(super) contents: Contents,
    pub(super) page_caches: BTreeMap<ClientId, PageCache>,
    pub(super) range_locks: Vec<Claim>,
    /// Queued writes; `exclusive` marks the direct ones.
    pub(super) writes_in_flight: Vec<Claim>,
}

/// A handle's hold on a range of bytes.
#[derive(Clone, PartialEq, Eq)]
pub(super) struct Claim {
    pub(super) handle: u64,
    /// The only client that sees it, if not all do.
    pub(super) scope: Option<ClientId>,
    pub(super) range: Range<u64>,
    pub(super) exclusive: bool,
}

type Entries = BTreeMap<OsString, NodeId>;
/// Names that are set or removed in one step.
type Change = Vec<(OsString, Option<NodeId>)>;

#[derive(Default)]
struct Directory {
    cached: Entries,
    durable: Entries,
    unsynced: Vec<Change>,
    /// The time of the last change.
    stamp: u64,
}

impl Directory {
    fn change(&mut self, change: &[(&OsStr, Option<NodeId>)]) {
        let change = change.iter().map(|&(name, node)| (name.to_owned(), node)).collect();
        apply(&mut self.cached, &change);
        self.unsynced.push(change);
    }

    fn lose_power(&mut self, random: &mut Rng) {
        for change in self.unsynced.drain(..).filter(|_| random.bool()) {
            apply(&mut self.durable, &change);
        }
        self.cached = self.durable.clone();
    }
}

fn apply(entries: &mut Entries, change: &Change) {
    for (name, node) in change {
        match *node {
            Some(node) => entries.insert(name.clone(), node),
            None => entries.remove(name),
        };
    }
}

impl Tree {
    pub(super) fn new() -> Self {
        Self { nodes: vec![Node::Directory(Directory::default())] }
    }

    pub(super) fn file(&mut self, node: NodeId) -> io::Result<&mut Inode> {
        match &mut self.nodes[node] {
            Node::File(inode) => Ok(inode),
            Node::Directory(_) => Err(Errno::ISDIR.into()),
        }
    }

    fn directory(&mut self, node: NodeId) -> io::Result<&mut Directory> {
        match &mut self.nodes[node] {
            Node::Directory(directory) => Ok(directory),
            Node::File(_) => Err(Errno::NOTDIR.into()),
        }
    }

    pub(super) fn stamp(&self, node: NodeId) -> u64 {
        match &self.nodes[node] {
            Node::Directory(directory) => directory.stamp,
            Node::File(_) => 0,
        }
    }

    pub(super) fn set_stamp(&mut self, directory: &Path, stamp: u64) -> io::Result<()> {
        let node = self.find(directory)?;
        self.directory(node)?.stamp = stamp;
        Ok(())
    }

    pub(super) fn find(&mut self, path: &Path) -> io::Result<NodeId> {
        let (mut node, mut ancestors) = (ROOT, Vec::new());
        for component in path.components() {
            match component {
                Component::Normal(name) => {
                    ancestors.push(node);
                    node = *self.directory(node)?.cached.get(name).ok_or(Errno::NOENT)?;
                }
                Component::ParentDir => node = ancestors.pop().unwrap_or(ROOT),
                _ => {}
            }
        }
        Ok(node)
    }

    /// The directory that holds, or would hold, `path`, and its name there.
    fn place<'p>(&mut self, path: &'p Path) -> io::Result<(NodeId, &'p OsStr)> {
        let (parent, name) = path.parent().zip(path.file_name()).ok_or(Errno::INVAL)?;
        Ok((self.find(parent)?, name))
    }

    fn add(&mut self, path: &Path, node: Node) -> io::Result<NodeId> {
        if self.find(path).is_ok() {
            return Err(Errno::EXIST.into());
        }
        let ((parent, name), id) = (self.place(path)?, self.nodes.len());
        self.directory(parent)?.change(&[(name, Some(id))]);
        self.nodes.push(node);
        Ok(id)
    }

    pub(super) fn open(&mut self, path: &Path, mode: OpenMode) -> io::Result<NodeId> {
        if !mode.write && (!mode.read || mode.create || mode.exclusive || mode.truncate) {
            return Err(Errno::INVAL.into());
        }
        let found = self.find(path);
        let create = mode.exclusive || mode.create && found.is_err();
        let node = if create { self.add(path, Node::File(Inode::default())) } else { found }?;
        let inode = self.file(node)?;
        if mode.truncate {
            inode.contents.resize(0);
        }
        Ok(node)
    }

    pub(super) fn create_directory(&mut self, path: &Path) -> io::Result<()> {
        self.add(path, Node::Directory(Directory::default())).map(drop)
    }

    pub(super) fn rename(&mut self, from: &Path, to: &Path) -> io::Result<()> {
        let node = self.find(from)?;
        if let Ok(replaced) = self.find(to) {
            self.file(node)?;
            self.file(replaced)?;
        }
        let ((old_parent, old_name), (new_parent, new_name)) = (self.place(from)?, self.place(to)?);
        let change = [(old_name, None), (new_name, Some(node))];
        if old_parent == new_parent {
            self.directory(new_parent)?.change(&change);
        } else {
            self.directory(new_parent)?.change(&change[1..]);
            self.directory(old_parent)?.change(&change[..1]);
        }
        Ok(())
    }

    pub(super) fn remove(&mut self, path: &Path) -> io::Result<()> {
        let node = self.find(path)?;
        self.file(node)?;
        let (parent, name) = self.place(path)?;
        self.directory(parent)?.change(&[(name, None)]);
        Ok(())
    }

    pub(super) fn remove_directory(&mut self, path: &Path) -> io::Result<()> {
        if !self.list(path)?.is_empty() {
            return Err(Errno::NOTEMPTY.into());
        }
        let (parent, name) = self.place(path)?;
        self.directory(parent)?.change(&[(name, None)]);
        Ok(())
    }

    pub(super) fn list(&mut self, path: &Path) -> io::Result<Vec<OsString>> {
        let node = self.find(path)?;
        Ok(self.directory(node)?.cached.keys().cloned().collect())
    }

    pub(super) fn sync_directory(&mut self, path: &Path) -> io::Result<()> {
        let node = self.find(path)?;
        let directory = self.directory(node)?;
        directory.durable = directory.cached.clone();
        directory.unsynced.clear();
        Ok(())
    }

    pub(super) fn lose_power(&mut self, random: &mut Rng) {
        for node in &mut self.nodes {
            match node {
                Node::Directory(directory) => directory.lose_power(random),
                Node::File(inode) => {
                    inode.contents.lose_power(random);
                    inode.page_caches.clear();
                    inode.range_locks.clear();
                    inode.writes_in_flight.clear();
                }
            }
        }
    }
}

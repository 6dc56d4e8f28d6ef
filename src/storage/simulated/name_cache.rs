//! What one client has cached of the directories. Like an NFS client, it trusts that until it is made to look.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io;
use std::path::{Component, Path, PathBuf};

use rustix::io::Errno;

use super::tree::{NodeId, Tree};

#[derive(Default)]
pub(super) struct NameCache {
    directories: BTreeMap<NodeId, CachedDirectory>,
}

#[derive(Default)]
struct CachedDirectory {
    stamp: Option<u64>,
    /// `None` records that there is no such name.
    entries: BTreeMap<OsString, Option<NodeId>>,
    listing: Option<Vec<OsString>>,
}

impl NameCache {
    fn directory(&mut self, tree: &Tree, node: NodeId) -> &mut CachedDirectory {
        let directory = self.directories.entry(node).or_default();
        directory.stamp.get_or_insert(tree.stamp(node));
        directory
    }

    /// What this client takes `path` to lead to.
    pub(super) fn find(&mut self, tree: &mut Tree, path: &Path) -> io::Result<NodeId> {
        let mut reached = PathBuf::new();
        let mut node = tree.find(&reached)?;
        for component in path.components() {
            reached.push(component);
            let at_server = tree.find(&reached);
            node = match component {
                Component::Normal(name) => {
                    let entries = &mut self.directory(tree, node).entries;
                    let cached = entries.entry(name.to_owned()).or_insert(at_server.ok());
                    cached.ok_or(Errno::NOENT)?
                }
                _ => at_server?,
            };
        }
        Ok(node)
    }

    pub(super) fn list(&mut self, tree: &mut Tree, path: &Path) -> io::Result<Vec<OsString>> {
        let node = self.find(tree, path)?;
        let at_server = tree.list(path)?;
        Ok(self.directory(tree, node).listing.get_or_insert(at_server).clone())
    }

    /// Returns the directory's stamp, having forgotten its names if that has changed.
    pub(super) fn refresh(&mut self, tree: &mut Tree, path: &Path) -> io::Result<u64> {
        let node = self.find(tree, path)?;
        let stamp = tree.stamp(node);
        if self.directory(tree, node).stamp != Some(stamp) {
            self.directories.remove(&node);
        }
        Ok(stamp)
    }

    /// A client knows of its own changes.
    pub(super) fn forget(&mut self, tree: &mut Tree, path: &Path) {
        if let Some(Ok(parent)) = path.parent().map(|parent| tree.find(parent)) {
            self.directories.remove(&parent);
        }
    }
}

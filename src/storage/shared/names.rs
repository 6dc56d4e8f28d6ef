//! Looks names up, and changes them, so that every client agrees on which file a path leads to.
//!
//! An NFS client keeps what a name led to, or that it led nowhere, until it sees that the directory's stamp has
//! changed. Left to itself, it looks at the stamp about once a minute.

use std::io;
use std::path::{Path, PathBuf};
use std::thread;
use std::time::Duration;

use crate::storage::OpenMode;

/// Linux follows as many in one path.
const MOST_LINKS: usize = 40;
/// Together these outlast several ticks of a server's clock, of 10 ms at most.
const PAUSES_MILLISECONDS: [u64; 6] = [1, 2, 4, 8, 16, 32];

/// When a directory last changed, by the server's clock.
pub(in crate::storage) type Stamp = Duration;

/// One client's view of the directories. The empty path is the current directory.
pub(in crate::storage) trait Directories {
    /// Whether `path`, or what exists of it, lies where clients cache names.
    fn caches_names(&self, path: &Path) -> bool;

    /// Asks the server for a directory's stamp. If it has changed, the client forgets the directory's names.
    fn refresh(&self, directory: &Path) -> io::Result<Stamp>;

    /// Sets a directory's stamp to the server's present time.
    fn touch(&self, directory: &Path) -> io::Result<()>;

    fn exists(&self, path: &Path) -> bool;

    /// Where `path` points, if it is a symbolic link.
    fn link_target(&self, path: &Path) -> Option<PathBuf>;
}

/// Runs `open`, which opens `path` in `mode`.
pub(in crate::storage) fn open<T>(
    directories: &impl Directories,
    path: &Path,
    mode: OpenMode,
    open: impl FnOnce() -> io::Result<T>,
) -> io::Result<T> {
    let parent = refresh_way_to(directories, path);
    let creates = parent.is_some() && (mode.create || mode.exclusive) && !directories.exists(path);
    let file = open()?;
    if let Some(parent) = parent.filter(|_| creates) {
        parent.show_change(directories);
    }
    Ok(file)
}

/// Makes the client forget what is outdated about `path` and, if that is a directory, about the names in it.
pub(in crate::storage) fn refresh(directories: &impl Directories, path: &Path) {
    if refresh_way_to(directories, path).is_some() || path.as_os_str().is_empty() {
        // If this fails, so will the call that follows, with the better message.
        let _ = directories.refresh(path);
    }
}

/// Runs `change`, which adds, removes or replaces each of `paths`.
pub(in crate::storage) fn change(
    directories: &impl Directories,
    paths: &[&Path],
    change: impl FnOnce() -> io::Result<()>,
) -> io::Result<()> {
    let parents: Vec<Parent> = paths.iter().filter_map(|path| refresh_way_to(directories, path)).collect();
    change()?;
    for parent in parents {
        parent.show_change(directories);
    }
    Ok(())
}

/// The directory that holds a name, as it was before a change.
struct Parent {
    path: PathBuf,
    stamp: Stamp,
}

impl Parent {
    /// Sees to it that the directory has a new stamp. With NFS 3, two changes within one tick of the server's clock
    /// leave the same one, and a client that looked in between would never notice the second.
    fn show_change(&self, directories: &impl Directories) {
        for pause in PAUSES_MILLISECONDS {
            if !directories.refresh(&self.path).is_ok_and(|stamp| stamp == self.stamp) {
                return;
            }
            thread::sleep(Duration::from_millis(pause));
            // The change itself has been made, so a failure here is none of the caller's.
            if directories.touch(&self.path).is_err() {
                return;
            }
        }
    }
}

/// Makes the client forget outdated names all along `path`. Returns the last directory, if names are cached there.
fn refresh_way_to(directories: &impl Directories, path: &Path) -> Option<Parent> {
    let mut path = path.to_path_buf();
    let mut parent = None;
    for _ in 0..MOST_LINKS {
        let caches_names = directories.caches_names(&path);
        // Only a link that leads nowhere could have hidden such a place.
        if !caches_names && directories.exists(&path) {
            return None;
        }
        let mut reached = PathBuf::new();
        let mut components = path.components();
        let mut link_target = None;
        while link_target.is_none() {
            let Some(component) = components.next() else { return parent };
            // An absolute path does not pass through the current directory.
            let is_looked_up = component != std::path::Component::RootDir;
            let stamp = (caches_names && is_looked_up).then(|| directories.refresh(&reached));
            parent = stamp.and_then(Result::ok).map(|stamp| Parent { path: reached.clone(), stamp });
            link_target = directories.link_target(&reached.join(component));
            if link_target.is_none() {
                reached.push(component);
            }
        }
        // Start again along the path that the link stands for.
        reached.extend(link_target);
        reached.extend(components);
        path = reached;
    }
    None
}

//! Opening, renaming, removing and listing.

use std::io::{self, ErrorKind};

use super::site::{Check, Site, assert_fails};
use crate::storage::{OpenMode, write_all_at};

pub(super) const CHECKS: &[Check] =
    &[("open_modes", open_modes), ("renaming", renaming), ("removing", removing), ("directories", directories)];

fn open_modes(site: &Site<'_>) -> io::Result<()> {
    let exclusive = OpenMode { create: true, exclusive: true, ..OpenMode::UPDATE };
    assert_fails(site.open("file", OpenMode::READ), ErrorKind::NotFound);
    assert_fails(site.open("file", OpenMode::UPDATE), ErrorKind::NotFound);
    assert_fails(site.open("missing/file", OpenMode::CREATE), ErrorKind::NotFound);
    write_all_at(&*site.open("file", exclusive)?, b"old", 0)?;

    assert_fails(site.open("file", exclusive), ErrorKind::AlreadyExists);
    site.open("file", OpenMode { create: true, ..OpenMode::UPDATE })?.close()?;
    let reader = site.open("file", OpenMode::READ)?;
    assert!(write_all_at(&*reader, b"new", 0).is_err() && reader.set_size(0).is_err(), "a reader must not write");
    assert_eq!(site.contents("file")?, b"old");

    write_all_at(&*site.open("file", OpenMode { read: false, ..OpenMode::UPDATE })?, b"d", 1)?;
    assert_eq!(site.contents("file")?, b"odd");
    site.open("file", OpenMode::CREATE)?;
    assert_eq!(reader.size()?, 0);
    Ok(())
}

fn renaming(site: &Site<'_>) -> io::Result<()> {
    let (moved, replaced) = (site.create("draft", b"new")?, site.create("final", b"older")?);
    site.storage.rename(&site.path("draft"), &site.path("final"))?;
    write_all_at(&*moved, b"!", 3)?;
    assert_eq!(site.contents("final")?, b"new!");
    assert_eq!(replaced.size()?, 5, "a handle stays with its file");
    assert_eq!(site.storage.list(&site.directory)?, ["final"]);
    assert_fails(site.storage.rename(&site.path("draft"), &site.path("final")), ErrorKind::NotFound);
    Ok(())
}

fn removing(site: &Site<'_>) -> io::Result<()> {
    let file = site.create("file", b"abc")?;
    site.storage.remove(&site.path("file"))?;
    assert_fails(site.open("file", OpenMode::READ), ErrorKind::NotFound);
    assert_fails(site.storage.remove(&site.path("file")), ErrorKind::NotFound);
    site.create("file", b"x")?;
    assert_eq!(file.size()?, 3, "a handle stays with its file");
    Ok(())
}

fn directories(site: &Site<'_>) -> io::Result<()> {
    let (storage, inner) = (site.storage, site.path("inner"));
    assert_fails(storage.list(&inner), ErrorKind::NotFound);
    assert_fails(storage.sync_directory(&inner), ErrorKind::NotFound);
    assert_fails(storage.create_directory(&inner.join("deeper")), ErrorKind::NotFound);
    storage.create_directory(&inner)?;
    assert_fails(storage.create_directory(&inner), ErrorKind::AlreadyExists);
    assert_fails(site.open("inner", OpenMode::READ), ErrorKind::IsADirectory);
    for name in ["z", "a b", "inner/c"] {
        site.create(name, b"")?;
    }
    storage.sync_directory(&inner)?;
    assert_eq!(storage.list(&site.directory)?, ["a b", "inner", "z"]);
    assert_eq!(storage.list(&inner)?, ["c"]);
    Ok(())
}

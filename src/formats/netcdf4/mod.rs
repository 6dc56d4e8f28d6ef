//! Datasets in netCDF-4 and HDF5 files, which are one format with two sets of habits.
//!
//! libhdf5 is not used. It changes its structures in place and one variable at a time, so a crash can leave a file
//! unreadable or with half a step. Here a commit is one write of one sector; see [`editor`].

mod catalog;
mod chunk_tree;
mod conventions;
mod disk;
mod editor;
mod exclusion;
mod file;
mod follower;
mod snapshot;
mod space;

use std::path::Path;

use self::catalog::Catalog;
pub(crate) use self::conventions::Flavour;
use self::conventions::{Description, describe};
use self::editor::Editor;
use self::exclusion::Exclusion;
use self::file::OpenFile;
use self::follower::Follower;
use super::format::{Access, Opened};
use super::single_file;
use crate::schema::Schema;
use crate::storage::{OpenMode, write_all_at};
use crate::{Error, Result};

pub(crate) fn create(access: &Access, schema: &Schema, flavour: Flavour) -> Result<Opened> {
    access.comm.on_first_rank("create an HDF5 file", || {
        let bytes = editor::new_file(&describe(schema, flavour)?)?;
        let storage = access.storage_or_local()?;
        let write_draft = |draft: &Path| {
            let file = storage.open(draft, OpenMode { create: true, exclusive: true, ..OpenMode::UPDATE })?;
            write_all_at(&*file, &bytes, 0)?;
            file.sync()?;
            file.close()
        };
        single_file::replace(access, |draft| write_draft(draft).map_err(|error| Error::io("create the file", &error)))
    })?;
    let (Description { schema, steps, .. }, file) = open_file(access, true)?;
    Ok(Opened { schema, steps, file: Box::new(file) })
}

pub(crate) fn open(access: &Access, writable: bool) -> Result<Opened> {
    let (Description { schema, steps, .. }, mut file) = open_file(access, writable)?;
    if writable {
        file.recover()?;
    }
    Ok(Opened { schema, steps, file: Box::new(file) })
}

fn open_file(access: &Access, writable: bool) -> Result<(Description, OpenFile)> {
    let mut file = access.file_options().read(true).write(writable).open(&access.comm, &access.path)?;
    file.expect_sync();
    let unlimited = access.unlimited.as_deref();
    let mut catalog = Catalog::OnFirstRank;
    let description = access.comm.on_first_rank("open an HDF5 file", || {
        catalog = if writable {
            let exclusion = Exclusion::claim(access, file.storage_file())?;
            Catalog::Writing(Editor::open(&file, exclusion, unlimited)?.into())
        } else {
            Catalog::Reading(Follower::open(file.independent(), unlimited)?.into())
        };
        Ok(catalog.snapshot().contents.description.clone())
    })?;
    let file = OpenFile::new(access, file, catalog, &description, writable)?;
    Ok((description, file))
}

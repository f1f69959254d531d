//! Fills a new sled folder from a backup, with one sync at the end. Every call blocks.

use std::path::{Path, PathBuf};

use super::{
    disk::classify,
    files::{self, Database},
    layout::Batch,
    space,
};
use crate::{
    entry::{Entry, Revision},
    error::Result,
};

pub(crate) struct Loader {
    folder: PathBuf,
    database: Database,
    head: Revision,
}

impl Loader {
    pub fn create(folder: &Path, head: Revision) -> Result<Self> {
        Ok(Self {
            folder: folder.to_owned(),
            database: Database::open(folder).map_err(classify)?,
            head,
        })
    }

    pub fn insert(&self, entries: &[Entry]) -> Result<()> {
        space::check(&self.folder, entries.iter().map(Entry::weight).sum())?;
        let mut batch = Batch::default();
        entries
            .iter()
            .for_each(|entry| batch.replace(&entry.key, None, Some(entry)));
        batch
            .write(&self.database.tree, self.head)
            .map_err(classify)
    }

    pub fn finish(self) -> Result<()> {
        self.database.sync().map_err(classify)?;
        drop(self.database);
        files::await_release(&self.folder).map_err(|error| classify(error.into()))
    }
}

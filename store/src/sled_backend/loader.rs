//! Makes a whole store in a new folder: an empty one, or one from a backup, an older format or a store in doubt.
//! Every call blocks.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use super::{
    block::{Changes, Key},
    checksums::Checksums,
    files::{self, catch_panic},
    frame::Marker,
    log::Log,
    space,
    totals::Totals,
    tree::Tree,
};
use crate::{
    durable,
    entry::{Entry, Page, Revision},
};

/// How much sled is given between two runs of its cleaner.
pub(super) const CLEAN_AFTER_BYTES: usize = 2 << 20;
/// A copy that does not fit gives up before the disk is quite full.
const LEAST_TO_LOAD: u64 = 1 << 20;

pub(super) struct Loader {
    folder: PathBuf,
    marker: Marker,
    tree: Tree,
    totals: Totals,
    last_serial: u64,
    uncleaned_bytes: usize,
}

impl Loader {
    /// Whatever `folder` holds is removed.
    pub fn create(folder: &Path, head: Revision) -> io::Result<Self> {
        remove_folder(folder)?;
        fs::create_dir_all(folder)?;
        let marker = Marker::random()?;
        Ok(Self {
            folder: folder.to_owned(),
            marker,
            tree: Tree::create(folder, marker)?,
            totals: Totals::empty_at(head),
            last_serial: 0,
            uncleaned_bytes: 0,
        })
    }

    /// No key may be given twice.
    pub fn insert(&mut self, entries: Vec<Entry>) -> io::Result<()> {
        if !entries.is_empty() {
            space::require_any(
                &self.folder,
                (512 << 10) + 2 * entries.iter().map(Entry::weight).sum::<usize>() as u64,
            )?;
        }
        entries.iter().for_each(|entry| self.totals.count(entry));
        let changes = Changes::from_iter(
            entries
                .into_iter()
                .map(|it| (Key(it.key.clone()), Some(it))),
        );
        let mut changes = changes.iter().peekable();
        catch_panic(|| {
            while changes.peek().is_some() {
                space::require_any(&self.folder, LEAST_TO_LOAD)?;
                let rewrite = self.tree.prepare(&mut changes, &mut self.last_serial)?;
                self.uncleaned_bytes += rewrite.bytes;
                self.tree.apply(rewrite)?;
            }
            if self.uncleaned_bytes >= CLEAN_AFTER_BYTES {
                self.uncleaned_bytes = 0;
                let has_room = || space::require_any(&self.folder, LEAST_TO_LOAD).is_ok();
                self.tree.clean(0, has_room, || ())?;
            }
            Ok(())
        })
    }

    pub fn insert_all(
        &mut self,
        mut entries: impl Iterator<Item = io::Result<Entry>>,
    ) -> io::Result<()> {
        loop {
            let page = Page::collect(entries.by_ref(), usize::MAX)?;
            self.insert(page.entries)?;
            if !page.more {
                return Ok(());
            }
        }
    }

    pub fn totals(&self) -> Totals {
        self.totals
    }

    pub fn finish(self) -> io::Result<()> {
        self.tree.database.sync()?;
        drop(self.tree);
        files::await_release(&self.folder)?;
        let mut checksums = Checksums::starting_at(self.totals.revision, self.last_serial);
        checksums.record(&self.folder)?;
        checksums.save(&self.folder, self.marker)?;
        Log::create(&self.folder, self.marker, self.totals)?;
        durable::sync_parent(&self.folder)
    }
}

/// Where the store that will replace the one in `folder` is made.
pub(super) fn draft_of(folder: &Path) -> PathBuf {
    folder.with_added_extension("new")
}

fn retired(folder: &Path) -> PathBuf {
    folder.with_added_extension("old")
}

/// Whether a crash came between the two renames of `replace_with_draft`.
pub(super) fn is_half_replaced(folder: &Path) -> bool {
    !folder.exists() && retired(folder).exists() && draft_of(folder).exists()
}

/// The draft must be finished.
pub(super) fn replace_with_draft(folder: &Path) -> io::Result<()> {
    if folder.exists() {
        remove_folder(&retired(folder))?;
        fs::rename(folder, retired(folder))?;
        crate::crash::point("replace-store");
    }
    fs::rename(draft_of(folder), folder)?;
    durable::sync_parent(folder)?;
    remove_leftovers(folder)
}

/// Gives back the space of a failed draft at once, though sled may still have its file open.
pub(super) fn discard(draft: &Path) {
    let _ = files::await_release(draft);
    let _ = fs::File::create(draft.join(files::DB));
    let _ = remove_folder(draft);
}

pub(super) fn remove_leftovers(folder: &Path) -> io::Result<()> {
    remove_folder(&retired(folder)).and_then(|()| remove_folder(&draft_of(folder)))
}

pub(super) fn remove_folder(path: &Path) -> io::Result<()> {
    match fs::remove_dir_all(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        removed => removed,
    }
}

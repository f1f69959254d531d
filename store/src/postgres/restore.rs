//! Loads a backup's entries into empty tables.

use super::{rows::Columns, session::Session};
use crate::{
    entry::{Entry, Revision},
    error::Result,
};

impl Session {
    pub(crate) async fn insert(&self, entries: &[Entry]) -> Result<()> {
        let mut columns = Columns::default();
        entries
            .iter()
            .for_each(|entry| columns.push(&entry.key, entry.revision, &entry.value));
        let sql = "INSERT INTO sutler_entries (key, revision, value) SELECT * FROM unnest($1::bytea[], $2::bigint[], $3::bytea[])";
        self.call(
            self.client
                .execute(sql, &[&columns.keys, &columns.revisions, &columns.values]),
        )
        .await?;
        Ok(())
    }

    pub(crate) async fn set_head(&self, head: Revision) -> Result<()> {
        self.call(self.client.execute(
            "UPDATE sutler_head SET revision = $1",
            &[&head.cast_signed()],
        ))
        .await?;
        Ok(())
    }
}

//! Measures and removes an instance's keys, a few at a time, since the server runs one command at once.

use redis::Value;

use super::{
    marks::{Instance, Record},
    session::{command, read, with},
};
use crate::drivers::driver::Result;

const KEYS_A_STEP: usize = 1000;
const MOST_KEYS_SEEN: usize = 10_000;
const MOST_KEYS_MEASURED: usize = 1000;

type Page = (u64, Vec<Vec<u8>>);

impl Instance<'_> {
    /// The server keeps no count for a database or a prefix, so a large one is judged by a sample.
    pub async fn size(&mut self, record: &Record) -> Result<u64> {
        let (database, prefix) = (record.database.unwrap_or(0), record.key_prefix());
        let (mut cursor, mut seen, mut measured, mut bytes) = (0, 0, 0, 0);
        loop {
            let step = vec![
                command("DBSIZE"),
                with("SCAN", (cursor, "COUNT", KEYS_A_STEP)),
            ];
            let answers = self.admin.ask_in(database, step).await?;
            let mut answers = answers.into_iter();
            let total: u64 = read(answers.next().unwrap_or(Value::Nil))?;
            let (next, keys): Page = read(answers.next().unwrap_or(Value::Nil))?;
            let queries: Vec<_> = (keys.iter())
                .filter(|key| key.starts_with(prefix.as_bytes()))
                .map(|key| with("MEMORY USAGE", key))
                .collect();
            (cursor, seen, measured) = (next, seen + keys.len(), measured + queries.len());
            if !queries.is_empty() {
                for answer in self.admin.ask_in(database, queries).await? {
                    bytes += read::<Option<u64>>(answer)?.unwrap_or(0);
                }
            }
            if cursor == 0 {
                return Ok(bytes);
            }
            if seen >= MOST_KEYS_SEEN || measured >= MOST_KEYS_MEASURED {
                return Ok((bytes as f64 * total as f64 / seen as f64) as u64);
            }
        }
    }

    /// A prefix has no character that is special in a pattern.
    pub async fn delete_keys(&mut self, prefix: &str) -> Result<()> {
        let (mut cursor, pattern) = (0, format!("{prefix}*"));
        loop {
            let step = with("SCAN", (cursor, "MATCH", &pattern, "COUNT", KEYS_A_STEP));
            let (next, keys): Page = self.admin.ask(step).await?;
            if !keys.is_empty() {
                let unlink = with("UNLINK", keys);
                self.admin.execute(vec![unlink]).await?;
            }
            if next == 0 {
                return Ok(());
            }
            cursor = next;
        }
    }
}

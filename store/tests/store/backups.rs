//! The backup reader, on files that another program wrote from the description in `docs/storage.md`.
//! Each has a right checksum, so damage gets past that to the checks behind it.

use std::{collections::BTreeMap, fs};

use fastrand::Rng;
use sha2::{Digest, Sha256};
use sutler_store::backup::{load_into_sled, verify};
use tempfile::TempDir;

use crate::support::*;

fn any_entries(random: &mut Rng) -> BTreeMap<String, String> {
    let mut text = |most| {
        let length = random.usize(1..most);
        (0..length).map(|_| random.char(..)).collect::<String>()
    };
    (0..5).map(|_| (text(6), text(12))).collect()
}

/// Everything but the checksum.
fn encode(entries: &BTreeMap<String, String>) -> Vec<u8> {
    let field = |text: &str| [&(text.len() as u32).to_be_bytes()[..], text.as_bytes()].concat();
    let mut bytes = b"SUTLER-BACKUP-1\n".to_vec();
    bytes.extend(1_u32.to_be_bytes());
    bytes.extend(100_u64.to_be_bytes());
    bytes.extend(field("0123abcd"));
    for ((key, value), revision) in entries.iter().zip(2_u64..) {
        bytes.push(1);
        bytes.extend(field(key));
        bytes.extend(revision.to_be_bytes());
        bytes.extend(field(value));
    }
    bytes.push(0);
    bytes.extend((entries.len() as u64).to_be_bytes());
    bytes
}

fn with_checksum(bytes: &[u8]) -> Vec<u8> {
    [bytes, &Sha256::digest(bytes)[..]].concat()
}

#[tokio::test]
async fn a_file_in_the_documented_format_is_loaded_whole() {
    let scratch = TempDir::new().unwrap();
    let file = scratch.path().join("backup");
    for seed in 0..5 {
        let (site, entries) = (Site::sled(), any_entries(&mut Rng::with_seed(seed)));
        fs::write(&file, with_checksum(&encode(&entries))).unwrap();
        load_into_sled(&file, &site.folder()).await.unwrap();
        let store = site.open().await;
        let snapshot = store.snapshot().await.unwrap();
        assert_eq!(list(&snapshot, "", 10).await, entries, "seed {seed}");
    }
}

#[tokio::test]
async fn a_file_that_gains_or_loses_bytes_is_refused_by_name_unless_it_is_still_well_formed() {
    let scratch = TempDir::new().unwrap();
    let file = scratch.path().join("spliced");
    let mut well_formed = 0;
    for seed in 0..2000 {
        let mut random = Rng::with_seed(seed);
        let entries = any_entries(&mut random);
        let mut bytes = encode(&entries);
        let start = random.usize(..bytes.len() - 8);
        let (cut, added) = (random.usize(..8), random.usize(..8));
        if cut == added {
            continue;
        }
        let noise: Vec<_> = (0..added).map(|_| random.u8(..)).collect();
        bytes.splice(start..start + cut, noise);
        fs::write(&file, with_checksum(&bytes)).unwrap();
        match verify(&file).await {
            Err(refusal) => assert!(refusal.to_string().contains("spliced"), "{refusal}"),
            Ok(summary) => {
                assert_eq!(summary.keys, entries.len() as u64, "seed {seed}");
                well_formed += 1;
            }
        }
    }
    // Only when the noise happens to mend a field's length.
    assert!(well_formed < 5, "{well_formed} files passed");
}

//! Whatever happens to a store's files, it has every acknowledged write or is refused untouched.

use std::{
    fs,
    os::unix::fs::{FileExt, MetadataExt},
    path::Path,
};

use fastrand::Rng;
use sutler_store::{Error, Inspection, Store, backup};

use crate::{history::*, support::*};

/// sled's unit of space in `db`.
const SEGMENT_BYTES: usize = 512 << 10;

type Tear<'a> = &'a dyn Fn(&mut Vec<u8>);

async fn everything(store: &Store) -> Model {
    list(&store.snapshot().await.unwrap(), "", 1000).await
}

async fn salvaged(files: &Files) -> Model {
    let (damaged, restored) = (lay_out(files), Setup::sled());
    let file = damaged.folder().with_extension("backup");
    let left = Inspection::thorough(&damaged.folder()).unwrap();
    backup::salvage(&left, 2, "", &mut fs::File::create(&file).unwrap()).unwrap();
    backup::load_into_sled(&file, &restored.folder())
        .await
        .unwrap();
    everything(&restored.open().await).await
}

/// Whether it was refused. If not, it is whole and can be used.
async fn is_refused(files: &Files, model: &Model, case: &str) -> bool {
    let mut setup = lay_out(files);
    // As for a large store. One that is known to be altered is still made anew.
    setup.options.sled.rebuild_below_bytes = 0;
    let is_whole = Inspection::thorough(&setup.folder()).unwrap().is_whole;
    match Store::open(setup.options.clone()).await {
        Ok(store) => {
            assert!(is_whole, "{case}: a start takes what a check refuses");
            assert!(
                everything(&store).await == *model,
                "{case}: writes are lost"
            );
            put(&store, "later", "1").await;
            store.checkpoint().await.unwrap();
            store.close().await;
            setup.assert_is_sound(case);
            false
        }
        Err(error) => {
            let words = error.to_string();
            assert!(
                !is_whole,
                "{case}: a check takes what a start refuses: {words}"
            );
            assert!(
                words.contains("is damaged: ") && !words.contains(": ."),
                "{case}: {words}"
            );
            assert!(words.contains("backup"), "{case}: {words}");
            assert!(
                crate::support::files(&setup.folder()) == *files,
                "{case}: files were changed"
            );
            true
        }
    }
}

#[tokio::test]
async fn a_damaged_store_is_whole_or_refused_untouched() {
    let is_full = std::env::var_os("SUTLER_TEST_FULL").is_some_and(|it| !it.is_empty());
    let (stores, cases) = if is_full { (20, 50) } else { (4, 20) };
    let mut refused = 0;
    for seed in 0..stores {
        let (idle, mut random) = (History::write(seed).await, Rng::with_seed(seed));
        let interrupted = idle.clone().interrupted(seed).await;
        assert!(!is_refused(&idle.last(), &idle.model, "no damage").await);
        for case in 0..cases {
            let history = if case % 3 == 1 { &interrupted } else { &idle };
            let mut files = history.last();
            let harm = history.damage(&mut files, &mut random);
            // As after a kill during a start.
            if case % 3 == 0 {
                files.remove(Path::new("checksums"));
            }
            let case = format!("store {seed}, case {case}: {harm}");
            refused += u64::from(is_refused(&files, &history.model, &case).await);
        }
    }
    println!(
        "{refused} of {} were refused, and the rest were whole",
        stores * cases
    );
    assert!((stores..stores * cases).contains(&refused));
}

#[tokio::test]
async fn a_torn_last_write_is_dropped_unless_it_was_acknowledged() {
    let setup = Setup::sled();
    let store = setup.open().await;
    put(&store, "kept", "1").await;
    let (before, model) = (files(&setup.folder()), everything(&store).await);
    put(&store, "torn", &"x".repeat(10_000)).await;
    let (after, later_model) = (files(&setup.folder()), everything(&store).await);
    let (log, head) = (
        after.keys().find(|it| is_log(it)).unwrap(),
        Path::new("head"),
    );
    let (start, end) = (before[log].len(), after[log].len());
    let tears: [Tear; 5] = [
        &|log| log.truncate(start + 1),
        &|log| log.truncate(end - 1),
        &|log| log[start..].fill(0),
        &|log| log[start..4096].fill(0),
        &|log| log[4096..8192].fill(0),
    ];
    for tear in tears {
        let mut files = after.clone();
        tear(files.get_mut(log).unwrap());
        assert!(is_refused(&files, &model, "acknowledged").await);
        files.insert(head.into(), before[head].clone());
        assert!(!is_refused(&files, &model, "not acknowledged").await);
    }
    let mut files = after.clone();
    files.insert(head.into(), before[head].clone());
    assert!(
        !is_refused(
            &files,
            &later_model,
            "a power cut lost the last write of head"
        )
        .await
    );
}

#[tokio::test]
async fn damage_met_while_serving_is_an_error_and_never_an_absence() {
    let history = History::write(1).await;
    let mut setup = lay_out(&history.last());
    setup.options.resident_prefixes.clear();
    let store = setup.open().await;
    let db = fs::File::options()
        .write(true)
        .open(setup.folder().join("db"))
        .unwrap();
    for offset in (0..db.metadata().unwrap().len()).step_by(50_000) {
        db.write_all_at(&[0; 100], offset).unwrap();
    }
    let (snapshot, mut errors) = (store.snapshot().await.unwrap(), 0);
    for (key, value) in &history.model {
        match snapshot.get(key).await {
            Ok(entry) => assert!(entry.as_ref().map(text).as_ref() == Some(value), "{key}"),
            Err(Error::Corrupt(_)) => errors += 1,
            Err(other) => panic!("{key}: {other}"),
        }
    }
    assert!(errors > 0);
    let whole = store.begin().await.unwrap().scan("", usize::MAX).await;
    assert!(matches!(whole, Err(Error::Corrupt(_))));
}

#[tokio::test]
async fn one_flipped_bit_costs_a_salvage_only_the_block_that_it_is_in() {
    let (setup, mut random) = (Setup::sled(), Rng::with_seed(1));
    let (store, mut model) = (setup.open().await, Model::new());
    write_at_random(&store, &mut model, &mut random, 1000, 0.0).await;
    let harmed = noise(&mut random, 24);
    put(&store, "o/5", &harmed).await;
    model.insert("o/5".into(), harmed.clone());
    store.checkpoint().await.unwrap();
    store.close().await;
    let mut files = files(&setup.folder());
    let db = files.get_mut(Path::new("db")).unwrap();
    let copies = Vec::from_iter(memchr::memmem::find_iter(db, &harmed[..8]));
    assert!(!copies.is_empty());
    copies.into_iter().for_each(|at| db[at] ^= 1);
    assert!(is_refused(&files, &model, "flipped").await);

    let saved = salvaged(&files).await;
    model.retain(|key, _| !key.starts_with("i/"));
    assert!(
        saved
            .iter()
            .all(|(key, value)| model.get(key) == Some(value))
    );
    assert!((1..=32).contains(&(model.len() - saved.len())));
}

#[tokio::test]
async fn sled_recovers_in_place_only_if_that_loses_nothing() {
    let history = History::write(1).await;
    let mut interrupted = history.last();
    interrupted.remove(Path::new("checksums"));
    let mut setup = lay_out(&interrupted);
    setup.options.sled.rebuild_below_bytes = 0;
    assert!(!is_copied(setup, &history.model).await);

    // A segment's header and its first message's, which hold no block.
    let segments = (0..interrupted[Path::new("db")].len()).step_by(SEGMENT_BYTES);
    for at in segments.flat_map(|start| [start + 5, start + 21]) {
        let mut files = interrupted.clone();
        files.get_mut(Path::new("db")).unwrap()[at] ^= 1;
        assert!(!is_refused(&files, &history.model, &format!("byte {at}")).await);
    }
}

/// Whether a start makes the store anew, as it does a small one after counting its records. Either way it must hold `model`.
async fn is_copied(setup: Setup, model: &Model) -> bool {
    let inode = || setup.folder().metadata().unwrap().ino();
    let before = inode();
    assert!(everything(&setup.open().await).await == *model);
    inode() != before
}

/// Whether `db` ends before a segment that `progress` names.
fn has_shrunk_since_progress(files: &Files) -> bool {
    // After the frame's header and a position come their count, and an index and a position for each.
    let progress = &files[Path::new("progress")];
    let number = |at: usize| u32::from_be_bytes(*progress[at..].first_chunk().unwrap()) as usize;
    (0..number(28)).any(|it| number(32 + 12 * it) * SEGMENT_BYTES >= files[Path::new("db")].len())
}

#[tokio::test]
async fn a_start_after_an_interrupted_checkpoint_takes_its_shortcut_unless_a_segment_is_gone() {
    // Only the larger store has free segments, which sled gives back at a time of its own.
    for seed in [0, 3] {
        let history = History::write(seed).await.interrupted(seed).await;
        let has_shrunk = seed > 0 && has_shrunk_since_progress(&history.last());
        assert_eq!(
            is_copied(lay_out(&history.last()), &history.model).await,
            has_shrunk,
            "{seed}"
        );
    }
}

#[tokio::test]
async fn sled_is_not_left_to_recover_without_a_segment_that_it_is_known_to_need() {
    let history = History::in_first_checkpoint().await;
    let db = Path::new("db");
    // Each leaves one segment, which cannot hold all that sled needs.
    let last = (history.last()[db].len() - 1) / SEGMENT_BYTES * SEGMENT_BYTES;
    let cut: Tear = &|db| db.truncate(SEGMENT_BYTES);
    let zero: Tear = &|db| db[..last].fill(0);
    for harm in [cut, zero] {
        let mut files = history.last();
        harm(files.get_mut(db).unwrap());
        let mut setup = lay_out(&files);
        setup.options.sled.rebuild_below_bytes = 0;
        let old_db = setup.folder().with_file_name("old-db");
        fs::hard_link(setup.folder().join(db), &old_db).unwrap();
        assert!(everything(&setup.open().await).await == history.model);
        assert!(fs::read(old_db).unwrap() == files[db], "sled wrote to it");
    }
}

#[tokio::test]
async fn a_segment_lost_after_an_interrupted_checkpoint_leaves_the_store_whole_or_refused() {
    let history = History::write(3).await.interrupted(3).await;
    assert!(!is_refused(&history.last(), &history.model, "unharmed").await);
    let mut files = history.last();
    files.insert("checksums".into(), Vec::new());
    assert!(!is_refused(&files, &history.model, "killed while saving checksums").await);

    let (db, mut refused) = (Path::new("db"), 0);
    let earlier = &history.copies[history.copies.len() - 2][db];
    for start in (0..history.last()[db].len()).step_by(SEGMENT_BYTES) {
        let harms: [Tear; 4] = [
            &|db| db.truncate(start + 1000),
            &|db| db.truncate(start),
            &|db| {
                db.iter_mut()
                    .skip(start)
                    .take(SEGMENT_BYTES)
                    .for_each(|it| *it = 0)
            },
            &|db| {
                let pairs = db.iter_mut().zip(earlier).skip(start).take(SEGMENT_BYTES);
                pairs.for_each(|(byte, earlier)| *byte = *earlier);
            },
        ];
        for (number, harm) in harms.into_iter().enumerate() {
            let (mut files, case) = (history.last(), format!("harm {number} at {start}"));
            harm(files.get_mut(db).unwrap());
            refused += usize::from(is_refused(&files, &history.model, &case).await);
        }
    }
    assert!(refused > 0);
}

/// A running store whose checksums end with a fourth segment, which sled does not use.
async fn with_free_last_segment() -> (Setup, Store, fs::File, Model) {
    let mut setup = Setup::sled();
    setup.options.sled.rebuild_below_bytes = 0;
    setup.open().await.close().await;
    let db = fs::File::options()
        .write(true)
        .open(setup.folder().join("db"))
        .unwrap();
    // sled leaves its first segment a byte short.
    db.set_len(SEGMENT_BYTES as u64).unwrap();
    fs::remove_file(setup.folder().join("checksums")).unwrap();
    let store = setup.open().await;
    db.write_all_at(&[0xAA; SEGMENT_BYTES], 3 * SEGMENT_BYTES as u64)
        .unwrap();
    put(&store, "a", "1").await;
    store.checkpoint().await.unwrap();
    (setup, store, db, [("a".into(), "1".into())].into())
}

/// sled shortens its file from several threads, so a late one can make it longer again.
const SHORTENINGS: [&[u64]; 2] = [&[3], &[2, 4]];

fn resize(db: &fs::File, segment_counts: &[u64]) {
    for count in segment_counts {
        db.set_len(count * SEGMENT_BYTES as u64).unwrap();
    }
}

#[tokio::test]
async fn a_free_segment_that_sled_gives_back_unnoticed_is_not_damage() {
    for shortening in SHORTENINGS {
        let (setup, store, db, model) = with_free_last_segment().await;
        store.close().await;
        resize(&db, shortening);
        setup.assert_is_sound("free");
        let left = files(&setup.folder());
        assert!(!is_refused(&left, &model, "free").await);
        assert!(is_copied(setup, &model).await, "it may not have been free");
    }
    let (setup, store, db, model) = with_free_last_segment().await;
    store.close().await;
    resize(&db, &[0]);
    assert!(is_refused(&files(&setup.folder()), &model, "not free").await);
}

#[tokio::test]
async fn a_shortening_that_a_power_cut_undoes_is_not_damage() {
    let (setup, store, db, model) = with_free_last_segment().await;
    let longer = fs::read(setup.folder().join("db")).unwrap();
    resize(&db, &[3]);
    store.close().await;
    db.write_all_at(&longer, 0).unwrap();
    setup.assert_is_sound("longer");
    assert!(!is_refused(&files(&setup.folder()), &model, "longer").await);
}

#[tokio::test]
async fn a_start_keeps_its_shortcut_after_a_running_sled_gives_back_a_free_segment() {
    for shortening in SHORTENINGS {
        for is_killed in [false, true] {
            let (setup, store, db, model) = with_free_last_segment().await;
            resize(&db, shortening);
            match is_killed {
                true => store.checkpoint().await.unwrap(),
                false => store.close().await,
            }
            let left = lay_out(&files(&setup.folder()));
            assert!(
                !is_copied(left, &model).await,
                "{shortening:?}, killed: {is_killed}"
            );
        }
    }
}

#[tokio::test]
async fn damage_under_a_running_store_is_not_hidden_by_a_reopening_or_a_stop() {
    let (history, mut random) = (History::write(1).await, Rng::with_seed(1));
    for case in 0..12 {
        let (mut setup, mut model) = (lay_out(&history.last()), history.model.clone());
        let is_reopened = case % 2 == 0;
        setup.options.sled.rebuild_below_bytes = 0;
        setup.options.sled.reopen_after_bytes = is_reopened.then_some(1);
        let store = setup.open().await;
        write_at_random(&store, &mut model, &mut random, 200, 0.2).await;
        store.checkpoint().await.unwrap();
        write_at_random(&store, &mut model, &mut random, 2, 0.0).await;

        let db = fs::File::options()
            .write(true)
            .open(setup.folder().join("db"));
        let db = db.unwrap();
        let at = random.u64(..db.metadata().unwrap().len());
        match case % 3 {
            0 => db.set_len(at - at % SEGMENT_BYTES as u64).unwrap(),
            1 => db.set_len(at).unwrap(),
            _ => db.write_all_at(&[0xAA; 8], at).unwrap(),
        }
        let case = format!("case {case}, at {at}");
        if is_reopened {
            // It fails if it meets the damage.
            let _ = store.checkpoint().await;
            let snapshot = store.snapshot().await.unwrap();
            for key in model.keys().chain(history.model.keys()) {
                if let Ok(entry) = snapshot.get(key).await {
                    assert!(
                        entry.as_ref().map(text).as_ref() == model.get(key),
                        "{case}: {key}"
                    );
                }
            }
        }
        store.close().await;
        is_refused(&files(&setup.folder()), &model, &case).await;
    }
}

#[tokio::test]
async fn a_checkpoint_does_not_record_a_damaged_segment_header_as_right() {
    let (history, mut random) = (History::write(1).await, Rng::with_seed(1));
    for harm in [[0; 20], [0xAA; 20]] {
        let (setup, mut model) = (lay_out(&history.last()), history.model.clone());
        let store = setup.open().await;
        write_at_random(&store, &mut model, &mut random, 1, 0.0).await;
        let path = setup.folder().join("db");
        let db = fs::File::options().write(true).open(&path).unwrap();
        for start in (0..db.metadata().unwrap().len()).step_by(SEGMENT_BYTES) {
            db.write_all_at(&harm, start).unwrap();
        }
        // It fails if it meets the damage.
        let _ = store.checkpoint().await;
        store.close().await;
        let found = Inspection::thorough(&setup.folder()).unwrap();
        assert!(!found.findings.is_empty());
        is_refused(&files(&setup.folder()), &model, "headers").await;
    }
}

#[tokio::test]
async fn a_log_file_from_an_older_copy_undoes_nothing() {
    let history = History::write(1).await;
    let (name, old) = history.first_log.iter().next().unwrap();
    let mut files = history.last();
    assert!(files.insert(name.clone(), old.clone()).is_none());
    let mut model = history.model.clone();
    model.retain(|key, _| !key.starts_with("i/"));

    let mut interrupted = files.clone();
    interrupted.remove(Path::new("checksums"));
    for files in [&files, &interrupted] {
        assert!(!is_refused(files, &history.model, "beside the log").await);
        assert!(salvaged(files).await == model);
    }
    for files in [&mut files, &mut interrupted] {
        files.retain(|it, _| !is_log(it) || it == name);
        assert!(is_refused(files, &history.model, "in place of the log").await);
    }
    assert!(salvaged(&files).await == model);
    // Without the checkpoint's revision, only what was deleted since can come back.
    let saved = salvaged(&interrupted).await;
    assert!(
        model
            .iter()
            .all(|(key, value)| saved.get(key) == Some(value))
    );
}

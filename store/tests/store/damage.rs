//! Whatever happens to a store's files, it has every acknowledged write or is refused untouched.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
};

use fastrand::Rng;
use sutler_store::{Error, Inspection, Store, backup};

use crate::support::*;

type Files = BTreeMap<PathBuf, Vec<u8>>;
type Tear<'a> = &'a dyn Fn(&mut Vec<u8>);
type Model = BTreeMap<String, String>;

/// A store's files as a kill would leave them after each round of writes, and what it held at the end.
struct History {
    copies: Vec<Files>,
    model: Model,
}

impl History {
    /// The seed decides its size, and how its writes are shared between sled and the log.
    async fn write(seed: u64) -> Self {
        let (setup, mut random) = (Setup::sled(), Rng::with_seed(seed));
        let (mut store, mut model, mut copies) = (setup.open().await, Model::new(), Vec::new());
        let (rounds, writes) = [(3, 4), (6, 120), (5, 30), (9, 200)][seed as usize % 4];
        for round in 1..=rounds {
            for _ in 0..3 {
                write_at_random(&store, &mut model, &mut random, writes, 0.2).await;
            }
            if !seed.is_multiple_of(4) && (round < rounds || seed % 4 == 1) {
                store.checkpoint().await.unwrap();
            }
            if round == 2 {
                store.close().await;
                store = setup.open().await;
            }
            copies.push(files(&setup.folder()));
        }
        store.close().await;
        Self { copies, model }
    }

    fn last(&self) -> Files {
        self.copies.last().unwrap().clone()
    }

    /// Harms one file, and says how.
    fn damage(&self, files: &mut Files, random: &mut Rng) -> String {
        let names = BTreeSet::from_iter(self.copies.iter().flat_map(Files::keys));
        let name = match random.u8(..4) {
            0 => Path::new("db"),
            1 => files
                .keys()
                .rfind(|it| is_log(it))
                .map_or(Path::new("db"), |it| *names.get(it).unwrap()),
            _ => random.choice(names).unwrap(),
        };
        let (kind, older) = (random.u8(..6), random.usize(..self.copies.len() - 1));
        let Some(bytes) = files.get_mut(name).filter(|it| !it.is_empty() && kind < 5) else {
            match self.copies[older].get(name) {
                Some(old) => files.insert(name.into(), old.clone()),
                None => files.remove(name),
            };
            return format!("{name:?} is as after round {older}");
        };
        let used = bytes.iter().rposition(|it| *it != 0).unwrap_or(0) + 1;
        // The end of a file is where damage is hardest to tell from a torn write.
        let from = if random.u8(..4) == 0 {
            used.saturating_sub(200)
        } else {
            0
        };
        let at = random.usize(from..used);
        match kind {
            0 => bytes.truncate(at),
            1 | 2 => bytes[at] ^= 1 << random.u8(..8),
            3 => bytes
                .iter_mut()
                .skip(at & !4095)
                .take(4096)
                .for_each(|it| *it = 0),
            _ => drop(files.remove(name)),
        }
        let how = ["cut", "flipped", "flipped", "zeroed", "removed"][usize::from(kind)];
        format!("{name:?} is {how} at {at} of {used}")
    }
}

fn is_log(name: &Path) -> bool {
    name.to_str().unwrap().starts_with("log.")
}

fn lay_out(files: &Files) -> Setup {
    let setup = Setup::sled();
    fs::create_dir_all(setup.folder().join("blobs")).unwrap();
    for (name, bytes) in files {
        fs::write(setup.folder().join(name), bytes).unwrap();
    }
    setup
}

async fn everything(store: &Store) -> Model {
    list(&store.snapshot().await.unwrap(), "", 1000).await
}

/// Whether it was refused. If not, it is whole and can be used.
async fn is_refused(files: &Files, model: &Model, case: &str) -> bool {
    let setup = lay_out(files);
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
            let after = Inspection::thorough(&setup.folder()).unwrap();
            assert!(
                after.is_whole && after.findings.is_empty(),
                "{case}: {:?}",
                after.findings
            );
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
        let (history, mut random) = (History::write(seed).await, Rng::with_seed(seed));
        assert!(!is_refused(&history.last(), &history.model, "no damage").await);
        for case in 0..cases {
            let mut files = history.last();
            let harm = history.damage(&mut files, &mut random);
            // As after a kill during a checkpoint or a start.
            if case % 5 == 0 {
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

    let (damaged, restored) = (lay_out(&files), Setup::sled());
    let file = damaged.folder().with_extension("backup");
    let left = Inspection::thorough(&damaged.folder()).unwrap();
    backup::salvage(&left, 2, "", &mut fs::File::create(&file).unwrap()).unwrap();
    backup::load_into_sled(&file, &restored.folder())
        .await
        .unwrap();
    let saved = everything(&restored.open().await).await;
    model.retain(|key, _| !key.starts_with("i/"));
    assert!(
        saved
            .iter()
            .all(|(key, value)| model.get(key) == Some(value))
    );
    assert!((1..=32).contains(&(model.len() - saved.len())));
}

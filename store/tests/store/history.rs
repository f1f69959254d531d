//! A store's files at several moments of its life, and the harm that can be done to them.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::{Path, PathBuf},
};

use fastrand::Rng;

use crate::support::*;

pub type Files = BTreeMap<PathBuf, Vec<u8>>;
pub type Model = BTreeMap<String, String>;

/// A store's files as a kill would leave them after each round of writes, and what it held at the end.
#[derive(Clone)]
pub struct History {
    pub copies: Vec<Files>,
    /// The log before the first checkpoint.
    pub first_log: Files,
    pub model: Model,
}

impl History {
    /// The seed decides its size, and how its writes are shared between sled and the log.
    pub async fn write(seed: u64) -> Self {
        let (setup, mut random) = (Setup::sled(), Rng::with_seed(seed));
        let (mut store, mut model, mut copies) = (setup.open().await, Model::new(), Vec::new());
        let (rounds, writes) = [(3, 4), (6, 120), (5, 30), (9, 200)][seed as usize % 4];
        let mut first_log = Files::new();
        for round in 1..=rounds {
            for _ in 0..3 {
                write_at_random(&store, &mut model, &mut random, writes, 0.2).await;
            }
            if round == 1 {
                first_log = files(&setup.folder());
                first_log.retain(|name, _| is_log(name));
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
        Self {
            copies,
            first_log,
            model,
        }
    }

    pub fn last(&self) -> Files {
        self.copies.last().unwrap().clone()
    }

    /// A store of a few segments whose first checkpoint was interrupted, so that the log holds every write.
    pub async fn in_first_checkpoint() -> Self {
        let mut history = Self::write(0).await;
        let (setup, large) = (
            lay_out(&history.last()),
            noise(&mut Rng::with_seed(0), 1 << 20),
        );
        let store = setup.open().await;
        put(&store, "large", &large).await;
        store.close().await;
        history.model.insert("large".into(), large);
        history.copies.push(files(&setup.folder()));
        history.interrupted(0).await
    }

    /// Goes on to a checkpoint that writes all its changes and then fails, as if it were killed there.
    pub async fn interrupted(mut self, seed: u64) -> Self {
        let (setup, mut random) = (lay_out(&self.last()), Rng::with_seed(seed));
        let store = setup.open().await;
        write_at_random(&store, &mut self.model, &mut random, 300, 0.2).await;
        // It opens, and cannot be synced.
        let blob = Path::new("blobs/2");
        std::os::unix::fs::symlink("/dev/null", setup.folder().join(blob)).unwrap();
        store.checkpoint().await.unwrap_err();
        let mut left = files(&setup.folder());
        left.remove(blob);
        assert!(!left.contains_key(Path::new("checksums")));
        self.copies.push(left);
        self
    }

    /// Harms one file, and says how.
    pub fn damage(&self, files: &mut Files, random: &mut Rng) -> String {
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

pub fn is_log(name: &Path) -> bool {
    name.to_str().unwrap().starts_with("log.")
}

pub fn lay_out(files: &Files) -> Setup {
    let setup = Setup::sled();
    fs::create_dir_all(setup.folder().join("blobs")).unwrap();
    for (name, bytes) in files {
        fs::write(setup.folder().join(name), bytes).unwrap();
    }
    setup
}

//! Steps run once, start again after a crash, and leave a way back.

use serde::Deserialize;
use sutler_store::seal::Keyring;

use super::*;
use crate::records::Record;

/// Not idempotent, so running a step twice shows.
async fn append(store: &Store, suffix: &str) -> Result<()> {
    put(store, "a", &(get(store, "a").await + suffix)).await;
    Ok(())
}

const TO_2: Step = Step {
    sql: "",
    rewrite: |records| Box::pin(append(records.store, "2")),
};
const TO_3: Step = Step {
    sql: "",
    rewrite: |records| Box::pin(append(records.store, "3")),
};
/// Stops with its write committed, which leaves what a crash would.
const HALFWAY: Step = Step {
    sql: "",
    rewrite: |records| {
        Box::pin(async move {
            append(records.store, "half").await?;
            Err(sutler_store::Error::Unavailable("stopped halfway".into()))
        })
    },
};

async fn crash_then_upgrade(setup: &Setup, key: &SealingKey) {
    setup.fill(key, &[]).await;
    assert_refused(setup.read(key, &[TO_2, HALFWAY]).await, "stopped halfway");
    assert_eq!(setup.read(key, &[TO_2, TO_3]).await.unwrap(), "123");
    assert_eq!(
        setup.read(key, &[TO_2, TO_3]).await.unwrap(),
        "123",
        "steps run once"
    );
    assert_refused(setup.read(key, &[]).await, "is in format 3");
}

#[tokio::test]
async fn an_upgrade_on_sled_survives_a_crash_and_keeps_a_way_back() {
    let (setup, key) = (Setup::sled(), key());
    crash_then_upgrade(&setup, &key).await;
    fs::write(setup.path().join("FORMAT"), "1").unwrap();
    assert_eq!(setup.read(&key, &[]).await.unwrap(), "1");
    assert_eq!(setup.read(&key, &[TO_2]).await.unwrap(), "12");
    assert_eq!(
        setup.read(&key, &[TO_2, TO_3]).await.unwrap(),
        "123",
        "only the later step runs"
    );
}

#[tokio::test]
#[ignore = "needs PostgreSQL: run tests/interop/store-postgres/run"]
async fn an_upgrade_on_postgres_survives_a_crash_and_keeps_a_way_back() {
    let (setup, key) = (Setup::postgres().await, key());
    crash_then_upgrade(&setup, &key).await;
    let session = Session::for_maintenance(setup.url.as_ref().unwrap())
        .await
        .unwrap();
    session
        .execute("UPDATE sutler_head SET format = 1, upgrading_from = 1")
        .await
        .unwrap();
    assert_eq!(setup.read(&key, &[]).await.unwrap(), "1");
}

/// More than one batch.
const OBJECTS: usize = 600;
const SECRET: &str = "o/secrets/shop/admin";

/// A format 1 store with instances, whose private part is sealed, and a Secret, which is sealed whole.
async fn fill_with_objects(setup: &Setup, key: &SealingKey) {
    let opened = setup.open_with(key, &[]).await.unwrap();
    let transaction = opened.store.begin().await.unwrap();
    let put = |name: &str, clear: &str, hidden: &str| {
        let value = [clear.as_bytes(), b"\n", &key.seal(name, hidden.as_bytes())].concat();
        transaction.put(name, value.into());
    };
    for n in 0..OBJECTS {
        let name = format!("o/serviceinstances/shop/{n:03}");
        put(
            &name,
            r#"{"size":1e2,"a":1}"#,
            &format!(r#"{{"tries":{n}}}"#),
        );
    }
    put(SECRET, "", "{\"password\":\"hunter2\"}\n{\"tries\":7}");
    transaction.commit().await.unwrap();
    opened.store.close().await;
}

/// The clear and the sealed part of each value, after an upgrade.
async fn upgraded(setup: &Setup, key: &SealingKey, steps: &'static [Step]) -> Vec<[String; 2]> {
    let (opened, keys) = (
        setup.open_with(key, steps).await.unwrap(),
        Keyring::new(key.clone()),
    );
    let parts = |entry: &Entry| {
        let at = entry.value.iter().position(|byte| *byte == b'\n').unwrap();
        let hidden = keys.open(&entry.key, &entry.value[at + 1..]).unwrap();
        [entry.value[..at].to_vec(), hidden].map(|part| String::from_utf8(part).unwrap())
    };
    let all = entries(&opened.store).await.iter().map(parts).collect();
    opened.store.close().await;
    all
}

#[tokio::test]
async fn format_2_gives_each_sealed_value_a_key_id_and_changes_no_other_byte() {
    let (setup, key) = (Setup::sled(), key());
    fill_with_objects(&setup, &key).await;
    let all = upgraded(&setup, &key, &STEPS).await;
    assert_eq!(all.len(), OBJECTS + 1);
    assert_eq!(all[0], ["", "{\"password\":\"hunter2\"}\n{\"tries\":7}"]);
    for (n, instance) in all[1..].iter().enumerate() {
        assert_eq!(
            *instance,
            [r#"{"size":1e2,"a":1}"#, &format!(r#"{{"tries":{n}}}"#)]
        );
    }
}

#[tokio::test]
async fn a_step_changes_the_types_of_one_kind_inside_its_seal() {
    #[derive(Deserialize)]
    struct OldSecret {
        password: String,
    }
    #[derive(Deserialize)]
    struct OldPrivate {
        tries: u32,
    }
    fn reshape(old: Record<OldSecret, OldPrivate>) -> Record<[String; 1], u32> {
        Record {
            object: [old.object.password],
            private: old.private.tries + 1,
        }
    }
    static TO_3: [Step; 2] = [
        Step { ..STEPS[0] },
        Step {
            sql: "",
            rewrite: |records| Box::pin(records.rewrite("o/secrets/", reshape)),
        },
    ];
    let (setup, key) = (Setup::sled(), key());
    fill_with_objects(&setup, &key).await;
    let all = upgraded(&setup, &key, &TO_3).await;
    assert_eq!(all[0], ["", "[\"hunter2\"]\n8"]);
    assert_eq!(all[1][1], r#"{"tries":0}"#);
}

#[tokio::test]
async fn a_record_that_does_not_open_stops_the_upgrade_by_name_with_the_old_store_still_live() {
    let (setup, key) = (Setup::sled(), key());
    setup.fill(&key, &[]).await;
    let opened = setup.open_with(&key, &[]).await.unwrap();
    put(&opened.store, SECRET, "\ndamaged").await;
    opened.store.close().await;
    drop(opened);
    assert_refused(setup.open(&key).await, SECRET);
    assert!(!setup.path().join("store-2").exists());
    assert_eq!(setup.read(&key, &[]).await.unwrap(), "1");
}

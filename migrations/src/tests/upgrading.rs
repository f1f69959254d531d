//! Steps run once, start again after a crash, and leave a way back.

use super::*;

/// Not idempotent, so running a step twice shows.
async fn append(store: &Store, suffix: &str) -> Result<()> {
    put(store, "a", &(get(store, "a").await + suffix)).await;
    Ok(())
}

const TO_2: Step = |store| Box::pin(append(store, "2"));
const TO_3: Step = |store| Box::pin(append(store, "3"));
/// Stops with its write committed, which leaves what a crash would.
const HALFWAY: Step = |store| {
    Box::pin(async {
        append(store, "half").await?;
        Err(sutler_store::Error::Unavailable("stopped halfway".into()))
    })
};

async fn crash_then_upgrade(site: &Site, key: &SealingKey) {
    site.fill(key).await;
    assert_refused(site.read(key, &[TO_2, HALFWAY]).await, "stopped halfway");
    assert_eq!(site.read(key, &[TO_2, TO_3]).await.unwrap(), "123");
    assert_eq!(
        site.read(key, &[TO_2, TO_3]).await.unwrap(),
        "123",
        "steps run once"
    );
    assert_refused(site.read(key, &[]).await, "is in format 3");
}

#[tokio::test]
async fn an_upgrade_on_sled_survives_a_crash_and_keeps_a_way_back() {
    let (site, key) = (Site::sled(), key());
    crash_then_upgrade(&site, &key).await;
    fs::write(site.path().join("FORMAT"), "1").unwrap();
    assert_eq!(site.read(&key, &[]).await.unwrap(), "1");
    assert_eq!(site.read(&key, &[TO_2]).await.unwrap(), "12");
    assert_eq!(
        site.read(&key, &[TO_2, TO_3]).await.unwrap(),
        "123",
        "only the later step runs"
    );
}

#[tokio::test]
#[ignore = "needs PostgreSQL: run tests/interop/store-postgres/run"]
async fn an_upgrade_on_postgres_survives_a_crash_and_keeps_a_way_back() {
    let (site, key) = (Site::postgres().await, key());
    crash_then_upgrade(&site, &key).await;
    let session = Session::for_maintenance(site.url.as_ref().unwrap())
        .await
        .unwrap();
    session
        .execute("UPDATE sutler_head SET format = 1, upgrading_from = 1")
        .await
        .unwrap();
    assert_eq!(site.read(&key, &[]).await.unwrap(), "1");
}

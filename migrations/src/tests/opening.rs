//! What start-up refuses, and that a refusal changes nothing.

use std::os::unix::fs::PermissionsExt;

use futures_util::future::join_all;

use super::*;

#[tokio::test]
async fn a_data_directory_is_private_and_takes_one_process() {
    let (site, key) = (Site::sled(), key());
    fs::create_dir(site.path()).unwrap();
    assert!(!DataDir::lock(&site.path()).unwrap().is_sealed());
    let first = site.open(&key).await.unwrap();
    assert_eq!(
        fs::metadata(site.path()).unwrap().permissions().mode() & 0o777,
        0o700
    );
    assert_refused(site.open(&key).await, "in use by another process");
    first.store.close().await;
    drop(first);
    assert!(DataDir::lock(&site.path()).unwrap().is_sealed());
}

#[tokio::test]
async fn a_wrong_key_or_format_is_refused_with_nothing_changed() {
    let (site, right) = (Site::sled(), key());
    site.fill(&right).await;
    let cases = [
        ("1", key(), "sealed with another key"),
        (
            "2",
            right.clone(),
            "in format 2, but this version of Sutler reads only up to format 1",
        ),
        ("two", right.clone(), "should hold a format version"),
    ];
    for (format, key, words) in cases {
        fs::write(site.path().join("FORMAT"), format).unwrap();
        let before = files(&site.path());
        assert_refused(site.open(&key).await, words);
        assert!(files(&site.path()) == before, "{words}");
    }
}

#[tokio::test]
async fn a_store_that_has_gone_missing_is_not_replaced_by_an_empty_one() {
    let (site, key) = (Site::sled(), key());
    site.fill(&key).await;
    fs::remove_dir_all(site.path().join("store-1")).unwrap();
    assert_refused(site.open(&key).await, "store-1 is missing");
    fs::create_dir(site.path().join("store-1")).unwrap();
    assert_refused(site.open(&key).await, "store-1 is missing or empty");
}

#[tokio::test]
async fn a_start_killed_before_it_wrote_the_format_opens_with_its_data() {
    let (site, key) = (Site::sled(), key());
    site.fill(&key).await;
    fs::rename(site.path().join("FORMAT"), site.path().join("FORMAT.new")).unwrap();
    assert_eq!(site.read(&key, &[]).await.unwrap(), "1");
    assert_eq!(
        fs::read_to_string(site.path().join("FORMAT")).unwrap(),
        "1\n"
    );
}

#[tokio::test]
#[ignore = "needs PostgreSQL: run tests/interop/store-postgres/run"]
async fn replicas_that_start_together_share_one_schema_and_one_key() {
    let (site, shared) = (Site::postgres().await, key());
    let sites = [(); 3].map(|()| Site {
        url: site.url.clone(),
        ..Site::sled()
    });
    let replicas: Vec<_> = join_all(sites.iter().map(|site| site.open(&shared)))
        .await
        .into_iter()
        .map(Result::unwrap)
        .collect();
    put(&replicas[0].store, "a", "1").await;
    assert_eq!(get(&replicas[2].store, "a").await, "1");
    assert_refused(site.open(&key()).await, "sealed with another key");
}

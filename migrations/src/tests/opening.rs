//! What start-up refuses, and that a refusal changes nothing.

use std::os::unix::fs::PermissionsExt;

use futures_util::future::join_all;

use super::*;

#[tokio::test]
async fn a_data_directory_is_private_and_takes_one_process() {
    let (setup, key) = (Setup::sled(), key());
    fs::create_dir(setup.path()).unwrap();
    assert!(!DataDir::lock(&setup.path()).unwrap().is_sealed());
    let first = setup.open(&key).await.unwrap();
    assert_eq!(
        fs::metadata(setup.path()).unwrap().permissions().mode() & 0o777,
        0o700
    );
    assert_refused(setup.open(&key).await, "in use by another process");
    first.store.close().await;
    drop(first);
    assert!(DataDir::lock(&setup.path()).unwrap().is_sealed());
}

#[tokio::test]
async fn a_wrong_key_or_format_is_refused_with_nothing_changed() {
    let (setup, right) = (Setup::sled(), key());
    setup.fill(&right, &STEPS).await;
    let cases = [
        ("2", key(), "sealed with another key"),
        (
            "3",
            right.clone(),
            "in format 3, but this version of Sutler reads only up to format 2",
        ),
        ("two", right.clone(), "should hold a format version"),
    ];
    for (format, key, words) in cases {
        fs::write(setup.path().join("FORMAT"), format).unwrap();
        let before = files(&setup.path());
        assert_refused(setup.open(&key).await, words);
        assert!(files(&setup.path()) == before, "{words}");
    }
}

#[tokio::test]
async fn a_store_that_has_gone_missing_is_not_replaced_by_an_empty_one() {
    let (setup, key) = (Setup::sled(), key());
    setup.fill(&key, &STEPS).await;
    fs::remove_dir_all(setup.path().join("store-2")).unwrap();
    assert_refused(setup.open(&key).await, "store-2 is missing");
    fs::create_dir(setup.path().join("store-2")).unwrap();
    assert_refused(setup.open(&key).await, "store-2 is missing or empty");
}

#[tokio::test]
async fn a_start_killed_before_it_wrote_the_format_opens_with_its_data() {
    let (setup, key) = (Setup::sled(), key());
    setup.fill(&key, &STEPS).await;
    fs::rename(setup.path().join("FORMAT"), setup.path().join("FORMAT.new")).unwrap();
    assert_eq!(setup.read(&key, &STEPS).await.unwrap(), "1");
    assert_eq!(
        fs::read_to_string(setup.path().join("FORMAT")).unwrap(),
        "2\n"
    );
}

#[tokio::test]
#[ignore = "needs PostgreSQL: run tests/interop/store-postgres/run"]
async fn replicas_that_start_together_share_one_schema_and_one_key() {
    let (setup, shared) = (Setup::postgres().await, key());
    let setups = [(); 3].map(|()| Setup {
        url: setup.url.clone(),
        ..Setup::sled()
    });
    let replicas: Vec<_> = join_all(setups.iter().map(|setup| setup.open(&shared)))
        .await
        .into_iter()
        .map(Result::unwrap)
        .collect();
    put(&replicas[0].store, "a", "1").await;
    assert_eq!(get(&replicas[2].store, "a").await, "1");
    assert_refused(setup.open(&key()).await, "sealed with another key");
}

//! A sealed value opens only unchanged, with its key, in its place.

use sutler_store::seal::{KeyId, Keyring, SealingKey};

#[test]
fn a_sealed_value_opens_only_with_its_key_and_context() {
    let key = SealingKey::generate().unwrap();
    let sealed = key.seal("secrets/a", b"hunter2");
    let reread = SealingKey::from_text(&format!("{}\n", key.to_text())).unwrap();
    assert_eq!(reread.open("secrets/a", &sealed).unwrap(), b"hunter2");
    assert_ne!(
        key.seal("secrets/a", b"hunter2"),
        sealed,
        "nonces are not reused"
    );
    assert!(key.open("secrets/b", &sealed).is_err());
    assert!(
        SealingKey::generate()
            .unwrap()
            .open("secrets/a", &sealed)
            .is_err()
    );
    for position in 0..sealed.len() {
        let mut changed = sealed.clone();
        changed[position] ^= 1;
        assert!(key.open("secrets/a", &changed).is_err());
        assert!(key.open("secrets/a", &sealed[..position]).is_err());
    }
}

#[test]
fn digests_and_fingerprints_depend_on_the_key() {
    let [key, other] = [(); 2].map(|()| SealingKey::generate().unwrap());
    let reread = SealingKey::from_text(&key.to_text()).unwrap();
    assert_eq!(key.digest(b"a"), reread.digest(b"a"));
    assert_ne!(key.digest(b"a"), key.digest(b"b"));
    assert_ne!(key.digest(b"a"), other.digest(b"a"));
    assert_ne!(key.fingerprint(), other.fingerprint());
}

#[test]
fn text_that_is_not_a_key_is_refused_with_the_cure() {
    for text in ["", "c2hvcnQ=", "not Base64!"] {
        assert!(
            SealingKey::from_text(text)
                .unwrap_err()
                .to_string()
                .contains("32 bytes in Base64")
        );
    }
}

#[test]
fn a_keyring_seals_with_its_current_key_and_opens_with_the_one_that_a_value_names() {
    let [old, new] = [(); 2].map(|()| SealingKey::generate().unwrap());
    let before = Keyring::new(old.clone()).seal("secrets/a", b"hunter2");
    let both = Keyring::new(new.clone()).with_old_key(old.clone());
    let after = both.seal("secrets/a", b"hunter2");
    for (sealed, key) in [(&before, &old), (&after, &new)] {
        assert_eq!(both.open("secrets/a", sealed).unwrap(), b"hunter2");
        assert_eq!(
            KeyId::of(sealed).unwrap().to_string(),
            key.fingerprint()[..16]
        );
    }
    let refusal = Keyring::new(new).open("secrets/a", &before).unwrap_err();
    assert!(refusal.to_string().contains(&old.id().to_string()));
    for position in 0..after.len() {
        let mut changed = after.clone();
        changed[position] ^= 1;
        assert!(both.open("secrets/a", &changed).is_err());
        assert!(both.open("secrets/a", &after[..position]).is_err());
    }
}

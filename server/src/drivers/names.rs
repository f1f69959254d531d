//! Names at a server: readable, unique, and made of characters that no server treats specially.

use sha2::{Digest, Sha256};
use uuid::Uuid;

const DIGEST_BYTES: usize = 6;

/// Twelve hexadecimal digits that stand for these ids on this Sutler. Stored names depend on it.
pub fn digest(server_id: Uuid, ids: &[&str]) -> String {
    let mut hash = Sha256::new_with_prefix(server_id);
    for id in ids {
        hash.update((id.len() as u64).to_be_bytes());
        hash.update(id);
    }
    hex::encode(&hash.finalize()[..DIGEST_BYTES])
}

/// `shop_orders`, cut so that `_` and a [`digest`] still fit in a name of `longest` bytes.
pub fn label(namespace: &str, name: &str, longest: usize) -> String {
    let plain = |letter: char| match letter {
        'a'..='z' | '0'..='9' => letter,
        _ => '_',
    };
    let room = longest.saturating_sub(2 * DIGEST_BYTES + 1);
    // A long namespace must not crowd out the name.
    let namespace_room = room.saturating_sub(name.len() + 1).max(room / 2);
    (namespace.chars().take(namespace_room))
        .chain(['_'])
        .chain(name.chars())
        .map(plain)
        .take(room)
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_label_is_plain_and_shows_both_parts() {
        let (a, b) = ("a".repeat(63), "b".repeat(253));
        for (namespace, name, expected) in [
            ("shop", "orders", "shop_orders"),
            ("team-a", "eu.\"é'", "team_a_eu____"),
            (&a, "db", "aaaaaaaaaaaaaaaa_db"),
            (&a, &b, "aaaaaaaaa_bbbbbbbbb"),
        ] {
            assert_eq!(label(namespace, name, 32), expected);
        }
    }

    #[test]
    fn a_digest_depends_on_the_server_and_on_where_ids_part() {
        let (one, other) = (Uuid::from_u128(1), Uuid::from_u128(2));
        assert_ne!(digest(one, &["ab"]), digest(other, &["ab"]));
        assert_ne!(digest(one, &["a", "b"]), digest(one, &["ab", ""]));
        assert_eq!(digest(one, &["ab"]), "f4e997694551");
    }
}

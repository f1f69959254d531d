//! Names at a server: readable, unique, and made of characters that no server treats specially.

use sha2::{Digest, Sha256};
use uuid::Uuid;

use crate::osb::HOLDER_MARK;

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
    let room = room_in(longest);
    // A long namespace must not crowd out the name.
    let namespace_room = room.saturating_sub(name.len() + 1).max(room / 2);
    (namespace.chars().take(namespace_room))
        .chain(['_'])
        .chain(name.chars())
        .map(plain)
        .take(room)
        .collect()
}

/// What a login's name has before its digest: the instance's [`label`], and for a personal binding, before that
/// whose it is, as in `u_alice_shop_orders`.
pub fn login_label(instance_label: &str, binding_id: &str, longest: usize) -> String {
    let Some((_, holder)) = binding_id.split_once(HOLDER_MARK) else {
        return instance_label.to_owned();
    };
    // The prefix keeps a person's name clear of those that a server reserves, such as `pg_…`.
    let label = format!("u_{holder}_{instance_label}");
    label.chars().map(plain).take(room_in(longest)).collect()
}

fn room_in(longest: usize) -> usize {
    longest.saturating_sub(2 * DIGEST_BYTES + 1)
}

fn plain(letter: char) -> char {
    match letter {
        'a'..='z' | '0'..='9' => letter,
        _ => '_',
    }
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
    fn a_personal_login_starts_with_its_holder() {
        let of = |id: &str, longest| login_label("shop_orders", id, longest);
        assert_eq!(of("7", 63), "shop_orders");
        assert_eq!(of("7--for--al.i'ce", 63), "u_al_i_ce_shop_orders");
        assert_eq!(of("7--for--alice-example-com", 32), "u_alice_example_com");
    }

    #[test]
    fn a_digest_depends_on_the_server_and_on_where_ids_part() {
        let (one, other) = (Uuid::from_u128(1), Uuid::from_u128(2));
        assert_ne!(digest(one, &["ab"]), digest(other, &["ab"]));
        assert_ne!(digest(one, &["a", "b"]), digest(one, &["ab", ""]));
        assert_eq!(digest(one, &["ab"]), "f4e997694551");
    }
}

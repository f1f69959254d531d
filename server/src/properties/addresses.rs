//! Allowed hosts, store keys and the ids in tokens.

use proptest::{prelude::*, sample::select};
use sutler_api::{BlueprintSpec, KINDS, ObjectKey};
use url::Url;

use super::{seeded, soup};
use crate::{
    core::objects::{ObjectRef, keys},
    tenancy::tokens::{PresentedToken, TokenHash},
};

const HOSTS: &[&str] = &[
    "kv.test",
    "a.kv.test",
    "akv.test",
    "kv.test.é.test",
    "10.0.0.1",
    "10.0.0.1.test",
    "[::1]",
    "[::1:80]",
];
/// Each with the hosts above that it stands for.
const PATTERNS: &[(&str, &[&str])] = &[
    ("*", HOSTS),
    ("KV.test", &["kv.test"]),
    ("*.kv.test", &["a.kv.test"]),
    ("*kv.test", &["kv.test", "a.kv.test", "akv.test"]),
    ("kv.*", &["kv.test"]),
    ("10.0.0.*", &["10.0.0.1"]),
    ("[::1]", &["[::1]"]),
    ("[::1:80]", &["[::1:80]"]),
];
const SCHEMES: &[(&str, &str)] = &[("http", ":80"), ("https", ":443"), ("ws", ":80")];
const URL_WORDS: &[&str] = &["@", "kv.test", ".kv.test", ":80", "/", "\\", "?", "#", "é"];
const KEY_WORDS: &[&str] = &["o/", "/", "secrets", "secrets/", "brokers/", "a", "é"];

proptest! {
    #![proptest_config(seeded(1000))]

    #[test]
    fn a_url_is_allowed_when_one_entry_fits_both_its_host_and_its_port(
        entries in prop::collection::vec((select(PATTERNS), "(:80|:443|:8|:[*])?"), 0..4),
        (scheme, usual_port) in select(SCHEMES),
        login in "(kv[.]test(:80)?@)?",
        host in select(HOSTS),
        port in "(:80|:443|:8080)?",
        rest in soup(URL_WORDS),
    ) {
        let blueprint = BlueprintSpec {
            allowed_hosts: entries.iter().map(|((pattern, _), port)| format!("{pattern}{port}")).collect(),
            ..BlueprintSpec::default()
        };
        let url = Url::parse(&format!("{scheme}://{login}{host}{port}/{rest}")).unwrap();
        let fitting_ports = ["", ":*", if port.is_empty() { usual_port } else { port.as_str() }];
        let is_listed = entries
            .iter()
            .any(|((_, hosts), port)| hosts.contains(&host) && fitting_ports.contains(&port.as_str()));
        prop_assert_eq!(blueprint.allows(&url), is_listed && scheme != "ws");
    }

    #[test]
    fn the_key_of_an_object_reads_back_and_that_of_a_revision_is_no_object(
        kind in select(KINDS), namespace in "[ao-]{1,3}|secrets", name in "[aoé.-]{1,4}|secrets",
    ) {
        let key = ObjectKey::new(if kind.is_namespaced() { namespace.as_str() } else { "" }, name);
        let (object, revision) = (keys::object(kind, &key), keys::revision(kind, &key, 1));
        let expected = ObjectRef { kind, key };
        prop_assert_eq!(ObjectRef::parse(&object), Some(expected));
        prop_assert!(ObjectRef::parse(&revision).is_none());
    }

    #[test]
    fn any_key_belongs_to_the_kind_whose_collection_it_lies_in(
        start in "[or]/(secrets?/?)?", rest in soup(KEY_WORDS),
    ) {
        let key = format!("{start}{rest}");
        let expected = KINDS.iter().copied().find(|kind| key.starts_with(&keys::collection(kind, "")));
        prop_assert_eq!(ObjectRef::parse(&key).map(|object| object.kind), expected);
    }

    #[test]
    fn a_token_is_looked_up_by_the_sixteen_bytes_after_its_prefix_alone(
        prefix in "sutler_|sutler-|Sutler_", rest in "[0-9a-f]{13,16}[é😀_/a]{0,4}",
    ) {
        let token = format!("{prefix}{rest}");
        let mut id = rest;
        while id.len() > 16 {
            id.pop();
        }
        let expected = (prefix == "sutler_" && id.len() == 16).then(|| format!("t/{id}"));
        let presented = PresentedToken::new(&token, TokenHash::of(&token));
        prop_assert_eq!(presented.map(|it| it.store_key), expected);
    }
}

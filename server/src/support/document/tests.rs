use proptest::prelude::*;
use serde_json::json;

use super::ParseErrorKind::{DuplicateKey, TooDeep, TooLarge};
use super::*;
use crate::properties::seeded;

fn nested(levels: usize) -> String {
    format!("{}{}", "[".repeat(levels), "]".repeat(levels))
}

#[test]
fn unquoted_scalars_keep_the_meaning_they_were_written_with() {
    let cases = [
        ("no", json!("no"), "a 1.1 boolean"),
        ("on", json!("on"), "a 1.1 boolean"),
        ("True", json!(true), "a 1.2 boolean"),
        ("~", json!(null), "null"),
        ("", json!(null), "nothing"),
        ("0123", json!("0123"), "octal to some, decimal to others"),
        ("-012.5", json!("-012.5"), "a leading zero"),
        ("1_000", json!("1_000"), "a 1.1 integer"),
        ("1:30", json!("1:30"), "base 60 in 1.1"),
        ("2026-01-02", json!("2026-01-02"), "a date"),
        (".inf", json!(".inf"), "JSON has no infinity"),
        ("nan", json!("nan"), "a word"),
        (
            "12e3456",
            json!("12e3456"),
            "a hash that reads as an overflow",
        ),
        ("0x1F", json!(31), "hexadecimal"),
        ("-0x1F", json!("-0x1F"), "a 1.1 integer"),
        ("0b101", json!("0b101"), "a 1.1 integer"),
        ("!!int '12'", json!(12), "a tag on quoted digits"),
        ("&é 12", json!(12), "an anchor"),
        ("0", json!(0), "zero"),
        ("0.5", json!(0.5), "a float"),
        (
            "18446744073709551615",
            json!(u64::MAX),
            "the largest integer",
        ),
        (
            "-9223372036854775808",
            json!(i64::MIN),
            "the smallest integer",
        ),
        ("!!str 12", json!("12"), "a tag"),
        ("'12'", json!("12"), "quoted"),
    ];
    for (text, expected, reason) in cases {
        let read = parse(format!("key: {text}\n").as_bytes(), Syntax::Yaml);
        assert_eq!(read, Ok(json!({"key": expected})), "{text}: {reason}");
    }
}

/// The values are those that `kubectl create --dry-run=client -o json` prints.
#[test]
fn the_kubernetes_dialect_types_values_and_keys_as_kubectl_does() {
    let text = "[yes, No, y, N, on, OFF, 0644, -012, 089, 0o17, 0x1F, -0x1F, 0b101, 1_000, 1e3, 2.0, 1.10, \
                012.5, 1_000.5, '0644', 1:30, 2026-01-02, {on: a, 0x10: b, 'y': c}]";
    let expected = json!([
        true, false, true, false, true, false, 420, -10, 89, 15, 31, -31, 5, 1000, 1000, 2, 1.1,
        12.5, 1000.5, "0644", "1:30", "2026-01-02", {"true": "a", "16": "b", "y": "c"}
    ]);
    let read = parse_all_in(Dialect::Kubernetes, text.as_bytes(), Syntax::Yaml).unwrap();
    assert_eq!(read[0].value, expected);
}

#[test]
fn a_key_is_the_text_as_written() {
    let read = parse(
        b"{8080: a, 0x10: b, 16: c, 1.10: d, True: e, ~: f}",
        Syntax::Yaml,
    );
    let expected = json!({"8080": "a", "0x10": "b", "16": "c", "1.10": "d", "True": "e", "~": "f"});
    assert_eq!(read, Ok(expected));
}

#[test]
fn a_block_that_ends_the_file_gains_no_line_break() {
    for (text, expected) in [
        ("a: |\n  x\n  y", "x\ny"),
        ("a: |\n  x\n  y\n", "x\ny\n"),
        ("a: >\n  x\n  \"y\"", "x \"y\""),
        ("a: \"y\\n\"", "y\n"),
    ] {
        assert_eq!(
            parse(text.as_bytes(), Syntax::Yaml),
            Ok(json!({"a": expected})),
            "{text:?}"
        );
    }
}

#[test]
fn refusals_give_a_place_or_a_limit_and_never_a_value() {
    let laughs: String = (1..30).fold("a0: &a0 [hunter2]\n".into(), |text, n| {
        format!("{text}a{n}: &a{n} [*a{0}, *a{0}, *a{0}]\n", n - 1)
    });
    let deep_by_alias = format!("a: &a {}\nb: [[*a]]", nested(62));
    let long = format!("a: {}", "x".repeat(MAX_OBJECT_BYTES));
    let long_by_alias = format!("a: &a {}\nb: [*a, *a]", "x".repeat(MAX_OBJECT_BYTES / 2));
    let syntax = ParseErrorKind::Syntax;
    let cases = [
        (
            "{\"a\": \"hunter2\",\n\"a\": 2}",
            DuplicateKey,
            "\"a\" at line 2",
        ),
        (
            "a: hunter2\n'a': 2",
            DuplicateKey,
            "\"a\" at line 2 column 1",
        ),
        ("{\"a\": hunter2}", syntax, "line 1 column 7"),
        ("{\"a\": \"hunter2\",}", syntax, "trailing comma"),
        ("a: 1\nb: \"hunter2", syntax, "line 2"),
        ("a:\u{A0}hunter2\nb: 1", syntax, "no-break spaces"),
        ("// hunter2\n{\"a\": 1}", syntax, "// comments"),
        ("```yaml\na: hunter2\n```", syntax, "remove the ```"),
        ("a: *hunter2", syntax, "line 1"),
        ("a: !hunter2", syntax, "line 1"),
        ("a: @hunter2", syntax, "line 1 column 4"),
        ("a: !!int hunter2", syntax, "tag's type"),
        ("a: {{ hunter2 }}", syntax, "key must be text"),
        ("a: 18446744073709551616", syntax, "64 bits"),
        (
            "{\"a\\\\\":\n -9223372036854775809}",
            syntax,
            "text at line 2 column 2",
        ),
        (
            "{\"$serde_json::private::RawValue\": \"1\"}",
            syntax,
            "reserved",
        ),
        ("a: 1\n---\nb: 2", syntax, "second starts at line 3"),
        ("# nothing\n---\n", syntax, "empty"),
        (&nested(65), TooDeep, "64"),
        (&format!("a: {}", nested(100_000)), TooDeep, "64"),
        (&deep_by_alias, TooDeep, "64"),
        ("a: &a [*a]", TooDeep, "64"),
        (&laughs, TooLarge, "300000 keys and values"),
        (&long_by_alias, TooLarge, "1 MiB"),
        ("8080: hunter2\n'8080': 2", DuplicateKey, "line 2"),
        (&long, TooLarge, "1 MiB"),
    ];
    for (text, kind, words) in cases {
        let error = parse(text.as_bytes(), Syntax::Either).unwrap_err();
        assert_eq!(error.kind, kind, "{text:.40}: {error}");
        assert!(error.message.contains(words), "{text:.40}: {error}");
        assert!(!error.message.contains("hunter2"), "{error}");
    }
}

#[test]
fn the_deepest_allowed_nesting_is_read() {
    for text in [nested(64), format!("a: {}", nested(63))] {
        assert_eq!(depth(&parse(text.as_bytes(), Syntax::Either).unwrap()), 64);
    }
}

#[test]
fn long_digits_in_a_string_or_a_float_are_not_an_integer() {
    let text = br#"["\" 99999999999999999999 ", 1e30, 99999999999999999999.0]"#;
    let expected = json!(["\" 99999999999999999999 ", 1e30, 1e20]);
    assert_eq!(parse(text, Syntax::Json), Ok(expected));
}

#[test]
fn a_merge_key_fills_in_only_what_is_missing() {
    let read = parse(b"a: &a {x: 1, y: 2}\nb: {y: 3, <<: *a}", Syntax::Yaml).unwrap();
    assert_eq!(read["b"], json!({"x": 1, "y": 3}));
}

#[test]
fn each_document_of_a_file_comes_with_its_line() {
    let cases = [
        ("---\n# none\n---\na: 1\n---\n\u{FEFF}a: 2\n...\n", [4, 6]),
        ("{\"a\": 1}\n\n{\"a\": 2}\n", [1, 3]),
        ("{\"a\": 1}\n---\n{a: 2}", [1, 3]),
    ];
    for (text, lines) in cases {
        let expected = [1, 2].into_iter().zip(lines).map(|(a, line)| Document {
            line,
            value: json!({"a": a}),
        });
        assert_eq!(
            parse_all(text.as_bytes(), Syntax::Either),
            Ok(expected.collect())
        );
    }
}

#[test]
fn written_yaml_quotes_what_an_older_reader_would_retype() {
    let value = json!({"a": ["No", "1:30", "1_000", "=", "kv.small", 1e30, "x\ny\n"], "y": {}});
    let expected = "a:\n  - \"No\"\n  - \"1:30\"\n  - \"1_000\"\n  - \"=\"\n  - kv.small\n  \
                    - 1.0e+30\n  - |\n    x\n    y\n\"y\": {}\n";
    assert_eq!(to_yaml(&value), expected);
}

fn any_object() -> impl Strategy<Value = Value> {
    let text = || {
        prop_oneof![
            any::<String>(),
            "[a-z0-9 \n\t:#'\"\\\\.<~-]{0,8}",
            "k{1100}"
        ]
    };
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::from),
        any::<i64>().prop_map(Value::from),
        any::<u64>().prop_map(Value::from),
        any::<f64>().prop_map(Value::from),
        text().prop_map(Value::from),
    ];
    let tree = leaf.prop_recursive(4, 24, 4, move |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..4).prop_map(Value::from),
            prop::collection::vec((text(), inner), 0..4).prop_map(Value::from_iter),
        ]
    });
    tree.prop_map(|tree| json!({"root": tree}))
}

proptest! {
    #![proptest_config(seeded(256))]

    #[test]
    fn any_value_reads_back_in_every_syntax_and_encoding(value in any_object()) {
        for text in [to_yaml(&value), format!("{value:#}")] {
            let windows = format!("\u{FEFF}{}", text.replace('\n', "\r\n"));
            let encodings: [Vec<u8>; 4] = [
                windows.encode_utf16().flat_map(u16::to_le_bytes).collect(),
                text.encode_utf16().flat_map(u16::to_be_bytes).collect(),
                windows.into(),
                text.into(),
            ];
            for bytes in encodings {
                prop_assert_eq!(parse(&bytes, Syntax::Either), Ok(value.clone()));
            }
        }
    }

    #[test]
    fn a_damaged_document_is_read_or_refused_with_a_line(
        value in any_object(), place: prop::sample::Index, byte: u8,
    ) {
        for text in [to_yaml(&value), value.to_string()] {
            let mut bytes = text.into_bytes();
            *place.get_mut(&mut bytes) = byte;
            if let Err(error) = parse(&bytes, Syntax::Either) {
                prop_assert!(error.message.contains(" at line "), "{}", error);
            }
        }
    }
}

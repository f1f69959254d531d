use serde_json::{Value, json};

use super::*;

const NAMES: &[&str] = &["params", "items", "text"];
const PASSWORD: &str = "hunter2-hunter2";

fn variables() -> Variables {
    let params = json!({"size": "small", "big": u64::MAX, "password": PASSWORD, "tags": {"b": 1, "c": 2, "a": 3}});
    Variables::default()
        .with("params", &params)
        .with_unset("params", "un-set")
        .with_unset("params", "unset")
        .with("items", &(0..1000).collect())
        .with("text", &"ab".repeat(100_000).into())
}

fn evaluate(source: &str) -> Result<Value, ExpressionError> {
    Expression::compile(source, NAMES)?.evaluate(&variables())
}

fn failure(source: &str) -> String {
    evaluate(source).expect_err(source).to_string()
}

#[test]
fn times_and_durations_are_computed_and_become_text() {
    let now = "2030-01-31T12:00:00Z".parse().unwrap();
    let variables = Variables::default().at(now);
    let result = |source: &str| Expression::compile(source, &["now"])?.evaluate(&variables);
    for (source, expected) in [
        ("now + duration('36h')", json!("2030-02-02T00:00:00Z")),
        (
            "timestamp('2030-01-31T14:00:00+01:00') - now",
            json!("3600s"),
        ),
        ("duration('1.5s')", json!("1500ms")),
        ("now < timestamp('2030-01-31T12:00:01Z')", json!(true)),
    ] {
        assert_eq!(result(source), Ok(expected), "{source}");
    }
    for source in [
        "timestamp('tomorrow')",
        "duration('7d')",
        "duration('-1e300h')",
        "timestamp('9999-12-31T23:59:59Z') + duration('1h')",
        "timestamp('0001-01-01T00:00:00Z') - duration('1h')",
    ] {
        assert!(result(source).is_err(), "{source}");
    }
}

#[test]
fn ordinary_expressions_give_their_json() {
    for (source, expected) in [
        ("params.size == 'small' ? 1 : 2.5", json!(1)),
        ("params.big", json!(u64::MAX)),
        ("[params.unset, params['un-set']]", json!([null, null])),
        ("has(params.unset) || !has(params.size)", json!(false)),
        ("params.?unset.orValue('other')", json!("other")),
        ("params.tags.map(key, key).join('+')", json!("a+b+c")),
        ("size(items.filter(n, n % 2 == 0).map(n, -n))", json!(500)),
        ("items.all(n, n >= 0) && 7 in items", json!(true)),
        ("items.exists_one(n, n == 3)", json!(true)),
        ("items.all(n, string(n).matches('^[0-9]+$'))", json!(true)),
        ("'a.b'.replace('.', '-').upperAscii()", json!("A-B")),
        ("{'kind': type(text) == string}", json!({"kind": true})),
        ("text.split('b')[0]", json!("a")),
    ] {
        assert_eq!(evaluate(source), Ok(expected), "{source}");
    }
}

#[test]
fn what_cannot_run_does_not_compile() {
    for (source, words) in [
        ("secrets.password", "no variable \"secrets\""),
        ("items.all(n, true) && n > 0", "no variable \"n\""),
        ("text.startWith('a')", "did you mean \"startsWith\""),
        ("'%.999999999f'.format([1.0])", "no function \"format\""),
        ("params.", "does not compile"),
        ("", "does not compile"),
        ("Thing{a: 1}", "write a map"),
        (&"1+".repeat(3000), "longer than 4096"),
        (&format!("1{}", "+1".repeat(2000)), "nests"),
        (&format!("params{}", ".a".repeat(2000)), "nests"),
        (
            &format!("{}1{}", "(".repeat(2000), ")".repeat(2000)),
            "nests",
        ),
        (
            &format!("{}1{}", "[".repeat(2000), "]".repeat(2000)),
            "nests",
        ),
        (&format!("{}1", "true?1:".repeat(500)), "nests"),
    ] {
        let error = Expression::compile(source, NAMES).expect_err(source);
        assert!(error.to_string().contains(words), "{source}: {error}");
    }
}

#[test]
fn the_deepest_expressions_fit_a_small_stack() {
    let evaluations = || {
        for depth in [1, SHALLOW - 1, SHALLOW, 38] {
            let source = format!("{}1{}", "int(".repeat(depth), ")".repeat(depth));
            assert_eq!(evaluate(&source), Ok(json!(1)));
        }
    };
    let small = thread::Builder::new().stack_size(1 << 20);
    small.spawn(evaluations).unwrap().join().unwrap();
}

#[test]
fn runaway_work_is_refused() {
    let nested = |name: &str| {
        format!(
            "{}true{}",
            format!("items.{name}(n, ").repeat(6),
            ")".repeat(6)
        )
    };
    let doubled = |start: &str| format!("[{start}]{}", ".map(x, x + x)".repeat(30));
    for (source, reason) in [
        (nested("all"), "nested loops"),
        (nested("map"), "nested loops that build lists"),
        (
            format!("{} || true", nested("all")),
            "an error that || swallows",
        ),
        (
            "items.all(a, items.all(b, params.no || params.no))".into(),
            "turns that only fail",
        ),
        (doubled("'ab'"), "a doubling string"),
        (doubled("[1]"), "a doubling list"),
        (
            format!("[1]{}", ".map(x, [[[[[[x]]]]]])".repeat(30)),
            "a deepening list",
        ),
        ("items.map(n, text)".into(), "copies of a large value"),
        (
            "items.map(n, text.split('')[0])".into(),
            "large values that are thrown away",
        ),
        ("text.replace('a', text)".into(), "a product in one call"),
        ("items.map(n, '').join(text)".into(), "a repeated separator"),
        (
            "text.matches('(a|b){1,2000}c')".into(),
            "a large regex over a long text",
        ),
        ("'a'.matches(text)".into(), "a long pattern"),
    ] {
        assert!(failure(&source).contains("limit on work"), "{reason}");
    }
}

#[test]
fn arithmetic_and_indexes_fail_without_a_panic() {
    for source in [
        "9223372036854775807 + 1",
        "-(-9223372036854775807 - 1)",
        "(-9223372036854775807 - 1) / -1",
        "(-9223372036854775807 - 1) % -1",
        "0u - 1u",
        "1 / 0",
        "1.0 / 0.0",
        "int(1e300)",
        "items[-1]",
        "items[1000]",
        "'é'.substring(2, 1)",
        "'é'.charAt(-1)",
        "b'bytes'",
        "{1: 2}",
    ] {
        assert!(evaluate(source).is_err(), "{source}");
    }
}

#[test]
fn no_error_quotes_a_value() {
    for source in [
        "params.password - 1",
        "params.password < 1",
        "int(params.password)",
        "double(params.password)",
        "params.tags[params.password]",
        "items[params.password]",
        "{params.password: 1, params.password: 2}",
        "{[params.password]: 1}",
        "'a'.matches(params.password + '(')",
        "params.password.all(c, true)",
    ] {
        let message = failure(source);
        assert!(!message.contains(PASSWORD), "{source}: {message}");
    }
    assert!(failure("params.colour").contains("no key \"colour\""));
}

#[test]
fn an_expression_tells_what_it_reads() {
    let expression =
        Expression::compile("items.map(n, n.a + params.b + params['c'])", NAMES).unwrap();
    let reads: Vec<_> = expression
        .reads()
        .iter()
        .map(|read| (read.variable.as_str(), read.field.as_deref()))
        .collect();
    assert_eq!(
        reads,
        [
            ("items", None),
            ("params", Some("b")),
            ("params", Some("c"))
        ]
    );
}

#[test]
fn templates_keep_types_drop_nulls_and_never_rescan() {
    let tricky = "\"quoted\"\n${params.size} {a: [b]}";
    let variables = variables().with("text", &tricky.into());
    let template = json!({
        "whole": "${params.tags}",
        "mixed": "${items[1]}-${params.size}${params.unset}",
        "unset": "${params.unset}",
        "list": ["${params.unset}", 1, null],
        "tricky": "${text}",
        "braces": r#"${"${"}x${{'a': '}'}.a}${'\'}'}${r'\'}${'''}'x'''}"#,
        "${text}": "",
    });
    let expected = json!({
        "whole": {"a": 3, "b": 1, "c": 2},
        "mixed": "1-small",
        "list": [1, null],
        "tricky": tricky,
        "braces": r"${x}'}\}'x",
        "${text}": "",
    });
    assert_eq!(
        render_json(&template, "spec", NAMES, &variables),
        Ok(Some(expected))
    );

    let (path, error) =
        render_json(&json!({"a": ["${'}"]}), "spec", NAMES, &variables).unwrap_err();
    assert_eq!(path, "spec.a[0]");
    assert!(error.to_string().contains("never closed"));
}

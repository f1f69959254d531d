//! The `${…}` templates of Blueprints, and the expressions in them.

use proptest::prelude::*;
use serde_json::{Value, json};

use super::{inputs::any_json, seeded, soup};
use crate::support::expression::{ExpressionError, Template, Variables};

const SECRET: &str = "hunter2-secret";
const TEMPLATE_WORDS: &[&str] = &["${", "}", "{", "$", "'", "\"", "'''", "r", "\\", "é", "1"];
const EXPRESSION_WORDS: &[&str] = &[
    "params.a",
    "params[params.a]",
    "int(params.a)",
    "duration(params.a)",
    "timestamp(params.a)",
    "9223372036854775807",
    "0",
    "-",
    " + ",
    " / ",
    " % ",
    " in ",
    "[1]",
    "[-1]",
    ".size()",
    ".substring(99)",
    ".matches('(')",
    ".map(x, x)",
];

fn render(source: &str, value: &Value) -> Result<Value, ExpressionError> {
    let variables = Variables::default().with("params", &json!({"a": value}));
    Template::compile(source, &["params"])?.render(&variables)
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn a_value_stays_text_whatever_it_holds(
        before in "[a-z{}'\"\\\\é]{1,5}", value in soup(TEMPLATE_WORDS), after in "[a-z{}'\"$]{0,1}",
    ) {
        let source = [before.as_str(), "${params.a}", after.as_str()].concat();
        let expected = [before.as_str(), value.as_str(), after.as_str()].concat();
        prop_assert_eq!(render(&source, &Value::from(value)).unwrap(), Value::from(expected));
    }

    #[test]
    fn one_whole_expression_gives_its_value_unchanged(value in any_json()) {
        prop_assert_eq!(render("${params.a}", &value).unwrap(), value);
    }

    #[test]
    fn braces_and_quotes_in_a_string_literal_do_not_end_an_expression(text in "[a{}$'\"\\\\é]{0,8}") {
        let literal = Value::from(text);
        let source = ["${", literal.to_string().as_str(), "}"].concat();
        prop_assert_eq!(render(&source, &Value::Null).unwrap(), literal);
    }

    #[test]
    fn text_is_changed_or_refused_only_if_it_opens_an_expression(source in soup(TEMPLATE_WORDS)) {
        let is_unchanged = render(&source, &Value::Null).is_ok_and(|it| it == source);
        let opens = source.contains("${");
        prop_assert_eq!(is_unchanged, !opens);
    }

    #[test]
    fn an_expression_that_fails_never_quotes_a_value(words in soup(EXPRESSION_WORDS)) {
        for opening in ["${", "${params.a"] {
            let source = [opening, words.as_str(), "}"].concat();
            if let Err(error) = render(&source, &Value::from(SECRET)) {
                prop_assert!(!error.to_string().contains(SECRET), "{}", error);
            }
        }
    }
}

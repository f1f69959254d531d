//! Puts names and texts into commands that take no parameters.

pub fn ident(name: &str) -> String {
    format!("`{}`", name.replace('`', "``"))
}

/// Every session of the admin has UTF-8 and backslash escapes.
pub fn literal(text: &str) -> String {
    mysql_async::Value::from(text).as_sql(false)
}

/// For `IN (…)`, which must not be empty.
pub fn literals(texts: &[&str]) -> String {
    let quoted: Vec<_> = texts.iter().map(|text| literal(text)).collect();
    quoted.join(", ")
}

/// The users of these names, from any host.
pub fn accounts(names: &[&str]) -> String {
    let account = |name: &&str| format!("{}@'%'", literal(name));
    names.iter().map(account).collect::<Vec<_>>().join(", ")
}

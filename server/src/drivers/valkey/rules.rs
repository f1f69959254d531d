//! The ACL rules of an instance's logins.

use super::marks::Record;
use crate::drivers::driver::Role;

/// Raise it with any change to the rules, so that the logins that exist get them too.
pub const VERSION: u32 = 1;

/// The categories that a tenant has, without what acts on the whole server or shows other tenants' names.
/// Libraries ask for `INFO` and `TIME` as they connect.
const COMMON: &str = "-@all +@read +@write +@connection +@transaction +@pubsub -@admin -@dangerous \
    -function -fcall -fcall_ro -pubsub -client|tracking -move +info +time";
const SCRIPTS: &str = "+eval +eval_ro +evalsha +evalsha_ro +script|load +script|exists";
/// These stay inside a database, but know no prefix.
const IN_DATABASE: &str = "+keys +flushdb +sort +sort_ro";
/// `COPY` could write into another database, where nothing would remove the key. Of two `STORE` options to
/// `GEORADIUS`, the server checks the key of the first and writes that of the last.
const IN_PREFIX: &str = "-@keyspace +del +unlink +exists +type +touch +rename +renamenx +dump +object \
    +expire +pexpire +expireat +pexpireat +expiretime +pexpiretime +ttl +pttl +persist -select +select|0 \
    -georadius -georadiusbymember";
const ONLY_READING: &str = "-@write -publish -spublish";

/// They replace all that a user has but its passwords, its mark and whether it is on.
pub fn of(record: &Record, role: Role) -> Vec<String> {
    let access = match role {
        Role::Writer => "~",
        Role::Reader => "%R~",
    };
    let mut rules = vec![
        "resetkeys".to_owned(),
        "resetchannels".to_owned(),
        "clearselectors".to_owned(),
        format!("{access}{}*", record.key_prefix()),
        format!("&{}*", record.channel_prefix()),
    ];
    rules.extend(database_of(record));
    let settings = &record.settings;
    let is_prefix = record.database.is_none();
    for (applies, commands) in [
        (true, COMMON),
        (settings.scripts, SCRIPTS),
        (!is_prefix, IN_DATABASE),
        (is_prefix, IN_PREFIX),
        (is_prefix && settings.shared_scan, "+scan"),
        (role == Role::Reader, ONLY_READING),
    ] {
        if applies {
            rules.extend(commands.split(' ').map(str::to_owned));
        }
    }
    rules.extend((settings.denied_commands.iter()).map(|name| format!("-{name}")));
    rules
}

pub fn database_of(record: &Record) -> Vec<String> {
    match record.database {
        Some(number) => vec!["resetdbs".to_owned(), format!("db={number}")],
        None => Vec::new(),
    }
}

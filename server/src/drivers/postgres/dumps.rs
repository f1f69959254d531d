//! Dumps with `pg_dump`, and loads with `pg_restore`.
//!
//! The dump is an archive that `pg_restore` sends straight to the server. `psql` never sees it, so no text in it can
//! be taken for a command to this machine.

use std::process::Stdio;

use async_trait::async_trait;
use sutler_store::libpq::SslMode;

use super::{Postgres, archive, instance::Instance, marks::Marks};
use crate::drivers::{
    address::bare_host,
    driver::{Failure, Result},
    dumps::{DumpInput, DumpOutput, Dumps, Login, Origin, TransferError},
    programs::{self, Program, Run},
};

/// What belongs to the server, or names its roles, stays behind. The login's role comes to own all the rest.
const PORTABLE: [&str; 6] = [
    "--no-password",
    "--no-owner",
    "--no-privileges",
    "--no-tablespaces",
    "--no-subscriptions",
    // The database itself is in the environment, where no name can be taken for more settings.
    "--dbname=keepalives_idle=60",
];

/// Commands whose failure loses none of the tenant's data: a setting that servers before 17 lack, and comments on
/// what the tenant may not own.
const DISPENSABLE: [&str; 3] = [
    "SET transaction_timeout",
    "COMMENT ON EXTENSION",
    "COMMENT ON SCHEMA public",
];

/// How the errors begin that put the fault with the server or the network, and not with the dump.
const SERVER_FAULTS: [&str; 7] = [
    "could not extend",
    "could not receive",
    "could not send",
    "could not write",
    "out of memory",
    "out of shared memory",
    "canceling statement",
];

#[async_trait]
impl Dumps for Postgres {
    async fn describe(&self, instance_id: &str, database: &str) -> Result<Origin, TransferError> {
        let version = self.major_version().await?;
        let program = find(&self.run()?, "pg_dump", version).await?;
        Ok(Origin {
            server: format!("PostgreSQL {version}"),
            program_version: major_of(&program.version).unwrap_or(version),
            database: database.to_owned(),
            instance_id: instance_id.to_owned(),
        })
    }

    async fn dump(&self, login: &Login, output: DumpOutput<'_>) -> Result<(), TransferError> {
        let run = self.run_as(login)?;
        let program = find(&run, "pg_dump", self.major_version().await?).await?;
        let mut command = run.command(&program.path);
        command.args(PORTABLE).args([
            "--format=custom",
            "--compress=0",
            "--encoding=UTF8",
            "--lock-wait-timeout=60000",
        ]);
        programs::dump_with("pg_dump", command, output).await
    }

    async fn load(
        &self,
        login: &Login,
        origin: &Origin,
        input: DumpInput<'_>,
    ) -> Result<(), TransferError> {
        let run = self.run_as(login)?;
        let program = find(&run, "pg_restore", origin.program_version).await?;
        let mut command = run.command(&program.path);
        command.args(PORTABLE).stdin(Stdio::piped());
        let mut child = programs::spawn("pg_restore", &mut command)?;
        let (stdin, stderr) = (child.stdin.take(), child.stderr.take());

        let [old, new] = [&origin.instance_id, &login.instance_id]
            .map(|id| Marks::new(self.server_id, id).groups().map(str::to_owned));
        let roles: Vec<_> = old.into_iter().zip(new).collect();
        let feeding = async {
            match stdin {
                Some(mut stdin) => archive::copy(input, &mut stdin, &roles).await,
                None => Ok(()),
            }
        };
        let mut errors = RestoreErrors::default();
        let listening = programs::read_messages(stderr, |line| errors.read(line));
        let (fed, ()) = tokio::join!(feeding, listening);
        let status = child.wait().await?;
        if status.success() || status.code() == Some(1) && errors.are_all_dispensable() {
            // It may leave the archive's last bytes unread.
            return match fed {
                Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => Err(error.into()),
                _ => Ok(()),
            };
        }
        let said = errors.first_grave.or(errors.latest).unwrap_or_default();
        let words = programs::failure_of("pg_restore", status, &said);
        Err(match is_dumps_fault(&said) {
            true => TransferError::Rejected(words),
            false => TransferError::Passing(words),
        })
    }

    async fn mark_loaded(&self, instance_id: &str) -> Result<()> {
        let instance = Instance::open(self, instance_id).await?;
        let mut record = instance.record().await?.ok_or_else(no_database)?;
        record.is_loaded = true;
        // The admin's commit waits for the disk, and so for all that the load wrote before it.
        let mark = instance.write_record(&record);
        Ok(instance.admin.execute(&mark).await?)
    }

    async fn is_loaded(&self, instance_id: &str) -> Result<bool> {
        let instance = Instance::open(self, instance_id).await?;
        Ok(instance.record().await?.ok_or_else(no_database)?.is_loaded)
    }
}

impl Postgres {
    async fn major_version(&self) -> Result<u32> {
        let query = "SELECT current_setting('server_version_num')::int / 10000";
        let versions: Vec<i32> = self.pool.get().await?.column(query, &[]).await?;
        Ok(versions.first().map_or(0, |it| it.unsigned_abs()))
    }

    /// Debian's wrapper chooses a program's version by the host, so even `--version` is asked with that.
    fn run(&self) -> Result<Run, TransferError> {
        let mut run = Run::start(&self.host)?;
        run.set("PGHOST", bare_host(&self.address.url));
        Ok(run)
    }

    /// The login goes the admin's way to the server, with the same TLS.
    fn run_as(&self, login: &Login) -> Result<Run, TransferError> {
        let (mut run, address) = (self.run()?, &self.address);
        let mode = address.admin.ssl_mode();
        run.set("PGPORT", address.port().to_string());
        run.set("PGDATABASE", &login.database);
        run.set("PGUSER", &login.username);
        run.set("PGPASSWORD", &login.password);
        run.set("PGSSLMODE", mode.as_str());
        run.set("PGGSSENCMODE", "disable");
        run.set("PGCONNECT_TIMEOUT", "30");
        if address.ca_bundle.is_some() || mode == SslMode::VerifyFull {
            let file = run.authorities(address.ca_bundle.as_deref())?;
            run.set("PGSSLROOTCERT", file);
        }
        for (name, value) in address.url.query_pairs() {
            match &*name {
                "channel_binding" => run.set("PGCHANNELBINDING", &*value),
                "sslnegotiation" => run.set("PGSSLNEGOTIATION", &*value),
                _ => {}
            }
        }
        Ok(run)
    }
}

fn no_database() -> Failure {
    Failure::NotFound("the server has no database for this instance".to_owned())
}

async fn find(run: &Run, name: &str, oldest: u32) -> Result<Program, TransferError> {
    let needed = format!("{name} of PostgreSQL {oldest} or later");
    let suits = |version: &str| major_of(version).is_some_and(|it| it >= oldest);
    run.find(&[name], &needed, suits).await
}

/// From a line such as `pg_dump (PostgreSQL) 17.2 (Debian 17.2-1)`.
fn major_of(version: &str) -> Option<u32> {
    let (major, _) = version.split(' ').find_map(programs::version_at)?;
    Some(major)
}

/// Only the start and the end of the server's error count, since between them are names that the tenant chose.
fn is_dumps_fault(said: &str) -> bool {
    said.split_once("ERROR:  ").is_some_and(|(_, error)| {
        !SERVER_FAULTS.iter().any(|it| error.starts_with(it))
            && !error.ends_with("No space left on device")
    })
}

/// `pg_restore` goes on after an error, names the command that failed, and ends with a count.
#[derive(Default)]
struct RestoreErrors {
    /// An error whose command has not been named yet.
    latest: Option<String>,
    first_grave: Option<String>,
    dispensable: usize,
    counted: Option<usize>,
}

impl RestoreErrors {
    fn read(&mut self, line: &str) {
        if let Some(error) = line.strip_prefix("pg_restore: error: ") {
            let earlier = self.latest.replace(error.to_owned());
            self.first_grave = self.first_grave.take().or(earlier);
        } else if let Some(command) = line.strip_prefix("Command was: ") {
            if DISPENSABLE.iter().any(|it| command.starts_with(it)) {
                self.dispensable += usize::from(self.latest.take().is_some());
            }
        } else if let Some(count) =
            line.strip_prefix("pg_restore: warning: errors ignored on restore: ")
        {
            self.counted = count.parse().ok();
        }
    }

    fn are_all_dispensable(&self) -> bool {
        self.first_grave.is_none()
            && self.latest.is_none()
            && self.counted == Some(self.dispensable)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_name_of_a_table_does_not_shift_the_blame_to_the_server() {
        let copy = r#"COPY failed for table "connections":"#;
        for (error, expected) in [
            (
                r#"ERROR:  new row for relation "connections" violates check constraint "SSL""#,
                true,
            ),
            (
                r#"ERROR:  could not create file "base/1/2": No space left on device"#,
                false,
            ),
            ("ERROR:  canceling statement due to user request", false),
            (
                "FATAL:  terminating connection due to administrator command",
                false,
            ),
            ("server closed the connection unexpectedly", false),
        ] {
            assert_eq!(
                is_dumps_fault(&format!("{copy} {error}")),
                expected,
                "{error}"
            );
        }
    }

    #[test]
    fn only_errors_that_lose_no_data_are_passed_over() {
        let setting = "pg_restore: error: could not execute query: ERROR:  unrecognized configuration parameter\n\
                       Command was: SET transaction_timeout = 0;\n";
        let copy = "pg_restore: error: COPY failed for table \"t\": ERROR:  no\nCONTEXT:  COPY t\n";
        let count = |count| format!("pg_restore: warning: errors ignored on restore: {count}");
        for (messages, expected) in [
            (format!("{setting}{}", count(1)), true),
            (setting.to_owned(), false),
            (format!("{setting}{}", count(2)), false),
            (format!("{copy}{setting}{}", count(1)), false),
            (format!("{setting}{copy}{}", count(2)), false),
        ] {
            let mut errors = RestoreErrors::default();
            messages.lines().for_each(|line| errors.read(line));
            assert_eq!(errors.are_all_dispensable(), expected, "{messages}");
        }
    }
}

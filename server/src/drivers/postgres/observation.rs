//! An instance as the server has it, beside what its plan says.

use serde_json::json;
use sutler_api::JsonObject;
use sutler_store::libpq::tokio_postgres::error::SqlState;

use super::{
    error::Result,
    extensions,
    instance::Instance,
    marks::{Record, State},
};
use crate::drivers::driver::{Failure, Observation, drifted};

const CONNECTIONS: &str = "connections";
const STATEMENT_TIMEOUT: &str = "statementTimeout";

impl Instance<'_> {
    pub async fn observation(&self) -> Result<Observation> {
        let Some(record) = self.record().await? else {
            let database = self.adoptable_database().await?;
            return Ok(Observation {
                attributes: self.attributes(database).await?,
                ..Observation::default()
            });
        };
        self.require_database(&record).await?;
        let mut seen = Observation {
            attributes: self.attributes(&record.database).await?,
            ..Observation::default()
        };
        let (applied, wanted) = (record.limits, self.wanted_limits(&record));
        let mut drift = vec![
            (CONNECTIONS, applied.connections != wanted.connections),
            (
                STATEMENT_TIMEOUT,
                applied.statement_timeout_ms != wanted.statement_timeout_ms,
            ),
        ];
        drift.extend(self.drift_of_logins(&record).await?);
        match &record.state {
            State::Creating => {
                let words = format!("the database {} is only half made", record.database);
                return Err(Failure::NotFound(words).into());
            }
            State::Ready => {
                drift.extend(self.drift_of_database(&record).await?);
                if let Some(installed) = self.installed_extensions(&record).await? {
                    (seen.parameters).insert(extensions::PARAMETER.into(), json!(installed));
                }
                seen.plan = Some(record.plan);
            }
            State::Adopted(Some(owner)) => {
                let mut writers = format!("act as {owner}, and can do all that it can");
                if self.has_other_powers(owner).await? {
                    writers += ", now outside this database too";
                }
                seen.attributes.insert("writers".into(), writers.into());
            }
            State::Adopted(None) => {
                let limit = "cannot alter or drop the tables that were there before";
                seen.attributes.insert("writers".into(), limit.into());
            }
        }
        seen.drifted_settings = drifted(drift);
        Ok(seen)
    }

    pub async fn attributes(&self, database: &str) -> Result<JsonObject> {
        let query = "SELECT pg_database_size(oid) FROM pg_database
                     WHERE datname = $1::name AND has_database_privilege(oid, 'CONNECT')";
        let bytes: Option<i64> = self.admin.column(query, &[database]).await?.pop().flatten();
        let mut attributes = JsonObject::from_iter([("name".to_owned(), database.into())]);
        attributes.extend(bytes.map(|bytes| ("bytes".to_owned(), bytes.into())));
        Ok(attributes)
    }

    async fn drift_of_database(&self, record: &Record) -> Result<Vec<(&'static str, bool)>> {
        let query = "
            SELECT datconnlimit, current_setting('max_connections')::int,
                (SELECT split_part(setting, '=', 2) FROM pg_db_role_setting, unnest(setconfig) setting
                 WHERE setdatabase = d.oid AND setrole = 0 AND starts_with(setting, 'statement_timeout=')),
                coalesce(datallowconn AND NOT has_database_privilege('public', oid, 'CONNECT')
                    AND has_database_privilege(to_regrole($2)::oid, oid, 'CONNECT')
                    AND has_database_privilege(to_regrole($3)::oid, oid, 'CONNECT'), false)
            FROM pg_database d WHERE datname = $1::name";
        let names = [&*record.database, &self.marks.writers, &self.marks.readers];
        let Some(row) = self.admin.row(query, &names).await? else {
            return Ok(Vec::new());
        };
        let wanted = self.wanted_limits(record);
        let connections = wanted.connections_on(row.try_get(1)?);
        let timeout = wanted.statement_timeout_ms.map(|it| it.to_string());
        Ok(vec![
            (CONNECTIONS, row.try_get::<_, i32>(0)? != connections),
            (
                STATEMENT_TIMEOUT,
                row.try_get::<_, Option<String>>(2)? != timeout,
            ),
            ("access", !row.try_get::<_, bool>(3)?),
        ])
    }

    /// An update misses a login that is being made meanwhile, so the record does not speak for the logins.
    async fn drift_of_logins(&self, record: &Record) -> Result<Vec<(&'static str, bool)>> {
        let query = "
            SELECT DISTINCT rolconnlimit,
                (SELECT split_part(setting, '=', 2) FROM pg_db_role_setting, pg_database d, unnest(setconfig) setting
                 WHERE setrole = r.oid AND setdatabase = d.oid AND datname = $1::name
                 AND starts_with(setting, 'statement_timeout='))
            FROM pg_auth_members JOIN pg_roles r ON r.oid = member
            WHERE roleid IN (to_regrole($2), to_regrole($3)) AND starts_with(shobj_description(r.oid, 'pg_authid'), $4)";
        let (marks, wanted) = (&self.marks, self.wanted_limits(record));
        let names = [
            &*record.database,
            &marks.writers,
            &marks.readers,
            &marks.of_logins(),
        ];
        let timeout = wanted.statement_timeout_ms.map(|it| it.to_string());
        let mut drift = Vec::new();
        for row in self.admin.rows(query, &names).await? {
            drift.push((
                CONNECTIONS,
                row.try_get::<_, i32>(0)? != self.connection_limit(wanted),
            ));
            // In a database of ours the plan's timeout is the database's, and a login's is its tenant's affair.
            if record.is_adopted() {
                drift.push((
                    STATEMENT_TIMEOUT,
                    row.try_get::<_, Option<String>>(1)? != timeout,
                ));
            }
        }
        Ok(drift)
    }

    /// Those of the ordered extensions that are there. `None` if the database takes no connection just now.
    async fn installed_extensions(&self, record: &Record) -> Result<Option<Vec<String>>> {
        let mut extensions = record.extensions.clone();
        if extensions.is_empty() {
            return Ok(Some(extensions));
        }
        let shut = [
            SqlState::TOO_MANY_CONNECTIONS,
            SqlState::OBJECT_NOT_IN_PREREQUISITE_STATE,
        ];
        let inside = match self.driver.pool.connect_to(&record.database).await {
            Err(error) if shut.iter().any(|code| error.is(code)) => return Ok(None),
            inside => inside?,
        };
        let query = "SELECT extname FROM pg_extension";
        let installed: Vec<String> = inside.column(query, &[]).await?;
        extensions.retain(|name| installed.contains(name));
        Ok(Some(extensions))
    }
}

//! One call about one instance, and what every such call needs to look up.

use sutler_store::libpq::tokio_postgres::error::SqlState;

use super::{
    Postgres,
    config::Limits,
    error::Result,
    marks::{Marks, Record},
    pool::{PooledSession, Session},
    sql::{PgRole, ident, literal},
};
use crate::drivers::driver::{Failure, Role};

pub struct Instance<'a> {
    pub driver: &'a Postgres,
    /// Connected to the database in the Broker's URL.
    pub admin: PooledSession,
    pub marks: Marks<'a>,
}

impl<'a> Instance<'a> {
    pub async fn open(driver: &'a Postgres, instance_id: &'a str) -> Result<Self> {
        Ok(Self {
            driver,
            admin: driver.pool.get().await?,
            marks: Marks::new(driver.server_id, instance_id),
        })
    }

    pub fn quoted_admin(&self) -> String {
        ident(self.driver.address.admin.user().unwrap_or_default())
    }

    pub async fn record(&self) -> Result<Option<Record>> {
        let comment = self.role_comment(&self.marks.owner).await?;
        Ok(comment.and_then(|comment| self.marks.read(&comment, "record")))
    }

    pub fn write_record(&self, record: &Record) -> String {
        let (owner, mark) = (ident(&self.marks.owner), self.marks.of_owner(record));
        format!("COMMENT ON ROLE {owner} IS {};", literal(&mark))
    }

    /// The commands that make and mark the instance's three roles.
    pub fn create_groups(&self, record: &Record) -> String {
        let marks = &self.marks;
        let [owner, writers, readers] = marks.groups().map(ident);
        format!(
            "CREATE ROLE {owner} NOLOGIN; CREATE ROLE {readers} NOLOGIN; CREATE ROLE {writers} NOLOGIN NOINHERIT;
             COMMENT ON ROLE {writers} IS {}; COMMENT ON ROLE {readers} IS {}; {}
             GRANT {} TO {writers};",
            literal(&marks.of_group(Role::Writer)),
            literal(&marks.of_group(Role::Reader)),
            self.write_record(record),
            ident(marks.acting_owner(record)),
        )
    }

    /// The plan's limits, or those last applied if the plan is gone.
    pub fn wanted_limits(&self, record: &Record) -> Limits {
        let plan = self.driver.plans.get(&record.plan);
        plan.map_or(record.limits, |plan| plan.limits)
    }

    pub fn connection_limit(&self, limits: Limits) -> i32 {
        limits.connections_on(self.admin.max_connections)
    }

    /// `None` if there is no such role, and empty if it has no comment.
    pub async fn role_comment(&self, name: &str) -> Result<Option<String>> {
        let query = "SELECT coalesce(shobj_description(oid, 'pg_authid'), '')
                     FROM pg_roles WHERE rolname = $1::name";
        Ok(self.admin.column(query, &[name]).await?.pop())
    }

    /// `None` if there is no such database, or one whose drop has begun; and empty if it has no comment.
    pub async fn database_comment(&self, name: &str) -> Result<Option<String>> {
        let query = "SELECT coalesce(shobj_description(oid, 'pg_database'), '')
                     FROM pg_database WHERE datname = $1::name AND datconnlimit <> -2";
        Ok(self.admin.column(query, &[name]).await?.pop())
    }

    /// Fails unless the database that `record` names is there, and is ours.
    pub async fn require_database(&self, record: &Record) -> Result<()> {
        let (name, mark) = (&record.database, self.marks.of_database(&record.database));
        let words = match self.database_comment(name).await? {
            Some(comment) if comment == mark || record.is_adopted() => return Ok(()),
            Some(_) => format!(
                "the database {name} lacks Sutler's mark, so it is left alone; if it is the right one, run COMMENT ON DATABASE {} IS {}",
                ident(name),
                literal(&mark)
            ),
            None => format!("the server has no database {name}"),
        };
        Err(Failure::NotFound(words).into())
    }

    /// The roles whose marks begin with `prefix`.
    pub async fn marked_roles(&self, prefix: &str) -> Result<Vec<PgRole>> {
        let query =
            "SELECT r.oid, r.rolname FROM pg_shdescription d JOIN pg_roles r ON r.oid = d.objoid
                     WHERE d.classoid = 'pg_authid'::regclass AND starts_with(d.description, $1)";
        PgRole::all(&self.admin.rows(query, &[prefix]).await?)
    }

    /// Connects to a database even if it is one of ours whose tenant has taken all its connections.
    pub async fn enter(&self, database: &str) -> Result<Session> {
        let full = match self.driver.pool.connect_to(database).await {
            Err(error) if error.is(&SqlState::TOO_MANY_CONNECTIONS) => error,
            ended => return ended,
        };
        let query =
            "SELECT datconnlimit, (SELECT count(*)::int FROM pg_stat_activity WHERE datid = d.oid)
                     FROM pg_database d WHERE datname = $1::name AND datconnlimit >= 0
                     AND starts_with(shobj_description(oid, 'pg_database'), $2)";
        let ours = self.marks.of_server();
        let Some(row) = self.admin.row(query, &[database, &ours]).await? else {
            return Err(full);
        };
        let (limit, in_use): (i32, i32) = (row.try_get(0)?, row.try_get(1)?);
        let set_limit = |to| format!("ALTER DATABASE {} CONNECTION LIMIT {to}", ident(database));
        // If the limit is never put back, the next observation finds it drifted.
        let raised = limit.max(in_use).saturating_add(2);
        self.admin.execute(&set_limit(raised)).await?;
        let session = self.driver.pool.connect_to(database).await;
        self.admin.execute(&set_limit(limit)).await?;
        session
    }
}

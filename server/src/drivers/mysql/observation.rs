//! An instance and its logins as the server has them, beside what the plan says.

use sutler_api::JsonObject;

use super::{
    config::Limits,
    error::CANNOT_USER,
    marks::{Instance, Record, names_of},
    session::Flavor,
    sql::{accounts, literal, literals},
};
use crate::drivers::driver::{Failure, Observation, Result, Role};

impl Instance<'_> {
    pub async fn observe(&mut self) -> Result<Observation> {
        let record = self.ready_record().await?;
        self.require_database(&record).await?;
        let mut applied = vec![record.limits];
        if self.admin.rights.can_read_users() {
            let logins = self.all_logins().await?;
            let bound = names_of(logins.iter().filter(|it| !it.is_unbound));
            applied.extend(self.limits_of_working(&record, &bound).await?);
        }
        let wanted = self.wanted_limits(&record);
        let mut drifted_settings = Vec::new();
        if applied
            .iter()
            .any(|it| it.connections != wanted.connections)
        {
            drifted_settings.push("connections");
        }
        if (applied.iter()).any(|it| it.statement_timeout_ms != wanted.statement_timeout_ms) {
            drifted_settings.push("statementTimeout");
        }
        Ok(Observation {
            attributes: self.attributes(&record).await?,
            plan: Some(record.plan),
            drifted_settings,
            ..Observation::default()
        })
    }

    pub async fn attributes(&mut self, record: &Record) -> Result<JsonObject> {
        let query = format!(
            "SELECT CAST(COALESCE(SUM(data_length + index_length), 0) AS UNSIGNED)
             FROM information_schema.tables WHERE table_schema = {}",
            literal(&record.database)
        );
        let bytes: u64 = self.admin.one(&query).await?;
        Ok(JsonObject::from_iter([
            ("name".to_owned(), record.database.as_str().into()),
            ("bytes".to_owned(), bytes.into()),
        ]))
    }

    pub async fn observe_binding(&mut self, binding_id: &str) -> Result<Role> {
        let record = self.ready_record().await?;
        let login = self.logins(&self.is_binding(binding_id)).await?.pop();
        let Some(login) = login.filter(|it| !it.is_unbound) else {
            return Err(Failure::NotFound("the server has no such login".to_owned()));
        };
        let name = login.name.as_str();
        let works = match self.admin.rights.can_read_users() {
            true => !self.limits_of_working(&record, &[name]).await?.is_empty(),
            false => self.has_user(name).await?,
        };
        if !works {
            let words = format!("the login {name} was dropped or locked out");
            return Err(Failure::NotFound(words));
        }
        Ok(login.role)
    }

    /// For an admin that cannot read the users: an `ALTER USER` that alters nothing still fails for a missing one.
    async fn has_user(&mut self, name: &str) -> Result<bool> {
        let probe = format!("ALTER USER {}", accounts(&[name]));
        match self.admin.execute(&probe).await {
            Ok(_) => Ok(true),
            Err(error) if error.is(CANNOT_USER) => Ok(false),
            Err(error) => Err(error.into()),
        }
    }

    /// The limits of those of `names` that can sign in and reach the database.
    async fn limits_of_working(&mut self, record: &Record, names: &[&str]) -> Result<Vec<Limits>> {
        if names.is_empty() {
            return Ok(Vec::new());
        }
        let unlocked = match self.admin.flavor {
            Flavor::Mariadb => {
                "SELECT COALESCE(JSON_VALUE(priv, '$.max_user_connections'), 0),
                    CAST(ROUND(COALESCE(JSON_VALUE(priv, '$.max_statement_time'), 0) * 1000) AS UNSIGNED)
                 FROM mysql.global_priv WHERE COALESCE(JSON_EXTRACT(priv, '$.account_locked'), '') NOT LIKE 'true'"
            }
            Flavor::Mysql => {
                "SELECT max_user_connections, 0 FROM mysql.user WHERE account_locked = 'N'"
            }
        };
        let query = format!(
            "{unlocked} AND host = '%' AND user IN ({})
             AND user IN (SELECT user FROM mysql.db WHERE host = '%' AND db IN ({}))",
            literals(names),
            literals(&[&record.database, &self.granted_name(record)])
        );
        let limits = |(connections, statement_timeout_ms)| Limits {
            connections,
            statement_timeout_ms,
        };
        let rows = self.admin.rows(&query).await?;
        Ok(rows.into_iter().map(limits).collect())
    }
}

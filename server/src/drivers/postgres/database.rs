//! Making a database, and keeping it as its plan says.

use std::sync::atomic::{AtomicBool, Ordering};

use async_trait::async_trait;
use sutler_store::libpq::tokio_postgres::error::SqlState;

use super::{
    error::{Error, Result, retry_races},
    extensions,
    instance::Instance,
    marks::{Marks, Record, State},
    sql::{as_member_of, ident, literal, plpgsql},
};
use crate::drivers::driver::{Failure, Lifecycle, Observation, Order, Provision, Removal};

#[async_trait]
impl Lifecycle for Instance<'_> {
    async fn provision(&mut self, order: &Order<'_>) -> Result<Provision, Failure> {
        let has_begun = AtomicBool::new(false);
        let created = retry_races(|| self.create(order, &has_begun)).await;
        let has_begun = has_begun.into_inner();
        let record = match created {
            Ok(record) => record,
            Err(error) if has_begun => return Err(self.undo_create(error).await.failure),
            Err(error) => return Err(error.failure),
        };
        let attributes = self.attributes(&record.database).await;
        Ok(Provision {
            attributes: attributes.map_err(Error::interrupted)?,
            earlier_plan: (!has_begun && !record.is_adopted()).then_some(record.plan),
        })
    }

    async fn update(&mut self, order: &Order<'_>) -> Result<(), Failure> {
        Ok(retry_races(|| self.try_update(order)).await?)
    }

    async fn observe(&mut self) -> Result<Observation, Failure> {
        Ok(self.observation().await?)
    }

    async fn deprovision(&mut self) -> Result<Removal, Failure> {
        Ok(retry_races(|| self.try_deprovision()).await?)
    }
}

impl Instance<'_> {
    /// Goes on from wherever an earlier attempt stopped.
    async fn create(&self, order: &Order<'_>, has_begun: &AtomicBool) -> Result<Record> {
        let mut record = match self.record().await? {
            Some(record) => {
                // The loser of a race may have made another.
                let unmarked = ident(&self.marks.unmarked_database);
                let drop = format!("DROP DATABASE IF EXISTS {unmarked}");
                self.admin.execute(&drop).await?;
                self.require_database(&record).await?;
                record
            }
            None => {
                let record = self.first_record(order).await?;
                has_begun.store(true, Ordering::Relaxed);
                self.create_database(&record).await?;
                record
            }
        };
        if record.state == State::Creating {
            has_begun.store(true, Ordering::Relaxed);
            record.state = State::Ready;
            self.hand_over_contents(&record).await?;
        }
        Ok(record)
    }

    async fn first_record(&self, order: &Order<'_>) -> Result<Record> {
        let plan = self.driver.plans.require(order.plan)?;
        let extensions = extensions::ordered(order.parameters)?.unwrap_or_default();
        extensions::check_allowed(&extensions, &plan.extensions, order.plan)?;
        let label = Marks::label(order.namespace, order.name);
        let database = self.marks.database_name(&label);
        let comment = self.database_comment(&database).await?;
        if comment.is_some_and(|comment| comment != self.marks.of_database(&database)) {
            return Err(Failure::Refused(format!(
                "the server has a database {database} that is not Sutler's, so it is left alone; another attempt gets another name"
            ))
            .into());
        }
        Ok(Record {
            database,
            label,
            plan: order.plan.to_owned(),
            limits: plan.limits,
            extensions,
            state: State::Creating,
            is_loaded: false,
        })
    }

    async fn create_database(&self, record: &Record) -> Result<()> {
        let (unmarked, name) = (&self.marks.unmarked_database, &record.database);
        // Any login can leave things in template1. The database stays closed until PUBLIC has lost CONNECT.
        let create = format!(
            "CREATE DATABASE {} TEMPLATE template0 ALLOW_CONNECTIONS false",
            ident(unmarked)
        );
        match self.admin.execute(&create).await {
            Err(error) if error.is(&SqlState::DUPLICATE_DATABASE) => {}
            created => created.map_err(|error| self.lacking("CREATEDB", error))?,
        }
        let commands = format!(
            "{} ALTER DATABASE {} RENAME TO {database}; COMMENT ON DATABASE {database} IS {}; {}",
            self.create_groups(record),
            ident(unmarked),
            literal(&self.marks.of_database(name)),
            self.configure_database(record),
            database = ident(name),
        );
        let marked = self.admin.execute(&commands).await;
        marked.map_err(|error| self.lacking("CREATEROLE", error))
    }

    /// Adds the cure to an error for want of this attribute.
    pub fn lacking(&self, attribute: &str, error: Error) -> Error {
        let admin = self.quoted_admin();
        let cure = format!("a superuser can run ALTER ROLE {admin} {attribute}");
        error.with_cure(&SqlState::INSUFFICIENT_PRIVILEGE, &cure)
    }

    /// The commands that set who may connect, and the plan's limits. The owner never connects, but writers act as it,
    /// and `pg_database_size` asks for that right.
    fn configure_database(&self, record: &Record) -> String {
        let database = ident(&record.database);
        let [owner, writers, readers] = self.marks.groups().map(ident);
        format!(
            "REVOKE ALL ON DATABASE {database} FROM PUBLIC;
             GRANT CONNECT ON DATABASE {database} TO {writers}, {readers};
             GRANT CONNECT, CREATE, TEMPORARY ON DATABASE {database} TO {owner};
             ALTER DATABASE {database} ALLOW_CONNECTIONS true CONNECTION LIMIT {};
             ALTER DATABASE {database} {};",
            self.connection_limit(record.limits),
            record.limits.timeout_clause(),
        )
    }

    /// The last step, which also records that the instance is whole.
    async fn hand_over_contents(&self, record: &Record) -> Result<()> {
        let (owner, readers) = (ident(&self.marks.owner), ident(&self.marks.readers));
        // Before version 15, only a superuser can give away the schema `public`.
        let give_schema = plpgsql(&format!(
            "BEGIN IF (SELECT pg_has_role(nspowner, 'USAGE') FROM pg_namespace WHERE nspname = 'public') THEN
                 REVOKE CREATE ON SCHEMA public FROM PUBLIC; ALTER SCHEMA public OWNER TO {owner};
             END IF; END"
        ));
        let commands = format!(
            "{give_schema} {} {} {}",
            reading_by_default(&owner, &readers),
            extensions::change(&owner, &[], &record.extensions),
            self.write_record(record),
        );
        let inside = self.enter(&record.database).await?;
        inside.execute(&as_member_of(&owner, &commands)).await
    }

    /// Removes a half-made instance, so that `error` may say that nothing was made.
    async fn undo_create(&self, error: Error) -> Error {
        let undo = async {
            let record = self.record().await?;
            if record.is_some_and(|record| record.state == State::Ready) {
                return Ok(false);
            }
            self.remove_what_is_marked().await.map(|_| true)
        };
        if matches!(error.failure, Failure::Interrupted(_)) || !matches!(undo.await, Ok(true)) {
            return error.interrupted();
        }
        error
    }

    async fn try_update(&self, order: &Order<'_>) -> Result<()> {
        let ordered = extensions::ordered(order.parameters)?;
        let old = match self.record().await? {
            Some(record) if !record.is_adopted() => record,
            record => return self.update_adopted(record, order, ordered).await,
        };
        self.require_database(&old).await?;
        let mut new = Record {
            plan: order.plan.to_owned(),
            extensions: ordered.unwrap_or_else(|| old.extensions.clone()),
            ..old.clone()
        };
        new.limits = self.wanted_limits(&new);
        // An instance keeps the extensions that its plan allowed when it got them.
        let is_same_plan = new.plan == old.plan;
        let mut allowed = match self.driver.plans.require(order.plan) {
            Err(_) if is_same_plan => Vec::new(),
            plan => plan?.extensions.clone(),
        };
        allowed.extend(old.extensions.iter().filter(|_| is_same_plan).cloned());
        extensions::check_allowed(&new.extensions, &allowed, order.plan)?;

        let configure = format!(
            "{} {} {}",
            self.configure_database(&new),
            self.configure_logins(&new).await?,
            self.write_record(&new),
        );
        let closed = "SELECT FROM pg_database WHERE datname = $1::name AND NOT datallowconn";
        if old.extensions.is_empty() && new.extensions.is_empty() {
            return self.admin.execute(&configure).await;
        } else if self.admin.finds(closed, &[&old.database]).await? {
            let reopen = self.configure_database(&old);
            self.admin.execute(&reopen).await?;
        }
        // Roles and databases can be altered from any database, so the whole update is one transaction.
        let owner = ident(&self.marks.owner);
        let change = extensions::change(&owner, &old.extensions, &new.extensions);
        let commands = format!("{} {configure}", as_member_of(&owner, &change));
        let changed = self.enter(&new.database).await?.execute(&commands).await;
        changed.map_err(|error| {
            let cure = "drop what uses the extension first, or keep it in parameters.extensions";
            error.with_cure(&SqlState::DEPENDENT_OBJECTS_STILL_EXIST, cure)
        })
    }
}

/// The commands that let `readers` read whatever `owner` makes from now on. Both are quoted.
pub fn reading_by_default(owner: &str, readers: &str) -> String {
    format!(
        "ALTER DEFAULT PRIVILEGES FOR ROLE {owner} GRANT USAGE ON SCHEMAS TO {readers};
         ALTER DEFAULT PRIVILEGES FOR ROLE {owner} GRANT SELECT ON TABLES TO {readers};
         ALTER DEFAULT PRIVILEGES FOR ROLE {owner} GRANT SELECT ON SEQUENCES TO {readers};"
    )
}

//! Logins.

use async_trait::async_trait;
use sutler_api::JsonObject;
use uuid::Uuid;

use super::{
    config::Limits,
    error::{Result, retry_races},
    instance::Instance,
    marks::{Record, State},
    sql::{ident, literal},
    verifier,
};
use crate::drivers::{
    credentials::new_password,
    driver::{Bindings, Failure, Order, Removal, Role},
};

#[async_trait]
impl Bindings for Instance<'_> {
    async fn bind(
        self: Box<Self>,
        binding_id: &str,
        role: Role,
        order: &Order<'_>,
    ) -> Result<Option<JsonObject>, Failure> {
        Ok(retry_races(|| self.try_bind(binding_id, role, order)).await?)
    }

    async fn observe_binding(&mut self, binding_id: &str) -> Result<Role, Failure> {
        Ok(self.role_of(binding_id).await?)
    }

    async fn unbind(&mut self, binding_id: &str) -> Result<Removal, Failure> {
        Ok(retry_races(|| self.try_unbind(binding_id)).await?)
    }
}

impl Instance<'_> {
    async fn try_bind(
        &self,
        binding_id: &str,
        role: Role,
        order: &Order<'_>,
    ) -> Result<Option<JsonObject>> {
        let record = match self.record().await? {
            Some(record) if !record.is_adopted() => record,
            _ => return self.bind_adopted(binding_id, role, order).await,
        };
        self.require_database(&record).await?;
        if record.state == State::Creating {
            return Err(Failure::Busy("the database is still being made".to_owned()).into());
        }
        let Some((commands, credentials)) = self.new_login(&record, binding_id, role).await? else {
            return Ok(None);
        };
        let created = self.admin.execute(&commands).await;
        created.map_err(|error| self.lacking("CREATEROLE", error))?;
        Ok(Some(credentials))
    }

    /// The commands that make the login, and its credentials. `None` if it exists.
    pub async fn new_login(
        &self,
        record: &Record,
        binding_id: &str,
        role: Role,
    ) -> Result<Option<(String, JsonObject)>> {
        let name = self.marks.login_name(&record.label, binding_id);
        let mark = self.marks.of_login(binding_id, role);
        match self.role_comment(&name).await? {
            Some(comment) if comment == mark => return Ok(None),
            Some(_) => {
                let words = format!("the server has a role {name} that is not this binding's");
                return Err(Failure::Refused(words).into());
            }
            None => {}
        }
        let password = new_password()?;
        let credentials = (self.driver.address).credentials(&record.database, &name, &password);
        let plan = self.driver.plans.get(&record.plan);
        let iterations = plan.map_or(verifier::USUAL_ITERATIONS, |plan| plan.scram_iterations);
        let hashing = move || verifier::scram(&password, Uuid::new_v4().as_bytes(), iterations);
        let verifier = tokio::task::spawn_blocking(hashing).await;
        let verifier = verifier.map_err(|error| Failure::Busy(error.to_string()))?;

        let (login, database) = (ident(&name), ident(&record.database));
        let session_default = match role {
            Role::Writer => format!("role = {}", ident(self.marks.acting_owner(record))),
            // Only against accidents: what stops a reader is its lack of privileges.
            Role::Reader => "default_transaction_read_only = on".to_owned(),
        };
        let limits = self.wanted_limits(record);
        // The GRANT is last because from version 16 each one makes the server walk the admin's memberships anew.
        let commands = format!(
            "CREATE ROLE {login} LOGIN PASSWORD {} CONNECTION LIMIT {};
             COMMENT ON ROLE {login} IS {};
             ALTER ROLE {login} IN DATABASE {database} SET {session_default}; {}
             GRANT {} TO {login};",
            literal(&verifier),
            self.connection_limit(limits),
            literal(&mark),
            timeout_of_login(record, limits, &login),
            ident(self.marks.group_of(role)),
        );
        Ok(Some((commands, credentials)))
    }

    /// The commands that give every login the record's limits. A login's own limit holds in other databases too.
    pub async fn configure_logins(&self, record: &Record) -> Result<String> {
        let connections = self.connection_limit(record.limits);
        let mut commands = String::new();
        for login in self.marked_roles(&self.marks.of_logins()).await? {
            let login = ident(&login.name);
            commands += &format!("ALTER ROLE {login} CONNECTION LIMIT {connections}; ");
            commands += &timeout_of_login(record, record.limits, &login);
        }
        Ok(commands)
    }

    async fn role_of(&self, binding_id: &str) -> Result<Role> {
        let not_found = |words| Failure::NotFound(words).into();
        let Some(record) = self.record().await? else {
            return Err(not_found("the server has no such login".to_owned()));
        };
        let name = self.marks.login_name(&record.label, binding_id);
        let query = "
            SELECT shobj_description(oid, 'pg_authid') FROM pg_roles r
            WHERE rolname = $1::name AND rolcanlogin AND coalesce(rolvaliduntil > now(), true)
            AND EXISTS (SELECT FROM pg_database d WHERE datname = $4::name AND ($5 = '' OR has_database_privilege(r.oid, d.oid, 'CONNECT')))
            AND EXISTS (SELECT FROM pg_auth_members WHERE member = r.oid AND pg_get_userbyid(roleid) IN ($2, $3))";
        // An update reopens a database of ours to its groups. An adopted one takes a new bind.
        let adopted = if record.is_adopted() { "adopted" } else { "" };
        let names = [
            &*name,
            &self.marks.writers,
            &self.marks.readers,
            &record.database,
            adopted,
        ];
        let comment: Option<String> = self.admin.column(query, &names).await?.pop().flatten();
        let role = comment.and_then(|comment| self.marks.read(&comment, "role"));
        role.ok_or_else(|| not_found(format!("the login {name} was dropped or locked out")))
    }

    async fn try_unbind(&self, binding_id: &str) -> Result<Removal> {
        let record = self.record().await?;
        let logins = self
            .marked_roles(&self.marks.of_binding(binding_id))
            .await?;
        if let [login, ..] = logins.as_slice() {
            let comment = self.role_comment(&login.name).await?.unwrap_or_default();
            // A reader's things stay with readers: its SECURITY DEFINER function must not come to run as the owner.
            let heir = (record.as_ref()).map(|record| match self.marks.read(&comment, "role") {
                Some(Role::Writer) => self.marks.acting_owner(record),
                _ => &self.marks.readers,
            });
            self.evict(&logins).await?;
            self.drop_roles(&logins, heir).await?;
        }
        if record.is_some_and(|record| record.is_adopted()) {
            self.drop_unused_groups().await?;
        }
        Ok(Removal::of(!logins.is_empty()))
    }
}

/// An adopted database's own settings stay as they are, so there each login has the plan's timeout.
fn timeout_of_login(record: &Record, limits: Limits, login: &str) -> String {
    if !record.is_adopted() {
        return String::new();
    }
    let (database, timeout) = (ident(&record.database), limits.timeout_clause());
    format!("ALTER ROLE {login} IN DATABASE {database} {timeout};")
}

//! Ending the access of roles that are about to be dropped, whatever their users do to hold on.

use std::time::Duration;

use sutler_store::libpq::tokio_postgres::error::SqlState;

use super::{
    error::Result,
    instance::Instance,
    sql::{PgRole, as_member_of, ident, idents, literal, names_of, oids_of, plpgsql},
};
use crate::drivers::driver::Failure;

const PAUSE: Duration = Duration::from_millis(10);
const MOST_ROUNDS: usize = 500;

/// A session that passed its login before the lock-out is not listed with a database until it has started.
/// It is in a transaction from before its password is checked until then.
const STARTING_SESSIONS: &str = "SELECT pid FROM pg_locks WHERE locktype = 'virtualxid'
    AND pid NOT IN (SELECT pid FROM pg_stat_activity WHERE datid IS NOT NULL)";

impl Instance<'_> {
    /// Afterwards `roles` have no session and can start none. Their prepared transactions are rolled back, since
    /// only a superuser could end one whose role is gone. A writer's ordinary ones are the owner's, and stay.
    pub async fn evict(&self, roles: &[PgRole]) -> Result<()> {
        let oids = oids_of(roles);
        self.lock_out(&oids).await?;
        // The listed sessions end even if this fails.
        let starting = self.terminate_starting(roles).await;
        for _ in 0..MOST_ROUNDS {
            if !self.terminate(&format!("usesysid = ANY ({oids})")).await? {
                starting?;
                let owned =
                    format!("owner IN (SELECT rolname FROM pg_roles WHERE oid = ANY ({oids}))");
                return self.roll_back_prepared(&owned).await;
            }
            tokio::time::sleep(PAUSE).await;
        }
        Err(Failure::Busy("sessions that were told to end are still running".to_owned()).into())
    }

    async fn lock_out(&self, oids: &str) -> Result<()> {
        let query = format!(
            "SELECT format('ALTER ROLE %I NOLOGIN PASSWORD NULL;', rolname) FROM pg_roles
             WHERE oid = ANY ({oids}) AND rolcanlogin
             UNION SELECT format('REVOKE %s FROM %s;', roleid::regrole, member::regrole) FROM pg_auth_members
             WHERE member = ANY ({oids}) AND pg_get_userbyid(roleid) IN ($1, $2)"
        );
        let groups = [&*self.marks.writers, &self.marks.readers];
        let commands: Vec<String> = self.admin.column(&query, &groups).await?;
        self.force(&self.admin, &commands.concat()).await
    }

    /// Nothing shows whose a starting session is, and waiting for all of them would let any tenant hold this up.
    /// So each login signals each one, which the server allows only if it has the rights of the session's role.
    async fn terminate_starting(&self, roles: &[PgRole]) -> Result<()> {
        // These have no sessions, and may have the rights of an adopted database's users.
        let groups = self.marks.groups();
        let mut logins = roles.to_vec();
        logins.retain(|role| !groups.contains(&&*role.name));
        if logins.is_empty() || !self.admin.finds(STARTING_SESSIONS, &[]).await? {
            return Ok(());
        }
        let signal = plpgsql(&format!(
            "DECLARE starting int[] := ARRAY({STARTING_SESSIONS}); login name; backend int;
             BEGIN FOR login IN SELECT rolname FROM pg_roles WHERE oid = ANY ({}) LOOP
                 EXECUTE format('SET LOCAL ROLE %I', login);
                 FOREACH backend IN ARRAY starting LOOP BEGIN
                     PERFORM pg_terminate_backend(backend);
                 EXCEPTION WHEN insufficient_privilege THEN
                     IF NOT has_function_privilege('pg_terminate_backend'::regproc, 'EXECUTE') THEN RAISE; END IF;
                 END; END LOOP;
             END LOOP; SET LOCAL ROLE NONE; END",
            oids_of(&logins)
        ));
        let commands = as_member_of(&names_of(&logins), &signal);
        self.admin.execute(&commands).await.map_err(|error| {
            let cure = "a login must be able to end its own sessions; in the database of the Broker's URL, have a superuser run GRANT EXECUTE ON FUNCTION pg_terminate_backend TO PUBLIC";
            error.with_cure(&SqlState::INSUFFICIENT_PRIVILEGE, cure)
        })
    }

    /// Signals the sessions that meet `condition`, which must all be tenants'. Tells whether there were any.
    pub async fn terminate(&self, condition: &str) -> Result<bool> {
        let sessions = format!("FROM pg_stat_activity WHERE {condition}");
        let query = format!("SELECT DISTINCT usename {sessions}");
        let users: Vec<String> = self.admin.column(&query, &[]).await?;
        if users.is_empty() {
            return Ok(false);
        }
        let signal = format!(
            "SELECT pg_terminate_backend(pid) {sessions} AND pg_has_role(usesysid, 'USAGE');"
        );
        let commands = as_member_of(&idents(&users), &signal);
        self.admin.execute(&commands).await?;
        Ok(true)
    }

    /// Rolls back the prepared transactions that meet `condition`, which must all be tenants'.
    pub async fn roll_back_prepared(&self, condition: &str) -> Result<()> {
        let query = format!("SELECT gid, owner, database FROM pg_prepared_xacts WHERE {condition}");
        for row in self.admin.rows(&query, &[]).await? {
            let (id, owner) = (literal(row.try_get(0)?), ident(row.try_get(1)?));
            let inside = self.enter(row.try_get(2)?).await?;
            // It must be done as the role that prepared it, and outside any transaction.
            for command in [
                format!("GRANT {owner} TO CURRENT_USER; SET ROLE {owner}"),
                format!("ROLLBACK PREPARED {id}"),
                format!("SET ROLE NONE; REVOKE {owner} FROM CURRENT_USER"),
            ] {
                inside.execute(&command).await?;
            }
        }
        Ok(())
    }
}

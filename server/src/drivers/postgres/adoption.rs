//! Databases that Sutler did not make. The instance's id is the database's name.

use sutler_store::libpq::tokio_postgres::error::SqlState;
use uuid::{Uuid, Version};

use super::{
    error::{Error, Result},
    instance::Instance,
    marks::Record,
    sql::{LONGEST_NAME, ident},
};
use crate::drivers::driver::{Failure, Order};

impl Instance<'_> {
    /// The database that the instance's id names, if it may be adopted.
    pub async fn adoptable_database(&self) -> Result<&str> {
        let name = self.marks.instance_id;
        // The engine's own ids never name a database, so the clean-up of a create cannot drop one.
        let is_ours = Uuid::try_parse(name).is_ok_and(|id| id.get_version() == Some(Version::Sha1));
        let is_name = name.len() <= LONGEST_NAME && !name.contains('\0');
        let query = "SELECT datistemplate OR datname IN (current_database(), 'postgres'),
                         coalesce(shobj_description(oid, 'pg_database'), '')
                     FROM pg_database WHERE datname = $1::name";
        let found = match is_name && !is_ours {
            true => self.admin.row(query, &[name]).await?,
            false => None,
        };
        let words = match found {
            None if is_ours => "the server has no database for this instance".to_owned(),
            None => format!("the server has no database {name:?}"),
            Some(row) if row.try_get(0)? => {
                format!("{name:?} is one of the server's own databases, and cannot be adopted")
            }
            Some(row) => match self.marks.instance_marked_by(row.try_get(1)?) {
                Some(id) => format!("Sutler made the database {name:?}, so its id is {id}"),
                None => return Ok(name),
            },
        };
        Err(Failure::NotFound(words).into())
    }

    pub async fn update_adopted(
        &self,
        record: Option<Record>,
        order: &Order<'_>,
        extensions: Option<Vec<String>>,
    ) -> Result<()> {
        self.adoptable_database().await?;
        if extensions.is_some_and(|extensions| !extensions.is_empty()) {
            let words = "an adopted database keeps its contents as they are; remove parameters.extensions, and run CREATE EXTENSION in it";
            return Err(Failure::Refused(words.to_owned()).into());
        }
        let Some(mut record) = record else {
            return Ok(());
        };
        order.plan.clone_into(&mut record.plan);
        record.limits = self.wanted_limits(&record);
        let commands = self.configure_logins(&record).await? + &self.write_record(&record);
        self.admin.execute(&commands).await
    }

    pub async fn join_owner_of(&self, database: &str) -> Result<()> {
        let query = "SELECT pg_get_userbyid(datdba) FROM pg_database WHERE datname = $1::name";
        for owner in self.admin.column::<String>(query, &[database]).await? {
            self.join(&owner).await?;
        }
        Ok(())
    }

    /// Makes the admin a member of `role`, as `CREATEROLE` allows before version 16.
    pub async fn join(&self, role: &str) -> Result<()> {
        let query = "SELECT rolsuper FROM pg_roles WHERE rolname = $1::name AND NOT pg_has_role(oid, 'USAGE')";
        match self.admin.column(query, &[role]).await?.pop() {
            None => Ok(()),
            Some(true) => Err(Failure::Denied(format!(
                "the superuser {role} owns the database or its tables; have it give them to a plain role, with ALTER … OWNER TO"
            ))
            .into()),
            Some(false) => {
                let grant = format!("GRANT {} TO CURRENT_USER", ident(role));
                let joined = self.admin.execute(&grant).await;
                joined.map_err(|error| self.lacking_role(role, error))
            }
        }
    }

    /// Adds the cure to an error for want of the right to grant `role`.
    pub fn lacking_role(&self, role: &str, error: Error) -> Error {
        let (role, admin) = (ident(role), self.quoted_admin());
        let cure = format!("a superuser can run GRANT {role} TO {admin} WITH ADMIN OPTION");
        error.with_cure(&SqlState::INSUFFICIENT_PRIVILEGE, &cure)
    }
}

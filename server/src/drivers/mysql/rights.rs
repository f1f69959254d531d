//! What the admin may do, as `SHOW GRANTS` tells it. Unlike the system's views, that includes its roles' rights.

use super::session::Flavor;

/// All that belongs to one database on every version. It leaves out `GRANT OPTION`.
pub const WRITER: &str = "SELECT, INSERT, UPDATE, DELETE, CREATE, DROP, REFERENCES, INDEX, ALTER, \
    CREATE TEMPORARY TABLES, LOCK TABLES, EXECUTE, CREATE VIEW, SHOW VIEW, CREATE ROUTINE, ALTER ROUTINE, EVENT, TRIGGER";
pub const READER: &str = "SELECT, SHOW VIEW";

const SERVER: &str = "*.*";
/// The ways to name all of Sutler's databases. With `partial_revokes`, only the first does.
const OWN_DATABASES: [&str; 5] = [SERVER, "%.*", "sutler%.*", "sutler_%.*", r"sutler\_%.*"];

pub struct Grant {
    pub privileges: Vec<String>,
    /// Without quotes, as in `mysql.*`.
    pub on: String,
    /// Whether it is to `PUBLIC`, so that every login has it.
    pub is_public: bool,
    is_grantable: bool,
}

impl Grant {
    fn read(line: &str) -> Option<Self> {
        let (privileges, rest) = line.strip_prefix("GRANT ")?.split_once(" ON ")?;
        let (on, to) = rest.split_once(" TO ")?;
        Some(Self {
            privileges: (privileges.split(','))
                .map(|it| it.trim().replace('_', " "))
                .collect(),
            on: on.replace(['`', '"'], "").replace(r"\\", r"\"),
            is_public: to.split(' ').next() == Some("PUBLIC"),
            is_grantable: to.contains("WITH GRANT OPTION"),
        })
    }
}

#[derive(Default)]
pub struct Rights(pub Vec<Grant>);

impl Rights {
    pub fn read(lines: &[String]) -> Self {
        Self(lines.iter().filter_map(|it| Grant::read(it)).collect())
    }

    fn on<'a>(&'a self, places: &'a [&str]) -> impl Iterator<Item = &'a Grant> {
        self.0.iter().filter(|it| places.contains(&&*it.on))
    }

    fn has(&self, privilege: &str, places: &[&str]) -> bool {
        let mut held = self.on(places).flat_map(|it| &it.privileges);
        held.any(|it| it == privilege || it == "ALL PRIVILEGES")
    }

    pub fn can_read_users(&self) -> bool {
        self.has("SELECT", &[SERVER, "mysql.*"])
    }

    /// The commands that would give `account` what it lacks.
    pub fn missing(&self, account: &str, flavor: Flavor, has_wildcards: bool) -> Vec<String> {
        let can_kill = self.has("CONNECTION ADMIN", &[SERVER]) || self.has("SUPER", &[SERVER]);
        let mut lacking = vec!["CREATE USER", "PROCESS"];
        lacking.retain(|it| !self.has(it, &[SERVER]));
        lacking.extend((!can_kill).then_some(match flavor {
            Flavor::Mariadb => "CONNECTION ADMIN",
            Flavor::Mysql => "CONNECTION_ADMIN",
        }));
        let mut commands = Vec::new();
        if !lacking.is_empty() {
            commands.push(format!("GRANT {} ON *.* TO {account}", lacking.join(", ")));
        }
        let (places, wanted) = match has_wildcards {
            true => (&OWN_DATABASES[..], "ALL ON `sutler%`.*".to_owned()),
            false => (&OWN_DATABASES[..1], format!("{WRITER} ON *.*")),
        };
        let has_all = WRITER.split(", ").all(|it| self.has(it, places));
        if !has_all || !self.on(places).any(|it| it.is_grantable) {
            commands.push(format!("GRANT {wanted} TO {account} WITH GRANT OPTION"));
        }
        commands
    }
}

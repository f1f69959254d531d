//! Databases on the PostgreSQL server that `SUTLER_TEST_POSTGRES` names. They need `psql`.

use std::process::Command;

use url::Url;

/// The URL in `SUTLER_TEST_POSTGRES`.
pub(super) fn cluster() -> Option<String> {
    std::env::var("SUTLER_TEST_POSTGRES")
        .ok()
        .filter(|url| !url.is_empty())
}

/// The bare output of `sql`, or the error.
pub fn psql(url: &str, sql: &str) -> Result<String, String> {
    let output = Command::new("psql")
        .args(["-qXAt", "-c", sql, url])
        .output();
    let output = output.map_err(|error| format!("cannot run psql: {error}"))?;
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).trim().to_owned();
    if output.status.success() {
        Ok(text(&output.stdout))
    } else {
        Err(text(&output.stderr))
    }
}

/// It goes with its handle.
pub struct Database {
    cluster: String,
    name: String,
    url: Url,
}

impl Database {
    pub fn empty() -> Self {
        let cluster = cluster().expect("SUTLER_TEST_POSTGRES names a PostgreSQL server");
        let name = format!("test_{}", uuid::Uuid::new_v4().simple());
        let mut url = Url::parse(&cluster).expect("SUTLER_TEST_POSTGRES is a URL");
        url.set_path(&name);
        psql(&cluster, &format!("CREATE DATABASE {name}")).unwrap();
        Self { cluster, name, url }
    }

    pub fn url(&self) -> &str {
        self.url.as_str()
    }
}

impl Drop for Database {
    fn drop(&mut self) {
        // One that is left behind harms no other test.
        let _ = psql(
            &self.cluster,
            &format!("DROP DATABASE {} WITH (FORCE)", self.name),
        );
    }
}

//! A user at the command line, from `broker add` to a client under `sutler run`.

use std::fs;

use crate::support::*;

pub struct User {
    pub sutler: Server,
}

impl User {
    pub async fn with_files(files: &[(&str, &str)]) -> Self {
        let sutler = Server::builder().on_sled().start().await;
        for (name, text) in files {
            fs::write(sutler.scratch_dir().join(name), text).unwrap();
        }
        Self { sutler }
    }

    /// Runs `sutler` with these words beside the files. Gives its output, or its complaint.
    pub async fn run(&self, words: &str) -> Result<String, String> {
        let home = self.sutler.scratch_dir();
        let mut command = sutler();
        command
            .args(words.split_whitespace())
            .current_dir(home)
            .env_clear();
        command
            .env("PATH", std::env::var_os("PATH").unwrap())
            .env("HOME", home);
        command
            .env("SUTLER_SERVER", self.sutler.url())
            .env("SUTLER_TOKEN", ADMIN_TOKEN);
        // As if left by another login. The second keeps an AWS client from looking for a cloud's own credentials.
        command
            .env("AWS_SESSION_TOKEN", "stale")
            .env("AWS_EC2_METADATA_DISABLED", "true");
        let mut process = Process::spawn(&mut command);
        match process.exit().await.success() {
            true => Ok(process.stdout()),
            false => Err(process.stderr()),
        }
    }

    pub async fn ok(&self, words: &str) -> String {
        self.run(words)
            .await
            .unwrap_or_else(|complaint| panic!("sutler {words}: {complaint}"))
    }
}

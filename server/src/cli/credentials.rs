//! `sutler credentials`, and the reading and following of credentials that `run` and `project` share.
//!
//! Only the binding's `credentials` route is used, which is all that an application's token may read.

use std::time::Duration;

use anyhow::{Context as _, Result};
use reqwest::{
    Method, StatusCode,
    header::{ETAG, HeaderValue, IF_NONE_MATCH},
};
use serde_json::Value;
use sutler_api::ServiceBinding;

use super::{
    client::Client,
    context::Context,
    output::{self, text},
    target::Target,
};

/// How long the server holds a request for new credentials.
const HOLD_SECONDS: u32 = 60;
const RETRY_PAUSE: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Encoding {
    Json,
    /// Quoted KEY='value' lines, for eval
    Shell,
    /// Unquoted KEY=value lines, for docker run --env-file
    Docker,
}

#[derive(clap::Args)]
pub struct Print {
    /// The binding's name
    binding: String,
    #[arg(long, value_enum, default_value = "json")]
    format: Encoding,
    /// Print only this key's value, as it is
    #[arg(long, conflicts_with = "format")]
    key: Option<String>,
}

impl Print {
    pub async fn run(self, context: &Context) -> Result<()> {
        let target = context.target::<ServiceBinding>(&self.binding)?;
        let mut credentials = Credentials::unread(context.client()?, target, self.format);
        credentials.refresh(0).await?;
        if self.format != Encoding::Json {
            return output::print(&credentials.body);
        }
        let values: Value = serde_json::from_str(&credentials.body)?;
        let Some(key) = self.key else {
            return context.show(&values, || output::json(&values));
        };
        let value = values.get(&key).with_context(|| {
            let keys: Vec<_> = values
                .as_object()
                .into_iter()
                .flatten()
                .map(|(key, _)| key.as_str())
                .collect();
            format!(
                "the credentials have no key {key:?}, only {}",
                keys.join(", ")
            )
        })?;
        context.show(value, || format!("{}\n", text(value)))
    }
}

/// A binding's credentials as last read.
pub struct Credentials<'a> {
    client: &'a Client,
    encoding: Encoding,
    etag: Option<HeaderValue>,
    pub binding: Target,
    pub body: String,
}

impl<'a> Credentials<'a> {
    fn unread(client: &'a Client, binding: Target, encoding: Encoding) -> Self {
        Self {
            client,
            encoding,
            etag: None,
            binding,
            body: String::new(),
        }
    }

    /// Gives a binding that is still being made a minute, as an application may start together with it.
    pub async fn read(client: &'a Client, binding: Target, encoding: Encoding) -> Result<Self> {
        let mut credentials = Self::unread(client, binding, encoding);
        credentials.refresh(HOLD_SECONDS).await?;
        Ok(credentials)
    }

    /// Waits until they differ. It outlasts any failure, since what was read before may still work.
    pub async fn changed(&mut self) {
        let mut last_failure = String::new();
        loop {
            match self.refresh(HOLD_SECONDS).await {
                Ok(true) => return,
                Ok(false) => last_failure.clear(),
                Err(error) if error.to_string() == last_failure => {}
                Err(error) => {
                    output::warn(format!(
                        "keeping the present credentials of {}: {error}",
                        self.binding
                    ));
                    last_failure = error.to_string();
                }
            }
            tokio::time::sleep(RETRY_PAUSE).await;
        }
    }

    /// Tells whether they changed.
    async fn refresh(&mut self, hold_seconds: u32) -> Result<bool> {
        let mut request = self
            .client
            .request(Method::GET, &self.binding.subpath("credentials"));
        request = match self.encoding {
            Encoding::Json => request,
            Encoding::Shell => request.query(&[("format", "shell")]),
            Encoding::Docker => request.query(&[("format", "docker")]),
        };
        if let Some(etag) = &self.etag {
            request = request.header(IF_NONE_MATCH, etag);
        }
        if hold_seconds > 0 {
            request = request.query(&[("wait", hold_seconds)]);
        }
        let response = self.client.send(request).await?;
        if response.status() == StatusCode::NOT_MODIFIED {
            return Ok(false);
        }
        let etag = response.headers().get(ETAG).cloned();
        let body = response.text().await?;
        let changed = body != self.body;
        (self.etag, self.body) = (etag, body);
        Ok(changed)
    }
}

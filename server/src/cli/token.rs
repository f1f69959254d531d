//! `sutler token` and `sutler whoami`.

use anyhow::{Result, ensure};
use reqwest::Method;
use serde_json::{Value, json};
use sutler_api::{API_PREFIX, Account, Duration, ServiceBinding};

use super::{
    context::Context,
    output::{self, items, text},
    target::Target,
};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Make a token and print it, this once
    Create {
        #[command(flatten)]
        owner: Owner,
        /// How long it works, such as 24h [default: until it is revoked]
        #[arg(long, value_name = "DURATION")]
        ttl: Option<Duration>,
    },
    /// List the ids of the tokens that work
    List(Owner),
    /// Stop a token from working, at once
    Revoke {
        #[command(flatten)]
        owner: Owner,
        /// The token's id, from `token list`
        id: String,
    },
}

#[derive(clap::Args)]
pub struct Owner {
    /// An Account's name, or binding/NAME for a token that reads only that binding's credentials
    owner: String,
}

impl Owner {
    fn tokens(&self, context: &Context) -> Result<String> {
        let owner = Target::parse_or::<Account>(&self.owner, &context.namespace)?;
        ensure!(
            owner.is::<Account>() || owner.is::<ServiceBinding>(),
            "only Accounts and bindings have tokens"
        );
        Ok(owner.subpath("tokens"))
    }
}

impl Command {
    pub async fn run(self, context: &Context) -> Result<()> {
        let client = context.client()?;
        match self {
            Self::Create { owner, ttl } => {
                let token = client
                    .post(&owner.tokens(context)?, &[], &json!({"ttl": ttl}))
                    .await?;
                output::note(format!(
                    "token {} expires: {}",
                    text(&token["id"]),
                    expiry(&token)
                ));
                context.show(&token, || format!("{}\n", text(&token["token"])))
            }
            Self::List(owner) => {
                let list = client.get(&owner.tokens(context)?).await?;
                let row = |token: &Value| {
                    vec![text(&token["id"]), text(&token["createdAt"]), expiry(token)]
                };
                context.show(&list, || {
                    output::table(
                        &["id", "created", "expires"],
                        items(&list["items"]).iter().map(row),
                    )
                })
            }
            Self::Revoke { owner, id } => {
                // In a URL, an id such as `..` would name the owner itself.
                let is_id = !id.is_empty()
                    && id
                        .chars()
                        .all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
                ensure!(
                    is_id,
                    "that is not a token's id; `sutler token list` shows them"
                );
                let path = format!("{}/{id}", owner.tokens(context)?);
                client.send(client.request(Method::DELETE, &path)).await?;
                context.say(format!("token {id} revoked"))
            }
        }
    }
}

fn expiry(token: &Value) -> String {
    token["expiresAt"].as_str().unwrap_or("never").to_owned()
}

pub async fn whoami(context: &Context) -> Result<()> {
    let identity = context
        .client()?
        .get(&format!("{API_PREFIX}/whoami"))
        .await?;
    let account = text(&identity["account"]);
    let row = |grant: &Value| {
        let list = |field: &str| Vec::from_iter(items(&grant[field]).iter().map(text)).join(",");
        let places = match list("bindings") {
            bindings if bindings.is_empty() => list("namespaces"),
            bindings => format!("{} (bindings {bindings})", list("namespaces")),
        };
        vec![account.clone(), text(&grant["role"]), places]
    };
    let mut rows: Vec<_> = items(&identity["grants"]).iter().map(row).collect();
    if rows.is_empty() {
        rows.push(row(&Value::Null));
    }
    context.show(&identity, || {
        output::table(&["account", "role", "namespaces"], rows)
    })
}

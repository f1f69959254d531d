//! Calls to IAM.

use reqwest::Method;
use serde::Deserialize;

use crate::{
    drivers::{
        driver::Config,
        http::{Api, Effect},
        s3::{
            config::{Address, Partition},
            signed::{AccessKey, Call, Result, Service},
        },
    },
    osb::encode,
};

pub const NO_SUCH_ENTITY: &str = "NoSuchEntity";
const VERSION: &str = "2010-05-08";

#[derive(Default, Deserialize)]
struct Response {
    #[serde(
        default,
        rename = "GetUserResult",
        alias = "ListUsersResult",
        alias = "ListAccessKeysResult",
        alias = "CreateAccessKeyResult"
    )]
    result: Answer,
}

/// What the driver reads of any action's result.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct Answer {
    pub user: User,
    pub users: List<User>,
    pub access_key: Option<AccessKey>,
    pub access_key_metadata: List<KeyMetadata>,
    is_truncated: bool,
    marker: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct List<T> {
    pub member: Vec<T>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct User {
    pub user_name: String,
    pub path: String,
    pub tags: List<super::bucket::Tag>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct KeyMetadata {
    pub access_key_id: String,
    pub status: String,
}

pub struct Iam {
    service: Service,
    key: AccessKey,
}

impl Iam {
    pub fn new(address: &Address, key: AccessKey, config: &Config<'_>) -> Self {
        let service = Service {
            api: Api::new("IAM", &address.admin, config),
            name: "iam",
            region: Partition::of(&address.region).iam_region.to_owned(),
        };
        Self { service, key }
    }

    pub async fn call(&self, action: &str, parameters: &[(&str, &str)]) -> Result<Answer> {
        self.send(call_of(action, parameters)).await
    }

    /// For a user that was just made, which IAM may not show yet.
    pub async fn call_on_new(&self, action: &str, parameters: &[(&str, &str)]) -> Result<Answer> {
        let outwaits = Some(NO_SUCH_ENTITY);
        self.send(Call {
            outwaits,
            ..call_of(action, parameters)
        })
        .await
    }

    /// A page may be short, or empty, and still have another after it.
    pub async fn pages(&self, action: &str, parameter: (&str, &str)) -> Result<Vec<Answer>> {
        let mut pages = vec![self.call(action, &[parameter]).await?];
        while let Some(last) = pages.last().filter(|it| it.is_truncated) {
            let next = self
                .call(action, &[parameter, ("Marker", &last.marker)])
                .await?;
            pages.push(next);
        }
        Ok(pages)
    }

    async fn send(&self, call: Call<'_>) -> Result<Answer> {
        Ok(self.service.read::<Response>(&self.key, call).await?.result)
    }
}

fn call_of<'a>(action: &'a str, parameters: &[(&str, &str)]) -> Call<'a> {
    let mut body = format!("Action={action}&Version={VERSION}");
    for (name, value) in parameters {
        body += &format!("&{name}={}", encode(value));
    }
    let only_reads = action.starts_with("Get") || action.starts_with("List");
    Call {
        body: Some(body),
        effect: if only_reads {
            Effect::Reads
        } else {
            Effect::Changes
        },
        ..Call::new(action, Method::POST, String::new())
    }
}

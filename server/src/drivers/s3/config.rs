//! What a Broker says of its S3 server: where objects are, and where keys are made.

use sutler_api::{BrokerSpec, JsonObject, S3Dialect, S3Spec};
use url::Url;

use super::signed::AccessKey;
use crate::drivers::{
    address::{WrongField, server_url},
    credentials::Endpoint,
    http::without_driver,
};

const EXAMPLE: &str = "s3+https://s3.eu-west-1.amazonaws.com";
const HTTPS_PORT: u16 = 443;
const ADMIN_URL: &str = "spec.driver.s3.adminURL";
const REGION: &str = "spec.driver.s3.region";

/// One of the separate parts of AWS, each of which has one IAM.
pub struct Partition {
    /// As in an ARN.
    pub name: &'static str,
    pub iam_region: &'static str,
    iam_host: &'static str,
}

impl Partition {
    pub fn of(region: &str) -> Self {
        let (name, iam_region, iam_host) = if region.starts_with("cn-") {
            ("aws-cn", "cn-north-1", "iam.cn-north-1.amazonaws.com.cn")
        } else if region.starts_with("us-gov-") {
            ("aws-us-gov", "us-gov-west-1", "iam.us-gov.amazonaws.com")
        } else {
            ("aws", "us-east-1", "iam.amazonaws.com")
        };
        Self {
            name,
            iam_region,
            iam_host,
        }
    }
}

pub struct Address {
    pub dialect: S3Dialect,
    /// The Broker's own.
    pub url: Url,
    pub objects: Url,
    pub admin: Url,
    pub region: String,
    pub permissions_boundary: Option<String>,
    public: Endpoint,
}

impl Address {
    pub fn of(spec: &BrokerSpec) -> Result<Self, WrongField> {
        let url = server_url(spec, EXAMPLE, &[])?;
        let objects = (without_driver(&url).filter(|it| it.path() == "/"))
            .ok_or_else(|| wrong("spec.url", &format!("must name no bucket, as in {EXAMPLE}")))?;
        let s3 = (spec.driver.as_ref())
            .and_then(|it| it.s3.clone())
            .unwrap_or_default();
        let dialect = s3.dialect.ok_or_else(|| {
            wrong(
                "spec.driver.s3.dialect",
                "must be aws or garage; `sutler broker add` takes it from --driver-file",
            )
        })?;
        let region = region_of(&s3, dialect)?;
        let admin = admin_url(&s3, dialect, &objects, &region)?;
        if spec.ca_bundle.is_some() && [&objects, &admin].iter().all(|it| it.scheme() == "http") {
            return Err(wrong("spec.caBundle", "would not be used; use s3+https"));
        }
        if let Some(arn) = &s3.permissions_boundary
            && (dialect != S3Dialect::Aws || !arn.starts_with("arn:") || !arn.contains(":policy/"))
        {
            let fault = "must be the ARN of an IAM policy, and is only for the dialect aws";
            return Err(wrong("spec.driver.s3.permissionsBoundary", fault));
        }
        let default_port = objects.port_or_known_default().unwrap_or(HTTPS_PORT);
        Ok(Self {
            public: Endpoint::of(spec, &url, default_port),
            permissions_boundary: s3.permissions_boundary,
            dialect,
            url,
            objects,
            admin,
            region,
        })
    }

    pub fn credentials(&self, bucket: &str, key: AccessKey) -> JsonObject {
        let authority = self.public.authority();
        // Port 443 in `publicHost` is a proxy that adds TLS.
        let endpoint = match authority.strip_suffix(&format!(":{HTTPS_PORT}")) {
            Some(host) => format!("https://{host}"),
            None => format!("{}://{authority}", self.objects.scheme()),
        };
        let own = [
            ("endpoint", endpoint),
            ("region", self.region.clone()),
            ("bucket", bucket.to_owned()),
            ("uri", format!("s3://{bucket}")),
            ("username", key.id.clone()),
            ("password", key.secret.clone()),
            ("access-key-id", key.id),
            ("secret-access-key", key.secret),
        ];
        self.public.credentials(super::TYPE.class, own)
    }
}

fn wrong(field: &'static str, fault: &str) -> WrongField {
    WrongField(field, fault.to_owned())
}

fn region_of(s3: &S3Spec, dialect: S3Dialect) -> Result<String, WrongField> {
    let default = (dialect == S3Dialect::Garage).then_some("garage");
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte);
    (s3.region.as_deref().or(default))
        .filter(|region| !region.is_empty() && region.bytes().all(is_plain))
        .map(str::to_owned)
        .ok_or_else(|| {
            wrong(
                REGION,
                "must be the name of the server's region, such as eu-west-1",
            )
        })
}

fn admin_url(
    s3: &S3Spec,
    dialect: S3Dialect,
    objects: &Url,
    region: &str,
) -> Result<Url, WrongField> {
    let host = objects.host_str().unwrap_or_default();
    // Only then, so that the key of some other server is never shown to AWS.
    let is_amazon = host.ends_with(".amazonaws.com") || host.ends_with(".amazonaws.com.cn");
    let default = (dialect == S3Dialect::Aws && is_amazon)
        .then(|| format!("https://{}", Partition::of(region).iam_host));
    let form = match dialect {
        S3Dialect::Aws => {
            "must be the http or https address of the server's IAM, with no login or query"
        }
        S3Dialect::Garage => {
            "must be the address of Garage's admin API, such as https://garage.internal:3903, with no login or query"
        }
    };
    (s3.admin_url.clone().or(default))
        .and_then(|text| Url::parse(&text).ok())
        .filter(|url| {
            matches!(url.scheme(), "http" | "https") && url.query().or(url.fragment()).is_none()
        })
        .filter(|url| url.username().is_empty() && url.password().is_none())
        .ok_or_else(|| wrong(ADMIN_URL, form))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn iam_is_aws_s_own_only_for_a_url_at_aws() {
        for (host, region, expected) in [
            (
                "s3.eu-west-1.amazonaws.com",
                "eu-west-1",
                Some("iam.amazonaws.com"),
            ),
            (
                "s3.us-gov-east-1.amazonaws.com",
                "us-gov-east-1",
                Some("iam.us-gov.amazonaws.com"),
            ),
            (
                "s3.cn-north-1.amazonaws.com.cn",
                "cn-north-1",
                Some("iam.cn-north-1.amazonaws.com.cn"),
            ),
            ("s3.notamazonaws.com", "eu-west-1", None),
        ] {
            let driver = json!({"s3": {"dialect": "aws", "region": region}});
            let spec = json!({"url": format!("s3+https://{host}"), "driver": driver});
            let address = Address::of(&serde_json::from_value(spec).unwrap()).ok();
            assert_eq!(
                address.as_ref().and_then(|it| it.admin.host_str()),
                expected
            );
        }
    }
}

//! Requests with AWS's signature, to S3 or to IAM, and what their errors mean.

use std::time::{Duration, SystemTime};

use aws_credential_types::Credentials;
use aws_sigv4::{
    http_request::{
        PayloadChecksumKind, PercentEncodingMode, SignableBody, SignableRequest, SigningSettings,
        UriPathNormalizationMode, sign,
    },
    sign::v4,
};
use base64::{Engine, engine::general_purpose::STANDARD};
use md5::{Digest, Md5};
use reqwest::{Method, header::HeaderName};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::{
    drivers::{
        driver::Failure,
        http::{Api, Effect, Patience, Reply},
    },
    osb::Request,
};

/// These say that nothing was done, and that the same request will work soon.
const TRANSIENT: [&str; 6] = [
    "Throttling",
    "SlowDown",
    "RequestTimeout",
    "OperationAborted",
    "ConcurrentModification",
    "EntityTemporarilyUnmodifiable",
];
const LONGEST_REPEATING: Duration = Duration::from_secs(10);

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Deserialize)]
pub struct AccessKey {
    #[serde(rename = "AccessKeyId", alias = "accessKeyId")]
    pub id: String,
    #[serde(rename = "SecretAccessKey", alias = "secretAccessKey")]
    pub secret: String,
}

pub struct Error {
    pub failure: Failure,
    /// Such as `NoSuchBucket`. Empty if the server gave none.
    pub code: String,
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        Self {
            failure,
            code: String::new(),
        }
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        error.failure
    }
}

pub trait Unless<T> {
    /// `None` for an error with this code.
    fn unless(self, code: &str) -> Result<Option<T>>;
}

impl<T> Unless<T> for Result<T> {
    fn unless(self, code: &str) -> Result<Option<T>> {
        match self {
            Err(error) if error.code == code => Ok(None),
            ended => ended.map(Some),
        }
    }
}

pub struct Call<'a> {
    /// As an IAM policy names it, without the service.
    pub action: &'a str,
    pub method: Method,
    /// Encoded, with its query.
    pub path: String,
    pub body: Option<String>,
    pub effect: Effect,
    /// The code of an error that only says that something new cannot be seen yet.
    pub outwaits: Option<&'static str>,
}

impl<'a> Call<'a> {
    pub fn new(action: &'a str, method: Method, path: String) -> Self {
        Self {
            action,
            effect: Effect::of(&method),
            method,
            path,
            body: None,
            outwaits: None,
        }
    }

    pub fn with_xml(mut self, body: &impl Serialize) -> Result<Self> {
        let body = quick_xml::se::to_string(body);
        self.body = Some(body.map_err(|error| Failure::Refused(error.to_string()))?);
        Ok(self)
    }
}

/// S3 or IAM, in one region.
pub struct Service {
    pub api: Api,
    /// `s3` or `iam`.
    pub name: &'static str,
    pub region: String,
}

impl Service {
    pub async fn call(&self, key: &AccessKey, call: Call<'_>) -> Result<Reply> {
        let mut patience = Patience::of(LONGEST_REPEATING);
        loop {
            let request = (self.signed(key, &call))
                .map_err(|error| Failure::Denied(format!("cannot sign with this key: {error}")))?;
            let reply = self.api.send(request, call.effect).await?;
            if reply.is_success() {
                return Ok(reply);
            }
            let error = self.error_in(&reply, call.action);
            let passes = TRANSIENT.contains(&&*error.code) || call.outwaits == Some(&error.code);
            if !passes || !patience.again().await {
                return Err(error);
            }
        }
    }

    pub async fn read<T: DeserializeOwned>(&self, key: &AccessKey, call: Call<'_>) -> Result<T> {
        let reply = self.call(key, call).await?;
        Ok(quick_xml::de::from_reader(&*reply.body).map_err(|_| reply.unreadable())?)
    }

    fn signed(&self, key: &AccessKey, call: &Call<'_>) -> anyhow::Result<Request> {
        let mut request = (self.api).request(call.method.clone(), &call.path, call.body.clone());
        let body = call.body.as_deref().unwrap_or_default().as_bytes();
        let mut settings = SigningSettings::default();
        let mut headers = Vec::new();
        if self.name == "s3" {
            settings.percent_encoding_mode = PercentEncodingMode::Single;
            settings.uri_path_normalization_mode = UriPathNormalizationMode::Disabled;
            settings.payload_checksum_kind = PayloadChecksumKind::XAmzSha256;
            if !body.is_empty() {
                headers.push(("content-type", "application/xml".to_owned()));
                // S3 demands a checksum of most bodies, and this is the one that every server knows.
                headers.push(("content-md5", STANDARD.encode(Md5::digest(body))));
            } else if call.method == Method::PUT {
                headers.push(("content-length", "0".to_owned()));
            }
        } else {
            headers.push((
                "content-type",
                "application/x-www-form-urlencoded".to_owned(),
            ));
        }
        let identity = Credentials::new(&key.id, &key.secret, None, None, "sutler").into();
        let parameters = v4::SigningParams::builder()
            .identity(&identity)
            .region(&self.region)
            .name(self.name)
            .time(SystemTime::now())
            .settings(settings)
            .build()?;
        let own = || headers.iter().map(|(name, value)| (*name, value.as_str()));
        let signable = SignableRequest::new(
            call.method.as_str(),
            &request.url,
            own(),
            SignableBody::Bytes(body),
        )?;
        let (signature, _) = sign(signable, &parameters.into())?.into_parts();
        for (name, value) in signature.headers().chain(own()) {
            request
                .headers
                .insert(name.parse::<HeaderName>()?, value.parse()?);
        }
        Ok(request)
    }

    fn error_in(&self, reply: &Reply, action: &str) -> Error {
        let said = quick_xml::de::from_reader(&*reply.body).map(Said::innermost);
        let Some(Said { code, message, .. }) = said.ok().filter(|it| !it.code.is_empty()) else {
            return reply.failure(None).into();
        };
        let failure = reply.failure(Some(&format!("{message} ({code})")));
        let failure = match &*code {
            // Garage gives this code for a key that it does not know.
            "AccessDenied" if self.api.product != super::garage::PRODUCT => {
                failure.with_cure(&format!("the key needs {}:{action}", self.name))
            }
            "InvalidClientTokenId" | "InvalidAccessKeyId" | "SignatureDoesNotMatch" => failure.with_cure(
                "the Broker's Secret must hold an access key's id as username, and its secret as password",
            ),
            "AuthorizationHeaderMalformed" | "PermanentRedirect" | "IllegalLocationConstraintException" => {
                failure.with_cure("spec.driver.s3.region must be the region of spec.url")
            }
            "TooManyBuckets" | "LimitExceeded" => failure.with_cure("raise the account's quota, or use another account"),
            "BucketNotEmpty" | "DeleteConflict" => Failure::Busy(failure.to_string()),
            code if TRANSIENT.contains(&code) => Failure::Busy(failure.to_string()),
            _ => failure,
        };
        Error { failure, code }
    }
}

/// S3's error is the whole document, and IAM's is inside one.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Said {
    code: String,
    message: String,
    #[serde(alias = "Errors")]
    error: Option<Box<Said>>,
}

impl Said {
    fn innermost(mut self) -> Self {
        self.error.take().map_or(self, |inner| inner.innermost())
    }
}

//! A holder of an access key. A collection is the objects under one prefix.

use std::time::SystemTime;

use aws_credential_types::Credentials;
use aws_sigv4::{
    http_request::{
        PayloadChecksumKind, PercentEncodingMode, SignableBody, SignableRequest, SigningSettings,
        sign,
    },
    sign::v4,
};
use serde_json::{Value, json};

use crate::drivers::{daemon::http_client, fixture::Client, setup::text};

pub struct Keyholder {
    credentials: Value,
    http: reqwest::Client,
}

/// The texts of all elements with this name.
pub fn elements<'a>(xml: &'a str, name: &str) -> Vec<&'a str> {
    let open = format!("<{name}>");
    let starts = xml.split(&open).skip(1);
    starts.map(|rest| rest.split('<').next().unwrap()).collect()
}

impl Keyholder {
    pub fn new(credentials: &Value) -> Self {
        Self {
            credentials: credentials.clone(),
            http: http_client(),
        }
    }

    pub fn at(port: u16, region: &str, id: &str, secret: &str) -> Self {
        let endpoint = format!("http://127.0.0.1:{port}");
        Self::new(
            &json!({"endpoint": endpoint, "region": region, "access-key-id": id, "secret-access-key": secret}),
        )
    }

    /// Fails unless the key can list its bucket.
    pub async fn connect(credentials: &Value) -> Result<Self, String> {
        let holder = Self::new(credentials);
        holder.own("GET", "?list-type=2", "").await.map(|_| holder)
    }

    /// `rest` follows the name of the binding's own bucket.
    pub async fn own(&self, method: &str, rest: &str, body: &str) -> Result<String, String> {
        self.s3(
            method,
            &format!("{}{rest}", text(&self.credentials["bucket"])),
            body,
        )
        .await
    }

    pub async fn s3(&self, method: &str, path: &str, body: &str) -> Result<String, String> {
        self.send("s3", method, path, &[], body).await
    }

    pub async fn iam(&self, action: &str, parameters: &[(&str, &str)]) -> Result<String, String> {
        let mut form =
            url::form_urlencoded::Serializer::new(format!("Version=2010-05-08&Action={action}"));
        let kind = [("content-type", "application/x-www-form-urlencoded")];
        self.send(
            "iam",
            "POST",
            "",
            &kind,
            &form.extend_pairs(parameters).finish(),
        )
        .await
    }

    pub async fn send(
        &self,
        service: &str,
        method: &str,
        path: &str,
        headers: &[(&str, &str)],
        body: &str,
    ) -> Result<String, String> {
        let [endpoint, region, id, secret] =
            ["endpoint", "region", "access-key-id", "secret-access-key"]
                .map(|key| text(&self.credentials[key]));
        let (url, mut settings) = (format!("{endpoint}/{path}"), SigningSettings::default());
        settings.percent_encoding_mode = PercentEncodingMode::Single;
        settings.payload_checksum_kind = PayloadChecksumKind::XAmzSha256;
        let identity = Credentials::new(id, secret, None, None, "test").into();
        let signer = v4::SigningParams::builder()
            .identity(&identity)
            .region(region)
            .name(service);
        let signer = signer
            .time(SystemTime::now())
            .settings(settings)
            .build()
            .unwrap();
        let signable = SignableRequest::new(
            method,
            &url,
            headers.iter().copied(),
            SignableBody::Bytes(body.as_bytes()),
        );
        let (signature, _) = sign(signable.unwrap(), &signer.into())
            .unwrap()
            .into_parts();
        let mut request = self
            .http
            .request(method.parse().unwrap(), &url)
            .header("content-length", body.len());
        for (name, value) in signature.headers().chain(headers.iter().copied()) {
            request = request.header(name, value);
        }
        let answer = request
            .body(body.to_owned())
            .send()
            .await
            .map_err(|error| format!("{error:?}"))?;
        let (status, body) = (answer.status(), answer.text().await.unwrap());
        match status.is_success() {
            true => Ok(body),
            false => Err(format!("{method} {path}: {status} {body}")),
        }
    }

    /// Tries each way to reach the other buckets, or to get one more. Gives what worked.
    pub async fn trespass(&self, buckets: impl IntoIterator<Item = String>) -> Vec<String> {
        let mut attempts = vec![("PUT", "sutler-mine".to_owned())];
        for bucket in buckets
            .into_iter()
            .filter(|it| *it != self.credentials["bucket"])
        {
            let list = format!("{bucket}?list-type=2");
            attempts.extend([
                ("GET", list),
                ("PUT", format!("{bucket}/mine")),
                ("DELETE", bucket),
            ]);
        }
        let mut gained = Vec::new();
        for (method, path) in attempts {
            gained.extend(
                self.s3(method, &path, "")
                    .await
                    .ok()
                    .map(|_| format!("{method} {path}")),
            );
        }
        gained
    }

    /// Of a bucket with a few objects, whose names are plain.
    pub async fn empty(&self, bucket: &str) {
        let listing = self
            .s3("GET", &format!("{bucket}?list-type=2"), "")
            .await
            .unwrap();
        for key in elements(&listing, "Key") {
            self.s3("DELETE", &format!("{bucket}/{key}"), "")
                .await
                .unwrap();
        }
    }

    async fn paths(&self, collection: &str) -> Result<Vec<String>, String> {
        let listing = self
            .own("GET", &format!("?list-type=2&prefix={collection}"), "")
            .await?;
        Ok(elements(&listing, "Key")
            .iter()
            .map(|key| format!("/{key}"))
            .collect())
    }
}

impl Client for Keyholder {
    async fn add(&self, collection: &str, value: &str) -> Result<(), String> {
        let path = format!("/{collection}/{}", self.paths(collection).await?.len());
        self.own("PUT", &path, value).await.map(drop)
    }

    async fn read(&self, collection: &str) -> Result<Vec<String>, String> {
        let mut values = Vec::new();
        for path in self.paths(collection).await? {
            values.push(self.own("GET", &path, "").await?);
        }
        Ok(values)
    }

    async fn alter(&self, collection: &str) -> Result<(), String> {
        let first = format!("/{collection}/0");
        let value = self.own("GET", &first, "").await?;
        self.own("PUT", &first, &value).await.map(drop)
    }

    async fn remove(&self, collection: &str) -> Result<(), String> {
        for path in self.paths(collection).await? {
            self.own("DELETE", &path, "").await?;
        }
        Ok(())
    }

    async fn leave_traces(&self) {
        self.own("POST", "/unfinished?uploads", "").await.unwrap();
    }
}

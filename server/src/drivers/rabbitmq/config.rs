//! What a Broker says of its RabbitMQ server: where it is managed, and where applications find it.

use sutler_api::{BrokerSpec, Faults, JsonObject};
use url::Url;

use super::limits::Limits;
use crate::drivers::{
    address::{self, WrongField, server_url},
    credentials::Endpoint,
    http::without_driver,
    settings::Plans,
};

const EXAMPLE: &str = "rabbitmq+https://mq.internal:15671";
const MANAGEMENT_PORT: u16 = 15672;
const MANAGEMENT_TLS_PORT: u16 = 15671;

pub fn validate(spec: &BrokerSpec, faults: &mut Faults) {
    address::check(spec, Address::of(spec).err(), faults);
    Plans::of(spec, faults, Limits::read);
}

pub struct Address {
    /// The Broker's own.
    pub url: Url,
    pub management: Url,
    /// Whether applications use TLS.
    pub is_amqps: bool,
    /// The port in `publicHost`.
    pub public_port: Option<u16>,
    /// Its port is that of the management API, unless `publicHost` has one.
    public: Endpoint,
}

impl Address {
    pub fn of(spec: &BrokerSpec) -> Result<Self, WrongField> {
        let mut url = server_url(spec, EXAMPLE, &["amqps"])?;
        let malformed = || {
            WrongField(
                "spec.url",
                format!("must name the management API, as in {EXAMPLE}"),
            )
        };
        let is_https = url.scheme().ends_with("+https");
        let default_port = if is_https {
            MANAGEMENT_TLS_PORT
        } else {
            MANAGEMENT_PORT
        };
        (url.set_port(url.port().or(Some(default_port)))).map_err(|()| malformed())?;
        // People paste the API's address as often as the server's.
        let prefix = url.path().trim_end_matches('/').trim_end_matches("/api");
        url.set_path(&format!("{prefix}/api"));
        let is_amqps = match url.query() {
            None => is_https,
            Some("amqps=true") => true,
            Some("amqps=false") => false,
            Some(_) => {
                return Err(WrongField(
                    "spec.url",
                    "takes only amqps=true or amqps=false".into(),
                ));
            }
        };
        if spec.ca_bundle.is_some() && !is_https && !is_amqps {
            return Err(WrongField(
                "spec.caBundle",
                "would not be used; use rabbitmq+https".into(),
            ));
        }
        Ok(Self {
            management: without_driver(&url).ok_or_else(malformed)?,
            is_amqps,
            public_port: (spec.driver.as_ref()).and_then(|it| it.public_address()?.1),
            public: Endpoint::of(spec, &url, default_port),
            url,
        })
    }

    pub fn credentials(
        &self,
        port: u16,
        vhost: &str,
        username: &str,
        password: &str,
    ) -> JsonObject {
        let public = self.public.at_port(port);
        let scheme = if self.is_amqps { "amqps" } else { "amqp" };
        let authority = public.authority();
        let own = [
            ("virtual-host", vhost.to_owned()),
            ("username", username.to_owned()),
            ("password", password.to_owned()),
            (
                "uri",
                format!("{scheme}://{username}:{password}@{authority}/{vhost}"),
            ),
        ];
        public.credentials(super::TYPE.class, own)
    }
}

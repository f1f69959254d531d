//! moto with its IAM checks on, which stands in for AWS, in the words of the driver suite.

use serde_json::{Value, json};

use super::{
    client::{Keyholder, elements},
    front::Front,
    tenants::Dialect,
};
use crate::{
    drivers::{
        daemon::{Daemon, Idle, Lease, http_client, is_request},
        fixture::{Fixture, Inventory},
        setup::text,
    },
    support::*,
};

const REGION: &str = "eu-west-1";
const LIST_BUCKETS: &str = "s3:ListAllMyBuckets";

static IDLE: Idle = Idle::new(Vec::new());

pub struct Moto {
    pub root: Keyholder,
    front: Front,
    admin: Value,
    _daemon: Lease,
}

/// The manual's own policy. moto knows neither the resource of a call to IAM nor its conditions, so those are left out.
fn admin_policy() -> String {
    let manual = include_str!("../../../../docs/reference/s3.md");
    let block = manual.split("```json").nth(1).unwrap().split("```").next();
    let mut policy: Value = serde_json::from_str(block.unwrap()).unwrap();
    for statement in policy["Statement"].as_array_mut().unwrap() {
        if statement["Action"].to_string().contains("iam:") {
            json_patch::merge(statement, &json!({"Resource": "*", "Condition": null}));
        }
    }
    policy.to_string()
}

async fn set_policy(holder: &Keyholder, user: &str, policy: &str) {
    let parameters = [
        ("UserName", user),
        ("PolicyName", "rights"),
        ("PolicyDocument", policy),
    ];
    holder.iam("PutUserPolicy", &parameters).await.unwrap();
}

/// Gives its key's id and secret.
async fn make_user(holder: &Keyholder, user: &str, policy: &str) -> [String; 2] {
    holder
        .iam("CreateUser", &[("UserName", user)])
        .await
        .unwrap();
    set_policy(holder, user, policy).await;
    let key = holder
        .iam("CreateAccessKey", &[("UserName", user)])
        .await
        .unwrap();
    ["AccessKeyId", "SecretAccessKey"].map(|name| elements(&key, name)[0].to_owned())
}

impl Moto {
    pub async fn take_from_admin(&self, action: &str) {
        set_policy(
            &self.root,
            "sutler",
            &admin_policy().replace(action, "s3:Nothing"),
        )
        .await;
    }

    async fn buckets(&self) -> Vec<String> {
        let listing = self.root.s3("GET", "", "").await.unwrap();
        elements(&listing, "Name")
            .into_iter()
            .map(str::to_owned)
            .collect()
    }

    /// Each of Sutler's users, and the ids of its keys.
    async fn users(&self) -> Vec<(String, Vec<String>)> {
        let (listing, mut users) = (self.root.iam("ListUsers", &[]).await.unwrap(), Vec::new());
        for name in elements(&listing, "UserName")
            .into_iter()
            .filter(|it| it.starts_with("sutler-"))
        {
            let keys = self
                .root
                .iam("ListAccessKeys", &[("UserName", name)])
                .await
                .unwrap();
            users.push((
                name.to_owned(),
                elements(&keys, "AccessKeyId")
                    .into_iter()
                    .map(str::to_owned)
                    .collect(),
            ));
        }
        users
    }
}

impl Dialect for Moto {
    fn front(&self) -> &Front {
        &self.front
    }
}

impl Fixture for Moto {
    type Client = Keyholder;
    const CLASS: &str = "s3";
    const SETTING: &str = "keepUploadsDays";

    async fn start() -> Self {
        let serve = |_: &_, [port]: [u16; 1]| format!("moto_server --host 127.0.0.1 --port {port}");
        let daemon = Lease::take(&IDLE, || Daemon::new(serve));
        let (port, http) = (daemon.ports[0], http_client());
        let control = async |call: &str, body: &'static str| {
            let request = http
                .post(format!("http://127.0.0.1:{port}/moto-api/{call}"))
                .body(body);
            request
                .header("content-type", "text/plain")
                .send()
                .await
                .ok()?
                .error_for_status()
                .ok()
        };
        eventually("moto is up", async || control("reset", "").await).await;
        // The number is how many calls go unchecked. A late one from the last test would upset any exact count.
        control("reset-auth", "inf").await.unwrap();
        let everything = json!({"Version": "2012-10-17", "Statement": [{"Effect": "Allow", "Action": "*", "Resource": "*"}]});
        let nobody = Keyholder::at(port, REGION, "nobody", "none");
        let [id, secret] = make_user(&nobody, "root", &everything.to_string()).await;
        control("reset-auth", "0").await.unwrap();
        nobody.iam("ListUsers", &[]).await.unwrap_err();
        let root = Keyholder::at(port, REGION, &id, &secret);
        let [id, secret] = make_user(&root, "sutler", &admin_policy()).await;
        Self {
            root,
            front: Front::to(port, port).await,
            admin: json!({"username": id, "password": secret}),
            _daemon: daemon,
        }
    }

    fn port(&self) -> u16 {
        self.front.port
    }

    fn url(&self, port: u16) -> String {
        format!("s3+http://127.0.0.1:{port}")
    }

    fn driver(&self, port: u16) -> Value {
        let s3 = json!({"dialect": "aws", "region": REGION, "adminURL": format!("http://127.0.0.1:{port}")});
        json!({"s3": s3})
    }

    fn admin(&self) -> Value {
        self.admin.clone()
    }

    fn is_command(bytes: &[u8]) -> bool {
        is_request(bytes)
    }

    fn log(&self) -> String {
        self.front.state.lock().transcript.clone()
    }

    /// moto keeps everything in memory, and AWS loses nothing. So it only stops answering.
    async fn stop(&mut self) {
        self.front.state.lock().is_down = true;
    }

    async fn start_again(&mut self) {
        self.front.state.lock().is_down = false;
    }

    async fn connect(&self, credentials: &Value) -> Result<Keyholder, String> {
        Keyholder::connect(credentials).await
    }

    async fn trespass(&self, credentials: &Value) -> Vec<String> {
        let tenant = Keyholder::new(credentials);
        let mut gained = tenant.trespass(self.buckets().await).await;
        gained.extend(
            tenant
                .iam("CreateAccessKey", &[("UserName", "sutler")])
                .await
                .ok(),
        );
        gained
    }

    async fn inventory(&self) -> Inventory {
        let mut found = Inventory {
            instances: self.buckets().await.into_iter().collect(),
            ..Inventory::default()
        };
        for (name, keys) in self.users().await {
            found
                .logins
                .extend(if keys.is_empty() { vec![name] } else { keys });
        }
        found
    }

    async fn setting(&self, instance: &str) -> i64 {
        let rules = self
            .root
            .s3("GET", &format!("{instance}?lifecycle"), "")
            .await
            .unwrap();
        elements(&rules, "DaysAfterInitiation")[0].parse().unwrap()
    }

    async fn change_setting(&self, instance: &str, value: i64) {
        let rule = format!(
            "<LifecycleConfiguration><Rule><ID>sutler</ID><Filter><Prefix/></Filter><Status>Enabled</Status>\
             <AbortIncompleteMultipartUpload><DaysAfterInitiation>{value}</DaysAfterInitiation>\
             </AbortIncompleteMultipartUpload></Rule></LifecycleConfiguration>"
        );
        self.root
            .s3("PUT", &format!("{instance}?lifecycle"), &rule)
            .await
            .unwrap();
    }

    async fn drop_instance(&self, instance: &str) {
        self.root.empty(instance).await;
        // moto would give them to the next bucket with this name.
        let tags = format!("{instance}?tagging");
        self.root.s3("DELETE", &tags, "").await.unwrap();
        self.root.s3("DELETE", instance, "").await.unwrap();
    }

    async fn lock_login(&self, credentials: &Value) {
        let (id, users) = (text(&credentials["access-key-id"]), self.users().await);
        let (user, _) = users.iter().find(|(_, keys)| *keys == [id]).unwrap();
        let parameters = [
            ("UserName", &**user),
            ("AccessKeyId", id),
            ("Status", "Inactive"),
        ];
        self.root.iam("UpdateAccessKey", &parameters).await.unwrap();
    }

    /// An empty one with that name could not be told from one that is half made.
    async fn make_foreign(&self, name: &str) {
        let place = format!(
            "<CreateBucketConfiguration><LocationConstraint>{REGION}</LocationConstraint></CreateBucketConfiguration>"
        );
        self.root.s3("PUT", name, &place).await.unwrap();
        self.root
            .s3("PUT", &format!("{name}/theirs"), "data")
            .await
            .unwrap();
    }

    async fn weaken_admin(&self) -> String {
        self.take_from_admin(LIST_BUCKETS).await;
        LIST_BUCKETS.to_owned()
    }

    /// Any missing action is given back by the manual's policy.
    async fn administer(&self, _action: &str) {
        set_policy(&self.root, "sutler", &admin_policy()).await;
    }
}

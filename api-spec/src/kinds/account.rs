//! Account: who may do what, and the tokens that prove it.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{Column, Duration, Faults, KindInfo, Scope, Timestamp, Writers, is_default, names};

kind! {
    /// A person or a program, with its roles.
    Account { spec: AccountSpec }
    KindInfo {
        kind: "Account",
        plural: "accounts",
        short_names: &[],
        scope: Scope::Server,
        writers: Writers::Admins,
        has_status: false,
        has_revisions: true,
        columns: &[
            Column { name: "Roles", pointer: "/spec/grants/*/role" },
            Column { name: "Namespaces", pointer: "/spec/grants/*/namespaces" },
        ],
        reasons: &[],
    }
}

/// What an Account may do.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct AccountSpec {
    pub grants: Vec<Grant>,
}

impl AccountSpec {
    fn check(&self, faults: &mut Faults) {
        for (index, grant) in self.grants.iter().enumerate() {
            grant.check(&format!("spec.grants[{index}]"), faults);
        }
    }
}

/// A role in some namespaces.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Grant {
    #[schema(required = true)]
    pub role: Option<Role>,
    /// `*` stands for any run of characters. An admin needs none.
    #[serde(skip_serializing_if = "is_default")]
    pub namespaces: Vec<String>,
    /// For a consumer: the bindings whose credentials it reads. `*` stands for any run of characters.
    #[serde(skip_serializing_if = "is_default")]
    pub bindings: Vec<String>,
}

impl Grant {
    /// `path` is that of this grant.
    pub fn check(&self, path: &str, faults: &mut Faults) {
        let field = format!("{path}.namespaces");
        names::check_patterns(&field, &self.namespaces, faults);
        match self.role {
            None => faults.required(
                format!("{path}.role"),
                "give admin, developer, orderer, operator, viewer or consumer",
            ),
            Some(Role::Admin) if self.namespaces.iter().any(|pattern| pattern != "*") => {
                faults.invalid(
                    field,
                    "an admin reaches every namespace; remove this, or use the developer role",
                );
            }
            Some(role) if role != Role::Admin && self.namespaces.is_empty() => {
                faults.required(field, r#"list the namespaces, or give ["*"] for all"#);
            }
            Some(_) => {}
        }
        self.check_bindings(&format!("{path}.bindings"), faults);
    }

    /// Checks `bindings`, whose path is `field`.
    fn check_bindings(&self, field: &str, faults: &mut Faults) {
        match (self.role == Some(Role::Consumer), self.bindings.is_empty()) {
            (true, true) => faults.required(field, r#"list the bindings, or give ["*"] for all"#),
            (false, false) => faults.invalid(
                field,
                "only a consumer is limited to some bindings; remove this, or use that role",
            ),
            _ => {}
        }
        for (index, pattern) in self.bindings.iter().enumerate() {
            if !names::is_name(&pattern.replace('*', "x")) {
                faults.invalid(
                    format!("{field}[{index}]"),
                    "must be a binding's name, or a pattern such as web-*",
                );
            }
        }
    }
}

/// A consumer reads some bindings' credentials and nothing else. Each other role adds to the one before it: a viewer
/// reads, an operator retries, pauses and rotates, an orderer writes, a developer reads Secrets, and an admin does everything.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    Consumer,
    Viewer,
    Operator,
    Orderer,
    Developer,
    Admin,
}

/// Asks for a token.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct TokenRequest {
    /// How long it works. Without it, for the server's `--max-token-ttl`, or else until it is revoked.
    #[serde(skip_serializing_if = "is_default")]
    pub ttl: Option<Duration>,
}

/// A token.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Token {
    /// Names the token in order to revoke it.
    #[schema(required = true)]
    pub id: String,
    /// The token itself, shown only when it is made.
    #[serde(skip_serializing_if = "is_default")]
    pub token: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub created_at: Option<Timestamp>,
    #[serde(skip_serializing_if = "is_default")]
    pub expires_at: Option<Timestamp>,
    /// Whom it speaks for, as `whoami` would say: an Account's name, or `binding:NAMESPACE/NAME`.
    #[serde(skip_serializing_if = "is_default")]
    pub owner: String,
    /// Who asked for it. Unknown for a token from an earlier release.
    #[serde(skip_serializing_if = "is_default")]
    pub created_by: String,
    /// If it was asked for with another token: who made that one, and so on back.
    #[serde(skip_serializing_if = "is_default")]
    pub descends_from: Vec<String>,
}

/// Some tokens.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct TokenList {
    #[schema(required = true)]
    pub items: Vec<Token>,
}

/// Who the caller is.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Identity {
    /// The Account's name, or for an application's token, its binding's.
    #[schema(required = true)]
    pub account: String,
    /// Empty for an application's token.
    #[schema(required = true)]
    pub grants: Vec<Grant>,
}

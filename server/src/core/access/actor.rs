//! The one on whose behalf something is done.

use sutler_api::{Grant, ObjectKey, Role, names};

use crate::support::author::Author;

const SERVER_NAME: &str = "system:sutler";
const FIRST_ADMIN_NAME: &str = "admin";

#[derive(Clone, Debug, PartialEq)]
enum Privileges {
    Server,
    Grants(Vec<Grant>),
    /// Holds a token made under this binding.
    Application(ObjectKey),
    /// Signed in at a provider, but matches none of its grants. At a public issuer, that is anyone.
    Stranger,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Actor {
    pub author: Author,
    /// Where the token that it showed is stored, if it showed one of an Account.
    pub token_key: Option<String>,
    privileges: Privileges,
    /// What it writes was worded by a Blueprint, and so by an admin.
    follows_blueprint: bool,
}

impl Actor {
    /// The server itself: its reconcilers.
    pub fn server() -> Self {
        Self::new(SERVER_NAME, "", Privileges::Server)
    }

    /// The holder of the first admin token.
    pub fn first_admin() -> Self {
        let grant = Grant {
            role: Some(Role::Admin),
            ..Grant::default()
        };
        Self::new(FIRST_ADMIN_NAME, "", Privileges::Grants(vec![grant]))
    }

    pub fn with_grants(name: &str, uid: &str, grants: Vec<Grant>) -> Self {
        Self::new(name, uid, Privileges::Grants(grants))
    }

    pub fn stranger(name: &str, uid: &str) -> Self {
        Self::new(name, uid, Privileges::Stranger)
    }

    /// The server or the first admin, if `author` is one of them.
    pub fn built_in(author: &Author) -> Option<Self> {
        match (author.name.as_str(), author.uid.as_str()) {
            (SERVER_NAME, "") => Some(Self::server()),
            (FIRST_ADMIN_NAME, "") => Some(Self::first_admin()),
            _ => None,
        }
    }

    pub fn application(binding: ObjectKey, uid: &str) -> Self {
        Self::new(
            &format!("binding:{binding}"),
            uid,
            Privileges::Application(binding),
        )
    }

    /// The server, doing what follows from this actor's request and naming it as the cause.
    pub fn as_server(&self) -> Self {
        Self {
            author: self.author.clone(),
            token_key: None,
            privileges: Privileges::Server,
            follows_blueprint: false,
        }
    }

    /// This actor, as it writes the children of a Stack whose plan it has started.
    pub fn following_blueprint(&self) -> Self {
        Self {
            follows_blueprint: true,
            ..self.clone()
        }
    }

    pub fn follows_blueprint(&self) -> bool {
        self.follows_blueprint
    }

    fn new(name: &str, uid: &str, privileges: Privileges) -> Self {
        Self {
            author: Author {
                name: name.to_owned(),
                uid: uid.to_owned(),
                ..Author::default()
            },
            token_key: None,
            privileges,
            follows_blueprint: false,
        }
    }

    pub fn name(&self) -> &str {
        &self.author.name
    }

    pub fn grants(&self) -> &[Grant] {
        match &self.privileges {
            Privileges::Grants(grants) => grants,
            Privileges::Server | Privileges::Application(_) | Privileges::Stranger => &[],
        }
    }

    pub fn is_server(&self) -> bool {
        self.privileges == Privileges::Server
    }

    pub fn is_stranger(&self) -> bool {
        self.privileges == Privileges::Stranger
    }

    pub fn is_admin(&self) -> bool {
        self.is_server()
            || self
                .grants()
                .iter()
                .any(|grant| grant.role == Some(Role::Admin))
    }

    /// The binding whose credentials are all that this actor may read, if it is an application.
    pub fn binding(&self) -> Option<&ObjectKey> {
        match &self.privileges {
            Privileges::Application(binding) => Some(binding),
            Privileges::Server | Privileges::Grants(_) | Privileges::Stranger => None,
        }
    }

    /// Whether it has at least `role` in `namespace`.
    pub fn has_role(&self, role: Role, namespace: &str) -> bool {
        let covers = |grant: &Grant| {
            grant.role >= Some(role) && names::matches_namespace(&grant.namespaces, namespace)
        };
        self.is_admin() || self.grants().iter().any(covers)
    }

    /// Whether it may write in `namespace` but must not learn what the Secrets there hold.
    pub fn is_orderer_in(&self, namespace: &str) -> bool {
        self.has_role(Role::Orderer, namespace) && !self.has_role(Role::Developer, namespace)
    }

    /// Whether a consumer's grant names this binding.
    pub fn consumes(&self, binding: &ObjectKey) -> bool {
        self.grants().iter().any(|grant| {
            grant.role == Some(Role::Consumer)
                && names::matches_namespace(&grant.namespaces, &binding.namespace)
                && names::matches_name(&grant.bindings, &binding.name)
        })
    }

    /// Whether it has grants, and none but a consumer's.
    pub fn only_consumes(&self) -> bool {
        let grants = self.grants();
        !grants.is_empty() && grants.iter().all(|it| it.role == Some(Role::Consumer))
    }

    /// Whether it may view some namespace that one of `patterns` matches.
    pub fn reaches_any(&self, patterns: &[String]) -> bool {
        let mut own = (self.grants().iter())
            .filter(|grant| grant.role >= Some(Role::Viewer))
            .flat_map(|grant| &grant.namespaces);
        self.is_admin()
            || own.any(|own| {
                patterns
                    .iter()
                    .any(|pattern| names::patterns_overlap(own, pattern))
            })
    }
}

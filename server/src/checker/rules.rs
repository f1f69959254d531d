//! What is checked. Each section is a heading of the specification, version 2.17.

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Rule {
    pub section: &'static str,
    pub text: &'static str,
}

const fn rule(section: &'static str, text: &'static str) -> Rule {
    Rule { section, text }
}

pub const CATALOG: Rule = rule(
    "Catalog Management",
    "The catalog must be a 200 with a list of services",
);
pub const OFFERINGS: Rule = rule(
    "Service Offering Object",
    "A service must have its required fields, the right types, and a name and id of its own",
);
pub const PLANS: Rule = rule(
    "Service Plan Object",
    "A plan must have its required fields, the right types, and a name and id of its own",
);
pub const SCHEMAS: Rule = rule(
    "Input Parameters Schema Object",
    "A schema must be valid, declare $schema, refer to nothing outside, and fit in 64 kB",
);
pub const VERSIONS: Rule = rule(
    "Maintenance Info Object",
    "A maintenance version must be a semantic version",
);
pub const AUTHENTICATION: Rule = rule(
    "Platform to Service Broker Authentication",
    "Wrong credentials must get 401",
);

pub const MALFORMED: Rule = rule(
    "Provisioning",
    "A provision without its mandatory fields must get 400",
);
pub const UPDATED: Rule = rule(
    "Updating a Service Instance",
    "An update must get 200, or 202 and then succeed, or 422 if it is not supported",
);
pub const UPDATE_SHOWN: Rule = rule(
    "Updating a Service Instance",
    "A change of plan that succeeded must have been applied",
);
pub const CREDENTIALS: Rule = rule(
    "Binding",
    "A binding's information must be returned at least once, and not in a 202",
);
pub const ASYNC_ASKED: Rule = rule(
    "Asynchronous Operations",
    "Without accepts_incomplete, a request must be carried out at once, or get 422 AsyncRequired",
);
pub const ERRORS: Rule = rule(
    "Service Broker Errors",
    "An error's `error` and `description` must be non-empty strings, if present",
);

pub const REFUSAL_MAKES_NOTHING: Rule = rule(
    "Sutler's assumption 1",
    "A 4xx to a first create means that nothing was made",
);
pub const CALLS_LAND: Rule = rule(
    "Sutler's assumption 2",
    "A call lands in time or never, so each is answered within the broker timeout",
);
pub const CLEANED_UP: Rule = rule(
    "Orphan Mitigation",
    "All that this check ordered is confirmed to be gone",
);

/// The rules that instances and bindings each have, under their own sections.
pub struct Lifecycle {
    pub created: Rule,
    pub resent: Rule,
    pub replayed: Rule,
    pub conflict: Rule,
    pub polled: Rule,
    pub fetched: Rule,
    pub deleted: Rule,
    pub deleted_again: Rule,
    pub missing: Rule,
}

pub const INSTANCE: Lifecycle = Lifecycle {
    created: rule(
        "Provisioning",
        "A provision must get 201 and a JSON object, or 202 and then succeed",
    ),
    resent: rule(
        "Provisioning",
        "A provision that is sent again while in progress must get 202 and the same operation",
    ),
    replayed: rule(
        "Provisioning",
        "A replay of a finished provision should get 200",
    ),
    conflict: rule(
        "Provisioning",
        "A provision of the same id with other attributes must get 409",
    ),
    polled: rule(
        "Polling Last Operation for Service Instances",
        "A poll must get 200 and a valid state, or 410 after a delete",
    ),
    fetched: rule(
        "Fetching a Service Instance",
        "A retrievable instance must be fetched with 200, as what was ordered",
    ),
    deleted: rule(
        "Deprovisioning",
        "A deprovision must get 200, or 202 and then succeed",
    ),
    deleted_again: rule(
        "Deprovisioning",
        "A deprovision of an instance that does not exist must get 410",
    ),
    missing: rule(
        "Fetching a Service Instance",
        "A fetch of a deleted instance must get 404",
    ),
};

pub const BINDING: Lifecycle = Lifecycle {
    created: rule(
        "Binding",
        "A bind must get 201 and a JSON object, or 202 and then succeed",
    ),
    resent: rule(
        "Binding",
        "A bind that is sent again while in progress must get 202 and the same operation",
    ),
    replayed: rule("Binding", "A replay of a finished bind should get 200"),
    conflict: rule(
        "Binding",
        "A bind of the same id with other parameters must get 409",
    ),
    polled: rule(
        "Polling Last Operation for Service Bindings",
        "A poll must get 200 and a valid state, or 410 after a delete",
    ),
    fetched: rule(
        "Fetching a Service Binding",
        "A retrievable binding must be fetched with 200",
    ),
    deleted: rule(
        "Unbinding",
        "An unbind must get 200, or 202 and then succeed",
    ),
    deleted_again: rule(
        "Unbinding",
        "An unbind of a binding that does not exist must get 410",
    ),
    missing: rule(
        "Fetching a Service Binding",
        "A fetch of a deleted binding must get 404",
    ),
};

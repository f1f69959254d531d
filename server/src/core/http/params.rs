//! Query parameters: each is declared once, for both reading it and documenting it.

use std::str::FromStr;

use sutler_api::{CauseReason, suggestion};

use crate::support::error::{Error, Refused, Result};

pub const LONGEST_WAIT: u64 = 600;
/// Kubernetes clients add these to writes. They change nothing here.
const TOLERATED: [&str; 6] = [
    "fieldManager",
    "fieldValidation",
    "gracePeriodSeconds",
    "pretty",
    "propagationPolicy",
    "timeout",
];

#[derive(Clone, Copy, Debug)]
pub enum Form {
    Text,
    Flag,
    /// A whole number from 0 to this.
    Count(u64),
    Choice(&'static [&'static str]),
    Time,
}

#[derive(Clone, Copy, Debug)]
pub struct Param {
    pub name: &'static str,
    pub form: Form,
    pub description: &'static str,
    pub is_published: bool,
}

impl Param {
    pub const fn new(name: &'static str, form: Form, description: &'static str) -> Self {
        Self {
            name,
            form,
            description,
            is_published: true,
        }
    }

    /// Keeps it out of the OpenAPI document. Some generated clients take parameters by position, so a new one
    /// on a released route would break their callers.
    pub const fn for_kubernetes_clients(mut self) -> Self {
        self.is_published = false;
        self
    }

    pub fn refuse(&self, message: impl Into<String>) -> Error {
        Error::because(
            Refused::BadRequest,
            self.name,
            CauseReason::Invalid,
            message,
        )
    }

    fn check(&self, value: &str) -> Result<()> {
        let fault = match self.form {
            Form::Flag if flag(value).is_none() => "must be true or false".to_owned(),
            Form::Count(most) if !value.parse::<u64>().is_ok_and(|count| count <= most) => {
                format!("must be a whole number from 0 to {most}")
            }
            Form::Choice(choices) if !choices.contains(&value) => {
                format!("must be {}", choices.join(" or "))
            }
            Form::Time if value.parse::<sutler_api::Timestamp>().is_err() => {
                "must be an RFC 3339 time such as 2030-01-31T12:00:00Z, with any + written as %2B"
                    .to_owned()
            }
            _ => return Ok(()),
        };
        Err(self.refuse(fault))
    }
}

pub const ANY_COUNT: Form = Form::Count(i64::MAX as u64);

pub const DRY_RUN: Param = Param::new(
    "dryRun",
    Form::Choice(&["All"]),
    "Run all of admission, and store nothing.",
);
pub const IF_GENERATION: Param = Param::new(
    "ifGeneration",
    ANY_COUNT,
    "Answer 409 unless the object is at this generation.",
);
pub const WAIT: Param = Param::new(
    "wait",
    Form::Count(LONGEST_WAIT),
    "Hold the reply for up to this many seconds, until the object has settled or, for DELETE, is gone.",
);
pub const CASCADE: Param = Param::new(
    "cascade",
    Form::Flag,
    "Delete an instance's bindings first.",
);
pub const FORCE: Param = Param::new(
    "force",
    Form::Flag,
    "Admins only: let the object go now. What a broker is still owed becomes an Orphan.",
);
pub const SKIP_CLEANUP: Param = Param::new(
    "skipCleanup",
    Form::Flag,
    "Delete a Stack without running its `cleanup` plan.",
);

/// The parameters of one request, each already checked against its form.
#[derive(Default)]
pub struct Params(Vec<(&'static str, String)>);

impl Params {
    /// A write refuses unknown parameters, since a misspelt `dryRun` would otherwise be carried out for real.
    pub(super) fn parse(query: Option<&str>, known: &[Param], is_write: bool) -> Result<Self> {
        let mut params = Self::default();
        for (name, value) in url::form_urlencoded::parse(query.unwrap_or_default().as_bytes()) {
            match known.iter().find(|param| param.name == name) {
                Some(_) if value.is_empty() && !is_write => {}
                Some(param) if params.text(param).is_some_and(|earlier| earlier != value) => {
                    return Err(param.refuse("is given twice; give it once"));
                }
                Some(param) => {
                    param.check(&value)?;
                    params.0.push((param.name, value.into_owned()));
                }
                None if is_write && !TOLERATED.contains(&&*name) => {
                    let cure = suggestion(&name, known.iter().map(|param| param.name))
                        .unwrap_or("remove it".to_owned());
                    let message = format!("unknown query parameter; {cure}");
                    return Err(Error::because(
                        Refused::BadRequest,
                        &name,
                        CauseReason::UnknownField,
                        message,
                    ));
                }
                None => {}
            }
        }
        Ok(params)
    }

    pub fn text(&self, param: &Param) -> Option<&str> {
        self.0
            .iter()
            .find(|(name, _)| *name == param.name)
            .map(|(_, value)| value.as_str())
    }

    /// A count or a time.
    pub fn value<T: FromStr>(&self, param: &Param) -> Option<T> {
        self.text(param)?.parse().ok()
    }

    pub fn is_on(&self, param: &Param) -> bool {
        self.text(param)
            .is_some_and(|value| flag(value) != Some(false))
    }
}

fn flag(value: &str) -> Option<bool> {
    match value {
        "true" | "True" | "1" => Some(true),
        "false" | "False" | "0" => Some(false),
        _ => None,
    }
}

//! Stable reasons. Each is declared with its meaning, so the OpenAPI document can list them all.

/// A stable, one-word reason for a condition, an Event or a refusal.
pub trait Reason: Copy {
    fn as_str(self) -> &'static str;
}

/// Declares an enum of reasons. Each variant's doc comment is its published meaning.
macro_rules! reasons {
    ($(#[$attribute:meta])* $name:ident { $($(#[doc = $meaning:literal])+ $variant:ident,)+ }) => {
        $(#[$attribute])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
        pub enum $name {
            $($(#[doc = $meaning])+ $variant,)+
        }

        impl $name {
            /// Every reason, with its meaning.
            pub const ALL: &'static [(&'static str, &'static str)] =
                &[$((stringify!($variant), concat!($($meaning),+).trim_ascii()),)+];
        }

        impl $crate::Reason for $name {
            fn as_str(self) -> &'static str {
                match self {
                    $(Self::$variant => stringify!($variant),)+
                }
            }
        }
    };
}

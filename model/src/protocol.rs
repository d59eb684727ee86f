//! Messages as data, each with the type of its answer.

/// One kind of request of the protocol `R`.
pub trait Message<R: Protocol>: Send {
    /// What it is answered with.
    type Answer;

    /// As it is sent, logged and matched on.
    fn into_request(self) -> R;

    /// None if the reply is to another kind of request.
    fn answer_in(reply: R::Reply) -> Option<Self::Answer>;
}

/// An enum of requests.
pub trait Protocol {
    /// The enum of their answers.
    type Reply;
}

/// Declares an enum of requests and one of their replies, and in a module a struct for each
/// [`Message`], so that whoever sends one gets an answer of the right type.
#[macro_export]
macro_rules! protocol {
    (
        $(#[$doc:meta])*
        pub enum $Request:ident in $module:ident -> $Reply:ident {$(
            $(#[$attribute:meta])*
            $Name:ident $({ $($field:ident: $Field:ty),* $(,)? })? -> $Answer:ty;
        )*}
    ) => {
        $(#[$doc])*
        #[derive(Debug, Clone, ::serde::Serialize, ::serde::Deserialize)]
        #[serde(rename_all = "snake_case")]
        #[allow(missing_docs)]
        pub enum $Request {
            $( $(#[$attribute])* $Name $({ $($field: $Field),* })?, )*
        }

        #[doc = concat!("The answer to a [`", stringify!($Request), "`].")]
        #[derive(Debug, ::serde::Serialize, ::serde::Deserialize)]
        #[serde(rename_all = "snake_case")]
        #[allow(clippy::large_enum_variant)]
        pub enum $Reply {
            $( $(#[$attribute])* $Name($Answer), )*
        }

        impl $crate::Protocol for $Request {
            type Reply = $Reply;
        }

        #[doc = concat!("Each [`", stringify!($Request), "`] as a type of its own.")]
        pub mod $module {
            #[allow(unused_imports)]
            use super::*;
            $( $crate::protocol!(@struct $(#[$attribute])* $Name $({ $($field: $Field),* })?); )*
        }

        $(
            $(#[$attribute])*
            impl $crate::Message<$Request> for $module::$Name {
                type Answer = $Answer;

                fn into_request(self) -> $Request {
                    $Request::$Name $({ $($field: self.$field),* })?
                }

                fn answer_in(reply: $Reply) -> Option<$Answer> {
                    if let $Reply::$Name(answer) = reply { Some(answer) } else { None }
                }
            }
        )*
    };
    (@struct $(#[$attribute:meta])* $Name:ident) => {
        $(#[$attribute])*
        #[derive(Debug, Clone)]
        pub struct $Name;
    };
    (@struct $(#[$attribute:meta])* $Name:ident { $($field:ident: $Field:ty),* }) => {
        $(#[$attribute])*
        #[derive(Debug, Clone)]
        #[allow(missing_docs)]
        pub struct $Name { $(pub $field: $Field),* }
    };
}

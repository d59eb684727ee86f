//! Building the structs that may gain fields.

/// A struct literal for a `#[non_exhaustive]` type, which has none outside this crate. The fields
/// that it leaves out are those of `..base`, or else the defaults.
#[macro_export]
macro_rules! filled {
    ($type:path { $($field:ident $(: $value:expr)?),* $(,)? }) => {
        $crate::filled!($type { $($field $(: $value)?,)* ..<$type>::default() })
    };
    ($type:path { $($field:ident $(: $value:expr)?,)* ..$base:expr }) => {{
        let mut filled: $type = $base;
        $(filled.$field = $crate::filled!(@value $field $($value)?);)*
        filled
    }};
    (@value $field:ident) => { $field };
    (@value $field:ident $value:expr) => { $value };
}

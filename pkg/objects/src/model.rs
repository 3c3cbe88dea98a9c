//! Declares structs that read and write as Go's do: camel case, absent means zero, and zero is left out.

/// Fields after `@always` are written even when they are zero.
macro_rules! model {
    ($(
        $(#[$attr:meta])*
        struct $name:ident {
            $($(#[$field_attr:meta])* $field:ident: $type:ty,)*
            $(@always $($(#[$always_attr:meta])* $always:ident: $always_type:ty,)*)?
        }
    )*) => {$(
        #[derive(Clone, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
        #[serde(default, rename_all = "camelCase")]
        $(#[$attr])*
        pub struct $name {
            $($(#[$field_attr])* #[serde(skip_serializing_if = "crate::model::is_zero")] pub $field: $type,)*
            $($($(#[$always_attr])* pub $always: $always_type,)*)?
        }
    )*};
}

pub fn is_zero<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

//! Enums for string fields that other programs write too.

/// Declares an enum that is stored as a string, and that keeps a value which it does not know in `Other`.
///
/// A variant is stored under its own name, unless it is followed by `= "text"`. The default is Go's: the empty string,
/// which is what a required field holds in an object that lacks it. An optional field is an `Option` instead.
///
/// The schema is that of any string. A field that allows only the known values says so with `NAMES`.
#[macro_export]
macro_rules! open_enum {
    (@text $variant:ident) => { stringify!($variant) };
    (@text $variant:ident $text:literal) => { $text };
    (
        $(#[$attribute:meta])*
        pub enum $name:ident {
            $($(#[$variant_attribute:meta])* $variant:ident $(= $text:literal)?,)+
        }
    ) => {
        $(#[$attribute])*
        #[derive(Clone, Debug, PartialEq, Eq, Hash)]
        pub enum $name {
            $($(#[$variant_attribute])* $variant,)+
            /// A value that this build does not know.
            Other(String),
        }

        impl $name {
            /// The known values, as they are stored.
            pub const NAMES: &[&str] = &[$($crate::open_enum!(@text $variant $($text)?)),+];

            pub fn as_str(&self) -> &str {
                match self {
                    $(Self::$variant => $crate::open_enum!(@text $variant $($text)?),)+
                    Self::Other(text) => text,
                }
            }
        }

        impl Default for $name {
            fn default() -> Self {
                Self::Other(String::new())
            }
        }

        impl From<String> for $name {
            fn from(text: String) -> Self {
                match text.as_str() {
                    $($crate::open_enum!(@text $variant $($text)?) => Self::$variant,)+
                    _ => Self::Other(text),
                }
            }
        }

        impl From<&str> for $name {
            fn from(text: &str) -> Self {
                Self::from(text.to_owned())
            }
        }

        impl AsRef<str> for $name {
            fn as_ref(&self) -> &str {
                self.as_str()
            }
        }

        /// Lets the type or reason of a condition, which is a string, be compared with a variant.
        impl PartialEq<$name> for String {
            fn eq(&self, other: &$name) -> bool {
                self == other.as_str()
            }
        }

        impl ::std::fmt::Display for $name {
            fn fmt(&self, formatter: &mut ::std::fmt::Formatter<'_>) -> ::std::fmt::Result {
                formatter.pad(self.as_str())
            }
        }

        impl ::serde::Serialize for $name {
            fn serialize<S: ::serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.serialize_str(self.as_str())
            }
        }

        impl<'de> ::serde::Deserialize<'de> for $name {
            fn deserialize<D: ::serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                <String as ::serde::Deserialize>::deserialize(deserializer).map(Self::from)
            }
        }

        impl ::schemars::JsonSchema for $name {
            fn schema_name() -> ::std::borrow::Cow<'static, str> {
                stringify!($name).into()
            }

            fn inline_schema() -> bool {
                true
            }

            fn json_schema(generator: &mut ::schemars::SchemaGenerator) -> ::schemars::Schema {
                <String as ::schemars::JsonSchema>::json_schema(generator)
            }
        }
    };
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    open_enum! {
        pub enum Protocol {
            Http,
            Grpc = "grpc",
        }
    }

    #[test]
    fn known_and_unknown_values_are_written_as_they_were_read() {
        let cases = [("Http", Protocol::Http), ("grpc", Protocol::Grpc), ("Grpc", Protocol::Other("Grpc".into()))];

        for (stored, expected) in cases {
            let protocol: Protocol = serde_json::from_value(json!(stored)).unwrap();

            assert_eq!(protocol, expected);
            assert_eq!(json!(protocol), stored);
            assert_eq!(protocol.to_string(), stored);
        }
        assert_eq!(Protocol::NAMES, ["Http", "grpc"]);
    }
}

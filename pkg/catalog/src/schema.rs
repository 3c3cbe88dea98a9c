//! The kinds of document in a file-based catalog, and what identifies one.

/// The schemas that OLM understands. Documents of any other are stored and served, and have no meaning here.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Schema {
    Bundle,
    Channel,
    Deprecations,
    Package,
}

impl Schema {
    pub(crate) fn parse(text: &str) -> Option<Self> {
        match text {
            "olm.bundle" => Some(Self::Bundle),
            "olm.channel" => Some(Self::Channel),
            "olm.deprecations" => Some(Self::Deprecations),
            "olm.package" => Some(Self::Package),
            _ => None,
        }
    }
}

/// Identifies a document within a catalog. The documents of one package sort next to each other.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct DocumentId {
    pub package: String,
    /// `None` if the document could not be identified, or OLM does not know its schema.
    pub schema: Option<Schema>,
    pub name: String,
}

impl DocumentId {
    pub(crate) fn new(package: &str, schema: Schema, name: &str) -> Self {
        Self { package: package.into(), schema: Some(schema), name: name.into() }
    }
}

//! A package's row in a list, and how well it matches a search.

use olm_api::Key;
use serde::Serialize;

use super::{Api, Listed, owned_apis};
use crate::OlmApi;

/// A package, as the head of its default channel shows it.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Tile {
    pub name: String,
    pub display_name: String,
    pub summary: String,
    pub provider: String,
    pub api: OlmApi,
    pub catalog: String,
    /// Empty for a ClusterCatalog.
    pub catalog_namespace: String,
    pub catalog_display_name: String,
    pub categories: Vec<String>,
    pub capabilities: String,
    pub keywords: Vec<String>,
    pub version: String,
    pub default_channel: String,
    pub channels: Vec<String>,
    /// The publisher's notice, if there is one.
    pub deprecated: String,
    pub provides: Vec<Api>,
    /// If it is false, there is no use in asking for the icon.
    pub has_icon: bool,
}

impl Listed {
    pub fn tile(&self) -> Tile {
        let head = self.channel(None).map(|channel| channel.head.clone()).unwrap_or_default();
        let categories = head.annotations.categories.split(',').map(str::trim).filter(|name| !name.is_empty());

        Tile {
            name: self.package_name.clone(),
            display_name: if head.display_name.is_empty() { self.package_name.clone() } else { head.display_name },
            summary: head.annotations.description.trim().into(),
            provider: self.provider.name.clone(),
            api: self.api(),
            catalog: self.catalog_source.clone(),
            catalog_namespace: self.catalog_source_namespace.clone(),
            catalog_display_name: self.catalog_source_display_name.clone(),
            categories: categories.map(String::from).collect(),
            capabilities: head.annotations.capabilities,
            keywords: head.keywords,
            version: head.version,
            default_channel: self.default_channel.clone(),
            channels: self.channel_names(),
            deprecated: self.deprecation.message.clone(),
            provides: owned_apis(&head.customresourcedefinitions, &head.apiservicedefinitions),
            has_icon: self.has_icon.unwrap_or(true),
        }
    }
}

impl Tile {
    pub fn catalog_key(&self) -> Key {
        Key::new(&self.catalog_namespace, &self.catalog)
    }

    /// How well the package matches a search. Lower is better. It is `None` unless every word occurs somewhere.
    pub fn rank(&self, words: &[String]) -> Option<usize> {
        let kinds: Vec<String> = self.provides.iter().map(|api| api.gvk.kind.clone()).collect();
        let tags = [&self.keywords[..], &self.categories, &kinds].concat().join(" ");

        // A word counts for more in an earlier field, and for most if it is the whole name.
        let fields = [&self.name, &self.display_name, &tags, &self.summary, &self.provider];
        let fields = fields.map(|text| text.to_lowercase());
        let name = self.name.to_lowercase();

        let mut rank = 0;
        for word in words.iter().map(|word| word.to_lowercase()) {
            if word != name {
                rank += 1 + fields.iter().position(|text| text.contains(&word))?;
            }
        }
        Some(rank)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_match_in_the_name_ranks_above_one_in_the_summary() {
        let tile = Tile {
            name: "postgres".into(),
            keywords: vec!["SQL".into()],
            summary: "A database".into(),
            ..Tile::default()
        };
        let cases = [
            ("Postgres", Some(0)),
            ("gres", Some(1)),
            ("sql", Some(3)),
            ("sql database", Some(7)),
            ("sql queue", None),
        ];

        for (search, expected) in cases {
            let words: Vec<String> = search.split(' ').map(String::from).collect();
            assert_eq!(tile.rank(&words), expected, "{search}");
        }
    }
}

//! What all the transfers to one folder or registry have brought, and for which packages.
//!
//! The inventory is kept there as a small image. A folder's digests therefore cover it, and a later transfer to a
//! registry finds it from any machine.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context as _, Result, ensure};
use olm_api::{Json, meta::is_dns_label};
use olm_oci::{Compression, Image, ImageConfig, Layer, Tree, media_type};
use olm_registry::Reference;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

/// The host of what no registry ever held. No such name can exist.
pub const NO_HOST: &str = "olm-mirror.invalid";
const LABEL: &str = "olm.operatorframework.io/mirror-inventory";
/// What is left of a DNS label once a name has been given a number.
const MAX_CATALOG_NAME: usize = 56;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Inventory {
    /// By their original names. A registry's inventory lists none, as nothing is copied onwards from it.
    pub images: BTreeMap<Reference, BTreeSet<Need>>,
    /// The registries that images have come from.
    pub hosts: BTreeSet<String>,
    /// The smaller catalogs, by their images.
    pub catalogs: BTreeMap<Reference, CatalogOrigin>,
    /// The charts that are in no catalog, by their images.
    pub charts: BTreeMap<Reference, ChartOrigin>,
    pub daemon_image: Option<Reference>,
}

/// What an image is copied for.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Need {
    /// `None` for an image that was asked for by its name.
    pub owner: Option<Owner>,
    pub guessed: bool,
}

/// A bundle, or one version of a chart.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Owner {
    pub package: String,
    pub bundle: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CatalogOrigin {
    /// The name of its CatalogSource and ClusterCatalog.
    pub name: String,
    /// The catalog that it was cut from.
    pub source: Reference,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ChartOrigin {
    /// The repository's URL, or the path of an archive.
    pub repository: String,
    pub owner: Owner,
}

impl Inventory {
    /// The name of the image that holds an inventory.
    pub fn name() -> Reference {
        Reference { host: NO_HOST.into(), repository: "inventory".into(), target: "latest".into() }
    }

    pub fn add_image(&mut self, image: Reference, need: Need) {
        self.images.entry(image).or_default().insert(need);
    }

    /// The catalog whose name and contents a new one takes over, as when a publisher's tags are dates or releases.
    ///
    /// Subscriptions refer to a catalog by its name, so a second name would leave them with no upgrade. A catalog that
    /// is among the `shipped` of the same transfer is still wanted, and is not taken over.
    pub fn predecessor(&self, image: &Reference, origin: &CatalogOrigin, shipped: &[Reference]) -> Option<Reference> {
        if self.catalogs.contains_key(image) {
            return None;
        }

        let mut candidates = self.catalogs.iter().filter(|(held, _)| !shipped.contains(held));
        let found = candidates.find(|(_, held)| held.source.name() == origin.source.name());
        found.map(|(held, _)| held.clone())
    }

    /// A catalog keeps the name that it, or its predecessor, was first given. Returns that name.
    pub fn add_catalog(
        &mut self,
        image: &Reference,
        origin: &CatalogOrigin,
        predecessor: Option<&Reference>,
    ) -> String {
        let former = self.catalogs.remove(predecessor.unwrap_or(image));
        let wanted_name = former.map_or_else(|| origin.name.clone(), |former| former.name);

        let mut name = wanted_name.clone();
        let mut number = 1;
        while self.catalogs.values().any(|other| other.name == name) {
            number += 1;
            name = format!("{wanted_name}-{number}");
        }

        self.catalogs.insert(image.clone(), CatalogOrigin { name: name.clone(), source: origin.source.clone() });
        name
    }

    pub fn to_image(&self) -> Result<Image> {
        let container = json!({"Labels": {LABEL: serde_json::to_string(self)?}});

        // Some registries refuse an image that has no layer.
        let empty_layer = Layer::gzip(&Tree::default(), Compression::default())?;
        Ok(Image::new(&ImageConfig { container, ..ImageConfig::default() }, vec![empty_layer]))
    }

    pub fn of_image(image: &Image) -> Result<Self> {
        let config = image.blobs.iter().find(|blob| blob.media_type == media_type::CONFIG);
        let config: Value = serde_json::from_slice(&config.context("it has no config")?.bytes)?;
        let inventory: Self = serde_json::from_str(config["config"]["Labels"][LABEL].text(""))?;

        // These become the names of folders and of objects.
        for host in &inventory.hosts {
            ensure!(is_host(host), "{host:?} is no registry");
        }
        for CatalogOrigin { name, .. } in inventory.catalogs.values() {
            ensure!(is_catalog_name(name), "{name:?} is no name for a catalog");
        }
        Ok(inventory)
    }
}

/// Whether the text names a registry, and is safe as the name of a folder.
pub fn is_host(text: &str) -> bool {
    let is_whole_host = format!("{text}/image").parse::<Reference>().is_ok_and(|image| image.host == text);
    is_whole_host && !text.starts_with('.')
}

pub fn is_catalog_name(name: &str) -> bool {
    name.split('.').all(is_dns_label)
}

/// A name for the CatalogSource of an image. For the public catalog it is that of the stock CatalogSource.
pub fn catalog_name(image: &Reference) -> String {
    let parts: Vec<&str> = image.repository.split('/').collect();
    let words = match parts[..] {
        [.., owner, last @ ("catalog" | "index")] => format!("{owner}-{last}"),
        [.., last] => last.into(),
        [] => String::new(),
    };

    let label: String = words.replace(['.', '_'], "-").chars().take(MAX_CATALOG_NAME).collect();
    match label.trim_matches('-') {
        "" => "mirror".into(),
        name => name.into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn image(name: &str) -> Reference {
        name.parse().unwrap()
    }

    #[test]
    fn a_catalog_is_named_after_its_image() {
        let cases = [
            ("quay.io/operatorhubio/catalog:latest", "operatorhubio-catalog"),
            ("a.test/redhat/redhat-operator-index:v4.18", "redhat-operator-index"),
            ("a.test/catalog", "catalog"),
            ("a.test/team/my_own.list_", "my-own-list"),
        ];
        for (name, expected) in cases {
            assert_eq!(catalog_name(&image(name)), expected);
        }
    }

    #[test]
    fn a_new_tag_takes_over_a_catalogs_name_unless_both_are_shipped() {
        let mut inventory = Inventory::default();
        let mut ship = |names: &[&str]| {
            let shipped: Vec<Reference> = names.iter().map(|name| image(name)).collect();
            for catalog in &shipped {
                let origin = CatalogOrigin { name: "index".into(), source: catalog.clone() };
                let predecessor = inventory.predecessor(catalog, &origin, &shipped);
                inventory.add_catalog(catalog, &origin, predecessor.as_ref());
            }
            Vec::from_iter(inventory.catalogs.iter().map(|(image, origin)| format!("{image} {}", origin.name)))
        };

        assert_eq!(ship(&["a.test/index:1"]), ["a.test/index:1 index"]);
        assert_eq!(ship(&["a.test/index:2"]), ["a.test/index:2 index"]);
        assert_eq!(ship(&["a.test/index:3", "a.test/index:2"]), ["a.test/index:2 index", "a.test/index:3 index-2"]);
        assert_eq!(ship(&["b.test/index:1"])[2], "b.test/index:1 index-3");
    }

    #[test]
    fn an_inventory_comes_back_from_its_image_unless_a_host_is_a_path() {
        let mut inventory = Inventory { hosts: ["a.test:5000".into()].into(), ..Inventory::default() };
        inventory.add_image(image("a.test:5000/db:1"), Need { owner: None, guessed: true });
        assert_eq!(Inventory::of_image(&inventory.to_image().unwrap()).unwrap(), inventory);

        for host in ["..", "a.test/../..", "/etc", ""] {
            inventory.hosts = [host.into()].into();

            let error = Inventory::of_image(&inventory.to_image().unwrap()).unwrap_err();
            assert_eq!(error.to_string(), format!("{host:?} is no registry"));
        }
    }
}

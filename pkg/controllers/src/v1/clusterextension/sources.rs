//! The catalogs that an extension selects, and the content of their bundles.

use anyhow::{Context as _, Result, bail};
use olm_api::{ClusterExtension, clustercatalog::NAME_LABEL, extension::Reason};
use olm_catalog::Content;
use olm_policy::extension::{
    attempt::Setback,
    unread::{Selected, Unread},
};
use olm_resolver::{Source, extension::Offer};

use super::Context;
use crate::content::Fetching;

pub(super) fn select(context: &Context, extension: &ClusterExtension) -> Selected {
    let selector = extension.spec.source.catalog.selector.as_ref();
    let mut selected = Selected::default();

    for catalog in context.cluster_catalogs.all() {
        let key = catalog.metadata.key();
        let priority = catalog.spec.priority.into();

        // A new catalog may not have been given its name label yet.
        let mut labels = catalog.metadata.labels.clone();
        labels.insert(NAME_LABEL.into(), key.name.clone());

        let is_selected = selector.is_none_or(|selector| selector.matches(&labels));
        if !is_selected || !catalog.is_available() {
            continue;
        }

        let state = context.catalogs.state(&key);
        if let Some(loaded) = &state.loaded {
            selected.add(Source { key, priority, catalog: loaded.catalog.clone() }, extension.package());
        } else {
            let failure = state.failure.as_ref().map(ToString::to_string);
            selected.unread.push(Unread { name: key.name, priority, failure });
        }
    }

    // The status names one of them, and must not name another each time.
    selected.unread.sort_by(|first, second| first.name.cmp(&second.name));
    selected
}

/// The content of an offered bundle, or `None` while it is being pulled. The extension is queued when that ends.
pub(super) fn fetch(context: &Context, extension: &ClusterExtension, offer: Offer) -> Result<Option<Content>> {
    let Offer { source, bundle } = offer;
    if bundle.image.is_empty() {
        return Ok(Some(tokio::task::block_in_place(|| source.catalog.content(bundle))?));
    }

    let catalog = context.catalogs.source(&source.key).context("its catalog is gone")?;
    match context.bundles.get(&catalog, &bundle.image, &context.queue, &extension.metadata.key()) {
        Ok(fetched) => Ok(Some(fetched.content)),
        Err(Fetching::Failed(cause)) => bail!(Setback::new(Reason::BundleUnpackFailed, format!("{cause:.2000}"))),
        Err(Fetching::Since(_)) => Ok(None),
    }
}

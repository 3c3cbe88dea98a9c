//! The catalogs that an extension selects or the chart that it names, and the content of their bundles.

use anyhow::{Context as _, Result, bail};
use olm_api::{
    ClusterExtension, Verification,
    clustercatalog::NAME_LABEL,
    extension::{ChartSource, Reason, SourceType},
};
use olm_catalog::{Bundle, Content, chart};
use olm_policy::extension::{
    attempt::Setback,
    chart_source,
    state::State,
    unread::{Selected, Unread},
};
use olm_resolver::{Source, extension::Offer};

use super::Context;
use crate::content::{ChartRequest, Fetching, Polling};

pub(super) fn select(context: &Context, extension: &ClusterExtension, state: &State) -> Selected {
    match extension.chart() {
        Some(source) => select_chart(context, extension, source, state),
        None => select_catalogs(context, extension),
    }
}

fn select_chart(context: &Context, extension: &ClusterExtension, source: &ChartSource, state: &State) -> Selected {
    let request = ChartRequest {
        source: source.clone(),
        namespace: extension.spec.namespace.clone(),
        reader: context.installer(extension, &Default::default()).client().clone(),
        is_admins: extension.spec.service_account.is_none(),
    };
    let polling = if chart_source::needs_repository(source, state) { Polling::On } else { Polling::Off };
    context.repositories.follow(extension, request, polling, &context.queue);

    chart_source::select(source, state, &context.repositories.listing(extension))
}

fn select_catalogs(context: &Context, extension: &ClusterExtension) -> Selected {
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
            selected.unread.push(Unread { name: key.name, source_type: SourceType::Catalog, priority, failure });
        }
    }

    // The status names one of them, and must not name another each time.
    selected.unread.sort_by(|first, second| first.name.cmp(&second.name));
    selected
}

/// An offered bundle that the signature policy accepts.
pub(super) struct Delivery {
    pub content: Content,
    pub verification: Option<Verification>,
}

/// The content of an offered bundle, or `None` while it is being pulled. The extension is queued when that ends.
pub(super) fn fetch(context: &Context, extension: &ClusterExtension, offer: Offer) -> Result<Option<Content>> {
    Ok(deliver(context, extension, offer)?.map(|delivery| delivery.content))
}

/// As [`fetch`], for the bundle that is to be installed.
pub(super) fn deliver(context: &Context, extension: &ClusterExtension, offer: Offer) -> Result<Option<Delivery>> {
    let Offer { source, bundle } = offer;
    if extension.chart().is_some() {
        return fetch_chart(context, extension, bundle);
    }
    if bundle.image.is_empty() {
        let content = tokio::task::block_in_place(|| source.catalog.content(bundle))?;
        let verification = context.catalogs.verification_of(&source.key, &source.catalog);
        return Ok(Some(Delivery { content, verification }));
    }

    let catalog = context.catalogs.source(&source.key).context("its catalog is gone")?;
    match context.bundles.get(&catalog, &bundle.image, &context.queue, &extension.metadata.key()) {
        Ok(fetched) => Ok(Some(Delivery { content: fetched.content, verification: fetched.verification })),
        Err(Fetching::Refused(cause)) => bail!(Setback::new(Reason::SignatureRefused, format!("{cause:.2000}"))),
        Err(Fetching::Failed(cause)) => bail!(Setback::new(Reason::BundleUnpackFailed, format!("{cause:.2000}"))),
        Err(Fetching::Since(_)) => Ok(None),
    }
}

fn fetch_chart(context: &Context, extension: &ClusterExtension, bundle: &Bundle) -> Result<Option<Delivery>> {
    let listing = context.repositories.listing(extension);
    let published = listing.versions().iter().find(|published| published.version == bundle.version);
    let published = published.context("its repository does not list it")?;

    match context.repositories.archive(&extension.metadata.key(), published) {
        Ok(archive) => {
            Ok(Some(Delivery { content: chart::content(&archive.bytes), verification: archive.verification }))
        }
        Err(Fetching::Refused(cause)) => {
            bail!(Setback::new(Reason::SignatureRefused, format!("{}: {cause:.2000}", bundle.image)))
        }
        Err(Fetching::Failed(cause)) => {
            bail!(Setback::new(Reason::BundleUnpackFailed, format!("cannot fetch {}: {cause:.2000}", bundle.image)))
        }
        Err(Fetching::Since(_)) => Ok(None),
    }
}

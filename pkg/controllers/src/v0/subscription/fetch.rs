//! Gets the content of the chosen bundles, as far as it is there. Nothing here waits for a pull.

use anyhow::{Context as _, Result};
use olm_api::{Key, Verification};
use olm_catalog::{
    Content,
    budget::{MAX_PLAN, MAX_VALUES},
};
use olm_resolver::{Choice, Source};

use super::Context;
use crate::content::{self, Fetching};

/// A chosen bundle, with its content.
pub(super) struct Bundle {
    pub choice: Choice,
    pub content: Content,
    /// The image by digest, unless the catalog holds the manifests.
    pub image: Option<String>,
    /// How the image, or else the catalog, met the signature policy.
    pub verification: Option<Verification>,
}

/// A chosen bundle whose content is not there.
pub(super) struct Missing<'a> {
    pub choice: &'a Choice,
    pub fetching: Fetching,
}

#[derive(Default)]
pub(super) struct Fetched<'a> {
    pub bundles: Vec<Bundle>,
    pub missing: Vec<Missing<'a>>,
}

/// Reads the chosen bundles, up to the first that does not fit in memory beside the others.
///
/// `waiter` is queued when a pull that this starts has ended.
pub(super) fn fetch_all<'a>(
    context: &Context,
    waiter: &Key,
    choices: &'a [Choice],
    sources: &[Source],
) -> Result<Fetched<'a>> {
    let mut fetched = Fetched::default();
    let mut memory = 0;

    for choice in choices {
        let is_in_catalog = choice.bundle.image.is_empty();
        let outcome =
            if is_in_catalog { from_catalog(context, choice, sources)? } else { from_image(context, waiter, choice)? };

        match outcome {
            Ok(bundle) => {
                memory += bundle.content.memory();
                fetched.bundles.push(bundle);
            }
            Err(fetching) => {
                // A bundle that the catalog holds may have been read up to its budget before it failed.
                if is_in_catalog {
                    memory += MAX_VALUES;
                }
                fetched.missing.push(Missing { choice, fetching });
            }
        }

        if memory > MAX_PLAN {
            let cause = format!("the bundles of one plan are past the limit of {} MiB in memory", MAX_PLAN >> 20);
            fetched.missing.push(Missing { choice, fetching: Fetching::Failed(cause) });
            break;
        }
    }
    Ok(fetched)
}

fn from_catalog(context: &Context, choice: &Choice, sources: &[Source]) -> Result<Result<Bundle, Fetching>> {
    let source = sources.iter().find(|source| source.key == choice.catalog).context("the catalog is gone")?;
    let verification = context.catalogs.verification_of(&source.key, &source.catalog);

    Ok(match source.catalog.content(&choice.bundle) {
        Ok(content) => Ok(Bundle { choice: choice.clone(), content, image: None, verification }),
        Err(error) => Err(Fetching::Failed(error.to_string())),
    })
}

fn from_image(context: &Context, waiter: &Key, choice: &Choice) -> Result<Result<Bundle, Fetching>> {
    let source = context.catalogs.sources.get(&choice.catalog).context("the catalog is gone")?;
    let listed = &choice.bundle;

    Ok(match context.bundles.get(&source, &listed.image, &context.queue, waiter) {
        Ok(content::Fetched { pinned, content, verification }) if content.name() == listed.name => {
            Ok(Bundle { choice: choice.clone(), content, image: Some(pinned), verification })
        }
        Ok(pulled) => {
            Err(Fetching::Failed(format!("{} holds {}, not {}", listed.image, pulled.content.name(), listed.name)))
        }
        Err(fetching) => Err(fetching),
    })
}

//! Converts the messages of bundles. The JSON within them is untrusted, so it is parsed within a budget.

use std::collections::BTreeSet;

use olm_api::Gvk;
use olm_catalog::{Content, Entry, Property, budget::Budget, bundle::is_csv, fbc, lenient_version, property};
use prost::Message;

use super::spool::Line;
use crate::{
    Fault, Result,
    grpc::api,
    work::{self, Size},
};

/// A message up to this size is converted where it arrives, as that takes less than changing threads.
const SMALL_MESSAGE: usize = 32 << 10;

/// The document of a file-based catalog that says the same as a bundle's message.
pub(super) async fn to_document(bundle: api::Bundle) -> Result<Line> {
    convert(bundle, document).await
}

/// Fills in what the oldest servers leave out, from the bundle's CSV.
pub(super) async fn complete_from_csv(bundle: api::Bundle) -> Result<api::Bundle> {
    convert(bundle, completed).await
}

/// Runs a conversion, off the async threads unless the message is small.
async fn convert<T: Send + 'static>(
    bundle: api::Bundle,
    conversion: fn(api::Bundle) -> Result<T, String>,
) -> Result<T> {
    let is_small = bundle.encoded_len() <= SMALL_MESSAGE;

    // The server chose the name and much of the cause, so both are cut short.
    let subject = format!("bundle {:.253}", bundle.csv_name);
    let job = move || conversion(bundle).map_err(|cause| Fault::Invalid.because(format!("{subject}: {cause:.2000}")));

    if is_small { job() } else { work::run(Size::Small, job).await }
}

fn document(bundle: api::Bundle) -> Result<Line, String> {
    let budget = Budget::bundle();

    // A bundle that has an image is installed from it, so only its CSV is kept, for display.
    let mut objects = Vec::new();
    if bundle.bundle_path.is_empty() {
        for text in &bundle.object {
            objects.push(budget.json(text)?);
        }
    }
    if !objects.iter().any(is_csv) {
        let csv = budget.json(&bundle.csv_json)?;
        if csv.is_object() {
            objects.push(csv);
        }
    }

    let properties = properties(&bundle, &budget)?;
    Ok(Line::of(&fbc::bundle(&bundle.package_name, &bundle.csv_name, &bundle.bundle_path, &properties, &objects)))
}

fn properties(bundle: &api::Bundle, budget: &Budget) -> Result<Vec<Property>, String> {
    let mut properties = BTreeSet::new();
    for stated in &bundle.properties {
        properties.insert(Property::new(&stated.r#type, &budget.json(&stated.value)?));
    }
    for dependency in &bundle.dependencies {
        properties.insert(Property::from_dependency(&dependency.r#type, &budget.json(&dependency.value)?));
    }

    let gvk = |api: &api::GroupVersionKind| Gvk::new(&api.group, &api.version, &api.kind);
    for provided in &bundle.provided_apis {
        properties.insert(Property::gvk(property::GVK, &gvk(provided)));
    }
    for required in &bundle.required_apis {
        properties.insert(Property::gvk(property::GVK_REQUIRED, &gvk(required)));
    }

    // A bundle has exactly one package property, and the message's own fields decide it.
    let version = lenient_version(&bundle.version).map_or("0.0.0".into(), |version| version.to_string());
    properties.retain(|property| &*property.kind != property::PACKAGE);
    properties.insert(Property::package(&bundle.package_name, &version));

    Ok(properties.into_iter().collect())
}

fn completed(bundle: api::Bundle) -> Result<api::Bundle, String> {
    let budget = Budget::bundle();
    let mut objects = Vec::new();
    for text in &bundle.object {
        objects.push(budget.json(text)?);
    }
    objects.push(budget.json(&bundle.csv_json)?);
    let content = Content::new(objects)?;

    let properties = content
        .properties(&bundle.package_name)
        .into_iter()
        .map(|property| api::Property { r#type: property.kind.to_string(), value: property.text.to_string() })
        .collect();
    let Entry { replaces, skips, skip_range, .. } = content.entry();

    Ok(api::Bundle { properties, replaces, skips, skip_range, version: content.version(), ..bundle })
}

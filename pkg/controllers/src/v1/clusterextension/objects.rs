//! A revision's objects as they are to be written: placed, labelled, owned and in order.

use std::{collections::BTreeMap, sync::Arc};

use anyhow::{Result, anyhow, bail};
use base64::prelude::*;
use jiff::Timestamp;
use olm_api::{
    ClusterExtension, Csv, Json, Key, Kind, Meta, StringMap, builtin::Crd, extension::Reason, json, kind, labels,
};
use olm_catalog::{Content, bundle::is_crd};
use olm_policy::{
    extension::state::{Item, Record, Revision},
    removal,
};
use olm_render::{
    extension::{self, Authority, Settings},
    hash, serving, steps,
};
use olm_runtime::pki::Issued;
use serde_json::{Value, json};

use super::{Context, blocked, invalid_configuration};
use crate::install::{
    Origin, Wanted,
    certificate::{self, OPERATOR_CA},
};

/// An object whose kind has not been looked up yet.
struct Rendered {
    object: Value,
    origin: Origin,
}

/// The objects of a revision, in the order of their phases. Of two with the same name, the later counts.
pub(super) async fn render(
    context: &Context,
    extension: &ClusterExtension,
    revision: &Revision,
    record: &Record,
) -> Result<Vec<Wanted>> {
    let rendered = if revision.is_chart() {
        of_chart(context, extension, record)?
    } else {
        of_bundle(context, extension, record).await?
    };

    let shipped_crds = crds_among(&rendered);
    if let Some(crd) = shipped_crds.iter().find(|crd| kind::is_olm_group(&crd.spec.group)) {
        let message = format!("a bundle may not replace {}, which is OLM's own", crd.metadata.name);
        bail!(blocked(Reason::Blocked, message));
    }

    let mut in_order = BTreeMap::new();
    for Rendered { object, origin } in rendered {
        let api_version = object.text("/apiVersion");
        let kind_name = object.text("/kind");

        let kind = match locate(context, api_version, kind_name, &shipped_crds).await? {
            Some(kind) => kind,
            None if is_optional(kind_name) => continue,
            None => bail!("the cluster does not serve {kind_name} in {api_version}"),
        };

        let object = mark(extension, revision, &kind, object);
        let wanted = Wanted::new(kind, object, origin);
        in_order.insert((extension::phase(&wanted.kind.kind), item(&wanted)), wanted);
    }
    Ok(in_order.into_values().collect())
}

/// The entry of an object in an extension's inventory.
pub(super) fn item(wanted: &Wanted) -> Item {
    let Key { namespace, name } = wanted.key();

    Item { api_version: wanted.kind.api_version.to_string(), kind: wanted.kind.kind.to_string(), namespace, name }
}

/// Where the API server keeps a kind, or will once the `coming` CRDs are written. `None` if it does not serve it.
pub(super) async fn locate(context: &Context, api_version: &str, name: &str, coming: &[Crd]) -> Result<Option<Kind>> {
    if let Some(known) = kind::known(api_version, name) {
        return Ok(Some(known.clone()));
    }

    let (group, version) = kind::split_api_version(api_version);
    let defines_it = |crd: &&Crd| crd.spec.group == group && crd.spec.names.kind == name && crd.serves(version);

    let live = context.crds.all();
    let established = live.iter().map(Arc::as_ref).filter(|crd| crd.is_established());
    if let Some(crd) = coming.iter().chain(established).find(defines_it) {
        return Ok(Some(Kind { api_version: api_version.to_owned().into(), ..crd.stored_kind() }));
    }

    if is_optional(name) {
        return Ok(None);
    }
    context.watches.discover(&context.client, api_version, name).await
}

/// Whether objects of a kind, such as ServiceMonitors, are left out while the cluster lacks its CRD.
fn is_optional(kind_name: &str) -> bool {
    steps::allowed(kind_name).is_some_and(|allowed| allowed.optional)
}

fn crds_among(rendered: &[Rendered]) -> Vec<Crd> {
    let manifests = rendered.iter().map(|rendered| &rendered.object).filter(|object| is_crd(object));

    manifests.filter_map(|manifest| json::decode(manifest).ok()).collect()
}

/// Gives an object its namespace, the extension's marks, and the fingerprint of what it was rendered from.
pub(super) fn mark(extension: &ClusterExtension, revision: &Revision, kind: &Kind, mut object: Value) -> Value {
    let stated = Key::of(&object);
    let namespace = match (kind.namespaced, stated.namespace.as_str()) {
        (false, _) => None,
        (true, "") => Some(extension.spec.namespace.as_str()),
        (true, stated) => Some(stated),
    };

    let marks = json!({"namespace": namespace, "labels": extension.owner_labels(), "ownerReferences": null});
    json::merge(object.slot(&["metadata"]), &marks);
    let fingerprint = hash::of_json(&object);

    if *kind == kind::DEPLOYMENT
        && let Some(pods) = revision.adopted.get(&stated.name)
        && pods.fingerprint == fingerprint
    {
        *object.slot(&["spec", "template"]) = pods.template.clone();
    }
    *object.slot(&["metadata", "annotations", labels::FINGERPRINT]) = fingerprint.into();

    // Garbage collection must not be able to take users' data.
    if *kind != kind::CRD && !removal::asks_to_be_kept(&Meta::of(&object)) {
        let owner = extension.metadata.as_controller(&kind::CLUSTER_EXTENSION);
        *object.slot(&["metadata", "ownerReferences"]) = json!([owner]);
    }
    object
}

/// Overrides are laid over the recorded objects, so a change to them does not render the chart again.
fn of_chart(context: &Context, extension: &ClusterExtension, record: &Record) -> Result<Vec<Rendered>> {
    let stated = extension.spec.config.as_ref().map_or(&Value::Null, |config| &config.deployment_config);
    let overrides = extension::chart_overrides(stated).map_err(invalid_configuration)?;

    let mut rendered = Vec::new();
    for mut object in record.rendered.iter().cloned() {
        let is_deployment = kind::known(object.text("/apiVersion"), object.text("/kind")) == Some(&kind::DEPLOYMENT);

        if is_deployment && let Some(overrides) = &overrides {
            if overrides.mirror_images {
                olm_render::config::rewrite_images(object.slot(&["spec"]), |image| context.mirrors.rewrite(image));
            }
            olm_render::config::apply(&mut object, overrides);
        }
        rendered.push(Rendered { object, origin: Origin::Chart });
    }
    Ok(rendered)
}

async fn of_bundle(context: &Context, extension: &ClusterExtension, record: &Record) -> Result<Vec<Rendered>> {
    if let Some(config) = &extension.spec.config {
        extension::refuse_chart_settings(config).map_err(invalid_configuration)?;
    }

    let namespace = &extension.spec.namespace;
    let mut content = Content::new(record.manifests.clone()).map_err(|cause| anyhow!(cause))?;

    let settings = Settings::new(extension.inline_config(), &content.csv.spec, namespace);
    let mut settings = settings.map_err(invalid_configuration)?;
    settings.converts = context.converts_legacy_manifests;

    if settings.config.as_ref().is_some_and(|config| config.mirror_images) {
        for deployment in &mut content.csv.spec.install.spec.deployments {
            olm_render::config::rewrite_images(&mut deployment.spec, |image| context.mirrors.rewrite(image));
        }
    }

    let certificates = certificates(context, extension, &content.csv).await?;
    let shipped = extension::objects(&content, namespace, &settings, &certificates.authorities);
    let mut rendered = Vec::new();

    for mut object in shipped.map_err(|cause| anyhow!(cause))? {
        if is_crd(&object) {
            certificate::drop_placeholder(&mut object);
        }
        rendered.push(Rendered { object, origin: Origin::Bundle });
    }
    for secret in certificates.secrets {
        rendered.push(Rendered { object: secret, origin: Origin::Daemon });
    }
    Ok(rendered)
}

/// The certificates of the Deployments that serve a webhook or an API.
#[derive(Default)]
struct Certificates {
    secrets: Vec<Value>,
    /// By the name of the Deployment.
    authorities: BTreeMap<String, Authority>,
}

async fn certificates(context: &Context, extension: &ClusterExtension, csv: &Csv) -> Result<Certificates> {
    let namespace = &extension.spec.namespace;
    let mut certificates = Certificates::default();

    for deployment in &csv.spec.install.spec.deployments {
        if serving::ports(&csv.spec, &deployment.name).is_empty() {
            continue;
        }

        let key = Key::new(namespace, &serving::secret_name(&deployment.name));
        let hosts = serving::host_names(namespace, &deployment.name);
        let issued = current_certificate(context, &key, &hosts).await?;

        if let Some(due) = certificate::due(&issued, &hosts[0]) {
            context.queue.add_after(extension.metadata.key(), Timestamp::now().duration_until(due).unsigned_abs());
        }

        let secret = certificate::secret(olm_render::meta(key, StringMap::new()), &issued, OPERATOR_CA);
        let authority = Authority { base64: BASE64_STANDARD.encode(&issued.ca), pem: issued.ca };
        certificates.secrets.push(secret);
        certificates.authorities.insert(deployment.name.clone(), authority);
    }
    Ok(certificates)
}

/// The stored certificate while it is good, and otherwise a new one.
async fn current_certificate(context: &Context, secret: &Key, hosts: &[String]) -> Result<Issued> {
    let stored = certificate::latest(&context.client, &context.secrets, secret, OPERATOR_CA, &hosts[0]).await?;

    match stored {
        Some(stored) if certificate::due(&stored, &hosts[0]).is_some() => Ok(stored),
        outdated => certificate::renew(hosts, outdated.as_ref()),
    }
}

//! A revision's objects as they are to be written: placed, labelled, owned and in order.

use super::state::{Item, Record, Revision};
use super::{Blocked, Context, invalid};
use crate::install::certificate;
use crate::install::{Origin, Wanted};
use anyhow::Result;
use anyhow::anyhow;
use anyhow::bail;
use base64::prelude::*;
use jiff::Timestamp;
use olm_api::ClusterExtension;
use olm_api::Csv;
use olm_api::Json;
use olm_api::Key;
use olm_api::Kind;
use olm_api::Meta;
use olm_api::StringMap;
use olm_api::builtin::Crd;
use olm_api::json;
use olm_api::kind;
use olm_api::labels;
use olm_catalog::Content;
use olm_catalog::bundle::is_crd;
use olm_policy::removal;
use olm_render::extension::{self, Authority, Settings};
use olm_render::{hash, serving, steps};
use serde_json::Value;
use serde_json::json;
use std::collections::BTreeMap;
use std::sync::Arc;

impl Wanted {
    pub(super) fn item(&self) -> Item {
        let Key { namespace, name } = Key::of(&self.object);
        Item { api_version: self.kind.api_version.to_string(), kind: self.kind.kind.to_string(), namespace, name }
    }
}

/// Where the API server keeps a kind, or will once `coming` is written. `None` if it does not serve it.
pub(super) async fn locate(context: &Context, api_version: &str, name: &str, coming: &[Crd]) -> Result<Option<Kind>> {
    if let Some(known) = kind::known(api_version, name) {
        return Ok(Some(known.clone()));
    }
    let ((group, version), live) = (kind::split_api_version(api_version), context.crds.all());
    let defines = |crd: &&Crd| crd.spec.group == group && crd.spec.names.kind == name && crd.serves(version);
    match coming.iter().chain(live.iter().map(Arc::as_ref).filter(|it| it.is_established())).find(defines) {
        Some(crd) => Ok(Some(Kind { api_version: api_version.to_owned().into(), ..crd.stored_kind() })),
        None if steps::allowed(name).is_some_and(|it| it.optional) => Ok(None),
        None => context.own.watches.discover(&context.client, api_version, name).await,
    }
}

/// The Secret and the authority of each Deployment that serves. A certificate that is still good is kept.
async fn certificates(
    context: &Context,
    it: &ClusterExtension,
    csv: &Csv,
) -> Result<(Vec<Value>, BTreeMap<String, Authority>)> {
    let (mut secrets, mut authorities) = (Vec::new(), BTreeMap::new());
    for name in csv
        .spec
        .install
        .spec
        .deployments
        .iter()
        .map(|it| &it.name)
        .filter(|it| !serving::ports(&csv.spec, it).is_empty())
    {
        let (key, hosts) =
            (Key::new(&it.spec.namespace, &serving::secret_name(name)), serving::host_names(&it.spec.namespace, name));
        let issued =
            match certificate::latest(&context.client, &context.secrets, &key, certificate::OPERATOR_CA, &hosts[0])
                .await?
            {
                Some(old) if certificate::due(&old, &hosts[0]).is_some() => old,
                old => certificate::renew(&hosts, old.as_ref())?,
            };
        certificate::due(&issued, &hosts[0]).into_iter().for_each(|due| {
            context.queue().add_after(it.metadata.key(), Timestamp::now().duration_until(due).unsigned_abs())
        });
        secrets.push(certificate::secret(olm_render::meta(key, StringMap::new()), &issued, certificate::OPERATOR_CA));
        authorities.insert(name.clone(), Authority { base64: BASE64_STANDARD.encode(&issued.ca), pem: issued.ca });
    }
    Ok((secrets, authorities))
}

async fn of_bundle(context: &Context, it: &ClusterExtension, record: &Record) -> Result<Vec<(Value, Origin)>> {
    let mut content = Content::new(record.manifests.clone()).map_err(|cause| anyhow!(cause))?;
    let settings = Settings {
        converts: context.own.converts,
        ..Settings::new(it.inline_config(), &content.csv.spec, &it.spec.namespace).map_err(invalid)?
    };
    for deployment in content
        .csv
        .spec
        .install
        .spec
        .deployments
        .iter_mut()
        .filter(|_| settings.config.as_ref().is_some_and(|it| it.mirror_images))
    {
        olm_render::config::rewrite_images(&mut deployment.spec, |image| context.own.mirrors.rewrite(image));
    }
    let (secrets, authorities) = certificates(context, it, &content.csv).await?;
    let mut all =
        extension::objects(&content, &it.spec.namespace, &settings, &authorities).map_err(|cause| anyhow!(cause))?;
    all.iter_mut().filter(|it| is_crd(it)).for_each(certificate::drop_placeholder);

    let shipped = all.into_iter().map(|object| (object, Origin::Bundle));
    let issued = secrets.into_iter().map(|secret| (secret, Origin::Daemon));
    Ok(shipped.chain(issued).collect())
}

pub(super) async fn render(
    context: &Context,
    it: &ClusterExtension,
    revision: &Revision,
    record: &Record,
) -> Result<Vec<Wanted>> {
    let objects = match revision.values {
        Some(_) => record.rendered.iter().map(|object| (object.clone(), Origin::Chart)).collect(),
        None => of_bundle(context, it, record).await?,
    };

    let crds = objects.iter().map(|(object, _)| object).filter(|object| is_crd(object));
    let coming: Vec<Crd> = crds.filter_map(|crd| json::decode(crd).ok()).collect();
    if let Some(own) = coming.iter().find(|it| kind::is_olm_group(&it.spec.group)) {
        bail!(Blocked("Blocked", format!("a bundle may not replace {}, which is OLM's own", own.metadata.name)));
    }
    let mut all = BTreeMap::new();
    for (mut object, origin) in objects {
        let (api_version, name) = (object.text("/apiVersion"), object.text("/kind"));
        let kind = match locate(context, api_version, name, &coming).await? {
            Some(kind) => kind,
            None if steps::allowed(name).is_some_and(|it| it.optional) => continue,
            None => bail!("the cluster does not serve {name} in {api_version}"),
        };
        let stated = Some(Key::of(&object).namespace).filter(|it| !it.is_empty());
        let namespace = kind.namespaced.then(|| stated.unwrap_or(it.spec.namespace.clone()));
        json::merge(
            object.slot(&["metadata"]),
            &json!({"namespace": namespace, "labels": it.owner_labels(), "ownerReferences": null}),
        );
        let fingerprint = hash::of_json(&object);
        if let Some((_, pods)) = revision
            .adopted
            .get(&Key::of(&object).name)
            .filter(|(known, _)| kind == kind::DEPLOYMENT && *known == fingerprint)
        {
            *object.slot(&["spec", "template"]) = pods.clone();
        }
        *object.slot(&["metadata", "annotations", labels::FINGERPRINT]) = fingerprint.into();
        // Garbage collection must not be able to take users' data.
        if kind != kind::CRD && !removal::asks_to_be_kept(&Meta::of(&object)) {
            *object.slot(&["metadata", "ownerReferences"]) =
                json!([it.metadata.as_controller(&kind::CLUSTER_EXTENSION)]);
        }
        let wanted = Wanted::new(kind, object, origin);
        all.insert((extension::phase(&wanted.kind.kind), wanted.item()), wanted);
    }
    Ok(all.into_values().collect())
}

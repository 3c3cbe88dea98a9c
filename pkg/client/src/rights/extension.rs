//! The rights of a ClusterExtension's account, for a bundle or for a chart.

use anyhow::{Context as _, Result, anyhow};
use olm_api::{ClusterExtension, Json, Key, Kind, builtin::Crd, extension::ValuesKind, json, kind};
use olm_catalog::{Content, bundle::is_crd, chart};
use olm_policy::{
    access::{
        Span, Via,
        writes::{self, Write},
    },
    update::Origin,
};
use olm_resolver::{Choice, Installed as Operator};
use serde_json::Value;

use super::{Draft, Rights};
use crate::{
    OlmApi, Session,
    charts::{self, Reference},
    install::{Declaration, Order, check_pin},
    installed::Installed,
    packages::Listed,
    preview::{MAX_HOPS, extensions::Scene},
};

/// The extension that exists, with the pin, channel and values that the order gives. Without one, the declared one.
fn wanted_extension(declaration: &Declaration, order: &Order, present: Option<&Installed>) -> Result<ClusterExtension> {
    let declared: ClusterExtension = json::decode(declaration.manifests.last().context("nothing is declared")?)?;
    let Some(mut extension) = present.and_then(|install| install.extension.clone()) else {
        return Ok(declared);
    };
    let spec = &mut extension.spec;

    if let Some(pin) = declared.pin() {
        check_pin(pin)?;
        match &mut spec.source.chart {
            Some(chart) => chart.version = Some(pin.into()),
            None => spec.source.catalog.version = Some(pin.into()),
        }
    }
    if let Some(channel) = &order.channel {
        spec.source.catalog.channels = vec![channel.clone()];
    }

    let has_values = order.chart.values.as_object().is_some_and(|values| !values.is_empty());
    if has_values || !order.chart.values_from.is_empty() || order.watch.is_some() {
        spec.config = declared.spec.config;
    }
    Ok(extension)
}

fn draft_for(extension: &ClusterExtension) -> Draft {
    let account = extension.spec.service_account.as_ref().map(|account| account.name.clone());

    Draft::new(&extension.spec.namespace, account)
}

/// The bundles that an extension moves through, from the one that it has, or from nothing.
fn hops(scene: &Scene) -> Result<Vec<Choice>> {
    let mut current = Operator::of_bundle_status(&scene.extension);
    let mut hops = Vec::new();

    for _ in 0..MAX_HOPS {
        let next = scene.choose(current.as_ref())?;
        if current.is_some_and(|current| current.name == next.bundle.name) {
            break;
        }

        current = Some(Operator::from_bundle(&next.bundle));
        hops.push(next);
    }
    Ok(hops)
}

impl Session {
    /// As [`Self::rights_for_package`], for a chart that is in no catalog.
    pub async fn rights_for_chart(&self, reference: &Reference, order: &Order) -> Result<Rights> {
        let present = self.present_install(&reference.name, OlmApi::V1, order).await?;

        let namespace = order.namespace.clone().or_else(|| Some(present.as_ref()?.namespace.clone()));
        let namespace = namespace.unwrap_or_else(|| crate::install::default_namespace(&reference.name, ""));
        let placed = Order { namespace: Some(namespace), ..order.clone() };

        let extension = wanted_extension(&charts::declare(reference, &placed)?, order, present.as_ref())?;
        let mut draft = draft_for(&extension);

        // A chart's objects may change with its values as well as with its version.
        let mut span = Span::OneVersion;
        if let Some(Installed { extension: Some(running), version: Some(version), .. }) = &present {
            span = Span::Upgrade;
            self.add_chart_rights(&mut draft, running, Some(version), span).await?;
        }

        self.add_chart_rights(&mut draft, &extension, None, span).await?;
        self.finish_rights(draft, order).await
    }

    pub(super) async fn draft_for_listed_extension(
        &self,
        listed: &Listed,
        order: &Order,
        present: Option<&Installed>,
    ) -> Result<Draft> {
        let followed = present.and_then(|install| install.followed_channels().into_iter().next());
        let unscoped = Order { service_account: None, channel: order.channel.clone().or(followed), ..order.clone() };
        let extension = wanted_extension(&self.declare_install(listed, &unscoped).await?, order, present)?;

        let view = self.view(order.namespace.as_ref().unwrap_or(&self.namespace)).await?;
        let mut scene = self.extension_scene(extension, &view).await?;

        let hops = hops(&scene)?;
        if let Some(first) = hops.first() {
            self.settle_namespace(&mut scene, first).await?;
        }

        let mut choices = Vec::new();
        for hop in &hops {
            choices.extend(scene.with_dependencies(hop, &view)?);
        }
        let span_of = |package: &str| {
            let is_upgraded =
                choices.iter().any(|choice| choice.bundle.package == package && choice.replaces.is_some());
            if is_upgraded { Span::Upgrade } else { Span::OneVersion }
        };

        let mut draft = draft_for(&scene.extension);
        for install in self.installed(&scene.extension.spec.namespace).await? {
            if install.package == listed.package_name || span_of(&install.package) == Span::Upgrade {
                self.add_running(&mut draft, &install, span_of(&install.package)).await?;
            }
        }

        let offered = self.cluster_packages().await?;
        for choice in &choices {
            let extension = scene.extension_for(choice, &view);
            let content = self.chosen_content(&offered, choice).await?;
            let span = span_of(&choice.bundle.package);

            if chart::is_chart(&content.objects) {
                self.add_chart_rights(&mut draft, &extension, Some(&choice.bundle.version.to_string()), span).await?;
            } else {
                add_bundle(&mut draft, &extension, &content, span)?;
            }
        }
        Ok(draft)
    }

    async fn add_running(&self, draft: &mut Draft, install: &Installed, span: Span) -> Result<()> {
        let Installed { extension: Some(extension), version: Some(version), .. } = install else {
            return Ok(());
        };

        if self.is_chart(extension).await? {
            return self.add_chart_rights(draft, extension, Some(version), span).await;
        }
        match self.running_content(install, draft).await? {
            Some(content) => add_bundle(draft, extension, &content, span),
            None => Ok(()),
        }
    }

    async fn add_chart_rights(
        &self,
        draft: &mut Draft,
        extension: &ClusterExtension,
        version: Option<&str>,
        span: Span,
    ) -> Result<()> {
        let home = &extension.spec.namespace;

        // The account has no rights yet, so the chart is rendered with the user's.
        let mut unscoped = extension.clone();
        unscoped.spec.service_account = None;
        let rendered = self.render_chart(&unscoped, version).await?;
        let rendering = rendered.map_err(|why| anyhow!("the roles cannot be worked out, as {why}"))?.rendering;

        let manifests = rendering.objects.iter().chain(&rendering.hooks);
        let crds: Vec<Crd> =
            manifests.filter(|object| is_crd(object)).filter_map(|crd| json::decode(crd).ok()).collect();

        let mut writes = Vec::new();
        for (objects, is_hook) in [(rendering.objects, false), (rendering.hooks, true)] {
            for object in objects {
                match self.kind_among(&object, &crds).await? {
                    Some(kind) => writes.push(Write { is_hook, ..Write::new(kind, object, home, Origin::Chart) }),
                    None => draft.warnings.push(format!(
                        "the roles do not cover {} {}, as the cluster does not serve that kind yet",
                        object.text("/kind"),
                        Key::of(&object).name
                    )),
                }
            }
        }

        let needs = draft.needs(extension.package());
        needs.add(Via::Extension, span, &writes);

        for lookup in &rendering.lookups {
            let verb = if lookup.name.is_empty() { "list" } else { "get" };
            needs.allow(&lookup.namespace, &lookup.group, &lookup.resource, &lookup.name, &[verb]);
        }
        for values in extension.spec.config.iter().flat_map(|config| &config.values_from) {
            let kind = if values.kind == ValuesKind::Secret { kind::SECRET } else { kind::CONFIG_MAP };
            needs.allow_on(&kind, &Key::new(home, &values.name), &["get"]);
        }
        if let Some(login) = extension.chart().and_then(|chart| chart.secret_name.as_ref()) {
            needs.allow_on(&kind::SECRET, &Key::new(home, login), &["get"]);
        }
        Ok(())
    }

    /// Where the API server keeps an object, or will once the `coming` CRDs are written.
    async fn kind_among(&self, object: &Value, coming: &[Crd]) -> Result<Option<Kind>> {
        let (group, _) = kind::split_api_version(object.text("/apiVersion"));

        match coming.iter().find(|crd| crd.spec.group == group && crd.spec.names.kind == object.text("/kind")) {
            Some(crd) => Ok(Some(crd.stored_kind())),
            None => self.kind_of(object).await,
        }
    }
}

fn add_bundle(draft: &mut Draft, extension: &ClusterExtension, content: &Content, span: Span) -> Result<()> {
    let writes = writes::of_extension(content, extension).map_err(|fault| anyhow!("{}: {fault}", content.name()))?;

    draft.needs(extension.package()).add(Via::Extension, span, &writes);
    Ok(())
}

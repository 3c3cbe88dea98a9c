//! Installs a bundle that is in no catalog, by writing its InstallPlan.

use anyhow::{Context as _, Result, ensure};
use olm_api::{
    Key, ObjectRef, Subscription,
    installplan::{self, BundleLookup, NO_CATALOG},
    json, kind,
};
use olm_catalog::{bundle::Directory, property};
use olm_render::{hash, steps};
use serde_json::{Value, json};

use crate::{
    Session,
    install::{Order, Planned, Transaction, default_namespace, targeting},
    manifest,
    obstacles::Arrival,
};

/// The most bytes of steps in a plan. etcd takes 1.5 MiB, and the daemon adds to it.
const MAX_PLAN: usize = 1 << 20;

impl Session {
    /// `image` is where the bundle came from, by digest, if it came from a registry.
    pub async fn plan_bundle(&self, bundle: &Directory, image: Option<&str>, order: &Order) -> Result<Transaction> {
        let Directory { content, package, properties, .. } = bundle;
        let suggested = content.csv.metadata.annotation("operatorframework.io/suggested-namespace");
        let namespace =
            if order.namespace.is_empty() { default_namespace(package, suggested) } else { order.namespace.clone() };
        let (name, csvs) = (content.name(), self.csvs(&namespace).await?);
        if csvs.iter().any(|it| it.metadata.name == name) {
            return Ok(Transaction { namespace, name: name.into(), resumes: true, ..Transaction::default() });
        }
        let subscriptions: Vec<Subscription> = self.all(&kind::SUBSCRIPTION, &namespace, "").await?;
        ensure!(
            subscriptions.iter().all(|it| it.spec.name != *package),
            "a Subscription installs {package} in {namespace}; uninstall it first"
        );
        let old = csvs.iter().find(|csv| {
            olm_resolver::Installed::of(csv, None).package == *package && !csvs.iter().any(|it| it.replaces(csv))
        });
        let mut transaction = self.make_room(&namespace, order.watch.as_deref(), &content.csv.spec).await?;

        let (replaces, annotation) = (old.map_or("", |it| &it.metadata.name), property::annotation(properties));
        let arrival = Arrival { content, properties: annotation.clone(), replaces: replaces.into() };
        transaction.warnings = self.check_install(targeting(&namespace, &transaction.watch), &[arrival]).await?;

        let (catalog, mut objects) = (Key::new(&namespace, NO_CATALOG), steps::objects(content, &namespace));
        objects.iter_mut().take(1).for_each(|csv| steps::stamp(csv, replaces, &annotation));
        let mut status = installplan::Status {
            phase: Some(installplan::Phase::Installing),
            catalog_sources: Some(Vec::new()),
            ..Default::default()
        };
        status.plan = objects.iter().map(|object| steps::step(name, &catalog, object, object.to_string())).collect();
        let size = json::of(&status).to_string().len();
        if size > MAX_PLAN {
            let advice =
                "push it to a registry with `kubectl olm bundle build` and `bundle push`, and install the image";
            let path = image.with_context(|| {
                format!("the bundle takes {} KiB, and an InstallPlan holds {}; {advice}", size >> 10, MAX_PLAN >> 10)
            })?;
            let catalog_source_ref =
                ObjectRef { namespace: namespace.clone(), name: NO_CATALOG.into(), ..ObjectRef::default() };
            let lookup = BundleLookup {
                path: path.into(),
                identifier: name.into(),
                replaces: replaces.into(),
                properties: annotation,
                catalog_source_ref,
                conditions: Vec::new(),
            };
            (status.plan, status.bundle_lookups) = (Vec::new(), vec![lookup]);
        }
        let spec = json!({"approval": "Automatic", "approved": true, "clusterServiceVersionNames": [name]});
        let mut plan =
            manifest(&kind::INSTALL_PLAN, Key::new(&namespace, &format!("install-{:.8}", hash::sha256(name))), spec);
        plan["status"] = json::of(&status);
        transaction.manifests.push(plan);

        let own = olm_resolver::Installed {
            name: name.into(),
            package: package.clone(),
            version: None,
            properties: properties.clone(),
        };
        let present: Vec<_> = csvs.iter().map(|csv| olm_resolver::Installed::of(csv, None)).collect();
        transaction.partial = own
            .unmet(&present)
            .iter()
            .map(|need| format!("it needs an operator {need}, which this does not install"))
            .collect();
        transaction.changes =
            olm_render::changes::arrange(self.changes(content, old, transaction.watch.is_empty()).await);
        let planned = Planned {
            package: package.clone(),
            csv: name.into(),
            version: content.version(),
            channel: String::new(),
            catalog: String::new(),
            dependency: false,
        };
        Ok(Transaction { name: name.into(), packages: vec![planned], ..transaction })
    }

    /// A plan of the same name is left from an earlier install of the same version.
    pub(crate) async fn start_plan(&self, plan: &Value) -> Result<()> {
        self.client.delete(&kind::INSTALL_PLAN, &json::decode(&plan["metadata"])?).await?;
        self.create_if_absent(plan).await?;
        self.client.patch_status(&kind::INSTALL_PLAN, &Key::of(plan), &json!({"status": plan["status"]})).await?;
        Ok(())
    }
}

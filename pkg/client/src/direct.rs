//! Installs a bundle that is in no catalog, by writing its InstallPlan.

mod edit;

use std::sync::Arc;

use anyhow::{Result, bail};
use olm_api::{
    Csv, Key, ObjectRef, Subscription,
    installplan::{self, Approval, BundleLookup, NO_CATALOG},
    json, kind, labels,
};
use olm_catalog::{Property, bundle::Directory, property};
use olm_policy::providers;
use olm_render::{hash, steps};
use olm_resolver::Outsider;
use serde_json::{Value, json};

use crate::{
    OlmApi, Session,
    install::{Order, Transaction, default_namespace},
    manifest,
    preview::{Action, Arrival, Checks, Fetched, Planned, Preview, Refused, Route, refusing},
};

/// The most bytes of steps in a plan. etcd takes 1.5 MiB, and the daemon adds to it.
const MAX_PLAN_SIZE: usize = 1 << 20;

/// A property with a digest of the bundle's manifests, by which a later install sees that they were edited. A CSV's
/// properties are on its pods too, so any edit restarts the operator.
const MANIFESTS_DIGEST: &str = "olm.manifests.digest";

pub(crate) const SUGGESTED_NAMESPACE: &str = "operatorframework.io/suggested-namespace";

impl Session {
    /// Writes nothing. `image` is where the bundle came from, by digest, if it came from a registry.
    pub async fn plan_bundle(&self, bundle: &Directory, image: Option<&str>, order: &Order) -> Result<Transaction> {
        let outcome = self.plan_without_catalog(bundle, image, order).await;

        let transaction = outcome.map_err(|error| refusing(Action::Install, &bundle.package, error))?;
        self.with_rights_checked(transaction).await
    }

    async fn plan_without_catalog(
        &self,
        bundle: &Directory,
        image: Option<&str>,
        order: &Order,
    ) -> Result<Transaction> {
        let Directory { content, package, .. } = bundle;
        let name = content.name();
        let suggested = default_namespace(package, content.csv.metadata.annotation(SUGGESTED_NAMESPACE));
        let namespace = self.namespace_for(order, suggested).await?;

        let csvs = self.csvs(&namespace).await?;
        let properties = properties_annotation(bundle);
        let same_name = csvs.iter().find(|csv| csv.metadata.name == name);
        if same_name.is_some_and(|csv| csv.metadata.annotation(labels::PROPERTIES) == properties) {
            return Ok(Transaction::resuming(OlmApi::V0, Key::new(&namespace, name)));
        }

        let subscriptions: Vec<Subscription> = self.list(&kind::SUBSCRIPTION, &namespace, "").await?;
        if subscriptions.iter().any(|subscription| subscription.spec.name == *package) {
            bail!(Refused::new(format!("a Subscription installs {package} in {namespace}"), "uninstall it first"));
        }

        let view = self.view(&namespace).await?;
        view.check_only_copy(package, &namespace)?;

        let placement = self.plan_placement(&namespace, order.watch.as_deref(), &content.csv.spec).await?;
        let placement = self.scope(placement, order).await?;
        let replaced = match same_name {
            Some(edited) => Some(Arc::new(edited.clone())),
            None => view.newest_of_package(package, &namespace).cloned(),
        };
        let planned = Planned {
            package: package.clone(),
            csv: name.into(),
            version: content.version(),
            replaces: replaced.as_ref().map(|csv| csv.metadata.name.clone()),
            from: replaced.as_ref().and_then(|csv| csv.spec.version.clone()),
            ..Planned::default()
        };
        let arrival = Arrival {
            package: package.clone(),
            content: content.clone(),
            properties,
            replaced,
            related_images: Vec::new(),
            route: Route::Plan(placement.group),
            chart: None,
        };

        let mut manifests = placement.manifests;
        manifests.push(plan_manifest(&arrival, &namespace, image)?);

        let warnings = unmet_dependencies(bundle, &csvs, &providers::serving(&view.census, &namespace));
        let mut preview = Preview { packages: vec![planned], warnings, ..Preview::default() };
        let fetched = Fetched { arrivals: vec![arrival], ..Fetched::default() };
        self.examine(&mut preview, &view, &fetched, Checks::Enforced).await?;

        let mut forbidden = Vec::new();
        if same_name.is_some() {
            forbidden.extend(self.refusal_to_edit(&namespace).await?);
        }

        Ok(Transaction {
            forbidden,
            namespace,
            name: name.into(),
            watch: placement.watch,
            manifests,
            preview,
            ..Transaction::default()
        })
    }

    /// Creates an InstallPlan with its status, which holds the steps. If its CSV exists, that is brought up to date.
    pub(crate) async fn start_plan(&self, plan: &Value) -> Result<()> {
        let edit = self.edit_made_by(&json::decode(plan)?).await?;

        // A plan of the same name is left from an earlier install of the same version.
        self.client.delete(&kind::INSTALL_PLAN, &json::decode(&plan["metadata"])?).await?;

        self.create_if_absent(plan).await?;
        self.client.patch_status(&kind::INSTALL_PLAN, &Key::of(plan), &json!({"status": plan["status"]})).await?;

        match edit {
            Some(edit) => self.roll_out(&edit).await,
            None => Ok(()),
        }
    }
}

fn properties_annotation(bundle: &Directory) -> String {
    let digest = hash::sha256(&Value::from(bundle.content.manifests()).to_string());

    let mut properties = bundle.properties.clone();
    properties.push(Property::new(MANIFESTS_DIGEST, &digest.into()));
    property::annotation(&properties)
}

fn unmet_dependencies(bundle: &Directory, csvs: &[Csv], serving: &[Outsider]) -> Vec<String> {
    let arriving = olm_resolver::Installed {
        name: bundle.content.name().into(),
        package: bundle.package.clone(),
        version: None,
        properties: bundle.properties.clone(),
    };
    let mut present: Vec<_> = csvs.iter().map(|csv| olm_resolver::Installed::of(csv, None)).collect();
    present.extend(serving.iter().map(|provider| provider.operator.clone()));

    let unmet = arriving.unmet(&present);
    unmet.iter().map(|need| format!("it needs an operator {need}, which this does not install")).collect()
}

fn plan_manifest(arrival: &Arrival, namespace: &str, image: Option<&str>) -> Result<Value> {
    let csv_name = arrival.content.name();
    let key = Key::new(namespace, &format!("install-{:.8}", hash::sha256(csv_name)));
    let spec = json!({"approval": Approval::Automatic, "approved": true, "clusterServiceVersionNames": [csv_name]});

    let mut plan = manifest(&kind::INSTALL_PLAN, key, spec);
    plan["status"] = json::of(&plan_status(arrival, namespace, image)?);
    Ok(plan)
}

/// A status with the bundle's objects as its steps. If they do not fit, it has the daemon pull the image instead.
fn plan_status(arrival: &Arrival, namespace: &str, image: Option<&str>) -> Result<installplan::Status> {
    let csv_name = arrival.content.name();
    let edited = arrival.replaced.as_ref().filter(|csv| csv.metadata.name == csv_name);
    let replaces = match edited {
        Some(csv) => csv.spec.replaces.as_deref().unwrap_or_default(),
        None => arrival.replaced.as_ref().map_or("", |csv| &csv.metadata.name),
    };
    let catalog = Key::new(namespace, NO_CATALOG);

    let mut objects = steps::objects(&arrival.content, namespace);
    if let Some(csv) = objects.first_mut() {
        steps::stamp(csv, replaces, &arrival.properties);
    }

    let mut status = installplan::Status {
        phase: Some(installplan::Phase::Installing),
        catalog_sources: Some(Vec::new()),
        plan: objects.iter().map(|object| steps::step(csv_name, &catalog, object, object.to_string())).collect(),
        ..installplan::Status::default()
    };

    // A daemon with a signature policy takes the objects from the image, and not from the steps.
    status.bundle_lookups.extend(image.map(|image| BundleLookup {
        path: image.into(),
        identifier: csv_name.into(),
        replaces: replaces.into(),
        properties: arrival.properties.clone(),
        catalog_source_ref: ObjectRef { namespace: catalog.namespace, name: catalog.name, ..ObjectRef::default() },
        conditions: Vec::new(),
    }));

    let size = json::of(&status).to_string().len();
    if size <= MAX_PLAN_SIZE {
        return Ok(status);
    }

    if edited.is_some() {
        let cause = format!("{csv_name} is installed with other manifests, and is too large to be changed in place");
        bail!(Refused::new(cause, "give the bundle a new version, or uninstall it first"));
    }

    if image.is_none() {
        bail!(
            "the bundle takes {} KiB, and an InstallPlan holds {}; \
             push it to a registry with `kubectl olm bundle build` and `bundle push`, and install the image",
            size / 1024,
            MAX_PLAN_SIZE / 1024
        );
    }

    status.plan.clear();
    Ok(status)
}

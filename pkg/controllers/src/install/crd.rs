//! The checks that guard every change of a CRD, and its conversion webhook.

use anyhow::{Context as _, Result, bail, ensure};
use olm_api::{Json, Meta, StringMap, builtin::Crd, json, kind, labels, rbac::Rule};
use olm_policy::{
    Obstacle,
    census::Census,
    crd::{
        self, Authority, Change,
        resources::{self, Inspection, Loss, Reach, Review},
    },
    ownership::{self, Claim},
};
use olm_runtime::client::found;
use serde_json::{Value, json};

use super::{Installer, Purpose, Wanted};
use crate::apply::{self, Precondition};

/// The reason of the Event about a check that a CRD was let past.
const CRD_VALIDATION: &str = "CRDValidation";

impl Installer {
    fn authority(&self, crd: &str) -> Authority {
        let update = Rule::new(kind::CRD.group(), &kind::CRD.plural, &["update"]).named(crd);

        // An extension's account writes its CRDs itself, so the API server bounds it.
        if self.claimant.is_extension() || self.may(update, "") { Authority::Full } else { Authority::Lent }
    }

    fn check_conversion_rights(&self, crd: &str) -> Result<(), Obstacle> {
        let (plural, group) = crd.split_once('.').unwrap_or_default();

        if self.authority(crd) == Authority::Lent && !self.may(Rule::new(group, plural, &["list"]), "") {
            return Err(Obstacle::ConversionSeesAll { crd: crd.into() });
        }
        Ok(())
    }

    /// The checks that a CRD must pass whether or not it exists. Any other kind passes.
    pub(super) fn check_crd_definition(&self, wanted: &Wanted) -> Result<(), Obstacle> {
        if wanted.kind != kind::CRD {
            return Ok(());
        }
        crd::check_group(&wanted.object)?;

        if wanted.conversion.is_some() || crd::has_conversion_webhook(&wanted.object) {
            self.check_conversion_rights(&wanted.key().name)?;
        }
        Ok(())
    }

    /// Decides what becomes of a live CRD, and checks the existing resources if it is to be replaced.
    pub(super) async fn check_crd_change(&self, wanted: &Wanted, live: &Value, census: &Census) -> Result<Change> {
        let name = wanted.key().name;
        let new = wanted.when_running();

        let change = crd::change(&self.claimant, self.authority(&name), live, &new, census)?;
        if change != Change::Replace {
            return Ok(change);
        }

        let mut review = Review::default();
        for inspection in resources::inspections(live, &new) {
            // OLM v1 judges a stricter schema by the schemas alone.
            if self.claimant.is_extension() && !inspection.guards_values() {
                continue;
            }

            // A conversion webhook that is down keeps the resources from being read, and only an upgrade may mend it.
            // A tenant cannot accept a loss in resources that it has not been shown to reach.
            let accepts_any_loss = self.loss == Loss::Accepted && self.account.is_none();
            let may_go_unread = crd::has_conversion_webhook(&new) && (!inspection.guards_values() || accepts_any_loss);

            match self.inspect(&inspection, &mut review).await {
                Ok(()) => {}
                Err(error) if may_go_unread => self.warn(CRD_VALIDATION, &format!("{error:#}")),
                Err(error) => return Err(error),
            }
        }

        if let Some(invalid) = review.invalid_resource(&name).filter(|_| !self.claimant.is_extension()) {
            // The new version's webhook may well convert the resource into a valid one.
            ensure!(crd::has_conversion_webhook(&new), invalid);
            self.warn(CRD_VALIDATION, &invalid.to_string());
        }
        if let Some(loss) = review.data_loss(&name, &self.claimant.bundle, self.loss) {
            bail!(loss);
        }
        Ok(Change::Replace)
    }

    async fn inspect(&self, inspection: &Inspection<'_>, review: &mut Review) -> Result<()> {
        let kind = &inspection.kind;
        let mut token = None;

        loop {
            let page = self.daemon.page(kind, "", "", token.as_deref()).await;
            let page =
                page.with_context(|| format!("cannot list the resources of {} to check them", kind.crd_name()))?;

            for resource in &page.items {
                let use_freely = Rule::new(kind.group(), &kind.plural, &["list", "update"]);
                let is_within_reach = self.may(use_freely, resource.text("/metadata/namespace"));

                review.examine(inspection, resource, if is_within_reach { Reach::Within } else { Reach::Beyond });
            }

            if page.next.is_none() {
                return Ok(());
            }
            token = page.next;
        }
    }

    /// OLM v1's check, which refuses any change of a schema that is not known to be safe.
    pub async fn check_crd_strictly(&self, wanted: &Wanted) -> Result<()> {
        let Some(live) = self.read(wanted).await? else {
            return Ok(());
        };
        let census = self.census(&kind::CRD, &Meta::of(&live)).await;
        let claim = ownership::claim(&self.claimant, &kind::CRD, &live, &wanted.object, &census)?;

        if claim == Claim::UseAsIs
            || crd::change(&self.claimant, Authority::Full, &live, &wanted.object, &census)? != Change::Replace
        {
            return Ok(());
        }

        // The API server's own rewriting of a schema is no change, so the comparison is with what it would store.
        let next = self.next(wanted, &live, claim, Purpose::Install, &census);
        let would_be_stored = self.daemon.dry_run().replace(&kind::CRD, &next).await.unwrap_or(next);

        Ok(crd::strict::check(&live, &would_be_stored).map_err(Obstacle::UnprovenSchemaChange)?)
    }

    /// Names the install on a CRD that it runs on, and changes nothing else.
    pub(super) async fn join_crd(&self, wanted: &Wanted, live: &Meta) -> Result<Value> {
        let marks_among = |mut map: StringMap| {
            let prefixes = ["olm.", labels::COMPONENT_PREFIX, labels::ALONGSIDE_PREFIX];
            map.retain(|key, _| prefixes.iter().any(|prefix| key.starts_with(prefix)) && key != labels::FINGERPRINT);
            map
        };

        let stated = Meta::of(&wanted.object);
        let marks = json!({"labels": marks_among(stated.labels), "annotations": marks_among(stated.annotations)});

        Ok(self.writer(wanted).patch_seen(&kind::CRD, live, json!({"metadata": marks})).await?)
    }

    /// Has the API server call the install's conversion webhook for a CRD.
    pub async fn convert(&self, crd: &Crd, conversion: &Value) -> Result<()> {
        let name = &crd.metadata.name;
        ensure!(!kind::is_reserved_group(&crd.spec.group), "CRD {name} is not an operator's to convert");
        ensure!(
            !crd.spec.preserve_unknown_fields,
            "CRD {name} must set preserveUnknownFields to false to be converted"
        );

        if json::covers(&crd.spec.conversion, conversion) || apply::is_redirected(&crd.metadata) {
            return Ok(());
        }

        // A new certificate for the webhook that the CRD already has gives the install nothing that it lacked.
        if !self.is_converter_of(crd) {
            self.check_conversion_rights(name)?;

            let is_own = crd::is_solely_of(&self.claimant, crd, &self.census(&kind::CRD, &crd.metadata).await);
            ensure!(is_own || self.authority(name) == Authority::Full, Obstacle::CrdIsShared { crd: name.clone() });
        }

        let patch = json!({"spec": {"conversion": json::diff(&crd.spec.conversion, conversion)}});
        apply::amend(&self.daemon, &kind::CRD, &crd.metadata, patch, Precondition::Unchanged).await?;
        Ok(())
    }

    fn is_converter_of(&self, crd: &Crd) -> bool {
        crd.spec.conversion.text("/webhook/clientConfig/service/namespace") == self.claimant.namespace
    }

    /// Takes the install's webhook off a CRD that stays, or its resources could be neither read nor deleted. Returns the
    /// CRD's new metadata, if it changed.
    pub async fn stop_converting(&self, crd: &Crd) -> Result<Option<Meta>> {
        if !self.is_converter_of(crd) {
            return Ok(None);
        }

        let patch = json!({"spec": {"conversion": {"strategy": "None", "webhook": null}}});
        let stored = found(self.daemon.patch(&kind::CRD, &crd.metadata.key(), &patch).await)?;
        Ok(stored.as_ref().map(Meta::of))
    }
}

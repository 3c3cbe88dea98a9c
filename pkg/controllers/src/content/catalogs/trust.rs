//! What the signature policy means for a catalog as a whole, and for the bundles that it holds itself.

use std::sync::Arc;

use olm_api::{CatalogSource, Key, Verification};
use olm_catalog::Catalog;
use olm_registry::{Demand, Fault, Result, Unsignable};

use super::{Catalogs, Origin};

impl Catalogs {
    /// It is an error if the policy rejects the catalog outright. Nothing is asked of a registry.
    pub(super) fn demand_of(&self, source: &CatalogSource) -> Result<Demand> {
        let verifier = &self.access.images.verifier;

        let unsignable = match Origin::of(source).map_err(|invalid| Fault::Invalid.because(invalid))? {
            Origin::Image(image) => return verifier.demand(&image.parse()?).map_err(|error| error.within(image)),
            Origin::Address(address) => Unsignable::Server(address),
            Origin::ConfigMap(name) => Unsignable::ConfigMap { namespace: &source.metadata.namespace, name },
        };

        verifier.admit_unsignable(unsignable)?;
        Ok(Demand::Nothing)
    }

    /// How this copy of a catalog met the policy, which also stands for the bundles that it holds itself.
    pub fn verification_of(&self, key: &Key, copy: &Arc<Catalog>) -> Option<Verification> {
        let state = self.state(key);
        let loaded = state.loaded.as_ref().filter(|loaded| Arc::ptr_eq(&loaded.catalog, copy))?;

        loaded.verification.clone()
    }

    /// Whether an extension may take over the manifests and hooks that Helm has stored, which no signature covers.
    pub fn admit_release(&self, namespace: &str, name: &str) -> Result<Option<Verification>> {
        self.access.images.verifier.admit_unsignable(Unsignable::HelmRelease { namespace, name })
    }

    /// Whether a plan of `namespace` may install manifests that were once copied from a catalog.
    ///
    /// Nothing shows where such a copy came from, and it may be older than the policy. So the policy must demand
    /// nothing of that namespace's plans, and nothing of the catalog.
    pub fn admit_copy(&self, catalog: &Key, namespace: &str) -> Result<Option<Verification>> {
        let verifier = &self.access.images.verifier;
        if !verifier.has_policy() {
            return Ok(None);
        }

        let verification = verifier.admit_unsignable(Unsignable::InstallPlan { namespace })?;
        match self.source(catalog).map(|source| self.demand_of(&source)).transpose()? {
            Some(Demand::Signature) => Err(Fault::Untrusted.because(format!("catalog {catalog} needs a signature"))),
            Some(Demand::Nothing) | None => Ok(verification),
        }
    }
}

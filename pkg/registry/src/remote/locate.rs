//! Finds the place that has an image, and tells an image that is not there from a registry that is out of order.

use super::{Remote, join};
use crate::{Credentials, Error, Fault, Images, Reference, manifest::Digest, repository::Lookup};

/// The ways in which a name is seen to be no image that this user can have.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Absence {
    NotFound,
    /// Many registries say this of a repository that does not exist, too.
    Denied,
    UnknownHost,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NotLocated {
    pub error: Error,
    /// `None` if some place could not tell.
    pub absence: Option<Absence>,
}

impl From<Error> for NotLocated {
    fn from(error: Error) -> Self {
        Self { error, absence: None }
    }
}

impl Images {
    /// An image's digest, and the place that has it: the first of its mirrors that does, or else its registry.
    pub async fn locate(
        &self,
        image: &Reference,
        credentials: &Credentials,
    ) -> Result<(Remote<'_>, Digest), NotLocated> {
        let mut errors = Vec::new();
        let mut absences = Vec::new();
        let mut rest = self.repositories(image, credentials)?;

        while let Some(place) = rest.first().map(|repository| repository.image.clone()) {
            let schemes = rest.extract_if(.., |repository| repository.image == place).collect();
            let remote = Remote::new(place, schemes);

            match remote.ask(|repository| repository.look_up(&remote.name.target)).await {
                Ok(Lookup::Found(digest)) => return Ok((remote, digest)),
                Ok(Lookup::Absent(absence, error)) => {
                    absences.push(Some(absence));
                    errors.push(error);
                }
                Err(error) => {
                    let is_unknown = error.fault == Fault::Unreachable && has_unknown_host(&remote).await;
                    absences.push(is_unknown.then_some(Absence::UnknownHost));
                    errors.push(error);
                }
            }
        }

        let absence = if absences.contains(&None) { None } else { absences.pop().flatten() };
        Err(NotLocated { error: join(errors), absence })
    }

    /// Whether the registry in an image's name has ever answered this client, which must be a personal one.
    pub fn has_reached_host_of(&self, image: &Reference) -> bool {
        let Ok(remote) = self.remote_to_preview(image, &Credentials::default()) else {
            return false;
        };

        remote.schemes.iter().any(|repository| repository.base_url().is_ok_and(|url| repository.http.has_reached(&url)))
    }
}

/// Each scheme is asked about, since a proxy may be set for only one of them.
async fn has_unknown_host(remote: &Remote<'_>) -> bool {
    for repository in &remote.schemes {
        let Ok(url) = repository.base_url() else {
            return false;
        };
        if !repository.http.is_unknown_host(&url).await {
            return false;
        }
    }
    true
}
